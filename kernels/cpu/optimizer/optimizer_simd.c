/* Training only. The optimizers' steps, each over a whole list of parameters in one call. */
#include <float.h>

#include "optimizer/optimizer_halves.h"
#include "runtime/pool.h"
#include "simd/simd.h"

#define MAX_MOMENTS 3
#define BLOCK 512        /* elements: the unit of threading, and of widening half types */
#define GRAIN_BLOCKS 64  /* the least work that is worth another thread */
#define PREFETCH_BYTES 384

enum { WEIGHTS, GRADIENTS, MOMENTS, OPERANDS = MOMENTS + MAX_MOMENTS };

/* The arguments that every optimizer starts with; see kernels/ops/optimizer.py. */
#define COMMON "WCWfFFF"
enum { ARG_PARAMS, ARG_GRADS, ARG_MASTERS, ARG_RATE, ARG_RATE_SCALES, ARG_L1, ARG_L2, ARG_MOMENTS };

typedef struct {
    double rate, l1, l2, decay, rescale, beta1, beta2, epsilon;
    double of_mean, of_gradient, of_root; /* blended_adam's */
    double least, most;                   /* rprop's */
    int nesterov;
} coefficients;

typedef void (*update_rule)(const coefficients *c, void *const *operands, int64_t count);

#define T float
#define NAMED(name) name##_f32
#define SMALLEST_NORMAL FLT_MIN
#include "optimizer/optimizer_rules.h"
#undef T
#undef NAMED
#undef SMALLEST_NORMAL

#define T double
#define NAMED(name) name##_f64
#define SMALLEST_NORMAL DBL_MIN
#include "optimizer/optimizer_rules.h"
#undef T
#undef NAMED
#undef SMALLEST_NORMAL

/* One parameter's share of a call. */
typedef struct {
    const dg_array *operands[OPERANDS], *master;
    coefficients coefficients;
    int64_t first_block;
} job;

typedef struct {
    job *jobs;
    int64_t count, blocks;
    update_rule rule;
} batch;

static void *element(const dg_array *array, int64_t index) {
    return array ? array->data + index * dg_itemsize(array->dtype) : NULL;
}

/* Where a master weight no longer rounds to its parameter, the user has set the parameter, and that wins. */
static void follow_parameter(float *master, const uint16_t *parameter, int dtype, int64_t count) {
    uint16_t rounded[BLOCK];
    narrow(rounded, master, dtype, count);
    if (memcmp(rounded, parameter, count * sizeof *rounded) == 0) return;
    for (int64_t i = 0; i < count; i++)
        if (rounded[i] != parameter[i]) widen(master + i, parameter + i, dtype, 1);
}

static void update_half_block(const job *job, update_rule rule, int64_t start, int64_t count) {
    _Alignas(64) float wide[OPERANDS][BLOCK];
    void *operands[OPERANDS];
    for (int k = 0; k < OPERANDS; k++) {
        const dg_array *array = job->operands[k];
        operands[k] = element(array, start);
        if (k == WEIGHTS && job->master) {
            operands[k] = element(job->master, start);
            follow_parameter(operands[k], element(array, start), array->dtype, count);
        } else if (array && is_half(array->dtype)) {
            widen(wide[k], operands[k], array->dtype, count);
            operands[k] = wide[k];
        }
    }
    rule(&job->coefficients, operands, count);
    for (int k = 0; k < OPERANDS; k++) {
        const dg_array *array = job->operands[k];
        if (k != GRADIENTS && array && is_half(array->dtype))
            narrow(element(array, start), operands[k], array->dtype, count);
    }
}

static void update_range(const job *job, update_rule rule, int64_t start, int64_t stop) {
    if (is_half(job->operands[WEIGHTS]->dtype)) {
        for (; start < stop; start += BLOCK)
            update_half_block(job, rule, start, stop - start < BLOCK ? stop - start : BLOCK);
    } else if (start < stop) {
        void *operands[OPERANDS];
        for (int k = 0; k < OPERANDS; k++) operands[k] = element(job->operands[k], start);
        rule(&job->coefficients, operands, stop - start);
    }
}

