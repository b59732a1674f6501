// Training only.
// How a gamma draw moves with its shape parameter. kernels/ops/sampling_grad.py defines it.
#include "runtime/layout.cuh"

constexpr int LARGE = 20, TERMS = 150, ORDERS = 8, DEGREES = 20;

struct Expansion { double at[ORDERS][DEGREES]; };

template <class Digamma>
__global__ void gamma_slope(Int count, double *out, const double *shapes, const double *logs,
                            const Expansion table) {
    FOR_EACH(i, count) {
        const double a = shapes[i];
        double total = 0;
        if (a >= LARGE) {
            const double t = logs[i] - log(a);
#pragma unroll 1
            for (int order = ORDERS - 1; order >= 0; order--) {
                double row = 0;
                for (int degree = DEGREES - 1; degree >= 0; degree--) row = row * t + table.at[order][degree];
                total = (total + row) / a;
            }
        } else {
            const double x = exp(logs[i]);
            double term = 1 / a, weight = Digamma::apply(a + 1) - logs[i];
            total = term * weight;
#pragma unroll 1
            for (int k = 1; k < TERMS; k++) {
                const double step = 1 / (a + k);
                term = term * x * step, weight += step, total += term * weight;
            }
        }
        out[i] = a < 0 ? NAN : total;
    }
}
