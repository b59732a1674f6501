/* Evenly spaced values. They are computed in float64, as the composites in kernels/ops/creation.py do. */
#include "elementwise/patch.h"
#include "runtime/pool.h"
#include "simd/simd.h"

enum { BLOCK = 1024 };

/* Value i is i * scale * step + first before the turn, and counts back from `last` in that way after it. */
typedef struct {
    const dg_array *out;
    double first, last, scale, step, turn;
} ramp;

static void fill_range(void *context, int64_t begin, int64_t end) {
    const ramp r = *(const ramp *)context;
    const dg_array *out = r.out;
    const double gaps = (double)(out->numel - 1);
    _Alignas(64) double values[BLOCK];
    for (; begin < end; begin += BLOCK) {
        const int64_t size = least(end - begin, BLOCK);
        vf64 steps = v_iota(double) + (double)begin;
        for (int64_t i = 0; i < size; i += LANES(double), steps += (double)LANES(double))
            v_store(values + i, v_select(steps < r.turn, steps * r.scale * r.step + r.first,
                                         (steps - gaps) * r.scale * r.step + r.last));
        dg_copy_patch(dg_patch_from(dg_dense_patch(out->data, out->dtype, 0), 0, begin),
                      dg_dense_patch(values, DG_FLOAT64, size), 1, size);
    }
}

static dg_status fill(ramp r) {
    dg_parallel_for(r.out->numel, 64 * BLOCK, fill_range, &r);
    return DG_SUCCESS;
}

static dg_status linspace(const dg_arg *args) {
    const int64_t count = args[0].array->numel;
    const double first = args[1].real, last = args[2].real;
    const double half_step = (last / 2 - first / 2) / (double)most(count - 1, 1);
    return fill((ramp){args[0].array, first, last, 2, half_step, (double)count / 2});
}
DG_KERNEL("linspace", "tff___", DG_ALL_DTYPES, linspace)

static dg_status progression(const dg_arg *args) {
    return fill((ramp){args[0].array, args[1].real, 0, 1, args[2].real, INFINITY});
}
DG_KERNEL("progression", "tff___", DG_ALL_DTYPES, progression)
