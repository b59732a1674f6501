/* What grid_sample and its gradients share. Axis 0 is the width, as in a point of the grid. */
#ifndef DG_GRID_H
#define DG_GRID_H

#include <stdatomic.h>

#include "simd/shuffles.h"
#include "simd/rows.h"

#define UNROLLED _Pragma("GCC unroll 8")
#define ROLLED _Pragma("GCC unroll 1")

enum { ZEROS, BORDER, REFLECTION };
enum { SPAN = 512 };

typedef double unaligned_pair __attribute__((aligned(4), may_alias));

typedef struct {
    const dg_arg *args;
    const dg_array *grid;
    int is_nearest, padding, aligns, rank, corners;
    int64_t channels, pixels, points, spans;
    int64_t sizes[3], steps[3], shifts[8]; /* a shift leads from the first corner to another */
    atomic_int out_of_memory;
} sampling;

/* Runs `task` over the spans of all images or, `by_plane`, over their planes. The settings follow the grid. */
static dg_status run_sampling(const dg_arg *args, const dg_array *x, const dg_arg *grid, int by_plane,
                              dg_task task) {
    if (!args[0].array->numel) return DG_SUCCESS;
    sampling job = {args, grid->array, grid[1].integer != 0, (int)grid[2].integer, grid[3].integer != 0,
                    x->rank - 2, .channels = x->shape[1], .pixels = 1};
    job.corners = job.is_nearest ? 1 : 1 << job.rank;
    for (int axis = 0; axis < job.rank; axis++) {
        job.steps[axis] = job.pixels;
        job.pixels *= job.sizes[axis] = x->shape[x->rank - 1 - axis];
        for (int corner = 0; corner < job.corners; corner++)
            if (corner >> axis & 1 && job.sizes[axis] > 1) job.shifts[corner] += job.steps[axis];
    }
    if (x->dtype == DG_FLOAT32 && job.pixels > INT32_MAX - 255)
        return DG_VALUE_ERROR("a channel of x has too many pixels for 32 bits. Cast it to float64.");
    job.points = size_between(job.grid, 1, job.rank + 1);
    job.spans = divide_up(job.points, SPAN);
    /* The planes of a task share the weights, so they are dealt in few parts. */
    const int64_t planes = x->shape[0] * job.channels;
    const int64_t part = most(least(job.channels, divide_up(planes, dg_num_threads())), grain_for(job.points));
    if (by_plane) dg_parallel_for(planes, part, task, &job);
    else dg_parallel_for(x->shape[0] * job.spans, grain_for(least(job.points, SPAN) * (job.channels + 2)),
                         task, &job);
    return job.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

#define ARGUMENT(number) ((T *)job->args[number].array->data)

#endif
