// Training only.
// The gradient of a convolution's weight. Its sums run over the `terms` positions of all images. They are cut
// into parts of `span` terms, which a later launch adds, so there are no atomics.
#include "runtime/team.cuh"
#include "matmul/tile.cuh"
#include "conv/windows.cuh"

struct Split { Int terms, span, weights; };

// What a column of a filter, which is an input channel and a tap, reads at an output position.
template <class T>
DEVICE T read_window(const Windows &w, const T *planes, int column, int output, bool exists) {
    const auto channel = w.taps.divide(column);
    const Point tap = w.tap_at(channel.remainder), o = w.output_at(output);
    Point point;
#pragma unroll
    for (int k = 0; k < 3; k++) point.at[k] = w.axes[k].reach(o.at[k], tap.at[k]);
    return load_if(exists && w.holds(point), planes, (Int)channel.quotient * (int)w.plane + w.offset(point));
}

// An implicit GEMM, whose rows are output channels. Tiles are numbered as [part, group, column, row].
template <class T>
TILED(T)
__global__ void conv_weight_grad_tiled(const Windows w, const Filters f, const Split split, Int count,
                                       const Divisor row_tiles, const Divisor column_tiles,
                                       Value<T> *partials, const T *x, const T *g) {
    for (Int number = blockIdx.x; number < count; number += gridDim.x) {
        const auto down = row_tiles.divide(number), across = column_tiles.divide(down.quotient);
        const Int group = across.quotient % f.groups, part = across.quotient / f.groups,
                  first = part * split.span;
        const Int first_row = down.remainder * TILE;
        const int first_column = (int)across.remainder * TILE,
                  steps = (int)lesser(split.span, split.terms - first);
        const int rows = extent(first_row, f.outputs), columns = extent(first_column, f.output_step);
        auto read_grad = [&](int row, int step) {
            const auto image = w.outputs.divide(first + step);
            const Int plane = f.output_plane(image.quotient, group) + first_row + row;
            return load_if(row < rows && step < steps, g, plane * w.outputs.value + image.remainder);
        };
        auto read_input = [&](int column, int step) {
            const auto image = w.outputs.divide(first + step);
            return read_window(w, x + f.input_plane(image.quotient, group) * w.plane, first_column + column,
                               (int)image.remainder, column < columns && step < steps);
        };
        Patch<Value<T>> sums = {};
        sums.add_product(rows, columns, steps, fetched<T, true>(read_grad), fetched<T, true>(read_input));
        Value<T> *corner = partials + part * split.weights + (group * f.outputs + first_row) * f.output_step;
        sums.write(rows, columns, [&](int row, int column, Value<T> sum) {
            corner[row * f.output_step + first_column + column] = sum;
        });
    }
}

// For groups with few outputs. A team has one part of one weight, and its neighbours read the same planes.
template <class T>
__global__ void conv_weight_grad_direct(const Windows w, const Filters f, const Split split, Int count,
                                        const Teams teams, Value<T> *partials, const T *x, const T *g) {
    teams.for_each_line(count, [&](Int line, bool live) {
        const Int first = line / split.weights * split.span, channel = line % split.weights / f.output_step;
        const Int group = channel / f.outputs, length = live ? lesser(split.span, split.terms - first) : 0;
        const int column = (int)(line % f.output_step);
        const Value<T> sum = teams.reduce<Add<T>>(length, [&](Int i) {
            const auto image = w.outputs.divide(first + i);
            const T grad =
                g[(f.output_plane(image.quotient, 0) + channel) * w.outputs.value + image.remainder];
            const T *planes = x + f.input_plane(image.quotient, group) * w.plane;
            return widen(grad) * widen(read_window(w, planes, column, (int)image.remainder, true));
        });
        if (live && teams.member() == 0) partials[line] = sum;
    });
}
