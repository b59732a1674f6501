/* Training only. Gradients of layer, RMS, group and batch normalization. */
#include "norm/moments.h"

#define T float
#define DTYPE DG_FLOAT32
#define NAME(name) name##_float32
#include "norm/rows_float.h"
#include "norm/layer_norm_float_grad.h"
#include "norm/group_norm_float_grad.h"
#include "norm/batch_norm_float_grad.h"
#undef T
#undef DTYPE
#undef NAME

#define T double
#define DTYPE DG_FLOAT64
#define NAME(name) name##_float64
#include "norm/rows_float.h"
#include "norm/layer_norm_float_grad.h"
#include "norm/group_norm_float_grad.h"
#include "norm/batch_norm_float_grad.h"

DG_WIDENED_KERNEL(layer_norm_grad, "tttcccifii", ".....r....")
DG_WIDENED_KERNEL(group_norm_grad, "tttcccif", ".....r..")
DG_WIDENED_KERNEL(batch_norm_grad, "ttttccccccifi", "......rrr....")
