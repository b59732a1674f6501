/* What the pooling kernels share. Their settings are window, stride, padding, dilation, ceil_mode and, for
 * means, exclusive and divisor. */
#ifndef DG_POOLING_H
#define DG_POOLING_H

#include <stdatomic.h>
#include <string.h>

#include "conv/window_loops.h"
#include "runtime/pool.h"

enum { POOLING_GRAIN = 1 << 15 }; /* elements that are worth another thread */

/* Every plane is pooled alike, so all count as the channels of one image. */
static inline dg_array as_one_image(const dg_array *array) {
    dg_array image = *array;
    image.shape[1] *= image.shape[0];
    image.shape[0] = 1;
    return image;
}

/* How many taps of a window lie before position `end`. */
static inline int64_t taps_before(const dg_axis *a, int64_t window, int64_t end) {
    return least(most(divide_up(end + a->before - window * a->stride, a->dilation), 0), a->taps);
}

/* Taps that lie beyond the source in every window are left out. */
static inline dg_windows windows_within(const dg_array *source, const dg_array *result,
                                        const dg_arg *settings) {
    const int64_t *stride = settings[1].integers, *padding = settings[2].integers,
                  *dilation = settings[3].integers;
    int64_t taps[AXES];
    for (int i = 0; i < settings[0].count; i++)
        taps[i] = least(settings[0].integers[i], divide_up(source->shape[2 + i] + padding[i], dilation[i]));
    return dg_sliding_windows(source, result, taps, stride, padding, dilation);
}

static inline dg_windows pooling_windows(const dg_array *source, const dg_array *result,
                                         const dg_arg *settings) {
    const dg_array image = as_one_image(source);
    return windows_within(&image, result, settings);
}

/* One axis's factor in the divisor of a window's sum. */
static inline double divisor_along(const dg_windows *windows, int axis, int64_t window,
                                   const dg_arg *settings) {
    const dg_axis *a = &windows->axes[axis];
    const int64_t own = axis - AXES + settings[0].count;
    if (settings[6].real != 0) return axis == WIDTH ? settings[6].real : 1;
    if (settings[5].integer || own < 0)
        return (double)(taps_before(a, window, a->size) - taps_before(a, window, 0));
    dg_axis whole = *a;
    whole.taps = settings[0].integers[own];
    return (double)taps_before(&whole, window, a->size + settings[2].integers[settings[0].count + own]);
}

/* Pools windows of any shape. `positions` is NULL for means. */
dg_status dg_pool_planes(const dg_array *out, const dg_array *positions, const dg_array *x, const dg_arg *settings);

/* Means of an x whose channels lie side by side. `out` is contiguous, and not empty. */
dg_status dg_average_rows(const dg_array *out, const dg_array *x, const dg_arg *settings);

#endif
