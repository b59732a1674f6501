/* Fourier transforms along one axis. Each lane of a vector holds a line of its own, so the arithmetic is
 * that of a scalar transform. It suits many lines whose length has only small prime factors. */
#include <stdatomic.h>

#include "simd/rows.h"
#include "simd/shuffles.h"

#define UNROLLED _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")

enum {
    LARGEST_RADIX = 61,
    STAGED = 16, /* vectors of a line that move at once, since lines often share their sets of the cache */
};

typedef struct {
    const dg_array *out, *x;
    const void *roots; /* exp(-2 pi i k / size), for each k */
    int axis, inverse;
    double scale;
    int64_t size, lines;
    int64_t points; /* of the complex transform. A real line of even size is taken as pairs. */
    int radices[64];
    atomic_int out_of_memory;
} transform;

static inline int parts_of(const dg_array *x) { return x->dtype >= DG_COMPLEX64 ? 2 : 1; }

/* Where lines start, in real numbers. Those beyond the last repeat it. */
static __attribute__((noinline)) void find_lines(const transform *t, const dg_array *x, int64_t first,
                                                 int count, int64_t *starts) {
    const int inner = x->rank - 1 - (t->axis == x->rank - 1);
    int64_t start = 0, left = 0;
    ROLLED for (int lane = 0; lane < count; lane++) {
        int64_t line = first + lane;
        if (line < t->lines && left-- > 0) {
            start += x->strides[inner];
        } else if (line < t->lines) {
            start = 0, left = inner < 0 ? 0 : x->shape[inner] - 1 - line % x->shape[inner];
            for (int axis = inner; axis >= 0; axis--)
                if (axis != t->axis)
                    start += line % x->shape[axis] * x->strides[axis], line /= x->shape[axis];
        }
        starts[lane] = start * parts_of(x);
    }
}

static inline int are_adjacent(const int64_t *starts, int count, int parts) {
    ROLLED for (int lane = 1; lane < count; lane++)
        if (starts[lane] != starts[0] + lane * parts) return 0;
    return 1;
}

#define T float
#define TYPED(name) name##_f32
#include "linalg/fft_float.h"

#define T double
#define TYPED(name) name##_f64
#include "linalg/fft_float.h"

/* The dtypes say whether a side is real, and the sizes whether a spectrum is halved. `out` may be x. */
static dg_status fft_lines(const dg_arg *args) {
    transform t = {.out = args[0].array, .x = args[1].array, .roots = args[2].array->data,
                   .axis = (int)args[3].integer, .inverse = args[4].integer != 0, .scale = args[5].real,
                   .size = args[2].array->numel};
    t.lines = t.out->numel / t.out->shape[t.axis];
    t.points = parts_of(t.out) != parts_of(t.x) && t.size % 2 == 0 ? t.size / 2 : t.size;
    int count = 0;
    for (int64_t rest = t.points; rest > 1 || !count; rest /= t.radices[count++]) {
        int radix = rest % 8 == 0 && rest % 32 != 16 ? 8 : rest % 4 == 0 ? 4 : rest > 1 ? 2 : 1;
        while (rest % radix && radix <= LARGEST_RADIX) radix++;
        if (radix > LARGEST_RADIX) return DG_VALUE_ERROR("the length has a prime factor that is too large.");
        t.radices[count] = radix;
    }
    const int is_single = args[2].array->dtype == DG_COMPLEX64,
              lanes = is_single ? LANES(float) : LANES(double);
    dg_parallel_for(divide_up(t.lines, lanes), part_count(1024, t.size), is_single ? run_f32 : run_f64, &t);
    return t.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}
DG_KERNEL("fft_lines", "ttciif", DG_WIDE_FLOATS, fft_lines)
