/* How a float32 kernel serves the half types, with no float32 copy of a whole tensor. It sees its large
 * operands a block at a time, converted in the cache, and its small ones converted beforehand. */
#ifndef DG_WIDENING_H
#define DG_WIDENING_H

#include "runtime/kernel.h"

enum { DG_MAX_BLOCKED = 6 };

/* Each array is `runs` rows of `count` items, and an item is `size` elements. */
typedef struct {
    const dg_array *arrays[DG_MAX_BLOCKED]; /* contiguous or NULL; the first `outputs` are written */
    int outputs;
    int64_t runs, count, size;
    int64_t grain; /* as for dg_parallel_for, in items */
} dg_blocks;

/* The items [begin, end) of all runs. */
typedef struct {
    void *data[DG_MAX_BLOCKED]; /* each array's first item, in float32 if it has a half type */
    int64_t begin, end;
    int64_t stride; /* elements from one run to the next */
} dg_block;

/* Runs the task over all items. One thread gets the blocks of a grain, in order. The task may not use
 * DG_SCRATCH_TASK. */
dg_status dg_for_blocks(const dg_blocks *blocks, void (*task)(const void *context, const dg_block *block),
                        const void *context);

/* `small` has a letter for each argument: r for a small operand that is read, w for one that is written. */
dg_status dg_with_small_widened(const dg_arg *args, const char *small, dg_kernel_function function);

/* Gives an op's half types the kernel `op`_float32. */
#define DG_WIDENED_KERNEL(op, signature, small)                  \
    static dg_status op##_half(const dg_arg *args) {             \
        return dg_with_small_widened(args, small, op##_float32); \
    }                                                            \
    DG_KERNEL(#op, signature, DG_HALVES, op##_half)

#endif
