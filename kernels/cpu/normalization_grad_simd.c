/* Training only. Gradients of layer, RMS, group and batch normalization. */
#include "rows.h"

#define T float
#define DTYPE DG_FLOAT32
#define NAME(name) name##_float32
#include "rows_float.h"
#include "layer_norm_float_grad.h"
#include "group_norm_float_grad.h"
#include "batch_norm_float_grad.h"
#undef T
#undef DTYPE
#undef NAME

#define T double
#define DTYPE DG_FLOAT64
#define NAME(name) name##_float64
#include "rows_float.h"
#include "layer_norm_float_grad.h"
#include "group_norm_float_grad.h"
#include "batch_norm_float_grad.h"