/* The blocks of all parameters are numbered in a row, so threads divide both lists and tensors. */
static void update_blocks(void *context, int64_t begin, int64_t end) {
    const batch *batch = context;
    int64_t low = 0, high = batch->count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (batch->jobs[middle].first_block <= begin) low = middle;
        else high = middle;
    }
    for (int64_t i = low; i < batch->count && batch->jobs[i].first_block < end; i++) {
        const job *job = &batch->jobs[i];
        int64_t start = begin > job->first_block ? (begin - job->first_block) * BLOCK : 0;
        int64_t stop = (end - job->first_block) * BLOCK, numel = job->operands[WEIGHTS]->numel;
        update_range(job, batch->rule, start, stop < numel ? stop : numel);
    }
}

static int has_shape_of(const dg_array *array, const dg_array *parameter) {
    if (!array || array->rank != parameter->rank) return 0;
    for (int axis = 0; axis < array->rank; axis++)
        if (array->shape[axis] != parameter->shape[axis]) return 0;
    return 1;
}

static const char *check_job(const job *job, int dtype, int moments) {
    const dg_array *parameter = job->operands[WEIGHTS], *gradient = job->operands[GRADIENTS];
    if (!parameter || parameter->dtype != dtype) return "params must be tensors of one dtype";
    if (!has_shape_of(gradient, parameter) ||
        (gradient->dtype != dtype && !(is_half(dtype) && gradient->dtype == DG_FLOAT32)))
        return "each gradient must have its parameter's shape and dtype, or float32 for a half type";
    const dg_array *master = job->master;
    if (master && !(is_half(dtype) && has_shape_of(master, parameter) && master->dtype == DG_FLOAT32))
        return "each master weight must be float32, in the shape of its half-precision parameter";
    for (int k = 0; k < moments; k++) {
        const dg_array *moment = job->operands[MOMENTS + k];
        if (!has_shape_of(moment, parameter)) return "each moment must have its parameter's shape";
        int suits_half = moment->dtype == DG_FLOAT32 || moment->dtype == DG_BFLOAT16;
        if (is_half(dtype) ? !suits_half : moment->dtype != dtype)
            return "each moment must have its parameter's dtype, or float32 or bfloat16 for a half type";
    }
    return NULL;
}

static const char LENGTHS_DIFFER[] = "each list must have one item for each parameter";

static int is_optional_list(const dg_arg *list, int64_t count) {
    return list->count == 0 || list->count == count;
}

static double item_or(const dg_arg *list, int64_t i, double absent) {
    return list->count ? list->reals[i] : absent;
}

/* Checks every argument before anything is written. */
static dg_status prepare(batch *batch, const dg_arg *args, int moments, coefficients shared) {
    int64_t count = args[ARG_PARAMS].count;
    int agree = args[ARG_GRADS].count == count && is_optional_list(&args[ARG_MASTERS], count);
    for (int k = ARG_RATE_SCALES; k <= ARG_L2; k++) agree &= is_optional_list(&args[k], count);
    for (int k = 0; k < moments; k++) agree &= args[ARG_MOMENTS + k].count == count;
    if (!agree) return DG_VALUE_ERROR(LENGTHS_DIFFER);

    batch->jobs = dg_scratch(DG_SCRATCH_KERNEL, (count + 1) * sizeof(job));
    if (!batch->jobs) return DG_OUT_OF_MEMORY;
    batch->count = count;
    batch->blocks = 0;
    const dg_array *const *parameters = args[ARG_PARAMS].arrays;
    for (int64_t i = 0; i < count; i++) {
        job *job = &batch->jobs[i];
        job->operands[WEIGHTS] = parameters[i];
        job->operands[GRADIENTS] = args[ARG_GRADS].arrays[i];
        for (int k = 0; k < MAX_MOMENTS; k++)
            job->operands[MOMENTS + k] = k < moments ? args[ARG_MOMENTS + k].arrays[i] : NULL;
        job->master = args[ARG_MASTERS].count ? args[ARG_MASTERS].arrays[i] : NULL;
        const char *fault = check_job(job, parameters[0] ? parameters[0]->dtype : -1, moments);
        if (fault) return DG_VALUE_ERROR(fault);
        job->coefficients = shared;
        job->coefficients.rate = args[ARG_RATE].real * item_or(&args[ARG_RATE_SCALES], i, 1);
        job->coefficients.l1 = item_or(&args[ARG_L1], i, 0);
        job->coefficients.l2 = item_or(&args[ARG_L2], i, 0);
        job->first_block = batch->blocks;
        batch->blocks += (parameters[i]->numel + BLOCK - 1) / BLOCK;
    }
    return DG_SUCCESS;
}

