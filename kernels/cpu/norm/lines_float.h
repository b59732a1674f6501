/* Panels of one floating type (see lines.h). Included with T, DTYPE and NAME(name) defined. */

typedef struct {
    T *out;
    const T *x, *y;
    int64_t size;         /* in elements */
    int64_t first, lines; /* which lines it holds; spare lanes hold zeros */
    int width;
} NAME(panel);

typedef void (*NAME(panel_function))(const line_job *job, NAME(panel) panel);

typedef struct {
    line_job *job;
    NAME(panel_function) function;
} NAME(panel_task);

static void NAME(run_lines)(const void *context, const dg_block *block) {
    const NAME(panel_task) *task = context;
    const int64_t size = task->job->length;
    T *out = block->data[0];
    const T *x = block->data[1], *y = block->data[2];
    for (int64_t line = block->begin, start = 0; line < block->end; line++, start += size) {
        NAME(panel) panel = {out ? out + start : NULL, x + start, y ? y + start : NULL, size, line, 1, 1};
        task->function(task->job, panel);
    }
}

/* A group of panels passes through a matrix with a column for each line, so that memory is read in runs. */
static void NAME(run_panels)(void *context, int64_t begin, int64_t end) {
    enum { OUT, X, Y, OPERANDS };
    const NAME(panel_task) *task = context;
    line_job *job = task->job;
    const dg_array *arrays[OPERANDS] = {job->out, job->x, job->y};
    const int width = job->width;
    const int64_t length = job->length, size = length * width, room = (size + W) / W * W;
    const int64_t group = width == 1 ? 1 : most(least(GROUP_ELEMENTS / room, least(end - begin, 32)), 1);
    /* An odd number of vectors, so that a column of the matrix uses all of the cache's sets. */
    const int64_t pitch = (group | (group > 1)) * width, copies = group > 1 ? group + 2 : 1;
    T *memory = dg_scratch(DG_SCRATCH_TASK, (size_t)((job->y ? 3 : 2) * copies * room) * sizeof(T));
    if (!memory) {
        job->out_of_memory = 1;
        return;
    }
    T *panels[OPERANDS] = {0}, *matrices[OPERANDS] = {0};
    for (int k = 0; k < OPERANDS; k++)
        if (arrays[k]) panels[k] = memory + k * copies * room, matrices[k] = panels[k] + (group > 1) * room;
    for (int64_t first = begin * width; first < end * width; first += group * width) {
        const int64_t count = least(least(job->lines, end * width) - first, group * width);
        for (int k = X; k < OPERANDS && arrays[k]; k++) {
            if (count % width) memset(matrices[k], 0, (size_t)(length * pitch) * sizeof(T));
            move_lines(job, arrays[k], dg_dense_patch(matrices[k], DTYPE, pitch), first, count, 0);
        }
        for (int64_t lane = 0; lane < count; lane += width) {
            for (int k = X; k < OPERANDS && arrays[k] && group > 1; k++)
                for (int64_t i = 0; i < length; i++)
                    v_store(panels[k] + i * W, v_load(matrices[k] + i * pitch + lane));
            task->function(job, (NAME(panel)){panels[OUT], panels[X], panels[Y], size, first + lane,
                                              least(count - lane, width), width});
            for (int64_t i = 0; i < length && job->out && group > 1; i++)
                v_store(matrices[OUT] + i * pitch + lane, v_load(panels[OUT] + i * W));
        }
        if (job->out) move_lines(job, job->out, dg_dense_patch(matrices[OUT], DTYPE, pitch), first, count, 1);
    }
}

