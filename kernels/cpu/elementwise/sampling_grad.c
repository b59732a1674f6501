/* Training only. The implicit gradient of a gamma draw, as kernels/ops/sampling_grad.py defines it. */
#include <math.h>

#include "runtime/kernel.h"
#include "runtime/pool.h"

enum { LARGE = 20, TERMS = 150, ORDERS = 8, DEGREES = 20, GRAIN = 512 };

static double digamma(double a) {
    double above = 0, below = 1; /* the sum of 1 / a over the steps, as one fraction */
    for (; a < 12; a++) above = above * a + below, below *= a;
    double r = 1 / a, w = r * r;
    double series = 1.0 / 12 - w * (1.0 / 120 - w * (1.0 / 252 - w * (1.0 / 240 - w * (1.0 / 132))));
    return log(a) - 0.5 * r - w * series - above / below;
}

static double small_slope(double a, double logs) {
    double x = exp(logs), term = 1 / a, weight = digamma(a + 1) - logs, total = term * weight;
    for (int k = 1; k < TERMS && term > 1e-17 * fabs(total); k++) {
        double step = 1 / (a + k);
        term *= x * step, weight += step;
        total += term * weight;
    }
    return total;
}

static double large_slope(double a, double logs, const double *table) {
    double t = logs - log(a), r = 1 / a, rows[ORDERS] = {0}, total = 0;
    for (int degree = DEGREES - 1; degree >= 0; degree--)
#pragma GCC unroll 8
        for (int order = 0; order < ORDERS; order++)
            rows[order] = rows[order] * t + table[order * DEGREES + degree];
    for (int order = ORDERS - 1; order >= 0; order--) total = (total + rows[order]) * r;
    return total;
}

static void slope_task(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context;
    for (int64_t i = begin; i < end; i++) {
        double a = ((const double *)args[1].array->data)[i], logs = ((const double *)args[2].array->data)[i];
        double slope = a >= LARGE ? large_slope(a, logs, args[3].reals) : a >= 0 ? small_slope(a, logs) : NAN;
        ((double *)args[0].array->data)[i] = slope;
    }
}

static dg_status gamma_slope(const dg_arg *args) {
    dg_parallel_for(args[0].array->numel, GRAIN, slope_task, (void *)args);
    return DG_SUCCESS;
}

DG_KERNEL("gamma_slope", "tccF", DG_BIT(DG_FLOAT64), gamma_slope)
