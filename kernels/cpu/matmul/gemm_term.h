/* The micro-kernel: one term of a register tile. gemm_tile.h finds its operands by strides, and
 * window_sums.h by tables of offsets. */
#ifndef DG_GEMM_TERM_H
#define DG_GEMM_TERM_H

#include "matmul/gemm.h"
#include "matmul/gemm_isa.h"

/* A file may define these two first, to suit its operands or to guide the compiler. */
#ifndef GEMM_ACCUMULATE
#define GEMM_ACCUMULATE(sum, a, b) ((sum) = v_fma(a, b, sum))
#endif
#ifndef GEMM_KEEP
#define GEMM_KEEP(b) IN_REGISTER(b)
#endif

/* sums[i][j] += A * B, for constant `rows` and `vectors`. B is a vector that is written in terms of j, and A
 * in terms of i and j. */
#define GEMM_ADD_TERM(sums, rows, vectors, A, B)                                                          \
    do {                                                                                                  \
        __typeof__(sums[0][0]) b_vectors[sizeof sums[0] / sizeof sums[0][0]];                             \
        UNROLLED for (int j = 0; j < (vectors); j++) {                                                    \
            b_vectors[j] = (B);                                                                           \
            if ((rows) > 1) GEMM_KEEP(b_vectors[j]);                                                      \
        }                                                                                                 \
        UNROLLED for (int i = 0; i < (rows); i++) {                                                       \
            if (i == GEMM_TILE_ROWS / 2) KEEP_ORDER();                                                    \
            UNROLLED for (int j = 0; j < (vectors); j++) GEMM_ACCUMULATE(sums[i][j], A, b_vectors[j]);    \
        }                                                                                                 \
    } while (0)

#endif
