/* softmax(scale * query @ key' + mask) @ value in float32, with the results of the separate ops.
 *
 * The attention kernel does the work. It differs from those steps only in rows whose keys are all masked, or
 * all about as low as the number that masks them, and where the model clears NaN weights. Such rows are
 * computed again here. */
#include "simd/rows.h"

#define T float

enum { OUT, STATISTICS, QUERY, KEY, VALUE, MASK, SCALE, FILL, CLEARS_NAN };
enum { BATCH, HEAD, POSITION, WIDTH };

/* exp() of less than minus this is 0. */
#define NO_WEIGHT 104.0f

typedef struct {
    dg_array arrays[MASK + 1]; /* as [batch, position, head, width], but for the mask */
    const T *peaks, *totals;
    int has_mask, clears_nan;
    T scale, fill;
    _Atomic int failed;
} job;

/* `array`, broadcast to `shape` of 4 axes. */
static dg_array spread(const dg_array *array, const int64_t *shape) {
    dg_array result = {.data = array->data, .dtype = array->dtype, .rank = 4};
    for (int axis = 0; axis < 4; axis++) {
        const int own = axis - 4 + array->rank;
        result.shape[axis] = shape[axis];
        result.strides[axis] = own >= 0 && array->shape[own] == shape[axis] ? array->strides[own] : 0;
    }
    dg_update_layout(&result);
    return result;
}

static dg_array by_position(const dg_array *array, int64_t batch, int64_t heads, int64_t positions) {
    dg_array result = spread(array, (const int64_t[]){batch, heads, positions, array->shape[WIDTH]});
    const int64_t head_stride = result.strides[HEAD];
    result.shape[1] = positions, result.strides[1] = result.strides[POSITION];
    result.shape[2] = heads, result.strides[2] = head_stride;
    dg_update_layout(&result);
    return result;
}

static inline T *row_of(const dg_array *array, int64_t batch, int64_t position, int64_t head) {
    const int64_t *strides = array->strides;
    return (T *)array->data + batch * strides[0] + position * strides[1] + head * strides[2];
}

static T score(const job *a, int64_t batch, int64_t head, int64_t query, int64_t key) {
    const dg_array *q = &a->arrays[QUERY], *k = &a->arrays[KEY], *mask = &a->arrays[MASK];
    const int64_t *strides = mask->strides;
    const int64_t at = batch * strides[0] + head * strides[1] + query * strides[2] + key * strides[3];
    if (a->has_mask && mask->dtype == DG_BOOL && !mask->data[at]) return a->fill;
    const T *x = row_of(q, batch, query, head), *y = row_of(k, batch, key, head);
    T sum = 0;
    for (int64_t i = 0; i < q->shape[WIDTH]; i++) sum += x[i * q->strides[WIDTH]] * y[i * k->strides[WIDTH]];
    return sum * a->scale + (a->has_mask && mask->dtype != DG_BOOL ? ((const T *)mask->data)[at] : 0);
}

static void attend_plainly(const job *a, int64_t batch, int64_t head, int64_t query, T *scores) {
    const dg_array *value = &a->arrays[VALUE];
    const int64_t keys = value->shape[1], width = value->shape[WIDTH], step = value->strides[WIDTH];
    T *restrict out = row_of(&a->arrays[OUT], batch, query, head), peak = -INFINITY;
    double total = 0;
    for (int64_t key = 0; key < keys; key++) {
        scores[key] = score(a, batch, head, query, key);
        if (scores[key] > peak) peak = scores[key];
    }
    for (int64_t key = 0; key < keys; key++) total += scores[key] = expf(scores[key] - peak);
    memset(out, 0, (size_t)width * sizeof(T));
    for (int64_t key = 0; key < keys; key++) {
        const T *restrict row = row_of(value, batch, key, head);
        const T weight = a->clears_nan && isnan(total) ? 0 : (T)(scores[key] / total);
        for (int64_t i = 0; i < width; i++) out[i] += weight * row[i * step];
    }
}

/* The attention kernel marks a row that saw no key with a peak of 0 and a total of 1. */
static inline int is_suspect(const job *a, int64_t row) {
    const T peak = a->peaks[row], total = a->totals[row];
    return (peak == 0 && total == 1) || peak <= a->fill + NO_WEIGHT || (a->clears_nan && isnan(total));
}

static void redo_rows(void *context, int64_t begin, int64_t end) {
    job *a = context;
    const int64_t queries = a->arrays[OUT].shape[1], heads = a->arrays[OUT].shape[2];
    T *scores = dg_scratch(DG_SCRATCH_TASK, (size_t)a->arrays[VALUE].shape[1] * sizeof(T));
    if (!scores) a->failed = 1;
    for (int64_t row = begin; scores && row < end; row++)
        if (is_suspect(a, row))
            attend_plainly(a, row / queries / heads, row / queries % heads, row % queries, scores);
}

static dg_status softmax_attention(const dg_arg *args) {
    static _Atomic dg_kernel_function attention;
    if (!attention) attention = dg_find_kernel("attention", DG_FLOAT32);
    const dg_array *out = args[OUT].array, *mask = args[MASK].array;
    if (!out->numel) return DG_SUCCESS;
    const int64_t batch = out->shape[0], queries = out->shape[1], heads = out->shape[2];
    const int64_t keys = args[VALUE].array->shape[POSITION], rows = batch * heads * queries;
    T *statistics = (T *)args[STATISTICS].array->data;

    job a = {.peaks = statistics, .totals = statistics + rows, .has_mask = mask != NULL,
             .scale = (T)args[SCALE].real, .fill = (T)args[FILL].real,
             .clears_nan = args[CLEARS_NAN].integer != 0};
    a.arrays[OUT] = *out;
    for (int i = QUERY; i <= VALUE; i++)
        a.arrays[i] = by_position(args[i].array, batch, heads, i == QUERY ? queries : keys);
    if (mask) a.arrays[MASK] = spread(mask, (const int64_t[]){batch, heads, queries, keys});
    dg_array peaks = {
        .data = (char *)statistics, .dtype = DG_FLOAT32, .rank = 4, .shape = {batch, heads, queries, 1}};
    dg_make_contiguous(&peaks);
    dg_array totals = peaks;
    totals.data = (char *)a.totals;
    const dg_status status = attention((const dg_arg[]){
        {.array = out}, {.array = &peaks}, {.array = &totals}, {.array = &a.arrays[QUERY]},
        {.array = &a.arrays[KEY]}, {.array = &a.arrays[VALUE]}, {.array = mask ? &a.arrays[MASK] : NULL},
        args[SCALE], /* neither causal nor dropped: */ {.integer = 0}, {.integer = 0}, {.real = 1},
        {.integer = 0}, {.integer = 0}});
    if (status.code != DG_OK || !keys) return status;

    int any = 0;
    for (int64_t row = 0; row < rows; row++) any |= is_suspect(&a, row);
    if (any) dg_parallel_for(rows, grain_for(keys * out->shape[WIDTH]), redo_rows, &a);
    return a.failed ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

DG_KERNEL("softmax_attention", "ttttttffi", DG_BIT(DG_FLOAT32), softmax_attention)