static dg_status run(batch *batch, update_rule for_float, update_rule for_double) {
    if (batch->blocks == 0) return DG_SUCCESS;
    batch->rule = batch->jobs[0].operands[WEIGHTS]->dtype == DG_FLOAT64 ? for_double : for_float;
    dg_parallel_for(batch->blocks, GRAIN_BLOCKS, update_blocks, batch);
    return DG_SUCCESS;
}

static dg_status sgd(const dg_arg *args) {
    batch batch;
    dg_status status = prepare(&batch, args, 0, (coefficients){0});
    return status.code == DG_OK ? run(&batch, sgd_f32, sgd_f64) : status;
}

static dg_status momentum(const dg_arg *args) {
    enum { ARG_MOMENTUM = ARG_MOMENTS + 1, ARG_NESTEROV, ARG_RESCALE };
    coefficients shared = {
        .beta1 = args[ARG_MOMENTUM].real,
        .nesterov = args[ARG_NESTEROV].integer != 0,
        .rescale = args[ARG_RESCALE].real,
    };
    batch batch;
    dg_status status = prepare(&batch, args, 1, shared);
    return status.code == DG_OK ? run(&batch, momentum_f32, momentum_f64) : status;
}

static const char BAD_BETAS[] = "beta1 and beta2 must lie in [0, 1)", BAD_STEPS[] = "steps count from 1";

static int has_valid_betas(coefficients c) {
    return c.beta1 >= 0 && c.beta1 < 1 && c.beta2 >= 0 && c.beta2 < 1;
}

static dg_status adam(const dg_arg *args) {
    enum { ARG_PEAKS = ARG_MOMENTS + 2, ARG_STEPS, ARG_DECAYS, ARG_BETA1, ARG_BETA2, ARG_EPSILON };
    coefficients shared = {.beta1 = args[ARG_BETA1].real, .beta2 = args[ARG_BETA2].real};
    if (!has_valid_betas(shared)) return DG_VALUE_ERROR(BAD_BETAS);
    batch batch;
    dg_status status = prepare(&batch, args, args[ARG_PEAKS].count ? 3 : 2, shared);
    if (status.code != DG_OK) return status;
    if (args[ARG_STEPS].count != batch.count || !is_optional_list(&args[ARG_DECAYS], batch.count))
        return DG_VALUE_ERROR(LENGTHS_DIFFER);

    /* Both bias corrections go into the rate and epsilon. Neighbours are mostly at the same step. */
    const int64_t *steps = args[ARG_STEPS].integers;
    double mean_bias = 1, root_bias = 1;
    for (int64_t i = 0; i < batch.count; i++) {
        if (steps[i] < 1) return DG_VALUE_ERROR(BAD_STEPS);
        if (i == 0 || steps[i] != steps[i - 1]) {
            mean_bias = 1 - pow(shared.beta1, (double)steps[i]);
            root_bias = sqrt(1 - pow(shared.beta2, (double)steps[i]));
        }
        coefficients *c = &batch.jobs[i].coefficients;
        c->decay = c->rate * item_or(&args[ARG_DECAYS], i, 0);
        c->rate *= root_bias / mean_bias;
        c->epsilon = args[ARG_EPSILON].real * root_bias;
    }
    return run(&batch, adam_f32, adam_f64);
}

static dg_status adagrad(const dg_arg *args) {
    batch batch;
    dg_status status = prepare(&batch, args, 1, (coefficients){.epsilon = args[ARG_MOMENTS + 1].real});
    return status.code == DG_OK ? run(&batch, adagrad_f32, adagrad_f64) : status;
}

static dg_status adadelta(const dg_arg *args) {
    enum { ARG_RHO = ARG_MOMENTS + 2, ARG_EPSILON };
    coefficients shared = {.beta2 = args[ARG_RHO].real, .epsilon = args[ARG_EPSILON].real};
    batch batch;
    dg_status status = prepare(&batch, args, 2, shared);
    return status.code == DG_OK ? run(&batch, adadelta_f32, adadelta_f64) : status;
}

