/* Draws by rejection. kernels/ops/sampling.py defines them; here an element stops at its first success. */
#include <math.h>

#include "runtime/kernel.h"
#include "runtime/pool.h"

enum { GAMMA_ATTEMPTS = 13, COUNT_ATTEMPTS = 32, SEARCH_STEPS = 64, GRAIN = 512 };

#define TWO_PI 6.283185307179586

typedef struct {
    double fine, second, third;
} units;

/* One block of Philox4x32-10. `key` points at the op's seed and stream. */
static inline units attempt_units(const dg_arg *key, int64_t element, int attempt) {
    uint64_t seed = (uint64_t)key[0].integer + (uint64_t)attempt * 0x9e3779b97f4a7c15u;
    uint64_t stream = (uint64_t)key[1].integer;
    uint32_t a = (uint32_t)element, b = (uint32_t)(element >> 32), c = (uint32_t)stream;
    uint32_t d = (uint32_t)(stream >> 32), low = (uint32_t)seed, high = (uint32_t)(seed >> 32);
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++, low += 0x9e3779b9u, high += 0xbb67ae85u) {
        uint64_t first = (uint64_t)a * 0xd2511f53u, second = (uint64_t)c * 0xcd9e8d57u;
        a = (uint32_t)(second >> 32) ^ b ^ low, b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ high, d = (uint32_t)first;
    }
    return (units){((double)((int64_t)b << 20 | a >> 12) + 0.5) * 0x1p-52, (c + 0.5) * 0x1p-32,
                   (d + 0.5) * 0x1p-32};
}

static double gamma_from_one(double a, const dg_arg *key, int64_t element) {
    double d = a - 1.0 / 3, c = 1 / (3 * sqrt(d));
    for (int attempt = 1; attempt <= GAMMA_ATTEMPTS; attempt++) {
        units u = attempt_units(key, element, attempt);
        double z = sqrt(-2 * log(u.fine)) * cos(TWO_PI * u.second), y = z * c;
        if (u.third < 1 - 0.0331 * (z * z) * (z * z) ||
            (y > -1 && log(u.third) < z * z / 2 + d * (3 * (log1p(y) - y) - y * y * (3 + y))))
            return d * (1 + y * (3 + y * (3 + y)));
    }
    return d;
}

static void gamma_task(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context, *key = args + 3;
    for (int64_t i = begin; i < end; i++) {
        double a = ((const double *)args[1].array->data)[i];
        double value = a >= 0 ? gamma_from_one(a < 1 ? a + 1 : a, key, i) : NAN;
        double shrink = a < 1 ? log(attempt_units(key, i, 0).fine) / fabs(a) : 0;
        value = args[2].integer ? log(value) + shrink : a < 1 ? value * exp(shrink) : value;
        ((double *)args[0].array->data)[i] = value;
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

static double searched(double count, double mean, double p, double unit) {
    double mass = exp(p > 0 ? count * log1p(-p) : -mean);
    int k = 0;
    for (; k < SEARCH_STEPS && k < count && (unit -= mass) > 0; k++)
        mass *= (mean - k * p) / ((k + 1) * (1 - p));
    return k < count ? k : count;
}

static double binomial(double count, double mean, const dg_arg *key, int64_t element) {
    if (!(mean >= 0 && mean <= count / 2)) return NAN;
    double p = count > 0 && count < INFINITY ? mean / count : 0;
    if (mean < 10) return searched(count, mean, p, attempt_units(key, element, 0).fine);
    double spread = sqrt(mean * (1 - p)), mode = floor(mean + p), b = 1.15 + 2.53 * spread;
    double a = 0.0248 * b + 0.01 * p - 0.0873;
    for (int attempt = 1; attempt <= COUNT_ATTEMPTS; attempt++) {
        units u = attempt_units(key, element, attempt);
        double edge = 0.5 - fabs(u.fine - 0.5), k = floor((2 * a / edge + b) * (u.fine - 0.5) + mean + 0.5);
        if (!(k >= 0 && k <= count && k < INFINITY)) continue;
        if (edge >= 0.07 && u.second <= 0.92 - 4.2 / b) return k;
        double height = u.second * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b);
        if (log(height) <= log_mass(k, count, mean) - log_mass(mode, count, mean)) return k;
    }
    return mode;
}

static void binomial_task(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context;
    const double *count = (const double *)args[1].array->data, *mean = (const double *)args[2].array->data;
    double *out = (double *)args[0].array->data;
    for (int64_t i = begin; i < end; i++) out[i] = binomial(count[i], mean[i], args + 3, i);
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
