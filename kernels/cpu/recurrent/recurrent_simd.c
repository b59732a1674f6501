/* A simple RNN, GRU or LSTM over a whole sequence. */
#include "recurrent/recurrent.h"
#include "simd/vector_math.h"

enum { HIDDENS, CELLS, GATES, PROJECTED, HIDDEN, CELL, WEIGHT, BIAS, VALID, KIND, REVERSE };

#define T float
#define TYPED(name) name##_f32
#include "recurrent/recurrent_float.h"

#define T double
#define TYPED(name) name##_f64
#include "recurrent/recurrent_float.h"

static sequence forward_sequence(const dg_arg *args) {
    sequence s = describe_sequence(args, args[HIDDENS].array, args[HIDDEN].array, (int)args[KIND].integer,
                                   args[REVERSE].integer != 0);
    s.passes = s.steps;
    s.columns = s.units;
    s.work = s.dtype == DG_FLOAT32 ? forward_patch_f32 : forward_patch_f64;
    s.product = (dg_gemm){
        .dtype = s.dtype, .m = s.batch, .n = s.units, .k = s.width, .alpha = 1,
        .a = {NULL, s.width, 1}, .b = {args[WEIGHT].array->data, 1, s.width},
        .c = {NULL, s.gates * s.units, 1}};
    return s;
}

static dg_status recurrence(const dg_arg *args) {
    if (!args[HIDDENS].array->numel) return DG_SUCCESS;
    sequence s = forward_sequence(args);
    return prepare_product(&s, s.product) ? run_sequence(&s) : DG_OUT_OF_MEMORY;
}

/* For inference: the weight comes packed, a gate at a time, and only the last cells are kept. */
static dg_status packed_recurrence(const dg_arg *args) {
    if (!args[HIDDENS].array->numel) return DG_SUCCESS;
    sequence s = forward_sequence(args);
    if (s.gates * dg_gemm_packed_bytes(s.dtype, s.width, s.units) > args[WEIGHT].array->numel)
        return DG_VALUE_ERROR("the states do not match the packed weight.");
    s.packed = args[WEIGHT].array->data;
    s.forgets = 1;
    return run_sequence(&s);
}

DG_KERNEL("recurrence", "tttccccccii", DG_WIDE_FLOATS, recurrence)
DG_KERNEL("packed_recurrence", "tttccccccii", DG_BIT(DG_FLOAT32), packed_recurrence)
