/* Running sums, products and extremes, and logcumsumexp. */
#include "reduce/scan.h"
#include "simd/vector_math.h"

FLOAT_SUMS("cumsum", 1)
SCANNER(sum_i64, uint64_t, uint64_t, 0, char, 0, 1, out[i] = a += x[i])
SCAN_KERNEL("cumsum", DG_INT64, sum_i64)

/* A product never restarts: a block of it could overflow where the whole does not. */
SCANNER(product_f32, float, double, 1, char, 0, 1, out[i] = (float)(a *= x[i]))
SCANNER(product_f64, double, double, 1, char, 0, 1, out[i] = a *= x[i])
SCANNER(product_i64, uint64_t, uint64_t, 1, char, 0, 1, out[i] = a *= x[i])
SCAN_KERNEL("cumprod", DG_FLOAT32, product_f32)
SCAN_KERNEL("cumprod", DG_FLOAT64, product_f64)
SCAN_KERNEL("cumprod", DG_INT64, product_i64)

/* The latest of equal values wins, and so does a NaN. Along a line, most vectors hold no winner. */
#define EXTREMES(S, T, is_nan)                                                                              \
    static void columns_##S(const scan *job, int64_t at, int64_t width) {                                   \
        const T *restrict x = job->x;                                                                       \
        T *restrict out = job->out;                                                                         \
        int64_t *restrict positions = job->positions;                                                       \
        const int64_t length = job->length, step = job->inner, descends = job->descends;                    \
        ADVANCE(width, 1, INDEPENDENT, T, 0, int64_t, 0, INT64_MAX, ,                                       \
                const bool wins = (k == 0) | (descends ? x[i] <= a : x[i] >= a) | is_nan(x[i]);             \
                out[i] = a = wins ? x[i] : a; positions[i] = b = wins ? k : b)                              \
    }                                                                                                       \
    static void line_##S(const scan *job, int64_t at) {                                                     \
        const T *x = (const T *)job->x + at;                                                                \
        const int64_t length = job->length;                                                                 \
        const bool descends = job->descends;                                                                \
        T *out = (T *)job->out + at, best = x[0];                                                           \
        int64_t *positions = (int64_t *)job->positions + at, place = 0;                                     \
        for (int64_t k = 0; k < length; k += LANES(T)) {                                                    \
            if (k + LANES(T) <= length) {                                                                   \
                const v##S next = v_load(x + k);                                                            \
                if (!v_any((descends ? next <= best : next >= best) | is_nan(next))) {                      \
                    v_store(out + k, v_splat(T, best));                                                     \
                    for (int lane = 0; lane < LANES(T); lane += LANES(int64_t))                             \
                        v_store(positions + k + lane, v_splat(int64_t, place));                             \
                    continue;                                                                               \
                }                                                                                           \
            }                                                                                               \
            for (int64_t i = k, stop = least(k + LANES(T), length); i < stop; i++) {                        \
                if ((descends ? x[i] <= best : x[i] >= best) | is_nan(x[i])) best = x[i], place = i;        \
                out[i] = best, positions[i] = place;                                                        \
            }                                                                                               \
        }                                                                                                   \
    }                                                                                                       \
    static void extremes_##S(const scan *job, int64_t at, int64_t width) {                                  \
        if (job->inner > 1) columns_##S(job, at, width);                                                    \
        else                                                                                                \
            for (; width > 0; width--, at += job->length) line_##S(job, at);                                \
    }
#define IS_NAN(x) ((x) != (x))
#define NEVER(x) 0
EXTREMES(i64, int64_t, NEVER)
EXTREMES(f32, float, IS_NAN)
EXTREMES(f64, double, IS_NAN)

static dg_status running_extreme(const dg_arg *args) {
    static const scanner scanners[] = {
        [DG_INT64] = extremes_i64, [DG_FLOAT32] = extremes_f32, [DG_FLOAT64] = extremes_f64};
    const scan job = {.out = args[0].array->data, .positions = args[1].array->data,
                      .descends = !args[4].integer, .run = scanners[args[2].array->dtype]};
    return run_scan(job, args[2].array, args[3].integer);
}
DG_KERNEL("running_extreme", "ttcii", DG_BIT(DG_INT64) | DG_WIDE_FLOATS, running_extreme)

/* The result is peak + log1p(rest), where `peak` is the largest element so far, and `rest` sums exp(x - peak)
 * over the others. A tile goes through each stage in turn, so that exp and log1p see whole vectors. */
DG_INLINE void log_sums_of(const scan *job, int64_t at, const int64_t width, const bool wide) {
    enum { TILE = 2 * STRIP };
    double peak[STRIP], rest[STRIP], peaks[TILE], gaps[TILE + LANES(double)], terms[TILE + LANES(double)];
    const int64_t inner = job->inner, length = job->length;
    for (int64_t j = 0; j < width; j++) peak[j] = -INFINITY, rest[j] = -1;
    for (int64_t done = 0, rows; done < length; done += rows, at += rows * inner) {
        rows = least(length - done, TILE / width);
#define EACH_ELEMENT                   \
    for (int64_t k = 0; k < rows; k++) \
        for (int64_t j = 0, n = k * width, i = at + k * inner; j < width; j++, n++, i++)
        EACH_ELEMENT {
            const double x = wide ? ((const double *)job->x)[i] : ((const float *)job->x)[i];
            gaps[n] = x == peak[j] ? 0 : x - peak[j];
            peaks[n] = peak[j] = x > peak[j] ? x : peak[j];
        }
        v_store(gaps + rows * width, v_splat(double, 0));
        for (int64_t n = 0; n < rows * width; n += LANES(double))
            v_store(terms + n, v_exp(-v_abs(v_load(gaps + n))));
        EACH_ELEMENT terms[n] = rest[j] = gaps[n] > 0 ? (rest[j] + 1) * terms[n] : rest[j] + terms[n];
        for (int64_t n = 0; n < rows * width; n += LANES(double))
            v_store(terms + n, v_log1p(v_load(terms + n)));
        EACH_ELEMENT {
            if (wide) ((double *)job->out)[i] = peaks[n] + terms[n];
            else ((float *)job->out)[i] = (float)(peaks[n] + terms[n]);
        }
    }
}

static void log_sums(const scan *job, int64_t at, int64_t width) {
    if (job->inner > 1) log_sums_of(job, at, width, job->wide);
    else
        for (; width > 0; width--, at += job->length) log_sums_of(job, at, 1, job->wide);
}
SCAN_KERNEL("logcumsumexp", DG_FLOAT32, log_sums)
DG_KERNEL("logcumsumexp", "tci", DG_BIT(DG_FLOAT64), log_sums_kernel)
