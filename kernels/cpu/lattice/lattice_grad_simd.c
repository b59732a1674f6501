/* Training only. The share of a lattice's total that passes through each state. */
#include <string.h>

#include "lattice/lattice.h"

static void share_out(const lattice_job *job, const lattice *own) {
    const double total = sum_forward(job, own, own->steps + 1), g = real_at(job->g, own->index);
    if (total == -INFINITY) return;
    double *rest = own->rows + (own->steps + 1) * own->pitch; /* the sum of the ways from a state to the end */
    rest[own->states - 1] = rest[own->states - 2] = 0;
    for (int64_t step = own->steps - 1; step >= 0; step--) {
        double *row = own->rows + (step + 1) * own->pitch;
        for (int64_t s = 0; s < own->states; s += LANES(double))
            v_store(row + s, g * v_exp_flushed(v_load(row + s) + v_load(rest + s) - total));
        const int64_t start = step_start(job, own, step);
        for (int64_t s = 0; s < own->states; s++) {
            set_real(job->out, start + s, row[s]);
            rest[s] += real_at(job->scores, start + s);
        }
        for (int64_t s = 0; s < own->states; s += LANES(double)) {
#define WAY(move) (v_load(rest + s + move) + v_load(own->barriers + move * own->pitch + s + move))
            v_store(rest + s, log_sum(WAY(0), WAY(1), WAY(2)));
#undef WAY
        }
    }
}

static void share_each(void *context, int64_t begin, int64_t end) {
    lattice_job *job = context;
    lattice own;
    for (int64_t b = begin; b < end && open_lattice(job, &own, b, integer_at(job->steps, b) + 2); b++)
        share_out(job, &own);
}

static dg_status path_sum_grad(const dg_arg *args) {
    const dg_array *out = args[0].array;
    lattice_job job = {out, args[1].array, args[2].array, args[3].array, args[4].array, args[5].array, 0};
    if (out->numel) memset(out->data, 0, (size_t)out->numel * (size_t)dg_itemsize(out->dtype));
    return for_each_lattice(&job, share_each);
}
DG_KERNEL("path_sum_grad", "tccccc", DG_WIDE_FLOATS, path_sum_grad)
