/* The Euclidean norm over any axes, in one pass. */
#include "reduce/reduce.h"
#include "simd/simd.h"

enum { RUN = 32 }; /* terms that are added one after another */

#define T float
#define TYPED(name) name##_f32
#define DTYPE DG_FLOAT32
#define LEAST_EXACT 0x1p-100f
#include "reduce/euclidean_float.h"

#define T double
#define TYPED(name) name##_f64
#define DTYPE DG_FLOAT64
#define LEAST_EXACT 0x1p-960
#include "reduce/euclidean_float.h"
