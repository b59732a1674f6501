/* Training only. Writing some rows of a table, at a cost that depends on those rows alone. */
#include <string.h>

#include "runtime/kernel.h"
#include "runtime/grains.h"
#include "runtime/pool.h"
#include "simd/half.h"
#include "simd/simd.h"

#define GRAIN_ELEMENTS 32768
#define SEGMENT 256 /* columns summed at a time */
#define LOOK_AHEAD 16

static dg_status check(const dg_array *table, const dg_array *rows, const dg_array *values) {
    if (!table || !rows || !values) return DG_VALUE_ERROR("table, rows and values must be tensors");
    if (rows->dtype != DG_INT64 || rows->rank != 1) return DG_VALUE_ERROR("rows must be a 1-D int64 tensor");
    int agree = table->rank >= 1 && values->rank == table->rank && values->dtype == table->dtype &&
                values->shape[0] == rows->numel;
    for (int axis = 1; agree && axis < table->rank; axis++) agree = values->shape[axis] == table->shape[axis];
    if (!agree)
        return DG_VALUE_ERROR("values must have the table's dtype, and one of its rows for each index");
    const int64_t *indices = (const int64_t *)rows->data;
    int64_t signs = 0; /* one pass with no branch finds whether any is out of range */
    for (int64_t i = 0; i < rows->numel; i++)
        signs |= indices[i] | (int64_t)((uint64_t)table->shape[0] - 1 - (uint64_t)indices[i]);
    for (int64_t i = 0; signs < 0 && i < rows->numel; i++)
        if (indices[i] < 0 || indices[i] >= table->shape[0])
            return DG_INDEX_ERROR(indices[i], table->shape[0]);
    return DG_SUCCESS;
}

static dg_status put_rows(const dg_arg *args) {
    const dg_array *table = args[0].array, *rows = args[1].array, *values = args[2].array;
    dg_status status = check(table, rows, values);
    if (status.code != DG_OK || values->numel == 0) return status;
    const int64_t *indices = (const int64_t *)rows->data;
    int64_t bytes = values->numel / rows->numel * dg_itemsize(table->dtype);
    for (int64_t i = 0; i < rows->numel; i++)
        memmove(table->data + indices[i] * bytes, values->data + i * bytes, bytes);
    return DG_SUCCESS;
}

/* The positions that name one row form a chain through `earlier`, from the last one back to the first. */
typedef struct {
    uint32_t earlier; /* a position plus one, or 0 */
    uint32_t has_later;
} chain_link;

typedef struct {
    char *table;
    const char *values;
    const int64_t *indices;
    const chain_link *links;
    int64_t width;
    double scale;
} chains;

/* Repeats are summed in double before they meet the table, so each element is rounded once. */
#define ADD_CHAINS(name, T, widen, narrow)                                                              \
    static __attribute__((noinline)) void name##_repeats(const chains *c, int64_t last) {               \
        T *row = (T *)c->table + c->indices[last] * c->width;                                           \
        double sum[SEGMENT];                                                                            \
        for (int64_t start = 0; start < c->width; start += SEGMENT) {                                   \
            const int64_t count = least(c->width - start, SEGMENT);                                     \
            memset(sum, 0, count * sizeof *sum);                                                        \
            for (int64_t i = last; i >= 0; i = (int64_t)c->links[i].earlier - 1)                        \
                for (int64_t j = 0; j < count; j++)                                                     \
                    sum[j] += widen(((const T *)c->values)[i * c->width + start + j]);                  \
            for (int64_t j = 0; j < count; j++)                                                         \
                row[start + j] = narrow(widen(row[start + j]) + c->scale * sum[j]);                     \
        }                                                                                               \
    }                                                                                                   \
    static void name(void *context, int64_t begin, int64_t end) {                                       \
        const chains c = *(const chains *)context;                                                      \
        for (int64_t i = begin; i < end; i++) {                                                         \
            if (i + LOOK_AHEAD < end) __builtin_prefetch((T *)c.table + c.indices[i + LOOK_AHEAD] * c.width); \
            if (c.links[i].earlier | c.links[i].has_later) {                                            \
                if (!c.links[i].has_later) name##_repeats(context, i);                                  \
                continue;                                                                               \
            }                                                                                           \
            T *row = (T *)c.table + c.indices[i] * c.width;                                             \
            const T *values = (const T *)c.values + i * c.width;                                        \
            int64_t j = sizeof(T) == sizeof(float) ? add_vectors(row, values, c.width, c.scale) : 0;    \
            for (; j < c.width; j++) row[j] = narrow(widen(row[j]) + c.scale * widen(values[j])); \
        }                                                                                               \
    }

