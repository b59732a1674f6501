/* The product of float16 or bfloat16 matrices. Sums are float32, and each result is rounded once. */
#ifndef DG_GEMM_HALF_H
#define DG_GEMM_HALF_H

#include "matmul/gemm.h"

#define dg_gemm_plan_half GEMM_NAME(dg_gemm_plan_half)
#define dg_gemm_run_half GEMM_NAME(dg_gemm_run_half)
#define dg_gemm_suits_pairs GEMM_NAME(dg_gemm_suits_pairs)
#define dg_gemm_run_pairs GEMM_NAME(dg_gemm_run_pairs)

/* As dg_gemm_plan and dg_gemm_run. Blocks are widened as they are needed, in DG_SCRATCH_GEMM. */
void dg_gemm_plan_half(dg_gemm *product);
int dg_gemm_run_half(const dg_gemm *product);

/* The same plan, run with the processor's dot instruction for pairs of bfloat16. That flushes subnormal
 * numbers, so it gives up with GEMM_TOO_SMALL at an element small enough to lead to one. */
enum { GEMM_TOO_SMALL = -1 };
int dg_gemm_suits_pairs(const dg_gemm *product);
int dg_gemm_run_pairs(const dg_gemm *product);

#endif
