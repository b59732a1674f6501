/* sum(x * y) along the last axis in float32, with no tensor for the products. */
#include "elementwise/map.h"
#include "simd/rows.h"

#define T float

typedef struct {
    T *out;
    const T *x, *y;
    int64_t width;
} row_dots;

static void dot_rows(void *context, int64_t begin, int64_t end) {
    const row_dots job = *(const row_dots *)context;
    const T *x = job.x + begin * job.width, *y = job.y + begin * job.width;
    for (int64_t row = begin; row < end; row++, x += job.width, y += job.width) {
        VEC(T) sums = v_splat(T, 0);
        ALONG_ROW(job.width, sums = v_fma(READ(x), READ(y), sums));
        job.out[row] = v_reduce_sum(sums);
    }
}

/* The data of an operand, spread over all rows in `slot` if it broadcasts. */
static const T *all_rows(const dg_array *operand, const dg_array *out, dg_scratch_slot slot) {
    dg_array spread = *operand;
    memcpy(spread.shape, out->shape, (size_t)(operand->rank - 1) * sizeof *out->shape);
    dg_make_contiguous(&spread);
    if (spread.numel == operand->numel) return (const T *)operand->data;
    if ((spread.data = dg_scratch(slot, (size_t)spread.numel * sizeof(T)))) dg_copy(&spread, operand);
    return (const T *)spread.data;
}

static dg_status run(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array;
    if (!out->numel) return DG_SUCCESS;
    row_dots job = {
        .out = (T *)out->data, .width = x->shape[x->rank - 1], .x = all_rows(x, out, DG_SCRATCH_KERNEL),
        .y = all_rows(args[2].array, out, DG_SCRATCH_GEMM)};
    if (!job.x || !job.y) return DG_OUT_OF_MEMORY;
    dg_parallel_for(out->numel, grain_for(job.width), dot_rows, &job);
    return DG_SUCCESS;
}

DG_KERNEL("row_dots", "tcc_", DG_BIT(DG_FLOAT32), run)
