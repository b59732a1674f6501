/* Sums over the paths of a lattice, in logarithms and in double precision. kernels/ops/lattice.py defines it. */
#ifndef DG_LATTICE_H
#define DG_LATTICE_H

#include <stdatomic.h>

#include "simd/rows.h"
#include "simd/vector_math.h"

enum { MOVES = 3, MARGIN = MOVES - 1 }; /* A row has MARGIN states of -inf on each side. */

typedef struct {
    const dg_array *out, *g, *scores, *moves, *steps, *last;
    atomic_int out_of_memory;
} lattice_job;

/* One sequence. `barriers` holds a row for each move: 0 where it may enter a state, and else -inf. */
typedef struct {
    int64_t index, steps, states, pitch;
    double *barriers, *rows;
} lattice;

DG_INLINE double real_at(const dg_array *array, int64_t i) {
    return array->dtype == DG_FLOAT32 ? ((const float *)array->data)[i] : ((const double *)array->data)[i];
}

DG_INLINE void set_real(const dg_array *array, int64_t i, double value) {
    if (array->dtype == DG_FLOAT32) ((float *)array->data)[i] = (float)value;
    else ((double *)array->data)[i] = value;
}

DG_INLINE int64_t integer_at(const dg_array *array, int64_t i) { return ((const int64_t *)array->data)[i]; }

/* Where the scores of a step start. */
DG_INLINE int64_t step_start(const lattice_job *job, const lattice *own, int64_t step) {
    return (step * job->scores->shape[1] + own->index) * job->scores->shape[2];
}

/* Gives a sequence `count` rows of -inf. False if there is no memory. */
DG_INLINE int open_lattice(lattice_job *job, lattice *own, int64_t index, int64_t count) {
    const int64_t states = integer_at(job->last, index) + 1, width = job->scores->shape[2];
    const int64_t pitch = part_count(states, LANES(double)) * LANES(double) + 2 * MARGIN;
    double *memory = dg_scratch(DG_SCRATCH_TASK, (size_t)((MOVES + count) * pitch) * sizeof(double));
    if (!memory) {
        job->out_of_memory = 1;
        return 0;
    }
    for (int64_t i = 0; i < (MOVES + count) * pitch; i++) memory[i] = -INFINITY;
    memory += MARGIN;
    *own = (lattice){index, integer_at(job->steps, index), states, pitch, memory, memory + MOVES * pitch};
    for (int move = 0; move < MOVES; move++)
        for (int64_t s = 0; s < states; s++)
            if (job->moves->data[(index * MOVES + move) * width + s]) memory[move * pitch + s] = 0;
    return 1;
}

DG_INLINE vf64 log_sum(vf64 a, vf64 b, vf64 c) {
    vf64 peak = v_max(v_max(a, b), c);
    peak = v_select(v_abs(peak) == (double)INFINITY, v_splat(double, 0), peak);
    return peak + v_log(v_exp_flushed(a - peak) + v_exp_flushed(b - peak) + v_exp_flushed(c - peak));
}

/* Fills a row for the start and for each step, of which the last `kept` stay. Returns the total. */
DG_INLINE double sum_forward(const lattice_job *job, const lattice *own, int64_t kept) {
    double *row = own->rows;
    row[0] = 0;
    for (int64_t step = 0; step < own->steps; step++) {
        const double *before = row;
        row = own->rows + (step + 1) % kept * own->pitch;
        for (int64_t s = 0; s < own->states; s += LANES(double)) {
#define WAY(move) (v_load(before + s - move) + v_load(own->barriers + move * own->pitch + s))
            v_store(row + s, log_sum(WAY(0), WAY(1), WAY(2)));
#undef WAY
        }
        const int64_t start = step_start(job, own, step);
        for (int64_t s = 0; s < own->states; s++) row[s] += real_at(job->scores, start + s);
    }
    const double *end = row + own->states - 1;
    return log_sum(v_splat(double, end[0]), v_splat(double, end[-1]), v_splat(double, -INFINITY))[0];
}

DG_INLINE dg_status for_each_lattice(lattice_job *job, dg_task task) {
    const int64_t *shape = job->scores->shape;
    for (int64_t b = 0; b < shape[1]; b++) {
        const int64_t steps = integer_at(job->steps, b), last = integer_at(job->last, b);
        if (steps < 0 || steps > shape[0] || last < 0 || last >= shape[2])
            return DG_VALUE_ERROR("steps and last must lie within the scores");
    }
    dg_parallel_for(shape[1], grain_for(8 * shape[0] * shape[2]), task, job);
    return job->out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

#endif
