/* Training only. The implicit gradient of a gamma draw, as kernels/ops/sampling_grad.py defines it. */
#include "runtime/pool.h"
#include "simd/vector_math.h"

enum { LARGE = 20, TERMS = 150, ORDERS = 8, DEGREES = 20, GRAIN = 1024, WIDTH = LANES(double) };

#define ALL(x) v_splat(double, x)

/* For a from 1 on. */
static vf64 digamma(vf64 a) {
    vf64 above = ALL(0), below = ALL(1); /* the sum of 1 / a over the steps, as one fraction */
    for (int step = 0; step < 11; step++, a += 1) above = above * a + below, below *= a;
    vf64 r = 1 / a, w = r * r;
    vf64 series = 1.0 / 12 - w * (1.0 / 120 - w * (1.0 / 252 - w * (1.0 / 240 - w * (1.0 / 132))));
    return v_log(a) - 0.5 * r - w * series - above / below;
}

/* A lane that has converged adds no more, so that it does not depend on the others. */
static vf64 small_slope(vf64 a, vf64 logs, vi64 goes_on) {
    vf64 x = v_exp(logs), term = 1 / a, weight = digamma(a + 1) - logs, total = term * weight;
    for (int k = 1; k < TERMS && v_any(goes_on &= term > 1e-17 * v_abs(total)); k++) {
        vf64 step = 1 / (a + (double)k);
        term *= x * step, weight += step;
        total = v_select(goes_on, total + term * weight, total);
    }
    return total;
}

static vf64 large_slope(vf64 a, vf64 logs, const double *table) {
    vf64 t = logs - v_log(a), r = 1 / a, rows[ORDERS] = {{0}}, total = ALL(0);
    for (int degree = DEGREES - 1; degree >= 0; degree--)
#pragma GCC unroll 8
        for (int order = 0; order < ORDERS; order++)
            rows[order] = rows[order] * t + table[order * DEGREES + degree];
    for (int order = ORDERS - 1; order >= 0; order--) total = (total + rows[order]) * r;
    return total;
}

static void slope_task(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context;
    for (int64_t i = begin; i < end; i += WIDTH) {
        int64_t lanes = end - i < WIDTH ? end - i : WIDTH;
        vf64 a = v_load_partial((const double *)args[1].array->data + i, lanes, NAN), slope = ALL(NAN);
        vf64 logs = v_load_partial((const double *)args[2].array->data + i, lanes, 0);
        vi64 is_large = a >= (double)LARGE, is_small = (a >= 0) & ~is_large;
        if (v_any(is_small)) slope = v_select(is_small, small_slope(a, logs, is_small), slope);
        if (v_any(is_large)) slope = v_select(is_large, large_slope(a, logs, args[3].reals), slope);
        v_store_partial((double *)args[0].array->data + i, slope, lanes);
    }
}

static dg_status gamma_slope(const dg_arg *args) {
    dg_parallel_for(args[0].array->numel, GRAIN, slope_task, (void *)args);
    return DG_SUCCESS;
}

DG_KERNEL("gamma_slope", "tccF", DG_BIT(DG_FLOAT64), gamma_slope)
