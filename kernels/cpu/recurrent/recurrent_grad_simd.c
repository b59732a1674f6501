/* Training only. Backpropagation through a whole sequence of a simple RNN, GRU or LSTM. */
#include "recurrent/recurrent.h"
#include "simd/vector_math.h"

enum {
    PROJECTED_GRAD, RECURRENT_GRAD, HIDDEN_GRAD, CELL_GRAD,
    HIDDENS, CELLS, GATES, G_HIDDENS, G_CELLS, G_GATES, HIDDEN, CELL, WEIGHT, VALID, KIND, REVERSE
};

#define T float
#define TYPED(name) name##_f32
#include "recurrent/recurrent_float_grad.h"

#define T double
#define TYPED(name) name##_f64
#include "recurrent/recurrent_float_grad.h"

static dg_status recurrence_grad(const dg_arg *args) {
    for (int k = HIDDEN_GRAD; k <= CELL_GRAD; k++)
        if (args[k].array->numel)
            memset(args[k].array->data, 0, args[k].array->numel * dg_itemsize(args[k].array->dtype));
    if (!args[HIDDENS].array->numel) return DG_SUCCESS;
    sequence s = describe_sequence(args, args[HIDDENS].array, args[WEIGHT].array, (int)args[KIND].integer,
                                   args[REVERSE].integer != 0);
    s.passes = s.steps + 1;
    s.columns = most(s.units, s.width);
    s.work = s.dtype == DG_FLOAT32 ? backward_patch_f32 : backward_patch_f64;
    const dg_matrix carried = {args[HIDDEN_GRAD].array->data, s.width, 1};
    dg_gemm product = {
        .dtype = s.dtype, .m = s.batch, .n = s.width, .k = s.units, .alpha = 1, .beta = 1,
        .a = {NULL, s.gates * s.units, 1}, .b = {args[WEIGHT].array->data, s.width, 1},
        .c = carried, .addend = carried};
    return prepare_product(&s, product) ? run_sequence(&s) : DG_OUT_OF_MEMORY;
}

DG_KERNEL("recurrence_grad", "ttttccccccccccii", DG_WIDE_FLOATS, recurrence_grad)
