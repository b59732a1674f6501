// Pooling, with a thread for each window.
#include "conv/pooling.cuh"

// The first largest element, where NaN is larger than any number.
template <class T> __global__ void max_pool(const Windows w, Int count, T *out, int *positions, const T *x) {
    FOR_EACH(i, count) {
        const auto plane = w.outputs.divide(i);
        const T *values = x + plane.quotient * w.plane;
        Value<T> best = 0;
        int position = -1;
        w.for_each_tap((int)plane.remainder, [&](int, unsigned offset) {
            const Value<T> value = widen(values[offset]);
            if (position < 0 || (best == best && !(value <= best))) best = value, position = offset;
        });
        out[i] = convert<T>(best), positions[i] = position;
    }
}

template <class T>
__global__ void avg_pool(const Windows w, const Averaging averaging, Int count, T *out, const T *x) {
    FOR_EACH(i, count) {
        const auto plane = w.outputs.divide(i);
        const T *values = x + plane.quotient * w.plane;
        Value<T> sum = 0;
        w.for_each_tap((int)plane.remainder, [&](int, unsigned offset) { sum += widen(values[offset]); });
        out[i] = convert<T>(sum / averaging.divisor<Value<T>>(w, (int)plane.remainder));
    }
}
