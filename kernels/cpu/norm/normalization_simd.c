/* Layer, RMS, group and batch normalization. */
#include "norm/moments.h"

#define T float
#define DTYPE DG_FLOAT32
#define NAME(name) name##_float32
#include "norm/rows_float.h"
#include "norm/layer_norm_float.h"
#include "norm/group_norm_float.h"
#include "norm/batch_norm_float.h"
#undef T
#undef DTYPE
#undef NAME

#define T double
#define DTYPE DG_FLOAT64
#define NAME(name) name##_float64
#include "norm/rows_float.h"
#include "norm/layer_norm_float.h"
#include "norm/group_norm_float.h"
#include "norm/batch_norm_float.h"

DG_WIDENED_KERNEL(layer_norm, "tcccif", "..rr..")
DG_WIDENED_KERNEL(rms_norm, "ttccif", "...r..")
DG_WIDENED_KERNEL(group_norm, "tcccif", "..rr..")
DG_WIDENED_KERNEL(batch_norm, "tttccccif", "....rr...")
DG_WIDENED_KERNEL(batch_norm_relu, "tttccccif", "....rr...")
DG_WIDENED_KERNEL(fixed_batch_norm, "tccccccif", "..rrrr...")
DG_WIDENED_KERNEL(fixed_batch_norm_relu, "tccccccif", "..rrrr...")
