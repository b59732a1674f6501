// What average pooling divides a window's sum by.
#pragma once
#include "conv/windows.cuh"

// A given number, or else the window's taps whose positions lie from `low` to below `high` on each axis.
struct Averaging {
    double given;
    struct { Int low, high; Divisor dilation; } bounds[3];

    template <class V> DEVICE V divisor(const Windows &w, int output) const {
        if (given != 0) return (V)given;
        const Point o = w.output_at(output);
        int count = 1;
#pragma unroll
        for (int k = 0; k < 3; k++) {
            auto taps_before = [&](Int end) {
                const int room = (int)end - w.axes[k].reach(o.at[k], 0);
                return room > 0 ? lesser(bounds[k].dilation.divide(room - 1).quotient + 1,
                                         (int)w.axes[k].taps.value)
                                : 0;
            };
            count *= taps_before(bounds[k].high) - taps_before(bounds[k].low);
        }
        return (V)count;
    }
};
