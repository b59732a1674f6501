/* A simple RNN, GRU or LSTM over a whole sequence. */
#include "recurrent.h"
#include "vector_math.h"

enum { HIDDENS, CELLS, GATES, PROJECTED, HIDDEN, CELL, WEIGHT, BIAS, VALID, KIND, REVERSE };

#define T float
#define TYPED(name) name##_f32
#include "recurrent_float.h"

#define T double
#define TYPED(name) name##_f64
#include "recurrent_float.h"

static dg_status recurrence(const dg_arg *args) {
    if (!args[HIDDENS].array->numel) return DG_SUCCESS;
    sequence s = describe_sequence(args, args[HIDDENS].array, args[WEIGHT].array, (int)args[KIND].integer,
                                   args[REVERSE].integer != 0);
    s.passes = s.steps;
    s.columns = s.units;
    s.work = s.dtype == DG_FLOAT32 ? forward_patch_f32 : forward_patch_f64;
    dg_gemm product = {
        .dtype = s.dtype, .m = s.batch, .n = s.units, .k = s.width, .alpha = 1,
        .a = {NULL, s.width, 1}, .b = {args[WEIGHT].array->data, 1, s.width},
        .c = {NULL, s.gates * s.units, 1}};
    return prepare_product(&s, product) ? run_sequence(&s) : DG_OUT_OF_MEMORY;
}

DG_KERNEL("recurrence", "tttccccccii", DG_WIDE_FLOATS, recurrence)
