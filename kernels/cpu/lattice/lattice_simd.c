/* The total of a lattice's paths, which CTC and RNN-T losses are made of. */
#include "lattice/lattice.h"

static void sum_paths(void *context, int64_t begin, int64_t end) {
    lattice_job *job = context;
    lattice own;
    for (int64_t b = begin; b < end && open_lattice(job, &own, b, 2); b++)
        set_real(job->out, b, sum_forward(job, &own, 2));
}

static dg_status path_sum(const dg_arg *args) {
    lattice_job job = {args[0].array, NULL, args[1].array, args[2].array, args[3].array, args[4].array, 0};
    return for_each_lattice(&job, sum_paths);
}
DG_KERNEL("path_sum", "tcccc", DG_WIDE_FLOATS, path_sum)
