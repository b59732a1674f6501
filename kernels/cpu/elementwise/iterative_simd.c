/* Elementwise functions whose number of steps depends on the values, so that no body can state them. */
#include "elementwise/map.h"
#include "runtime/pool.h"
#include "simd/vector_math.h"

#define ROOT_TWO_PI 2.5066282746310002
#define ALL(x) v_splat(double, x)

/* x^a exp(-x) / gamma(a + 1). Stirling's series keeps a large `a` from cancelling. */
static vf64 poisson_term(vf64 a, vf64 x, dg_loop lgamma_loop) {
    vf64 next = a + 1, log_gamma;
    lgamma_loop((char *const[]){(char *)&log_gamma, (char *)&next}, (const int64_t[]){0, 0}, 1);
    const vf64 direct = v_exp(a * v_log(x) - x - log_gamma);
    if (v_all(a <= 10)) return direct;
    const vf64 excess = (x - a) / a, w = 1 / (a * a);
    const vf64 ratio = v_select(excess > -0.5, v_log1p(excess), v_log(x / a));
    vf64 series = 1.0 / 1680 - w * (1.0 / 1188 - w * (691.0 / 360360 - w / 156));
    series = (1.0 / 12 - w * (1.0 / 360 - w * (1.0 / 1260 - w * series))) / a;
    return v_select(a <= 10, direct, v_exp(a * (ratio - excess) - series) / (ROOT_TWO_PI * v_sqrt(a)));
}

/* The first terms of Temme's expansion, for an `a` at which the sums below would take thousands of steps. */
static double tail_of_large(double a, double x, int upper) {
    double m = (x - a) / a, sign = upper ? 1 : -1;
    if (fabs(m) > 0.05) return (m < 0) == upper;
    double series = 0; /* (m - log(1 + m)) / m^2 */
    for (int k = 14; k >= 2; k--) series = 1.0 / k - m * series;
    double eta = m * sqrt(2 * series), t = eta * sqrt(a / 2);
    double c = -1.0 / 3 + eta * (1.0 / 12 - eta * (2.0 / 135 - eta / 864)) - (1.0 / 540 + eta / 288) / a;
    return erfc(sign * t) / 2 + sign * c * exp(-t * t) / (ROOT_TWO_PI * sqrt(a));
}

static double tail_at_edge(double a, double x, int upper) {
    if (!(a >= 0 && x >= 0) || (isinf(a) && isinf(x))) return NAN;
    if (x == 0 || a == 0 || isinf(a) || isinf(x)) return (a >= x) == upper;
    return tail_of_large(a, x, upper);
}

/* The smaller tail comes from a series below the mean, and from Legendre's continued fraction above it. A
 * lane that has converged stops changing, so its neighbours do not matter. */
static vf64 incomplete_gamma(vf64 a, vf64 x, int upper, double precision, dg_loop lgamma_loop) {
    const vi64 is_plain = (a > 0) & (a <= 1e6) & (x > 0) & (x < INFINITY), is_above = x > a + 1;
    vf64 tail = poisson_term(a, x, lgamma_loop), b = x + 1 - a, d = 1 / b;
    vf64 step = v_select(is_above, a * d, ALL(1)), sum = step;
    vi64 goes_on = is_plain & (tail > 0);
    for (double k = 1; v_any(goes_on); k++) {
        const vf64 weight = k * (k - a), before = d;
        b += 2;
        d = 1 / (b - weight * d);
        step *= v_select(is_above, weight * before * d, x / (a + k));
        sum += (vf64)((vi64)step & goes_on);
        goes_on &= v_abs(step) > precision * sum;
    }
    tail = v_min_or_second(tail * sum, ALL(1));
    tail = v_select(upper ? is_above : ~is_above, tail, 1 - tail);
    for (int i = 0; i < LANES(double) && !v_all(is_plain); i++)
        if (!is_plain[i]) tail[i] = tail_at_edge(a[i], x[i], upper);
    return tail;
}

static void gamma_task(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context;
    const int is_single = args[0].array->dtype == DG_FLOAT32;
    const dg_loop lgamma_loop = dg_find_map("lgamma")->loops[DG_LANES_FLOAT64];
    for (int64_t at = begin; at < end; at += LANES(double)) {
        const int count = (int)least(end - at, LANES(double));
        vf64 given[2] = {ALL(1), ALL(1)};
        for (int k = 0; k < 2; k++) {
            const void *from = args[k + 1].array->data;
            for (int i = 0; i < count; i++)
                given[k][i] = is_single ? ((const float *)from)[at + i] : ((const double *)from)[at + i];
        }
        const double precision = is_single ? 1e-10 : 1e-17;
        const vf64 tail = incomplete_gamma(given[0], given[1], args[3].integer != 0, precision, lgamma_loop);
        if (!is_single) v_store_partial((double *)args[0].array->data + at, tail, count);
        for (int i = 0; is_single && i < count; i++) ((float *)args[0].array->data)[at + i] = (float)tail[i];
    }
}

static dg_status gamma_kernel(const dg_arg *args) {
    dg_parallel_for(args[0].array->numel, 1024, gamma_task, (void *)args);
    return DG_SUCCESS;
}
DG_KERNEL("incomplete_gamma", "tcci", DG_WIDE_FLOATS, gamma_kernel)

/* Stein's method, which needs no division. */
static uint64_t gcd(int64_t x, int64_t y) {
    uint64_t a = x < 0 ? -(uint64_t)x : (uint64_t)x, b = y < 0 ? -(uint64_t)y : (uint64_t)y;
    if (!a || !b) return a | b;
    int twos = __builtin_ctzll(a | b);
    a >>= __builtin_ctzll(a);
    while (b) {
        b >>= __builtin_ctzll(b);
        uint64_t low = a < b ? a : b, high = a < b ? b : a;
        a = low, b = high - low;
    }
    return a << twos;
}

static void gcd_task(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context;
    const int is_wide = args[0].array->dtype == DG_INT64;
    void *out = args[0].array->data, *x = args[1].array->data, *y = args[2].array->data;
    for (int64_t i = begin; i < end; i++) {
        if (is_wide) ((uint64_t *)out)[i] = gcd(((int64_t *)x)[i], ((int64_t *)y)[i]);
        else ((uint32_t *)out)[i] = (uint32_t)gcd(((int32_t *)x)[i], ((int32_t *)y)[i]);
    }
}

static dg_status gcd_kernel(const dg_arg *args) {
    dg_parallel_for(args[0].array->numel, 1024, gcd_task, (void *)args);
    return DG_SUCCESS;
}
DG_KERNEL("gcd", "tcc", DG_BIT(DG_INT32) | DG_BIT(DG_INT64), gcd_kernel)
