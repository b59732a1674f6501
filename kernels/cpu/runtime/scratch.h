/* Scratch memory for kernels. */
#ifndef DG_SCRATCH_H
#define DG_SCRATCH_H

#include <stddef.h>

/* Memory that belongs to the calling thread, aligned to 64 bytes, and valid until that thread next
 * asks for the same slot, or its kernel or task returns. NULL when it cannot be had. The matrix product
 * has its own slots, so that kernels and tasks can call it. */
typedef enum {
    DG_SCRATCH_KERNEL, DG_SCRATCH_TASK, DG_SCRATCH_GEMM, DG_SCRATCH_GEMM_TASK, DG_SCRATCH_SLOTS
} dg_scratch_slot;
void *dg_scratch(dg_scratch_slot slot, size_t bytes);

/* Frees the calling thread's scratch blocks that are too large to keep. Call it between kernels. */
void dg_trim_scratch(void);

#endif
