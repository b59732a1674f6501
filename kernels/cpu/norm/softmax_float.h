/* The softmax family for one floating type. Included with T, DTYPE and NAME(name) defined. */
#include "norm/lines_float.h"

static V NAME(log_exp_sum)(NAME(panel) panel, V shift) { return v_log(NAME(line_exp_sum)(panel, shift, 0)); }

static void NAME(softmax_panel)(const line_job *job, NAME(panel) panel) {
    (void)job;
    V scale = 1 / NAME(line_exp_sum)(panel, NAME(line_max)(panel), 1);
    EACH_VECTOR(panel.size, STORE(panel.out, LOAD(panel.out, 0) * scale));
}

/* The maximum and the logarithm are taken off in turn: their sum would round the logarithm away. */
static void NAME(log_softmax_panel)(const line_job *job, NAME(panel) panel) {
    (void)job;
    V shift = NAME(line_max)(panel), log_total = NAME(log_exp_sum)(panel, shift);
    EACH_VECTOR(panel.size, STORE(panel.out, (LOAD(panel.x, 0) - shift) - log_total));
}

static void NAME(logsumexp_panel)(const line_job *job, NAME(panel) panel) {
    V largest = NAME(line_max)(panel);
    V shift = v_select(v_abs(largest) == (T)INFINITY, v_splat(T, 0), largest);
    v_store_partial((T *)job->per_line + panel.first, shift + NAME(log_exp_sum)(panel, shift), panel.lines);
}

static void NAME(cross_entropy_panel)(const line_job *job, NAME(panel) panel) {
    V shift = NAME(line_max)(panel), log_total = NAME(log_exp_sum)(panel, shift);
    T *losses = (T *)job->per_line + panel.first;
    for (int lane = 0; lane < panel.lines; lane++) {
        int64_t label = label_at(job->label, panel.first + lane);
        losses[lane] =
            label == job->ignored ? 0 : log_total[lane] - (panel.x[label * panel.width + lane] - shift[lane]);
    }
}

/* y is the label. An impossible class that the label also rules out adds 0, not 0 * inf. */
static void NAME(soft_cross_entropy_panel)(const line_job *job, NAME(panel) panel) {
    V shift = NAME(line_max)(panel), log_total = NAME(log_exp_sum)(panel, shift), total;
    SUM_VECTORS(total, panel.size, ({
                    V label = LOAD(panel.y, 0), surprise = log_total - (LOAD(panel.x, -INFINITY) - shift);
                    vi32 zero = (vi32)(label == 0) & (vi32)(surprise == (T)INFINITY);
                    (V)(~zero & (vi32)(label * surprise));
                }));
    v_store_partial((T *)job->per_line + panel.first, NAME(line_sum)(panel, total), panel.lines);
}

static dg_status NAME(normalize)(const dg_arg *args, NAME(panel_function) function) {
    if (args[0].array->numel == 0) return DG_SUCCESS;
    line_job job = {.out = args[0].array};
    describe_lines(&job, args[1].array, args[2].integer);
    return NAME(for_each_panel)(&job, function);
}

static dg_status NAME(softmax)(const dg_arg *args) { return NAME(normalize)(args, NAME(softmax_panel)); }
DG_KERNEL("softmax", "tci", DG_BIT(DTYPE), NAME(softmax))

static dg_status NAME(log_softmax)(const dg_arg *args) {
    return NAME(normalize)(args, NAME(log_softmax_panel));
}
DG_KERNEL("log_softmax", "tci", DG_BIT(DTYPE), NAME(log_softmax))

static dg_status NAME(logsumexp)(const dg_arg *args) {
    line_job job = {.per_line = args[0].array->data};
    describe_lines(&job, args[1].array, args[2].integer);
    return NAME(for_each_panel)(&job, NAME(logsumexp_panel));
}
DG_KERNEL("logsumexp", "tci_", DG_BIT(DTYPE), NAME(logsumexp))

static double NAME(pairwise_sum)(const T *x, int64_t count) {
    if (count > 32)
        return NAME(pairwise_sum)(x, count / 2) + NAME(pairwise_sum)(x + count / 2, count - count / 2);
    double total = 0;
    for (int64_t i = 0; i < count; i++) total += x[i];
    return total;
}

static dg_status NAME(cross_entropy)(const dg_arg *args) {
    T *out = (T *)args[0].array->data;
    const int64_t reduction = args[5].integer;
    line_job job = {.per_line = out, .label = args[2].array, .ignored = args[4].integer};
    describe_lines(&job, args[1].array, args[3].integer);
    double divisor;
    dg_status status = check_labels(&job, reduction, &divisor);
    if (status.code != DG_OK) return status;
    if (reduction != LOSS_NONE) {
        job.per_line = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(job.lines + 1) * sizeof(T));
        if (!job.per_line) return DG_OUT_OF_MEMORY;
    }
    status = NAME(for_each_panel)(&job, NAME(cross_entropy_panel));
    if (reduction != LOSS_NONE) *out = (T)(NAME(pairwise_sum)(job.per_line, job.lines) / divisor);
    return status;
}
DG_KERNEL("cross_entropy", "tcciii", DG_BIT(DTYPE), NAME(cross_entropy))

static dg_status NAME(soft_cross_entropy)(const dg_arg *args) {
    line_job job = {.per_line = args[0].array->data, .y = args[2].array};
    describe_lines(&job, args[1].array, args[3].integer);
    return NAME(for_each_panel)(&job, NAME(soft_cross_entropy_panel));
}
DG_KERNEL("soft_cross_entropy", "tcci", DG_BIT(DTYPE), NAME(soft_cross_entropy))

#undef T
#undef DTYPE
#undef NAME
