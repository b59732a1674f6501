/* Training only. The gradients of grid_sample. A template, as grid_points.h is. */
#include "vision/grid_points.h"

/* One thread does a whole plane, so its points add up in a fixed order. */
static void TYPED(spread_planes)(void *context, int64_t begin, int64_t end) {
    sampling *job = context;
    TYPED(span) *s = dg_scratch(DG_SCRATCH_TASK, sizeof *s);
    if (!s) job->out_of_memory = 1;
    for (int64_t stop; s && begin < end; begin = stop) {
        const int64_t image = begin / job->channels;
        stop = least(end, (image + 1) * job->channels);
        memset(ARGUMENT(0) + begin * job->pixels, 0, (size_t)((stop - begin) * job->pixels) * sizeof(T));
        for (int64_t number = 0; number < job->spans; number++) {
            const int64_t count = TYPED(locate)(job, s, image, number);
            for (int64_t plane = begin; plane < stop; plane++)
                ROLLED for (int corner = 0; corner < job->corners; corner++) {
                    const T *g = ARGUMENT(1) + plane * job->points + number * SPAN;
                    T *out = ARGUMENT(0) + plane * job->pixels + job->shifts[corner];
                    ALONG_ROW(count, {
                        const VEC(T) weights = v_load(s->weights[corner] + i);
                        v_store(s->values[0] + i, TYPED(if_read)(READ(g) * weights, weights));
                    });
                    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) out[s->offsets[i]] += s->values[0][i];
                }
        }
    }
}

static dg_status TYPED(for_x)(const dg_arg *args) {
    return run_sampling(args, args[0].array, args + 2, 1, TYPED(spread_planes));
}
DG_KERNEL("grid_sample_grad", "tcciii_", DG_BIT(DTYPE), TYPED(for_x))

/* From the product of g with each corner, summed over the channels. */
static void TYPED(write_slopes)(const sampling *job, const TYPED(span) *s, T *out, int64_t count) {
    const int rank = job->rank;
    for (int64_t i = 0; i < count; i += LANES(T)) {
        TYPED(sides) sides[3];
        ROLLED for (int axis = 0; axis < rank; axis++)
            sides[axis] = TYPED(sides_at)(job, s->points[axis] + i, axis);
        ROLLED for (int axis = 0; axis < rank; axis++) {
            VEC(T) sum = v_splat(T, 0);
            ROLLED for (int corner = 0; corner < job->corners; corner++) {
                if (corner >> axis & 1) continue;
                VEC(T) rise = v_load(s->dots[corner | 1 << axis] + i) - v_load(s->dots[corner] + i);
                ROLLED for (int other = 0; other < rank; other++)
                    if (other != axis) rise *= sides[other].weights[corner >> other & 1];
                sum += rise;
            }
            sum *= sides[axis].slope;
            ROLLED for (int64_t lane = 0; lane < least(count - i,
                                                       LANES(T)); lane++) out[(i + lane) * rank + axis] = sum[lane];
        }
    }
}

static void TYPED(slope_spans)(void *context, int64_t begin, int64_t end) {
    sampling *job = context;
    TYPED(span) *s = dg_scratch(DG_SCRATCH_TASK, sizeof *s);
    if (!s) job->out_of_memory = 1;
    for (int64_t item = begin; s && item < end; item++) {
        const int64_t image = item / job->spans, number = item % job->spans;
        const int64_t count = TYPED(locate)(job, s, image, number);
        ROLLED for (int corner = 0; corner < job->corners; corner++)
            memset(s->dots[corner], 0, WHOLE_VECTORS(count) * sizeof(T));
        for (int64_t plane = image * job->channels; plane < (image + 1) * job->channels; plane++) {
            const T *g = ARGUMENT(1) + plane * job->points + number * SPAN;
            TYPED(read_corners)(job, s, ARGUMENT(2) + plane * job->pixels, count);
            ROLLED for (int corner = 0; corner < job->corners; corner++)
                ALONG_ROW(count, {
                    const VEC(T) values =
                        TYPED(if_read)(v_load(s->values[corner] + i), v_load(s->weights[corner] + i));
                    v_store(s->dots[corner] + i, v_fma(READ(g), values, v_load(s->dots[corner] + i)));
                });
        }
        TYPED(write_slopes)(job, s, ARGUMENT(0) + (image * job->points + number * SPAN) * job->rank, count);
    }
}

static dg_status TYPED(for_grid)(const dg_arg *args) {
    if (!args[4].integer) return run_sampling(args, args[2].array, args + 3, 0, TYPED(slope_spans));
    if (args[0].array->numel) memset(args[0].array->data, 0, (size_t)args[0].array->numel * sizeof(T));
    return DG_SUCCESS;
}
DG_KERNEL("grid_sample_point_grad", "tccciii", DG_BIT(DTYPE), TYPED(for_grid))
