/* Reductions of float32 and float64. */
#include "reduce/reduce.h"
#include "simd/simd.h"

#define ROW_RUN 128        /* vectors of a row that share an accumulator */
#define CACHED_BYTES 32768 /* a tile this small is read in any order at the same speed */
#define EQUAL_OR_NAN(element, value) (((element) == (value)) | ((element) != (element)))

#define T float
#define DTYPE DG_FLOAT32
#define NAME(name) name##_float32
#include "reduce/reduce_float.h"

#define T double
#define DTYPE DG_FLOAT64
#define NAME(name) name##_float64
#include "reduce/reduce_float.h"
