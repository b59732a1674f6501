/* The float32 product when many elements of one operand are zero, as after a ReLU or dropout.
 *
 * It skips their multiply-adds and does the others in the order of the dense product, so the two give
 * equal values. */
#ifndef DG_GEMM_SPARSE_H
#define DG_GEMM_SPARSE_H

#include "matmul/gemm.h"

#define dg_gemm_plan_sparse GEMM_NAME(dg_gemm_plan_sparse)
#define dg_gemm_run_sparse GEMM_NAME(dg_gemm_run_sparse)

/* The tile: one row of this many floats. */
#define SPARSE_TILE_COLUMNS (8 * LANES(float))

/* Samples the operands of a planned product. If skipping pays, returns 1 and makes `a` the sparse one. */
int dg_gemm_plan_sparse(dg_gemm *product);

/* As dg_gemm_run. It is right for any data, though slow where zeros are few. */
int dg_gemm_run_sparse(const dg_gemm *product);

#endif
