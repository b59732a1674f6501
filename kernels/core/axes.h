/* Restates layouts on other axes, for chains of ops that read each other through views. */
#ifndef DG_AXES_H
#define DG_AXES_H

#include "array.h"

/* The same elements in the same order, on the fewest axes. None has the size 1. */
static inline void dg_merge_axes(dg_array *out, const dg_array *source) {
    int rank = 0;
    for (int axis = 0; axis < source->rank; axis++) {
        int64_t size = source->shape[axis];
        if (size == 1) continue;
        if (rank && out->strides[rank - 1] == size * source->strides[axis]) size *= out->shape[--rank];
        out->shape[rank] = size;
        out->strides[rank++] = source->strides[axis];
    }
    out->rank = (int16_t)rank;
}

/* `source`, which must broadcast to the shape of `like`, with that shape. */
static inline void dg_broadcast_like(dg_array *out, const dg_array *source, const dg_array *like) {
    out->offset = source->offset, out->dtype = source->dtype, out->rank = like->rank;
    for (int axis = 0, own = source->rank - like->rank; axis < like->rank; axis++, own++) {
        out->shape[axis] = like->shape[axis];
        out->strides[axis] = own >= 0 && source->shape[own] != 1 ? source->strides[own] : 0;
    }
    dg_update_layout(out);
}

/* Whether row-major order reads it quickly: it is not transposed, and its two inner axes are not tiny. */
static inline int dg_streams_well(const dg_array *array) {
    dg_array merged;
    if (array->contiguous) return 1;
    dg_merge_axes(&merged, array);
    const int last = merged.rank - 1;
    for (int axis = 0; axis < last; axis++)
        if (merged.strides[axis] &&
            __builtin_llabs(merged.strides[axis]) < __builtin_llabs(merged.strides[last]))
            return 0;
    return last < 2 || merged.shape[last] * merged.shape[last - 1] >= 64;
}

/* Takes `view`, whose offset and strides count the elements of `source` in row-major order, and restates it
 * on the memory of `source`. Fails if a step would wrap around an axis. Neither is empty. */
static inline int dg_compose(dg_array *out, const dg_array *view, const dg_array *source) {
    dg_array merged;
    int64_t low[DG_MAX_RANK] = {0}, high[DG_MAX_RANK] = {0};
    dg_merge_axes(&merged, source);
    dg_copy_layout(out, view);
    for (int axis = -1; axis < view->rank;
         axis++) { /* The offset is one step along an axis before the first. */
        const int64_t given = axis < 0 ? view->offset : view->strides[axis], sign = given < 0 ? -1 : 1;
        const int64_t repeats = axis < 0 ? 1 : view->shape[axis] - 1;
        int64_t rest = repeats ? given * sign : 0, step = 0;
        for (int old = merged.rank - 1; old >= 0; rest /= merged.shape[old--]) {
            const int64_t digit = rest % merged.shape[old] * sign;
            step += digit * merged.strides[old];
            if (axis < 0 || digit < 0) low[old] += digit * repeats;
            if (digit > 0) high[old] += digit * repeats;
            if (low[old] < 0 || high[old] >= merged.shape[old]) return 0;
        }
        *(axis < 0 ? &out->offset : &out->strides[axis]) = step;
    }
    out->offset += source->offset, out->dtype = source->dtype;
    dg_update_layout(out);
    return 1;
}

#endif