static dg_status NAME(for_each_panel)(line_job *job, NAME(panel_function) function) {
    if (job->lines == 0) return DG_SUCCESS;
    int interleave = job->lines > W / 2 && (job->length <= SHORT_LINE || job->inner > 1);
    job->width = interleave ? W : 1;
    const int64_t panels = interleave ? (job->lines + W - 1) / W : job->lines;
    const int64_t grain = TASK_ELEMENTS / (job->length * job->width + W) + 1;
    NAME(panel_task) task = {job, function};
    if (!interleave && job->inner == 1)
        return dg_for_blocks(&(dg_blocks){{job->out, job->x, job->y}, 1, 1, job->lines, job->length, grain},
                             NAME(run_lines), &task);
    dg_parallel_for(panels, grain, NAME(run_panels), &task);
    return job->out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

DG_INLINE V NAME(lane_max)(NAME(panel) panel) {
    V a = v_splat(T, -INFINITY), b = a, c = a, d = a;
    const T *x = panel.x;
    int64_t left = panel.size;
    for (; left >= 4 * W; left -= 4 * W, x += 4 * W) {
        a = v_max_or_second(v_load(x), a);
        b = v_max_or_second(v_load(x + W), b);
        c = v_max_or_second(v_load(x + 2 * W), c);
        d = v_max_or_second(v_load(x + 3 * W), d);
    }
    EACH_VECTOR(left, a = v_max_or_second(LOAD(x, -INFINITY), a));
    return v_max_or_second(v_max_or_second(a, b), v_max_or_second(c, d));
}

DG_INLINE V NAME(lane_exp_sum)(NAME(panel) panel, V shift, int keep) {
    V total;
    SUM_VECTORS(total, panel.size, ({
                    V term = v_exp(LOAD(panel.x, -INFINITY) - shift);
                    if (keep) STORE(panel.out, term);
                    term;
                }));
    return total;
}

/* A long panel is reduced in parts, which threads share if they are free. Its size alone decides the cuts. */
typedef struct {
    NAME(panel) panel;
    int64_t part; /* elements */
    int sums, keep;
    V shift, results[MAX_PARTS];
} NAME(parts);

static void NAME(reduce_parts)(void *context, int64_t begin, int64_t end) {
    NAME(parts) *parts = context;
    for (int64_t index = begin; index < end; index++) {
        const int64_t start = index * parts->part;
        NAME(panel) own = parts->panel;
        own.x += start;
        own.size = least(own.size - start, parts->part);
        if (parts->keep) own.out += start;
        parts->results[index] =
            parts->sums ? NAME(lane_exp_sum)(own, parts->shift, parts->keep) : NAME(lane_max)(own);
    }
}

static __attribute__((noinline)) V NAME(reduce_long)(NAME(panel) panel, int sums, V shift, int keep) {
    const int64_t part = (panel.size / (MAX_PARTS * PART_ELEMENTS) + 1) * PART_ELEMENTS;
    const int64_t count = (panel.size + part - 1) / part;
    NAME(parts) parts = {.panel = panel, .part = part, .sums = sums, .keep = keep, .shift = shift};
    dg_parallel_for(count, 1, NAME(reduce_parts), &parts);
    V result = parts.results[0];
    for (int64_t i = 1; i < count; i++)
        result = sums ? result + parts.results[i] : v_max_or_second(parts.results[i], result);
    return result;
}

/* The functions below give each lane the value for its line. */

DG_INLINE V NAME(line_sum)(NAME(panel) panel, V partial) {
    return panel.width == 1 ? v_splat(T, v_reduce_sum(partial)) : partial;
}

/* Skips NaN, which reaches the result through the exponentials. */
DG_INLINE V NAME(line_max)(NAME(panel) panel) {
    V most = panel.size > PART_ELEMENTS ? NAME(reduce_long)(panel, 0, (V){0}, 0) : NAME(lane_max)(panel);
    return panel.width == 1 ? v_splat(T, v_reduce_max(most)) : most;
}

/* The sum of exp(x - shift). With `keep`, the terms are left in the panel's output. */
DG_INLINE V NAME(line_exp_sum)(NAME(panel) panel, V shift, int keep) {
    return NAME(line_sum)(panel, panel.size > PART_ELEMENTS ? NAME(reduce_long)(panel, 1, shift, keep)
                                                            : NAME(lane_exp_sum)(panel, shift, keep));
}
