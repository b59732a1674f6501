/* Random numbers from Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
 *
 * Word i of a draw is word i % 4 of the block whose key is the seed and whose counter is
 * (i / 4, stream), each 64 bits with the low word first. kernels/ops/random.py says how words become
 * values. No multiply-add is fused and no libm is called, so the values are the same on every ISA. */
#define PHILOX_CHAINS (VEC_REGISTERS / 8)

#include "runtime/pool.h"
#include "simd/philox.h"

/* A tile is what is made at a time. */
enum { TILE_WORDS = 512, GRAIN_TILES = 32 };

typedef struct draw draw;

/* Turns words into the `count` values from `first` on. It may fill `out` up to a whole step. */
typedef void (*converter)(const draw *job, void *out, const vu64 *words, int64_t first, int64_t count);

struct draw {
    const dg_array *out;
    uint64_t seed, stream;
    int words_per_value;
    converter convert;
    const dg_arg *parameters;
    const char *x; /* dropout's input */
};

static void draw_task(void *context, int64_t begin, int64_t end) {
    const draw *job = context;
    vu64 words[TILE_WORDS * 4 / VEC_BYTES], last_tile[TILE_WORDS * 8 / VEC_BYTES];
    int64_t tile_values = TILE_WORDS / job->words_per_value, item = dg_itemsize(job->out->dtype);
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t first = tile * tile_values, left = job->out->numel - first;
        int64_t count = left < tile_values ? left : tile_values;
        char *out = job->out->data + first * item;
        uint64_t block = (uint64_t)tile * (TILE_WORDS / 4);
        philox(words, count * job->words_per_value, block, job->seed, job->stream);
        job->convert(job, count == tile_values ? out : (char *)last_tile, words, first, count);
        if (count < tile_values) memcpy(out, last_tile, (size_t)(count * item));
    }
}

/* `key` points at the op's seed and stream. */
static dg_status run(draw job, const dg_arg *key) {
    int64_t tile_values = TILE_WORDS / job.words_per_value;
    job.seed = (uint64_t)key[0].integer;
    job.stream = (uint64_t)key[1].integer;
    dg_parallel_for((job.out->numel + tile_values - 1) / tile_values, GRAIN_TILES, draw_task, &job);
    return DG_SUCCESS;
}

static void to_words(const draw *job, void *out, const vu64 *words, int64_t first, int64_t count) {
    (void)job, (void)first;
    for (int64_t i = 0; i < count; i++) ((int64_t *)out)[i] = ((const word *)words)[i];
}

static void to_integers(const draw *job, void *out, const vu64 *words, int64_t first, int64_t count) {
    (void)first;
    typedef uint64_t __attribute__((may_alias)) half;
    uint64_t low = (uint64_t)job->parameters[0].integer;
    const uint64_t span = (uint64_t)job->parameters[1].integer - low + 1; /* 0 stands for 2^64 */
    for (int64_t i = 0; i < count; i++) {
        const half *fraction = (const half *)words + 2 * i;
        const uint64_t carry = (uint64_t)((unsigned __int128)fraction[0] * span >> 64);
        const uint64_t scaled = (uint64_t)(((unsigned __int128)fraction[1] * span + carry) >> 64);
        ((uint64_t *)out)[i] = low + (span ? scaled : fraction[1]);
    }
}

/* Evenly spaced in [0, 1), and in (0, 1] with steps fine enough near zero for the normal's tails. */
DG_INLINE vf32 unit_f32(vu64 w) { return __builtin_convertvector((vi32)((vu32)w >> 8), vf32) * 0x1p-24f; }
DG_INLINE vf64 unit_f64(vu64 w) { return (vf64)(w >> 12 | (vu64)v_splat(double, 1)) - 1; }
DG_INLINE vf32 positive_f32(vu64 w) {
    return __builtin_convertvector((vi32)((vu32)w >> 1 | 1), vf32) * 0x1p-31f;
}
DG_INLINE vf64 positive_f64(vu64 w) { return 1 - unit_f64(w); }

