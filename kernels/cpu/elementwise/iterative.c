/* Elementwise functions whose number of steps depends on the values, so that no body can state them. */
#include <math.h>

#include "runtime/kernel.h"
#include "runtime/pool.h"

#define ROOT_TWO_PI 2.5066282746310002

/* x^a exp(-x) / gamma(a + 1). Stirling's series keeps a large `a` from cancelling. */
static double poisson_term(double a, double x) {
    if (a <= 10) return exp(a * log(x) - x) / tgamma(a + 1);
    double excess = (x - a) / a, w = 1 / (a * a), ratio = excess > -0.5 ? log1p(excess) : log(x / a);
    double series = 1.0 / 1680 - w * (1.0 / 1188 - w * (691.0 / 360360 - w / 156));
    series = (1.0 / 12 - w * (1.0 / 360 - w * (1.0 / 1260 - w * series))) / a;
    return exp(a * (ratio - excess) - series) / (ROOT_TWO_PI * sqrt(a));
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

/* The smaller tail comes from a series below the mean, and from Legendre's continued fraction above it. */
static double incomplete_gamma(double a, double x, int upper, double precision) {
    if (!(a >= 0 && x >= 0) || (isinf(a) && isinf(x))) return NAN;
    if (x == 0 || a == 0 || isinf(a) || isinf(x)) return (a >= x) == upper;
    if (a > 1e6) return tail_of_large(a, x, upper);
    double tail = poisson_term(a, x), sum = 1;
    int is_above = x > a + 1;
    if (is_above) {
        double b = x + 1 - a, d = 1 / b, step = sum = d;
        for (double k = 1; tail > 0 && fabs(step) > precision * sum; k++) {
            b += 2;
            double before = d;
            d = 1 / (b - k * (k - a) * d);
            step *= k * (k - a) * before * d;
            sum += step;
        }
        sum *= a;
    } else {
        for (double k = a + 1, term = 1; term > precision * sum; k++) sum += term *= x / k;
    }
    tail = fmin(tail * sum, 1);
    return is_above == upper ? tail : 1 - tail;
}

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

#define DEFINE_PAIRWISE(op, signature, name, dtype, T, value)                                                \
    static void name##_task(void *context, int64_t begin, int64_t end) {                                     \
        const dg_arg *args = context;                                                                        \
        const T *x = (const T *)args[1].array->data, *y = (const T *)args[2].array->data;                    \
        for (int64_t i = begin; i < end; i++) ((T *)args[0].array->data)[i] = (T)(value);                    \
    }                                                                                                        \
    static dg_status name(const dg_arg *args) {                                                              \
        dg_parallel_for(args[0].array->numel, 1024, name##_task, (void *)args);                              \
        return DG_SUCCESS;                                                                                   \
    }                                                                                                        \
    DG_KERNEL(op, signature, DG_BIT(dtype), name)

DEFINE_PAIRWISE("incomplete_gamma", "tcci", gamma_float32, DG_FLOAT32, float,
                incomplete_gamma(x[i], y[i], args[3].integer != 0, 1e-10))
DEFINE_PAIRWISE("incomplete_gamma", "tcci", gamma_float64, DG_FLOAT64, double,
                incomplete_gamma(x[i], y[i], args[3].integer != 0, 1e-17))
DEFINE_PAIRWISE("gcd", "tcc", gcd_int32, DG_INT32, int32_t, gcd(x[i], y[i]))
DEFINE_PAIRWISE("gcd", "tcc", gcd_int64, DG_INT64, int64_t, gcd(x[i], y[i]))
