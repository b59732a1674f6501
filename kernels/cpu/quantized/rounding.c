/* Floats to bytes, with a given scale or with one that suits their range, and back. */
#include "quantized/loops.h"
#include "runtime/pool.h"

const dg_byte_loops *dg_byte_loops_by_isa[DG_ISA_AVX512 + 1];

enum { GRAIN = 16384, MOST_PARTS = 256 };

typedef struct {
    uint8_t *bytes;
    float *floats;
    int64_t count, part;
    dg_rounding rounding;
    float bounds[2 * MOST_PARTS];
} job;

static void round_range(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    dg_byte_loops_now()->round(j->bytes + begin, j->floats + begin, end - begin, &j->rounding);
}

static void widen_range(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    dg_byte_loops_now()->widen(j->floats + begin, j->bytes + begin, end - begin, &j->rounding);
}

static void measure_parts(void *context, int64_t begin, int64_t end) {
    job *j = context;
    for (int64_t i = begin, at = begin * j->part; i < end; i++, at += j->part)
        dg_byte_loops_now()->range(j->floats + at, least(j->part, j->count - at), j->bounds + 2 * i);
}

static dg_status quantize(const dg_arg *args) {
    const dg_array *out = args[0].array;
    job j;
    j.bytes = (uint8_t *)out->data, j.floats = (float *)args[1].array->data;
    j.rounding = (dg_rounding){*(const float *)args[2].array->data, dg_byte_at(args[3].array, 0), out->dtype};
    dg_parallel_for(out->numel, GRAIN, round_range, &j);
    return DG_SUCCESS;
}

static dg_status dequantize(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array, *scale = args[2].array, *zero = args[3].array;
    if (!out->numel) return DG_SUCCESS;
    if (scale->numel > 1 || (zero && zero->numel > 1)) {
        dg_copy(out, x);
        if (zero) dg_map(dg_find_map("subtract"), DG_FLOAT32, out, (const dg_array *[]){out, zero});
        dg_map(dg_find_map("multiply"), DG_FLOAT32, out, (const dg_array *[]){out, scale});
        return DG_SUCCESS;
    }
    job j;
    j.bytes = (uint8_t *)x->data, j.floats = (float *)out->data;
    j.rounding = (dg_rounding){*(const float *)scale->data, zero ? dg_byte_at(zero, 0) : 0, x->dtype};
    dg_parallel_for(out->numel, GRAIN, widen_range, &j);
    return DG_SUCCESS;
}

static dg_status dynamic_quantize(const dg_arg *args) {
    job j;
    j.bytes = (uint8_t *)args[0].array->data, j.floats = (float *)args[3].array->data;
    j.count = args[0].array->numel;
    j.part = most(GRAIN, divide_up(j.count, MOST_PARTS));
    const int64_t parts = divide_up(j.count, j.part);
    float bounds[2];
    dg_parallel_for(parts, 1, measure_parts, &j);
    dg_byte_loops_now()->range(j.bounds, 2 * parts, bounds);
    const float scale = bounds[0] == bounds[1] ? 1 : (bounds[1] - bounds[0]) / 255, low = -bounds[0];
    uint8_t *zero = (uint8_t *)args[2].array->data;
    j.rounding = (dg_rounding){scale, 0, DG_UINT8};
    dg_byte_loops_now()->round(zero, &low, 1, &j.rounding);
    j.rounding.zero = *zero;
    *(float *)args[1].array->data = scale;
    dg_parallel_for(j.count, GRAIN, round_range, &j);
    return DG_SUCCESS;
}

DG_KERNEL("quantize", "tccc", DG_BIT(DG_FLOAT32), quantize)
DG_KERNEL("dequantize", "tctt", DG_BIT(DG_UINT8) | DG_BIT(DG_INT8), dequantize)
DG_KERNEL("dynamic_quantize", "tttc", DG_BIT(DG_FLOAT32), dynamic_quantize)
