/* Sampling images at the points of a grid. */
#include "vision/grid.h"

#define T float
#define I int32_t
#define DTYPE DG_FLOAT32
#define TYPED(name) name##_f32
#include "vision/grid_float.h"
#undef T
#undef I
#undef DTYPE
#undef TYPED

#define T double
#define I int64_t
#define DTYPE DG_FLOAT64
#define TYPED(name) name##_f64
#include "vision/grid_float.h"
