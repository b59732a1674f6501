/* Training only. See weight_items.h. */
#include "conv/weight_items.h"

enum { ENOUGH_ITEMS = 64, MOST_PARTIAL_BYTES = 8 << 20, SUM_BLOCK = 512 };

static int64_t weight_bytes(const conv_problem *p) {
    return p->all_outputs * p->inputs * p->source.taps * p->loops->item;
}

static int64_t blocks_of(const weight_job *job) {
    return job->p.groups * divide_up(job->p.inputs, job->inputs) * divide_up(job->p.outputs, job->outputs);
}

static int64_t even_block(int64_t size, int64_t limit, int64_t step) {
    return even_part(divide_up(size, step), limit / step) * step;
}

void dg_plan_weight_items(weight_job *job) {
    const conv_problem *p = &job->p;
    job->inputs = even_block(p->inputs, job->inputs, job->input_step);
    job->outputs = even_block(p->outputs, job->outputs, p->panel_lanes);
    int64_t room = least(MOST_PARTIAL_BYTES / weight_bytes(p), job->boxes / job->fewest_boxes);
    /* Segments also keep each sum of boxes short. */
    int64_t wanted = most(ENOUGH_ITEMS / blocks_of(job), job->boxes / MOST_TERMS);
    job->segments = most(least(room, wanted), 1);
    for (int64_t threads = dg_num_threads(), items;
         (items = job->segments * blocks_of(job)) < 4 * threads && items % threads;) {
        if (job->outputs > p->panel_lanes && (job->outputs >= job->inputs || job->inputs == job->input_step))
            job->outputs = even_block(p->outputs, job->outputs - 1, p->panel_lanes);
        else if (job->inputs > job->input_step)
            job->inputs = even_block(p->inputs, job->inputs - 1, job->input_step);
        else break;
    }
}

static void run_weight_items(void *context, int64_t begin, int64_t end) {
    weight_job *job = context;
    const conv_problem *p = &job->p;
    const int64_t across = divide_up(p->outputs, job->outputs), down = divide_up(p->inputs, job->inputs);
    char *scratch = dg_scratch(DG_SCRATCH_TASK, job->task_bytes);
    if (!scratch) job->outcome = CONV_NO_MEMORY;
    for (int64_t index = begin; index < end && job->outcome == CONV_DONE; index++) {
        const int64_t segment = index / (across * down * p->groups);
        weight_item item = {
            .group = index / (across * down) % p->groups,
            .input = index / across % down * job->inputs,
            .output = index % across * job->outputs,
            .first_box = job->boxes * segment / job->segments,
            .end_box = job->boxes * (segment + 1) / job->segments,
            .gradient = job->segments > 1 ? job->partials + segment * weight_bytes(p) : p->weight,
        };
        item.inputs = least(job->inputs, p->inputs - item.input);
        item.outputs = least(job->outputs, outputs_of(p, item.group) - item.output);
        conv_outcome outcome = job->run(job, &item, scratch);
        if (outcome != CONV_DONE) job->outcome = outcome;
    }
}

#define ADD_SEGMENTS(name, T)                                                                         \
    static void name(void *context, int64_t begin, int64_t end) {                                     \
        const weight_job *job = context;                                                              \
        for (; begin < end; begin += SUM_BLOCK) {                                                     \
            const int64_t count = least(SUM_BLOCK, end - begin);                                      \
            double sums[SUM_BLOCK] = {0};                                                             \
            for (int64_t segment = 0; segment < job->segments; segment++) {                           \
                const T *part = (const T *)(job->partials + segment * weight_bytes(&job->p)) + begin; \
                for (int64_t i = 0; i < count; i++) sums[i] += part[i];                               \
            }                                                                                         \
            for (int64_t i = 0; i < count; i++) ((T *)job->p.weight)[begin + i] = (T)sums[i];         \
        }                                                                                             \
    }
ADD_SEGMENTS(add_segments_f32, float)
ADD_SEGMENTS(add_segments_f64, double)

conv_outcome dg_run_weight_items(weight_job *job) {
    const conv_problem *p = &job->p;
    if (job->segments > 1) {
        job->partials = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(job->segments * weight_bytes(p)));
        if (!job->partials) return CONV_NO_MEMORY;
    }
    run_items(job->segments * blocks_of(job), direct_work(p), run_weight_items, job);
    if (job->segments > 1 && job->outcome == CONV_DONE) {
        const int64_t count = weight_bytes(p) / p->loops->item;
        dg_task add = p->loops->item == sizeof(float) ? add_segments_f32 : add_segments_f64;
        run_items(count, (double)(count * job->segments), add, job);
    }
    return job->outcome;
}

void dg_write_weights(const conv_problem *p, const weight_item *item, const char *rows, int64_t row,
                      int64_t output, int64_t outputs) {
    const int64_t filter = p->source.taps * p->loops->item;
    dg_piece piece;
    dg_pieces pieces = dg_one_piece(&piece, item->inputs * p->source.taps, p->loops->item);
    char *first = item->gradient + ((item->group * p->outputs + output) * p->inputs + item->input) * filter;
    p->loops->deinterleave(rows, row, (dg_planes){first, p->inputs * filter, outputs}, &pieces);
}
