// Functions of one element that loop, so that their composites would make thousands of launches. The ops in
// kernels/ops/special.py and sampling.py define them. A template's structure is an elementwise op on doubles.
#include "elementwise/random.cuh"

constexpr double TWO_PI = 6.283185307179586;

template <class T> __global__ void common_divisors(Int count, T *out, const T *x, const T *y) {
    FOR_EACH(i, count) {
        Unsigned a = x[i] < 0 ? 0 - (Unsigned)x[i] : x[i], b = y[i] < 0 ? 0 - (Unsigned)y[i] : y[i];
        while (b) {
            const Unsigned rest = a % b;
            a = b, b = rest;
        }
        out[i] = (T)a;
    }
}

template <class LogGamma> DEVICE double poisson_term(double a, double x) {
    if (a <= 10) return exp(a * log(x) - x - LogGamma::apply(a + 1));
    const double excess = (x - a) / a, w = 1 / (a * a);
    const double ratio = excess > -0.5 ? log1p(excess) : log(x) - log(a);
    double series = 1.0 / 1680 - w * (1.0 / 1188 - w * (691.0 / 360360 - w / 156));
    series = (1.0 / 12 - w * (1.0 / 360 - w * (1.0 / 1260 - w * series))) / a;
    return exp(a * (ratio - excess) - log(TWO_PI * a) / 2 - series);
}

template <class LogGamma> DEVICE double gamma_tail(double a, double z, bool upper) {
    if (!(a >= 0 && z >= 0) || (a == INFINITY && z == INFINITY)) return NAN;
    if (a == INFINITY || z == 0 || z == INFINITY) return upper == (a >= z);
    const bool is_above = z > a + 1;
    const double power = is_above ? a : a + 1, scale = (is_above ? 1 : -1) / (fabs(z - power) + sqrt(z));
    double total = 0;
#pragma unroll 1
    for (int step = -44; step < 57; step++) {
        const double u = step / 12.0, fall = exp(-u), node = exp(u - fall), s = lesser(scale * node, 20.0);
        total += exp(power * s - z * expm1(s)) * (node * (1 + fall) / 12);
    }
    total *= fabs(scale);
    const double tail = poisson_term<LogGamma>(a, z) * (is_above ? a * total : 1 + z * total);
    return is_above == upper ? tail : 1 - tail;
}

template <class LogGamma, class T>
__global__ void incomplete_gamma(Int count, T *out, const T *x, const T *y, Int upper) {
    FOR_EACH(i, count) out[i] = (T)gamma_tail<LogGamma>(x[i], y[i], upper);
}

constexpr int GAMMA_ATTEMPTS = 13, COUNT_ATTEMPTS = 32, SEARCH_STEPS = 64;

struct Units { double fine, second, third; };

DEVICE Units units(Draw draw, Int element, int attempt) {
    draw.seed += attempt * 0x9e3779b97f4a7c15ULL;
    const Quad<unsigned> w = draw.words(element);
    const double fine = (double)((Unsigned)w.at[1] << 20 | w.at[0] >> 12);
    return {(fine + 0.5) * 0x1p-52, (w.at[2] + 0.5) * 0x1p-32, (w.at[3] + 0.5) * 0x1p-32};
}

template <class T> __global__ void random_gamma(const Draw draw, T *out, const T *shapes, Int logarithm) {
    FOR_EACH(i, draw.count) {
        const T a = shapes[i], d = (a < 1 ? a + 1 : a) - 1.0 / 3;
        T value = d;
        for (int attempt = 1; attempt <= GAMMA_ATTEMPTS; attempt++) {
            const Units u = units(draw, i, attempt);
            T sine, cosine;
            sincospi(2 * u.second, &sine, &cosine);
            const T z = sqrt(-2 * log(u.fine)) * cosine, y = z / (3 * sqrt(d));
            if (log(u.third) < z * z / 2 + d * (3 * (log1p(y) - y) - y * y * (3 + y))) {
                value = d * (1 + y * (3 + y * (3 + y)));
                break;
            }
        }
        const T shrink = a < 1 ? log(units(draw, i, 0).fine) / fabs(a) : 0;
        out[i] = a < 0 ? NAN : logarithm ? log(value) + shrink : value * exp(shrink);
    }
}

// The first number whose cdf reaches `unit`.
DEVICE double searched(double count, double mean, double p, double unit) {
    double mass = exp(p > 0 ? count * log1p(-p) : -mean), k = 0;
    for (; k < SEARCH_STEPS && k < count && (unit -= mass) > 0; k++)
        mass *= (mean - k * p) / ((k + 1) * (1 - p));
    return lesser(k, count);
}

template <class Density> DEVICE double binomial(const Draw draw, Int element, double count, double mean) {
    if (!(mean >= 0 && mean <= count / 2)) return NAN;
    const double p = count > 0 && count < INFINITY ? mean / count : 0;
    if (mean < 10) return searched(count, mean, p, units(draw, element, 0).fine);
    auto log_mass = [&](double k) {
        return Density::apply(k + 1, mean) +
               (count < INFINITY ? Density::apply(count - k + 1, count - mean) : 0);
    };
    const double spread = sqrt(mean * (1 - p)), mode = floor(mean + p), b = 1.15 + 2.53 * spread;
    const double a = 0.0248 * b + 0.01 * p - 0.0873, height = (2.83 + 5.1 / b) * spread,
                 peak = log_mass(mode);
    for (int attempt = 1; attempt <= COUNT_ATTEMPTS; attempt++) {
        const Units u = units(draw, element, attempt);
        const double edge = 0.5 - fabs(u.fine - 0.5),
                     k = floor((2 * a / edge + b) * (u.fine - 0.5) + mean + 0.5);
        if (log(u.second * height / (a / (edge * edge) + b)) <= log_mass(k) - peak) return k;
    }
    return mode;
}

template <class Density>
__global__ void random_binomial(const Draw draw, double *out, const double *counts, const double *means) {
    FOR_EACH(i, draw.count) out[i] = binomial<Density>(draw, i, counts[i], means[i]);
}
