/* Draws by rejection. kernels/ops/sampling.py defines them; here an element stops at its first success.
 * The elements that are still waiting make their next attempt together, in full vectors. */
#include "runtime/pool.h"
#include "simd/vector_math.h"

enum { GAMMA_ATTEMPTS = 13, COUNT_ATTEMPTS = 32, SEARCH_STEPS = 64, TILE = 256, GRAIN = 1024 };
enum { WIDTH = LANES(double) };

#define TWO_PI 6.283185307179586
#define ALL(x) v_splat(double, x)

typedef struct {
    vf64 fine, second, third;
} units;

/* (bits + 0.5) / 2^count, for up to 52 bits. */
DG_INLINE vf64 unit_of(vu64 bits, int count) {
    return ((vf64)(bits << (52 - count) | (vu64)ALL(1)) - 1) + 0.5 / (double)(1ull << count);
}

/* Each element's block of Philox4x32-10. `key` points at the op's seed and stream. */
static units attempt_units(const dg_arg *key, vi64 elements, int attempt) {
    const uint64_t seed = (uint64_t)key[0].integer + (uint64_t)attempt * 0x9e3779b97f4a7c15u;
    const vu64 zero = {0}, stream = zero + (uint64_t)key[1].integer, word = zero + 0xffffffffu;
    vu64 a = (vu64)elements, b = a >> 32, c = stream, d = stream >> 32; /* only the low halves count */
    for (uint64_t round = 0; round < 10; round++) {
        vu64 first = v_multiply_low_words(a, zero + 0xd2511f53u);
        vu64 second = v_multiply_low_words(c, zero + 0xcd9e8d57u);
        a = second >> 32 ^ b ^ (seed + round * 0x9e3779b9u), b = second;
        c = first >> 32 ^ d ^ ((seed >> 32) + round * 0xbb67ae85u), d = first;
    }
    return (units){unit_of((b & word) << 20 | (a & word) >> 12, 52), unit_of(c & word, 32), unit_of(d & word, 32)};
}

/* Out of line, to keep the code small. */
static __attribute__((noinline)) vf64 logs(vf64 x) { return v_log(x); }
static __attribute__((noinline)) vf64 logs_of_one_plus(vf64 x) { return v_log1p(x); }
static __attribute__((noinline)) vf64 exps(vf64 x) { return v_exp(x); }

DG_INLINE vf64 values_at(const dg_arg *input, const int64_t *elements) {
    vf64 values = {0};
    for (int lane = 0; lane < WIDTH; lane++) values[lane] = ((const double *)input->array->data)[elements[lane]];
    return values;
}

/* Gives WIDTH elements' values, and which of them are accepted. The last attempt's value stays anyway. */
typedef vf64 (*attempter)(const dg_arg *args, const int64_t *elements, int attempt, vi64 *accepted);

DG_INLINE void draw(const dg_arg *args, int64_t begin, int64_t end, attempter make, int first, int last) {
    double *out = (double *)args[0].array->data;
    for (int64_t waiting[TILE + WIDTH]; begin < end; begin += TILE) {
        int64_t count = end - begin < TILE ? end - begin : TILE;
        for (int64_t i = 0; i < count; i++) waiting[i] = begin + i;
        for (int attempt = first; attempt <= last && count; attempt++) {
            int64_t kept = 0;
            v_store(waiting + count, v_splat(int64_t, begin));
            for (int64_t i = 0; i < count; i += WIDTH) {
                vi64 accepted;
                vf64 values = make(args, waiting + i, attempt, &accepted);
                for (int lane = 0; lane < WIDTH && i + lane < count; lane++) {
                    out[waiting[kept] = waiting[i + lane]] = values[lane];
                    kept += !accepted[lane];
                }
            }
            count = kept;
        }
    }
}

static vf64 gamma_attempt(const dg_arg *args, const int64_t *elements, int attempt, vi64 *accepted) {
    units u = attempt_units(args + 3, v_load(elements), attempt);
    vf64 a = values_at(args + 1, elements), d = v_select(a < 1, a + 1, a) - 1.0 / 3;
    vf64 z = v_sqrt(-2 * logs(u.fine)) * v_cos(TWO_PI * u.second), y = z / (3 * v_sqrt(d));
    *accepted = u.third < 1 - 0.0331 * (z * z) * (z * z);
    if (!v_all(*accepted))
        *accepted |= logs(u.third) < z * z / 2 + d * (3 * (logs_of_one_plus(y) - y) - y * y * (3 + y));
    return v_select(*accepted, d * (1 + y * (3 + y * (3 + y))), d);
}

