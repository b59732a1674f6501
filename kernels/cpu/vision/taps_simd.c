/* Sums and maxima over taps that tables list, and folding. */
#include <stdatomic.h>

#include "conv/window_loops.h"
#include "simd/rows.h"

#define UNROLLED _Pragma("GCC unroll 4")
#define OPAQUE(i) __asm__("" : "+r"(i)) /* or a short copy becomes a call to memcpy */

enum { SUM_BLOCK = 256, STAGED = 512, WINDOWS = 128 };

/* The taps of output i are those from starts[i] to starts[i + 1]. A line has `size` or `count` rows of
 * `inner` elements. An offset counts the elements of a line as it is summed. */
typedef struct {
    const dg_array *out, *x, *table;
    int is_adjoint;
    int64_t lines, size, count, inner;
    int64_t *starts, *offsets;
    void *weights;
    atomic_int out_of_memory;
} summing;

/* Along an axis, window i has the `taps` positions from positions[i * taps]. */
typedef struct {
    const int64_t *positions;
    int64_t size, count, taps;
} listed_axis;

typedef struct {
    const dg_array *out, *winners, *x;
    listed_axis axes[3];
    int64_t planes;
    atomic_int out_of_memory;
} searching;

typedef struct {
    const dg_array *images, *windows;
    dg_axis h, w;
    int folds;
} folding;

static dg_status check_positions(const dg_array *table, int64_t size) {
    const int64_t *positions = (const int64_t *)table->data;
    for (int64_t i = 0; i < table->numel; i++)
        if ((uint64_t)positions[i] >= (uint64_t)size) return DG_INDEX_ERROR(positions[i], size);
    return DG_SUCCESS;
}

/* A window with fewer taps than the others repeats its last. */
#define EACH_TAP(at, axis, window)                                                                          \
    for (const int64_t *first = (axis)->positions + (window) * (axis)->taps, *at = first, *stop = at + (axis)->taps; \
         at < stop; at++)                                                                                   \
        if (at == first || *at != at[-1])

#define T float
#define I int32_t
#define DTYPE DG_FLOAT32
#define TYPED(name) name##_f32
#include "vision/taps_float.h"
#undef T
#undef I
#undef DTYPE
#undef TYPED

#define T double
#define I int64_t
#define DTYPE DG_FLOAT64
#define TYPED(name) name##_f64
#include "vision/taps_float.h"
