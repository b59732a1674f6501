/* The taps of the bins, as kernels/ops/bins.py describes them. */
#ifndef DG_BINS_H
#define DG_BINS_H

#include <stdatomic.h>

#include "runtime/pool.h"
#include "simd/simd.h"

typedef struct {
    const dg_arg *args;
    const dg_array *rows, *columns;
    int64_t pixels, channels;
    atomic_int is_outside;
} bins;

/* Runs the statements for each tap of bin (a, b) in region m. They see its `pixel`, and the places `down`
 * and `across` of its row and its column. */
#define FOR_EACH_TAP(job, m, a, b, ...)                                                       \
    do {                                                                                      \
        const int64_t *tops = (const int64_t *)(job)->rows->data;                             \
        const int64_t *lefts = (const int64_t *)(job)->columns->data;                         \
        const int64_t height = (job)->rows->shape[1], width = (job)->columns->shape[1];       \
        const int64_t regions = (job)->rows->shape[2];                                        \
        for (int64_t j = 0; j < height; j++) {                                                \
            const int64_t down = ((a) * height + j) * regions + (m), top = tops[down];        \
            for (int64_t k = 0; k < width && top >= 0; k++) {                                 \
                const int64_t across = ((b) * width + k) * regions + (m), left = lefts[across]; \
                if (left < 0) continue;                                                       \
                if (left >= (job)->pixels - top) {                                            \
                    (job)->is_outside = 1;                                                    \
                    continue;                                                                 \
                }                                                                             \
                const int64_t pixel = top + left;                                             \
                __VA_ARGS__                                                                   \
            }                                                                                 \
        }                                                                                     \
    } while (0)

/* `bin` is where the bin's channels start in a result. */
#define FOR_EACH_BIN(job, begin, end)                                                               \
    for (int64_t m = (begin), bin = m * (job)->rows->shape[0] * (job)->columns->shape[0] * (job)->channels; \
         m < (end); m++)                                                                            \
        for (int64_t a = 0; a < (job)->rows->shape[0]; a++)                                         \
            for (int64_t b = 0; b < (job)->columns->shape[0]; b++, bin += (job)->channels)

/* Runs `task` over the regions, or with `channel_grain` over the channels. */
static inline dg_status run_bins(const dg_arg *args, const dg_array *x, const dg_array *rows,
                                 const dg_array *columns, int64_t channel_grain, dg_task task) {
    bins job = {args, rows, columns, x->shape[0], x->shape[1], 0};
    const int64_t regions = rows->shape[2];
    if (!regions || !job.channels || !rows->shape[0] || !columns->shape[0]) return DG_SUCCESS;
    const double work = 1 + (double)rows->numel / regions * columns->numel / regions * job.channels;
    if (!channel_grain) dg_parallel_for(regions, (int64_t)(0x1p17 / work) + 1, task, &job);
    else dg_parallel_for(job.channels, work * regions < 0x1p18 ? job.channels : channel_grain, task, &job);
    return job.is_outside ? DG_VALUE_ERROR("a tap is out of range") : DG_SUCCESS;
}

#define DATA(T, job, i) ((T *)(job)->args[i].array->data)

#endif