/* Adds as much of a float32 row as fills vectors of doubles, and returns how much that is. */
DG_INLINE int64_t add_vectors(void *row, const void *values, int64_t width, double scale) {
    const int64_t count = (int64_t)((uint64_t)width / LANES(double));
    for (int64_t k = 0; k < count; k++) {
        float *restrict to = (float *)row + k * LANES(double);
        const float *restrict from = (const float *)values + k * LANES(double);
        for (int j = 0; j < LANES(double); j++) to[j] = (float)(to[j] + scale * from[j]);
    }
    return count * LANES(double);
}

ADD_CHAINS(add_float16, uint16_t, dg_float16_to_float, dg_double_to_float16)
ADD_CHAINS(add_bfloat16, uint16_t, dg_bfloat16_to_float, dg_double_to_bfloat16)
ADD_CHAINS(add_float32, float, (double), (float))
ADD_CHAINS(add_float64, double, (double), (double))

/* Chains the positions by row, through a hash table of 2^bits places. */
static void link_repeats(const int64_t *indices, int64_t count, chain_link *links, uint32_t *places, int bits) {
    const uint64_t mask = ((uint64_t)1 << bits) - 1;
    memset(places, 0, (mask + 1) * sizeof *places);
    for (int64_t i = 0; i < count; i++) {
        uint64_t place = (uint64_t)indices[i] * 0x9e3779b97f4a7c15u >> (64 - bits);
        while (places[place] && indices[places[place] - 1] != indices[i]) place = (place + 1) & mask;
        links[i] = (chain_link){places[place], 0};
        if (places[place]) links[places[place] - 1].has_later = 1;
        places[place] = (uint32_t)i + 1;
    }
}

static dg_status add_rows(const dg_arg *args) {
    const dg_array *table = args[0].array, *rows = args[1].array, *values = args[2].array;
    dg_status status = check(table, rows, values);
    if (status.code != DG_OK || values->numel == 0) return status;
    int64_t count = rows->numel, width = values->numel / count;
    if (count > UINT32_MAX) return DG_VALUE_ERROR("a sparse gradient must have fewer than 2^32 rows");
    int bits = 2;
    while ((int64_t)1 << bits < 2 * count) bits++;
    chain_link *links = dg_scratch(DG_SCRATCH_KERNEL, count * sizeof *links + (sizeof(uint32_t) << bits));
    if (!links) return DG_OUT_OF_MEMORY;
    const int64_t *indices = (const int64_t *)rows->data;
    link_repeats(indices, count, links, (uint32_t *)(links + count), bits);

    static const dg_task tasks[DG_DTYPE_COUNT] = {
        [DG_FLOAT16] = add_float16, [DG_BFLOAT16] = add_bfloat16,
        [DG_FLOAT32] = add_float32, [DG_FLOAT64] = add_float64,
    };
    chains context = {table->data, values->data, indices, links, width, args[3].real};
    dg_parallel_for(count, dg_pair_grain(count, GRAIN_ELEMENTS / width + 1), tasks[table->dtype], &context);
    return DG_SUCCESS;
}

DG_KERNEL("put_rows", "wcc", DG_HALVES | DG_WIDE_FLOATS, put_rows)
DG_KERNEL("add_rows", "wccf", DG_HALVES | DG_WIDE_FLOATS, add_rows)