static void gamma_task(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context;
    double *out = (double *)args[0].array->data;
    draw(args, begin, end, gamma_attempt, 1, GAMMA_ATTEMPTS);
    for (int64_t i = begin; i < end; i += WIDTH) {
        int64_t lanes = end - i < WIDTH ? end - i : WIDTH;
        vf64 a = v_load_partial((const double *)args[1].array->data + i, lanes, 1);
        vf64 value = v_load_partial(out + i, lanes, 1), shrink = ALL(0);
        if (v_any(a < 1)) {
            shrink = logs(attempt_units(args + 3, v_iota(int64_t) + i, 0).fine) / v_abs(a);
            shrink = v_select(a < 1, shrink, ALL(0));
            if (!args[2].integer) value *= exps(shrink);
        }
        value = args[2].integer ? logs(value) + shrink : value;
        v_store_partial(out + i, v_select(a >= 0, value, ALL(NAN)), lanes);
    }
}

/* log_gamma_density(k + 1, rate), for a whole k and a rate of at least 10. */
static double log_poisson(double k, double rate) {
    if (k < 14) {
        double factorial = 1;
        for (int factor = 2; factor <= k; factor++) factorial *= factor;
        return k * log(rate) - rate - log(factorial);
    }
    double a = k + 1, d = a - rate, r = 1 / a, w = r * r;
    double series = 1.0 / 12 - w * (1.0 / 360 - w * (1.0 / 1260 - w * (1.0 / 1680 - w / 1188)));
    return d - k * log1p(d / rate) - 0.5 * log(TWO_PI * a) - r * series;
}

static double log_mass(double k, double count, double mean) {
    return log_poisson(k, mean) + (count < INFINITY ? log_poisson(count - k, count - mean) : 0);
}

static vf64 searched(vf64 count, vf64 mean, vf64 p, vf64 unit, vi64 goes_on) {
    vf64 mass = exps(v_select(p > 0, count * logs_of_one_plus(-p), -mean)), found = ALL(0);
    for (int k = 0; k < SEARCH_STEPS; k++) {
        unit -= mass;
        goes_on &= (ALL(k) < count) & (unit > 0);
        if (!v_any(goes_on)) break;
        found += v_select(goes_on, ALL(1), ALL(0));
        mass *= (mean - (double)k * p) / ((double)(k + 1) * (1 - p));
    }
    return v_min_or_second(found, count);
}

/* Attempt 0 settles the small means, and those that are not valid. */
static vf64 binomial_attempt(const dg_arg *args, const int64_t *elements, int attempt, vi64 *accepted) {
    vf64 count = values_at(args + 1, elements), mean = values_at(args + 2, elements);
    vf64 p = v_select((count > 0) & (count < (double)INFINITY), mean / count, ALL(0));
    if (!attempt) {
        vi64 is_valid = (mean >= 0) & (mean <= count / 2), is_small = is_valid & (mean < 10);
        *accepted = is_small | ~is_valid;
        if (!v_any(is_small)) return ALL(NAN);
        vf64 unit = attempt_units(args + 3, v_load(elements), 0).fine;
        return v_select(is_small, searched(count, mean, p, unit, is_small), ALL(NAN));
    }
    units u = attempt_units(args + 3, v_load(elements), attempt);
    vf64 spread = v_sqrt(mean * (1 - p)), mode = v_floor(mean + p), b = 1.15 + 2.53 * spread;
    vf64 a = 0.0248 * b + 0.01 * p - 0.0873, edge = 0.5 - v_abs(u.fine - 0.5);
    vf64 k = v_floor((2 * a / edge + b) * (u.fine - 0.5) + mean + 0.5);
    vf64 height = u.second * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b);
    vi64 is_possible = (k >= 0) & (k <= count) & (k < (double)INFINITY) & (mean >= 10) & (mean <= count / 2);
    vi64 is_sure = (edge >= 0.07) & (u.second <= 0.92 - 4.2 / b);
    for (int lane = 0; lane < WIDTH; lane++)
        if (is_possible[lane] & ~is_sure[lane]) {
            double peak = log_mass(mode[lane], count[lane], mean[lane]);
            is_sure[lane] = -(log(height[lane]) <= log_mass(k[lane], count[lane], mean[lane]) - peak);
        }
    *accepted = is_possible & is_sure;
    return v_select(*accepted, k, mode);
}

static void binomial_task(void *context, int64_t begin, int64_t end) {
    draw(context, begin, end, binomial_attempt, 0, COUNT_ATTEMPTS);
}

static dg_status random_gamma(const dg_arg *args) {
    dg_parallel_for(args[0].array->numel, GRAIN, gamma_task, (void *)args);
    return DG_SUCCESS;
}

static dg_status random_binomial(const dg_arg *args) {
    dg_parallel_for(args[0].array->numel, GRAIN, binomial_task, (void *)args);
    return DG_SUCCESS;
}

DG_KERNEL("random_gamma", "tciii", DG_BIT(DG_FLOAT64), random_gamma)
DG_KERNEL("random_binomial", "tccii", DG_BIT(DG_FLOAT64), random_binomial)
