/* What the kernels of attention share. kernels/ops/attention.py says what they compute.
 *
 * A task packs a block of keys and values once, and passes blocks of queries over it. Only one block of
 * scores exists at a time, and blocks that lie wholly in a causal query's future are never made. */
#ifndef DG_ATTENTION_H
#define DG_ATTENTION_H

#include <stdatomic.h>

#include "matmul/gemm.h"
#include "simd/philox.h"
#include "simd/rows.h"
#include "simd/vector_math.h"

enum {
    KEY_BLOCK = 256,
    SCORE_PITCH = KEY_BLOCK + 16, /* the spare columns spread rows over the cache's sets */
    LOW_BLOCK = 4 * GEMM_TILE_ROWS,   /* of queries: low, so that little of it lies beyond the diagonal */
    HIGH_BLOCK = 16 * GEMM_TILE_ROWS, /* of queries, where they are the depth of a product */
    FEW_QUERIES = 4,              /* up to which keys are read too few times to be worth packing */
    ENOUGH_TASKS = 8,             /* with fewer heads in all, each is cut into more tasks */
};

typedef struct {
    const dg_array *query, *key, *value, *mask;
    int64_t batch, heads, queries, keys, width, value_width;
    int64_t mask_strides[4]; /* 0 where it broadcasts */
    double scale, boost;
    int causal, drops;
    uint32_t threshold;
    uint64_t seed, stream;
    atomic_int out_of_memory;
} attention;

/* `inputs` points at query, key, value and mask, and `settings` at the scale and all that follows it. */
static inline void describe_attention(attention *a, const dg_arg *inputs, const dg_arg *settings) {
    const dg_array *query = inputs[0].array, *value = inputs[2].array, *mask = inputs[3].array;
    *a = (attention){.query = query,
                     .key = inputs[1].array,
                     .value = value,
                     .mask = mask,
                     .batch = query->shape[0],
                     .queries = query->shape[1],
                     .heads = query->shape[2],
                     .width = query->shape[3],
                     .keys = value->shape[1],
                     .value_width = value->shape[3],
                     .scale = settings[0].real,
                     .causal = settings[1].integer != 0,
                     .threshold = (uint32_t)settings[2].integer,
                     .boost = settings[3].real,
                     .seed = (uint64_t)settings[4].integer,
                     .stream = (uint64_t)settings[5].integer};
    a->drops = a->threshold || a->boost != 1;
    for (int axis = 0; mask && axis < mask->rank; axis++)
        a->mask_strides[4 - mask->rank + axis] = mask->shape[axis] == 1 ? 0 : mask->strides[axis];
}

/* The matrix of positions from `first` on, in an array of [batch, position, head, width]. `head` counts the
 * query's heads through the whole batch. */
static inline dg_matrix head_matrix(const attention *a, const dg_array *array, int64_t head, int64_t first) {
    const int64_t *strides = array->strides, own = head % a->heads / (a->heads / array->shape[2]);
    const int64_t at = head / a->heads * strides[0] + first * strides[1] + own * strides[2];
    return (dg_matrix){array->data + at * dg_itemsize(array->dtype), strides[1], strides[3]};
}

/* How many of `count` keys from `first` on are seen by the queries before `end`. */
static inline int64_t keys_seen(const attention *a, int64_t end, int64_t first, int64_t count) {
    return a->causal ? least(count, end - first) : count;
}

/* How many tasks, of this many queries each, are worth handing to another thread. */
static inline int64_t attention_grain(const attention *a, int64_t queries) {
    const double work =
        (double)(queries + FEW_QUERIES) * (double)a->keys * (double)(a->width + a->value_width + 32);
    return (int64_t)(0x1p19 / (work + 256)) + 1;
}

#endif