static dg_status rmsprop(const dg_arg *args) {
    enum { ARG_MEANS = ARG_MOMENTS + 2, ARG_RHO, ARG_EPSILON, ARG_MOMENTUM };
    coefficients shared = {
        .beta1 = args[ARG_MOMENTUM].real, .beta2 = args[ARG_RHO].real, .epsilon = args[ARG_EPSILON].real};
    batch batch;
    dg_status status = prepare(&batch, args, args[ARG_MEANS].count ? 3 : 2, shared);
    return status.code == DG_OK ? run(&batch, rmsprop_f32, rmsprop_f64) : status;
}

static dg_status adamax(const dg_arg *args) {
    enum { ARG_STEPS = ARG_MOMENTS + 2, ARG_BETA1, ARG_BETA2, ARG_EPSILON };
    coefficients shared = {
        .beta1 = args[ARG_BETA1].real, .beta2 = args[ARG_BETA2].real, .epsilon = args[ARG_EPSILON].real};
    if (!has_valid_betas(shared)) return DG_VALUE_ERROR(BAD_BETAS);
    batch batch;
    dg_status status = prepare(&batch, args, 2, shared);
    if (status.code != DG_OK) return status;
    if (args[ARG_STEPS].count != batch.count) return DG_VALUE_ERROR(LENGTHS_DIFFER);
    for (int64_t i = 0; i < batch.count; i++) {
        if (args[ARG_STEPS].integers[i] < 1) return DG_VALUE_ERROR(BAD_STEPS);
        batch.jobs[i].coefficients.rate /= 1 - pow(shared.beta1, (double)args[ARG_STEPS].integers[i]);
    }
    return run(&batch, adamax_f32, adamax_f64);
}

static dg_status blended_adam(const dg_arg *args) {
    enum { ARG_BLENDS = ARG_MOMENTS + 2, ARG_BETA1, ARG_BETA2 };
    coefficients shared = {.beta1 = args[ARG_BETA1].real, .beta2 = args[ARG_BETA2].real};
    batch batch;
    dg_status status = prepare(&batch, args, 2, shared);
    if (status.code != DG_OK) return status;
    if (args[ARG_BLENDS].count != 4 * batch.count) return DG_VALUE_ERROR("each parameter needs four blends");
    for (int64_t i = 0; i < batch.count; i++) {
        const double *blend = args[ARG_BLENDS].reals + 4 * i;
        coefficients *c = &batch.jobs[i].coefficients;
        c->of_mean = blend[0], c->of_gradient = blend[1], c->of_root = blend[2], c->epsilon = blend[3];
    }
    return run(&batch, blended_adam_f32, blended_adam_f64);
}

static dg_status asgd(const dg_arg *args) {
    batch batch;
    dg_status status = prepare(&batch, args, 2, (coefficients){0});
    return status.code == DG_OK ? run(&batch, asgd_f32, asgd_f64) : status;
}

static dg_status rprop(const dg_arg *args) {
    const dg_arg *own = args + ARG_MOMENTS + 2;
    coefficients shared = {.least = own[0].real, .most = own[1].real, .beta1 = own[2].real, .beta2 = own[3].real};
    batch batch;
    dg_status status = prepare(&batch, args, 2, shared);
    return status.code == DG_OK ? run(&batch, rprop_f32, rprop_f64) : status;
}

DG_KERNEL("sgd", COMMON, DG_HALVES | DG_WIDE_FLOATS, sgd)
DG_KERNEL("momentum", COMMON "Wfif", DG_HALVES | DG_WIDE_FLOATS, momentum)
DG_KERNEL("adam", COMMON "WWWIFfff", DG_HALVES | DG_WIDE_FLOATS, adam)
DG_KERNEL("adagrad", COMMON "Wf", DG_HALVES | DG_WIDE_FLOATS, adagrad)
DG_KERNEL("adadelta", COMMON "WWff", DG_HALVES | DG_WIDE_FLOATS, adadelta)
DG_KERNEL("rmsprop", COMMON "WWWfff", DG_HALVES | DG_WIDE_FLOATS, rmsprop)
DG_KERNEL("adamax", COMMON "WWIfff", DG_HALVES | DG_WIDE_FLOATS, adamax)
DG_KERNEL("blended_adam", COMMON "WWFff", DG_HALVES | DG_WIDE_FLOATS, blended_adam)
DG_KERNEL("asgd", COMMON "WW", DG_HALVES | DG_WIDE_FLOATS, asgd)
DG_KERNEL("rprop", COMMON "WWffff", DG_HALVES | DG_WIDE_FLOATS, rprop)
