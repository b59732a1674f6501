/* Evenly spaced values. They are computed in float64, as the composite in kernels/ops/creation.py does. */
#include "elementwise/patch.h"
#include "runtime/pool.h"
#include "simd/simd.h"

enum { BLOCK = 1024 };

static void fill_range(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context;
    const dg_array *out = args[0].array;
    const double first = args[1].real, last = args[2].real, count = (double)out->numel;
    const double gaps = (double)most(out->numel - 1, 1), half_step = (last / 2 - first / 2) / gaps;
    _Alignas(64) double values[BLOCK];
    for (; begin < end; begin += BLOCK) {
        const int64_t size = least(end - begin, BLOCK);
        vf64 steps = v_iota(double) + (double)begin;
        for (int64_t i = 0; i < size; i += LANES(double), steps += (double)LANES(double))
            v_store(values + i, v_select(steps * 2 < count, steps * 2 * half_step + first,
                                         (steps - gaps) * 2 * half_step + last));
        dg_copy_patch(dg_patch_from(dg_dense_patch(out->data, out->dtype, 0), 0, begin),
                      dg_dense_patch(values, DG_FLOAT64, size), 1, size);
    }
}

static dg_status linspace(const dg_arg *args) {
    dg_parallel_for(args[0].array->numel, 64 * BLOCK, fill_range, (void *)args);
    return DG_SUCCESS;
}
DG_KERNEL("linspace", "tff___", DG_ALL_DTYPES, linspace)
