/* Panels of one floating type (see lines.h). Included with T and NAME(name) defined. */

typedef struct {
    T *out;
    const T *x, *y;
    int64_t size;         /* in elements */
    int64_t first, lines; /* which lines it holds; spare lanes repeat the last */
    int width;
} NAME(panel);

typedef void (*NAME(panel_function))(const line_job *job, NAME(panel) panel);

/* Where each lane's line starts. */
DG_INLINE void NAME(locate_lines)(int64_t *starts, const line_job *job, int64_t first, int64_t lines) {
    int64_t outer = job->inner == 1 ? first : first / job->inner, column = first - outer * job->inner;
    for (int lane = 0; lane < W; lane++) {
        starts[lane] = outer * job->length * job->inner + column;
        if (lane + 1 < lines && ++column == job->inner) column = 0, outer++;
    }
}

DG_INLINE int NAME(side_by_side)(const int64_t *starts, int64_t lines) {
    return lines == W && starts[W - 1] - starts[0] == W - 1;
}

static void NAME(pack)(T *restrict to, const T *from, const int64_t *starts, const line_job *job,
                       int64_t lines) {
    const int64_t length = job->length, stride = job->inner;
    if (job->width == 1) {
        for (int64_t i = 0; i < length; i++) to[i] = from[starts[0] + i * stride];
    } else if (NAME(side_by_side)(starts, lines)) {
        for (int64_t i = 0; i < length; i++) v_store(to + i * W, v_load(from + starts[0] + i * stride));
    } else {
        for (int64_t i = 0; i < length; i++, from += stride) {
            V v;
            for (int lane = 0; lane < W; lane++) v[lane] = from[starts[lane]];
            v_store(to + i * W, v);
        }
    }
}

static void NAME(unpack)(T *restrict to, const T *from, const int64_t *starts, const line_job *job,
                         int64_t lines) {
    const int64_t length = job->length, stride = job->inner;
    if (job->width == 1) {
        for (int64_t i = 0; i < length; i++) to[starts[0] + i * stride] = from[i];
    } else if (NAME(side_by_side)(starts, lines)) {
        for (int64_t i = 0; i < length; i++) v_store(to + starts[0] + i * stride, v_load(from + i * W));
    } else {
        /* Backwards, so that the last line overwrites what the spare lanes put in its place. */
        for (int64_t i = 0; i < length; i++, to += stride, from += W)
            for (int lane = W - 1; lane >= 0; lane--) to[starts[lane]] = from[lane];
    }
}

typedef struct {
    line_job *job;
    NAME(panel_function) function;
} NAME(panel_task);

static void NAME(run_panels)(void *context, int64_t begin, int64_t end) {
    line_job *job = ((NAME(panel_task) *)context)->job;
    const NAME(panel_function) function = ((NAME(panel_task) *)context)->function;
    const int width = job->width;
    const int64_t size = job->length * width;
    T *out = job->out;
    const T *x = job->x, *y = job->y;
    if (width == 1 && job->inner == 1) {
        for (int64_t line = begin, start = begin * size; line < end; line++, start += size) {
            NAME(panel) panel = {out ? out + start : NULL, x + start, y ? y + start : NULL, size, line, 1, 1};
            function(job, panel);
        }
        return;
    }
    _Alignas(64) T stack[STACK_VECTORS * W];
    const int64_t needed = size * (y ? 3 : out ? 2 : 1);
    T *packed = needed <= STACK_VECTORS * W ? stack : dg_scratch(DG_SCRATCH_TASK, needed * sizeof(T));
    if (!packed) {
        job->out_of_memory = 1;
        return;
    }
    T *packed_out = out ? packed + size : NULL, *packed_y = y ? packed + 2 * size : NULL;
    for (int64_t first = begin * width; first < end * width; first += width) {
        int64_t starts[W], lines = least(job->lines - first, width);
        NAME(locate_lines)(starts, job, first, lines);
        NAME(pack)(packed, x, starts, job, lines);
        if (y) NAME(pack)(packed_y, y, starts, job, lines);
        function(job, (NAME(panel)){packed_out, packed, packed_y, size, first, lines, width});
        if (out) NAME(unpack)(out, packed_out, starts, job, lines);
    }
}

static dg_status NAME(for_each_panel)(line_job *job, NAME(panel_function) function) {
    if (job->lines == 0) return DG_SUCCESS;
    int interleave = job->lines > W / 2 && (job->length <= SHORT_LINE || job->inner > 1);
    job->width = interleave ? W : 1;
    int64_t panels = interleave ? (job->lines + W - 1) / W : job->lines;
    NAME(panel_task) task = {job, function};
    dg_parallel_for(panels, TASK_ELEMENTS / (job->length * job->width + W) + 1, NAME(run_panels), &task);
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
