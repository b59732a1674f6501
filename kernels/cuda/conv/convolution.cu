// Convolution and its transpose, which differ only in their Windows and Filters.
#include "matmul/tile.cuh"
#include "conv/windows.cuh"

// Along an axis, outputs that lie `spacing` apart use the same taps, which lie `tap_step` apart. Each such
// phase is an ordinary convolution, so a strided transpose multiplies no inserted zeros.
struct Phasing {
    Int tap_step, dilation;  // the second is how far apart those taps read
    Divisor phases, outputs, most_taps, fewer_taps;
};

struct Phase {
    int first_output, first_tap, count, origin;
    Divisor taps;  // `count`, unless that is 0
};

DEVICE Phase phase_of(const Axis &axis, const Phasing &phasing, int output) {
    const int taps = (int)axis.taps.value, step = (int)phasing.tap_step, spacing = (int)axis.spacing.value;
    int tap = 0;
    while (tap < lesser(taps, step) && axis.reach(output, tap) % spacing) tap++;
    const int count = tap < lesser(taps, step) ? (taps - tap - 1) / step + 1 : 0;
    Phase phase = {output, tap, count, axis.reach(output, tap) / spacing, phasing.fewer_taps};
    if (count == phasing.most_taps.value) phase.taps = phasing.most_taps;
    return phase;
}

// Tiles are numbered as [group, phase, column, row].
struct Tiling {
    Int count, columns;
    Divisor row_tiles, column_tiles, phases, outputs;  // the last: of one phase in one plane
    Phasing axes[3];
};

// An implicit GEMM. A row is an output channel, a column is a position of an image, and the sum runs over
// input channels and taps.
template <class T>
TILED(T) __global__ void conv_tiled(const Windows w, const Filters f, const Tiling t, T *out, const T *x,
                                    const T *weight, const Mixed<T> bias) {
    using V = Value<T>;
    for (Int number = blockIdx.x; number < t.count; number += gridDim.x) {
        const auto down = t.row_tiles.divide(number), across = t.column_tiles.divide(down.quotient);
        const auto group = t.phases.divide(across.quotient);
        const Int first_row = down.remainder * TILE, first_column = across.remainder * TILE;
        const int rows = extent(first_row, f.outputs), columns = extent(first_column, t.columns);
        const Point which = point_at((int)group.remainder, t.axes[1].phases, t.axes[2].phases);
        const Phase phases[3] = {phase_of(w.axes[0], t.axes[0], which.at[0]),
                                 phase_of(w.axes[1], t.axes[1], which.at[1]),
                                 phase_of(w.axes[2], t.axes[2], which.at[2])};
        const int steps = (int)f.inputs * phases[0].count * phases[1].count * phases[2].count;

        struct Place { Int plane; Point point; };
        auto column_at = [&](int column) {
            const auto image = t.outputs.divide(first_column + column);
            return Place{image.quotient,
                         point_at((int)image.remainder, t.axes[1].outputs, t.axes[2].outputs)};
        };
        auto step_at = [&](int step) {
            Point tap = point_at(step, phases[1].taps, phases[2].taps);
            const auto channel = phases[0].taps.divide(tap.at[0]);
            tap.at[0] = channel.remainder;
            return Place{channel.quotient, tap};
        };

        const T *filters =
            weight + group.quotient * f.inputs * f.outputs * w.taps.value + first_row * f.output_step;
        auto read_weight = [&](int row, int step) {
            const Place term = step_at(step);
            unsigned tap = 0;
#pragma unroll
            for (int k = 0; k < 3; k++)
                tap = tap * (unsigned)w.axes[k].taps.value + phases[k].first_tap +
                      term.point.at[k] * (unsigned)t.axes[k].tap_step;
            return load_if(row < rows && step < steps, filters,
                           row * f.output_step + term.plane * f.input_step + tap);
        };

        // A thread reads one column at every step.
        Place corner = column_at(threadIdx.x % TILE);
#pragma unroll
        for (int k = 0; k < 3; k++)
            corner.point.at[k] = corner.point.at[k] * (int)w.axes[k].stride + phases[k].origin;
        const T *planes = x + f.input_plane(corner.plane, group.quotient) * w.plane;
        auto read_input = [&](int column, int step) {
            Place term = step_at(step);
#pragma unroll
            for (int k = 0; k < 3; k++)
                term.point.at[k] = corner.point.at[k] + term.point.at[k] * (int)t.axes[k].dilation;
            return load_if(column < columns && step < steps && w.holds(term.point), planes,
                           term.plane * (int)w.plane + w.offset(term.point));
        };

        Patch<V> sums = {};
        sums.add_product(rows, columns, steps, fetched<T, true>(read_weight), fetched<T, false>(read_input));
        if (!patch_is_within(rows, columns)) continue;
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const Place place = column_at(4 * patch_column() + j);
            bool exists = 4 * patch_column() + j < columns;
            unsigned position = 0;
#pragma unroll
            for (int k = 0; k < 3; k++) {
                const int output = phases[k].first_output + place.point.at[k] * (int)w.axes[k].spacing.value;
                exists &= output < (int)w.axes[k].outputs.value;
                position = position * (unsigned)w.axes[k].outputs.value + output;
            }
            T *target = out + f.output_plane(place.plane, group.quotient) * w.outputs.value + position;
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const Int row = first_row + 4 * patch_row() + i;
                if (exists && row < f.outputs)
                    target[row * w.outputs.value] =
                        convert<T>(sums.at[i][j] + bias.at(group.quotient * f.outputs + row, 0));
            }
        }
    }
}

// For groups with too few outputs to fill a tile, as in a depthwise convolution. A thread has one position of
// one channel in four images, which share the weights and the work of finding the taps.
template <class T>
__global__ void conv_direct(const Windows w, const Filters f, const Divisor channels, const Divisor per_group,
                            Int count, T *out, const T *x, const T *weight, const Mixed<T> bias) {
    using V = Value<T>;
    FOR_EACH(i, count) {
        const auto position = w.outputs.divide(i), channel = channels.divide(position.quotient);
        const auto group = per_group.divide(channel.remainder);
        const Int image = 4 * channel.quotient, image_step = f.input_plane(1, 0) * w.plane;
        const int images = (int)lesser(f.batch - image, 4LL);
        const T *planes = x + f.input_plane(image, group.quotient) * w.plane;
        const T *filter =
            weight + group.quotient * f.inputs * f.outputs * w.taps.value + group.remainder * f.output_step;
        Quad<V> sums = {};
        w.for_each_tap((int)position.remainder, [&](int tap, unsigned offset) {
#pragma unroll 1
            for (int input = 0; input < (int)f.inputs; input++) {
                const V factor = widen(filter[input * f.input_step + tap]);
                const T *source = planes + input * w.plane + offset;
#pragma unroll
                for (int k = 0; k < 4; k++)
                    sums.at[k] = fma(factor, widen(load_if(k < images, source, k * image_step)), sums.at[k]);
            }
        });
        const V shift = bias.at(channel.remainder, 0);
        T *target = out + (image * channels.value + channel.remainder) * w.outputs.value + position.remainder;
#pragma unroll
        for (int k = 0; k < 4; k++)
            if (k < images) target[k * channels.value * w.outputs.value] = convert<T>(sums.at[k] + shift);
    }
}
