// Sliding windows over the three axes of a plane, for convolution and pooling. Positions within a plane are
// 32-bit; windows.py says when they fit.
#pragma once
#include "runtime/operands.cuh"

struct Point { int at[3]; };

// Row-major position n in a box whose last two sizes are given.
DEVICE Point point_at(int n, const Divisor &height, const Divisor &width) {
    const auto column = width.divide(n), row = height.divide(column.quotient);
    return {{row.quotient, row.remainder, column.remainder}};
}

// Tap t of output o reads position (o * stride + t * dilation + origin) / spacing, if that is whole and below
// `size`. Only a transposed window has a spacing, and its dilation is negative.
struct Axis {
    Int size, stride, dilation, origin;
    Divisor outputs, taps, spacing;

    DEVICE bool holds(int position) const { return (unsigned)position < (unsigned)size; }
    DEVICE int reach(int output, int tap) const {
        return output * (int)stride + tap * (int)dilation + (int)origin;
    }

    // Calls visit(tap, position) for each tap that reads the input.
    template <class Visit> DEVICE void for_each_tap(int output, Visit visit) const {
#pragma unroll 1
        for (int tap = 0; tap < (int)taps.value; tap++) {
            const int place = reach(output, tap);
            const auto position = spacing.divide(place & 0x7fffffff);
            if (place >= 0 && position.remainder == 0 && holds(position.quotient))
                visit(tap, position.quotient);
        }
    }
};

struct Windows {
    Axis axes[3];
    Int plane;  // of the input
    Divisor outputs, taps;

    DEVICE Point output_at(int n) const { return point_at(n, axes[1].outputs, axes[2].outputs); }
    DEVICE Point tap_at(int n) const { return point_at(n, axes[1].taps, axes[2].taps); }

    DEVICE bool holds(Point p) const {
        return axes[0].holds(p.at[0]) && axes[1].holds(p.at[1]) && axes[2].holds(p.at[2]);
    }

    // Unsigned, so that it may be taken of a point that the input does not hold.
    DEVICE unsigned offset(Point p) const {
        return (p.at[0] * (unsigned)axes[1].size + p.at[1]) * (unsigned)axes[2].size + p.at[2];
    }

    // Calls visit(tap, offset) for each tap that reads the input, in row-major order.
    template <class Visit> DEVICE void for_each_tap(int output, Visit visit) const {
        const Point o = output_at(output);
        axes[0].for_each_tap(o.at[0], [&](int i, int z) {
            axes[1].for_each_tap(o.at[1], [&](int j, int y) {
                axes[2].for_each_tap(o.at[2], [&](int k, int x) {
                    visit((i * (int)axes[1].taps.value + j) * (int)axes[2].taps.value + k,
                          offset({{z, y, x}}));
                });
            });
        });
    }
};

// The channels of a convolution. Its weight is [group, output, input, tap], or with the middle two swapped.
struct Filters {
    Int batch, groups, inputs, outputs, input_step, output_step;

    DEVICE Int input_plane(Int image, Int group) const { return (image * groups + group) * inputs; }
    DEVICE Int output_plane(Int image, Int group) const { return (image * groups + group) * outputs; }
};
