/* Gradients of the softmax family for one floating type. Included with T, DTYPE and NAME(name) defined. */
#include "norm/lines_float.h"

/* A fully masked line is all NaN, and must still give zeros where its gradient is zero. */
DG_INLINE V NAME(unless_unused)(V probability, V grad) {
    return v_select((probability != probability) & (grad == 0), v_splat(T, 0), probability);
}

/* Here x is the incoming gradient and y the forward result. */
static void NAME(softmax_grad_panel)(const line_job *job, NAME(panel) panel) {
    (void)job;
    V mean;
    SUM_VECTORS(mean, panel.size, ({
                    V grad = LOAD(panel.x, 0);
                    grad * NAME(unless_unused)(LOAD(panel.y, 0), grad);
                }));
    mean = NAME(line_sum)(panel, mean);
    EACH_VECTOR(panel.size, V grad = LOAD(panel.x, 0);
                STORE(panel.out, NAME(unless_unused)(LOAD(panel.y, 0), grad) * (grad - mean)));
}

static void NAME(log_softmax_grad_panel)(const line_job *job, NAME(panel) panel) {
    (void)job;
    V total;
    SUM_VECTORS(total, panel.size, LOAD(panel.x, 0));
    total = NAME(line_sum)(panel, total);
    EACH_VECTOR(panel.size, V probability = NAME(unless_unused)(v_exp(LOAD(panel.y, 0)), total);
                STORE(panel.out, LOAD(panel.x, 0) - probability * total));
}

/* grad * softmax(x). It starts again from x, because exp(x - logsumexp(x)) is inexact for large x. */
static void NAME(scaled_softmax)(NAME(panel) panel, V grad) {
    V scale = grad / NAME(line_exp_sum)(panel, NAME(line_max)(panel), 1);
    vi32 unused = (vi32)(grad == 0); /* as 64-bit masks, these crash GCC 12 with SSE2 */
    EACH_VECTOR(panel.size, vi32 zero = unused | (vi32)(LOAD(panel.x, 0) == (T)-INFINITY);
                STORE(panel.out, (V)(~zero & (vi32)(LOAD(panel.out, 0) * scale))));
}

DG_INLINE V NAME(line_grad)(const line_job *job, NAME(panel) panel) {
    if (!job->per_line) return v_splat(T, (T)job->grad);
    const T *grads = (const T *)job->per_line + panel.first;
    return panel.width == 1 ? v_splat(T, *grads) : v_load_partial(grads, panel.lines, 0);
}

static void NAME(logsumexp_grad_panel)(const line_job *job, NAME(panel) panel) {
    NAME(scaled_softmax)(panel, NAME(line_grad)(job, panel));
}

static void NAME(cross_entropy_grad_panel)(const line_job *job, NAME(panel) panel) {
    V grad = NAME(line_grad)(job, panel);
    for (int lane = 0; lane < panel.lines; lane++) {
        if (label_at(job->label, panel.first + lane) != job->ignored) continue;
        grad[lane] = 0;
        if (panel.width == 1) grad = v_splat(T, 0);
    }
    NAME(scaled_softmax)(panel, grad);
    for (int lane = 0; lane < panel.lines; lane++) {
        int64_t label = label_at(job->label, panel.first + lane);
        if (label != job->ignored) panel.out[label * panel.width + lane] -= grad[lane];
    }
}

/* y is the label. */
static void NAME(soft_cross_entropy_grad_panel)(const line_job *job, NAME(panel) panel) {
    V grad = NAME(line_grad)(job, panel), mass;
    SUM_VECTORS(mass, panel.size, LOAD(panel.y, 0));
    mass = grad * NAME(line_sum)(panel, mass);
    V scale = 1 / NAME(line_exp_sum)(panel, NAME(line_max)(panel), 1);
    EACH_VECTOR(panel.size, V probability = NAME(unless_unused)(LOAD(panel.out, 0) * scale, mass);
                STORE(panel.out, probability * mass - grad * LOAD(panel.y, 0)));
}

static dg_status NAME(normalize_grad)(const dg_arg *args, NAME(panel_function) function) {
    if (args[0].array->numel == 0) return DG_SUCCESS;
    line_job job = {.out = args[0].array, .y = args[2].array};
    describe_lines(&job, args[1].array, args[3].integer);
    return NAME(for_each_panel)(&job, function);
}

static dg_status NAME(softmax_grad)(const dg_arg *args) {
    return NAME(normalize_grad)(args, NAME(softmax_grad_panel));
}
DG_KERNEL("softmax_grad", "tcci", DG_BIT(DTYPE), NAME(softmax_grad))

static dg_status NAME(log_softmax_grad)(const dg_arg *args) {
    return NAME(normalize_grad)(args, NAME(log_softmax_grad_panel));
}
DG_KERNEL("log_softmax_grad", "tcci", DG_BIT(DTYPE), NAME(log_softmax_grad))

static dg_status NAME(logsumexp_grad)(const dg_arg *args) {
    if (args[0].array->numel == 0) return DG_SUCCESS;
    line_job job = {.out = args[0].array, .per_line = args[1].array->data};
    describe_lines(&job, args[2].array, args[3].integer);
    return NAME(for_each_panel)(&job, NAME(logsumexp_grad_panel));
}
DG_KERNEL("logsumexp_grad", "tcci", DG_BIT(DTYPE), NAME(logsumexp_grad))

static dg_status NAME(cross_entropy_grad)(const dg_arg *args) {
    T *grads = (T *)args[1].array->data;
    const int64_t reduction = args[6].integer;
    line_job job = {.out = args[0].array, .label = args[3].array, .ignored = args[5].integer};
    describe_lines(&job, args[2].array, args[4].integer);
    double divisor;
    dg_status status = check_labels(&job, reduction, &divisor);
    if (status.code != DG_OK || args[0].array->numel == 0) return status;
    if (reduction == LOSS_NONE)
        job.per_line = grads;
    else
        job.grad = *grads / divisor;
    return NAME(for_each_panel)(&job, NAME(cross_entropy_grad_panel));
}
DG_KERNEL("cross_entropy_grad", "tccciii", DG_BIT(DTYPE), NAME(cross_entropy_grad))

static dg_status NAME(soft_cross_entropy_grad)(const dg_arg *args) {
    if (args[0].array->numel == 0) return DG_SUCCESS;
    line_job job = {.out = args[0].array, .y = args[2].array, .per_line = args[3].array->data};
    describe_lines(&job, args[1].array, args[4].integer);
    return NAME(for_each_panel)(&job, NAME(soft_cross_entropy_grad_panel));
}
DG_KERNEL("soft_cross_entropy_grad", "tccci", DG_BIT(DTYPE), NAME(soft_cross_entropy_grad))

#undef T
#undef DTYPE
#undef NAME
