/* grid_sample. A template, as grid_points.h is. */
#include "vision/grid_points.h"

static void TYPED(sample_spans)(void *context, int64_t begin, int64_t end) {
    sampling *job = context;
    TYPED(span) *s = dg_scratch(DG_SCRATCH_TASK, sizeof *s);
    if (!s) job->out_of_memory = 1;
    for (int64_t item = begin; s && item < end; item++) {
        const int64_t image = item / job->spans, number = item % job->spans, corners = job->corners;
        const int64_t count = TYPED(locate)(job, s, image, number);
        for (int64_t plane = image * job->channels; plane < (image + 1) * job->channels; plane++) {
            T *out = ARGUMENT(0) + plane * job->points + number * SPAN;
            TYPED(read_corners)(job, s, ARGUMENT(1) + plane * job->pixels, count);
            ALONG_ROW(count, {
                VEC(T) sum = v_splat(T, 0);
                ROLLED for (int corner = 0; corner < corners; corner++) {
                    const VEC(T) weights = v_load(s->weights[corner] + i);
                    sum = v_fma(weights, TYPED(if_read)(v_load(s->values[corner] + i), weights), sum);
                }
                WRITE(out, sum);
            });
        }
    }
}

static dg_status TYPED(grid_sample)(const dg_arg *args) {
    return run_sampling(args, args[1].array, args + 2, 0, TYPED(sample_spans));
}
DG_KERNEL("grid_sample", "tcciii", DG_BIT(DTYPE), TYPED(grid_sample))
