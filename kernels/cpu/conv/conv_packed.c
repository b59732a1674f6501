/* A convolution for inference: its weight is packed once, and a residual and an activation are fused. */
#include "conv/conv.h"
#include "conv/depthwise.h"

static int is_laid_out_as(const dg_array *array, const dg_array *other) {
    if (!dg_same_shape(array, other)) return 0;
    for (int axis = 0; axis < array->rank; axis++)
        if (array->shape[axis] > 1 && array->strides[axis] != other->strides[axis]) return 0;
    return 1;
}

/* The convolution's own shape, from which a residual may broadcast it to out's. */
static dg_array unbroadcast(const dg_array *out, const dg_array *x, const dg_array *weight,
                            const dg_arg *settings, int is_transposed) {
    dg_array own = *out;
    own.shape[0] = x->shape[0];
    own.shape[1] = is_transposed ? weight->shape[1] * settings[3].integer : weight->shape[0];
    for (int rank = x->rank - 2, i = 0; i < rank; i++) {
        const int64_t size = x->shape[2 + i], stride = settings[0].integers[i];
        const int64_t padding = settings[1].integers[i] + settings[1].integers[rank + i];
        const int64_t span = (weight->shape[2 + i] - 1) * settings[2].integers[i] + 1;
        own.shape[2 + i] =
            is_transposed ? (size - 1) * stride + span - padding : (size + padding - span) / stride + 1;
    }
    return own;
}

static void apply(const dg_activation *activation, const dg_array *out) {
    dg_array numbers[DG_ACTIVATION_NUMBERS];
    for (int i = 0; i < DG_ACTIVATION_NUMBERS; i++)
        numbers[i] = (dg_array){(char *)&activation->numbers[i], 0, 1, out->dtype, .contiguous = 1};
    dg_map(activation->op, out->dtype, out, (const dg_array *[]){out, &numbers[0], &numbers[1]});
}

static dg_status packed_conv(const dg_arg *args) {
    const dg_array *x = args[1].array, *weight = args[2].array, *bias = args[3].array;
    const dg_array *residual = args[4].array;
    const dg_arg *settings = args + 5;
    const int is_transposed = args[9].integer != 0;
    const dg_activation *activation = (const dg_activation *)(intptr_t)args[11].integer;
    if (!args[0].array->numel) return DG_SUCCESS;
    const dg_array out = args[10].integer ? dg_channels_second(args[0].array) : *args[0].array;

    /* A residual that is not laid out like the result is added in a pass of its own. */
    dg_array own = unbroadcast(&out, x, weight, settings, is_transposed);
    const int fits = dg_same_shape(&own, &out);
    const int has_rows = args[10].integer && out.shape[1] > 1;
    const int fuses = !residual || (fits && has_rows && is_laid_out_as(residual, &out));
    if (!fits) {
        dg_make_contiguous(&own);
        if (!(own.data = malloc((size_t)(own.numel * dg_itemsize(own.dtype))))) return DG_OUT_OF_MEMORY;
    }
    conv_problem p = dg_conv_problem(x, &own, weight, settings, is_transposed);
    p.bias = bias ? bias->data : NULL;
    p.residual = fuses && residual ? residual->data : NULL;
    p.activation = fuses && activation->op ? activation : NULL;
    p.packings = (dg_packings *)(intptr_t)args[12].integer;
    const dg_status status = dg_depthwise_rows[dg_selected_isa](&p) ? DG_SUCCESS : dg_convolve(&p);
    if (!fuses && status.code == DG_OK) {
        dg_map(dg_find_map("add"), out.dtype, &out, (const dg_array *[]){&own, residual});
        if (activation->op) apply(activation, args[0].array);
    }
    if (!fits) free(own.data);
    return status;
}

DG_KERNEL("packed_conv", "ttcctIIIiiiii", DG_WIDE_FLOATS, packed_conv)