/* Series that converge fast on the reduced ranges below: atanh(s) / s, sin(r) / r and cos(r). */
static const double ATANH_TERMS[] = {1,        1.0 / 3,  1.0 / 5,  1.0 / 7,  1.0 / 9,
                                     1.0 / 11, 1.0 / 13, 1.0 / 15, 1.0 / 17, 1.0 / 19};
static const double SINE_TERMS[] = {1,           -1.0 / 6,        1.0 / 120,        -1.0 / 5040,
                                    1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800, -1.0 / 1307674368000,
                                    1.0 / 355687428096000};
static const double COSINE_TERMS[] = {1,           -1.0 / 2,       1.0 / 24,        -1.0 / 720,
                                      1.0 / 40320, -1.0 / 3628800, 1.0 / 479001600, -1.0 / 87178291200,
                                      1.0 / 20922789888000};

#define FLOAT_CONVERTERS(S, T, U, BITS, MANTISSA, BIAS, LOG_TERMS, TRIG_TERMS)                               \
    DG_INLINE v##S series_##S(const double *terms, int count, v##S square) {                                 \
        v##S total = v_splat(T, (T)terms[count - 1]);                                                        \
        _Pragma("GCC unroll 10") for (int k = count - 2; k >= 0; k--) total = total * square + (T)terms[k];  \
        return total;                                                                                        \
    }                                                                                                        \
                                                                                                             \
    /* sqrt(-2 log u), with u = 2^exponent * m and m within a factor of sqrt(2) of one. */                   \
    DG_INLINE v##S radius_##S(v##S u) {                                                                      \
        const v##S integral = v_splat(T, (T)(1ull << MANTISSA));                                             \
        const v##U one = (v##U)v_splat(T, 1), root = (v##U)v_splat(T, (T)0.70710678118654752);               \
        v##U exponent = ((v##U)u + (one - root)) >> MANTISSA;                                                \
        v##S m = (v##S)((v##U)u + one - (exponent << MANTISSA)), s = (1 - m) / (1 + m);                      \
        v##S halvings = (integral + BIAS) - (v##S)(exponent | (v##U)integral);                               \
        return v_sqrt(halvings * (T)1.3862943611198906 + 4 * s * series_##S(ATANH_TERMS, LOG_TERMS, s * s)); \
    }                                                                                                        \
                                                                                                             \
    static void to_normal_##S(const draw *job, void *out, const vu64 *words, int64_t first,                  \
                               int64_t count) {                                                              \
        (void)first;                                                                                         \
        const T mean = (T)job->parameters[0].real, std = (T)job->parameters[1].real;                         \
        const T integral = (T)(1ull << MANTISSA);                                                            \
        const int sign_from_bit_1 = 8 * sizeof(T) - 2;                                                       \
        for (int64_t i = 0; i < count; i += 2 * LANES(T), words += 2) {                                      \
            vu64 even = words[0], odd = words[1];                                                            \
            TRANSPOSE_PAIRS(even, odd, (int)sizeof(T) / 4);                                                  \
            v##S radius = radius_##S(positive_##S(even));                                                    \
            v##S quarters = 4 * unit_##S(odd), shifted = quarters + integral;                                \
            v##S r = (quarters - (shifted - integral)) * (T)1.5707963267948966;                              \
            v##S sine = r * series_##S(SINE_TERMS, TRIG_TERMS, r * r);                                       \
            v##S cosine = series_##S(COSINE_TERMS, TRIG_TERMS, r * r);                                       \
            v##U quadrant = (v##U)shifted, swap = -(quadrant & 1);                                           \
            v##S x = (v##S)((v##U)v_select(swap, sine, cosine) ^ ((quadrant + 1) & 2) << sign_from_bit_1);   \
            v##S y = (v##S)((v##U)v_select(swap, cosine, sine) ^ (quadrant & 2) << sign_from_bit_1);         \
            x = radius * x * std + mean;                                                                     \
            y = radius * y * std + mean;                                                                     \
            TRANSPOSE_PAIRS(x, y, (int)sizeof(T) / 4);                                                       \
            v_store((T *)out + i, x);                                                                        \
            v_store((T *)out + i + LANES(T), y);                                                             \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    /* In halves, because high - low can overflow. */                                                        \
    static void to_uniform_##S(const draw *job, void *out, const vu64 *words, int64_t first,                 \
                               int64_t count) {                                                              \
        (void)first;                                                                                         \
        const dg_arg *bounds = job->parameters;                                                              \
        const T start = (T)(bounds[0].real / 2), width = (T)(bounds[1].real / 2 - bounds[0].real / 2);       \
        const v##S least = v_splat(T, (T)bounds[2].real), greatest = v_splat(T, (T)bounds[3].real);          \
        for (int64_t i = 0; i < count; i += LANES(T)) {                                                      \
            v##S value = (unit_##S(*words++) * width + start) * 2;                                           \
            v_store((T *)out + i, v_min_or_second(v_max_or_second(value, least), greatest));                 \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    static void to_dropout_##S(const draw *job, void *out, const vu64 *words, int64_t first,                 \
                               int64_t count) {                                                              \
        typedef union { T real; BITS bits; } pun;                                                            \
        const T *x = (const T *)job->x + first;                                                              \
        const pun scale = {.real = (T)job->parameters[1].real};                                              \
        const uint32_t threshold = (uint32_t)job->parameters[0].integer;                                     \
        for (int64_t i = 0; i < count; i++) {                                                                \
            pun factor = {.bits = scale.bits & -(BITS)(((const word *)words)[i] >= threshold)};              \
            ((T *)out)[i] = x[i] * factor.real;                                                              \
        }                                                                                                    \
    }

FLOAT_CONVERTERS(f32, float, u32, uint32_t, 23, 127, 5, 5)
FLOAT_CONVERTERS(f64, double, u64, uint64_t, 52, 1023, 10, 9)

static dg_status random_words(const dg_arg *args) {
    return run((draw){.out = args[0].array, .words_per_value = 1, .convert = to_words}, args + 2);
}

static dg_status random_integers(const dg_arg *args) {
    draw job = {.out = args[0].array, .words_per_value = 4, .convert = to_integers, .parameters = args + 2};
    return run(job, args + 4);
}

static draw float_draw(const dg_arg *args, converter narrow, converter wide) {
    int is_wide = args[0].array->dtype == DG_FLOAT64;
    return (draw){.out = args[0].array,
                  .words_per_value = 1 + is_wide,
                  .convert = is_wide ? wide : narrow,
                  .parameters = args + 2};
}

static dg_status random_uniform(const dg_arg *args) {
    return run(float_draw(args, to_uniform_f32, to_uniform_f64), args + 7);
}

static dg_status random_normal(const dg_arg *args) {
    return run(float_draw(args, to_normal_f32, to_normal_f64), args + 5);
}

static dg_status dropout(const dg_arg *args) {
    draw job = float_draw(args, to_dropout_f32, to_dropout_f64);
    job.words_per_value = 1;
    job.x = args[1].array->data;
    return run(job, args + 4);
}

DG_KERNEL("random_words", "t_ii_", DG_BIT(DG_INT64), random_words)
DG_KERNEL("random_integers", "t_iiii_", DG_BIT(DG_INT64), random_integers)
DG_KERNEL("random_uniform", "t_ffff_ii_", DG_WIDE_FLOATS, random_uniform)
DG_KERNEL("random_normal", "t_ff_ii_", DG_WIDE_FLOATS, random_normal)
DG_KERNEL("dropout", "tcifii", DG_WIDE_FLOATS, dropout)
