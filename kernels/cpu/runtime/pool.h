/* The thread pool. */
#ifndef DG_POOL_H
#define DG_POOL_H

#include <stdint.h>

#include "runtime/scratch.h"

typedef void (*dg_task)(void *context, int64_t begin, int64_t end);

/* Runs task over disjoint ranges that cover [0, count), each a multiple of `grain` long except the
 * last. With count <= grain, one thread, or a pool that is busy, the caller runs it all.
 * A result must not depend on where the ranges are cut: that is what keeps it the same at any
 * thread count. */
void dg_parallel_for(int64_t count, int64_t grain, dg_task task, void *context);

/* The default is OMP_NUM_THREADS, or else the processors that affinity and the cgroup quota allow.
 * A count below 1 restores it, and one above the maximum is cut down. Running jobs are not affected. */
#define DG_MAX_THREADS 256
int dg_num_threads(void);
void dg_set_num_threads(int count);

/* Gives the calling thread's kernels a count of their own, or with 0 the common one. Returns the last. */
int dg_swap_own_threads(int count);

#endif
