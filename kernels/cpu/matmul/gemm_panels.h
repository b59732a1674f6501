/* A float32 product with a packed b that is not in the near caches, such as a weight in inference. */
#ifndef DG_GEMM_PANELS_H
#define DG_GEMM_PANELS_H

#include "elementwise/activation.h"
#include "matmul/gemm.h"

/* c = activation(a @ b + addend + residual). Rows are contiguous, and the residual's are spaced as c's.
 * Each element gets the bits that dg_gemm_run_packed, an addition and the activation would give it. */
typedef struct {
    int64_t m, n, k;
    const float *a, *addend, *residual; /* the last two may be NULL, and the addend may be c */
    float *c;
    int64_t a_row, c_row, addend_row;
    const char *packed;              /* from dg_gemm_pack, with a depth of k */
    const char *next;                /* the packed b that the caller will read next, to prefetch */
    const dg_activation *activation; /* may be NULL */
} dg_panels;

#define dg_gemm_run_panels GEMM_NAME(dg_gemm_run_panels)
#define dg_finish_row GEMM_NAME(dg_finish_row)

/* It is fastest if a takes no more than half of the level 2 cache. */
void dg_gemm_run_panels(const dg_panels *product);

/* row = activation(row + residual) */
void dg_finish_row(float *row, const float *residual, const dg_activation *activation, int64_t count);

#endif
