/* Instantiates the loops of window_loops.h. */
#include "conv/window_loops.h"

#include "matmul/gemm_term.h"

#define UNROLLED _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")
#define AT(pointer, bytes) ((T *)((char *)(pointer) + (bytes)))

enum {
    LANEWISE_ROWS = 9, /* enough sums to hide the latency, and no more pointers than there are registers */
    PREFETCH_BYTES = 1024,
    SUM_BLOCK = 256,
    POOLED_VECTORS = 4,
};

#define LOOPS                                                                                             \
    {sizeof(T), LANES(T), VEC_BYTES, GEMM_TILE_VECTORS, TYPED(multiply), TYPED(stage), TYPED(add_planes), \
     TYPED(interleave), TYPED(deinterleave), TYPED(end_rows), TYPED(fill),                                \
     {TYPED(source), TYPED(weight), TYPED(result), TYPED(weight_grad), TYPED(result_grad)},               \
     TYPED(means), TYPED(maxima), TYPED(pool_row)}

#define T float
#define I int32_t
#define TYPED(name) name##_f32
#include "conv/window_copies.h"
#include "conv/window_sums.h"
#include "conv/winograd_transforms.h"
static const dg_window_loops loops_f32 = LOOPS;
#undef T
#undef I
#undef TYPED

#define T double
#define I int64_t
#define TYPED(name) name##_f64
#include "conv/window_copies.h"
#include "conv/window_sums.h"
#include "conv/winograd_transforms.h"
static const dg_window_loops loops_f64 = LOOPS;

#if DG_ISA == DG_ISA_BASELINE
const dg_window_loops *dg_all_window_loops[DG_ISA_AVX512 + 1][2];
#endif

__attribute__((constructor)) static void register_loops(void) {
    dg_all_window_loops[DG_ISA][0] = &loops_f32;
    dg_all_window_loops[DG_ISA][1] = &loops_f64;
}
