// Training only.
// The gradient of average pooling. Each element gathers from the windows that hold it, with no atomics.
#include "conv/pooling.cuh"

template <class T>
__global__ void avg_pool_grad(const Windows transposed, const Windows w, const Averaging averaging, Int count,
                              T *out, const T *g) {
    FOR_EACH(i, count) {
        const auto plane = transposed.outputs.divide(i);
        const T *grads = g + plane.quotient * transposed.plane;
        Value<T> sum = 0;
        transposed.for_each_tap((int)plane.remainder, [&](int, unsigned window) {
            sum += widen(grads[window]) / averaging.divisor<Value<T>>(w, window);
        });
        out[i] = convert<T>(sum);
    }
}
