/* Training only. Writing some rows of a table, at a cost that depends on those rows alone. */
#include <string.h>

#include "runtime/kernel.h"
#include "runtime/pool.h"
#include "simd/half.h"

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
    for (int64_t i = 0; i < rows->numel; i++)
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

/* The positions that name one row form a chain through `next`, from the last one, in `heads`, back to -1. */
typedef struct {
    char *table;
    const char *values;
    const int64_t *indices, *heads, *next;
    int64_t width;
    double scale;
} chains;

/* Repeats are summed in double before they meet the table, so each element is rounded once. */
#define ADD_CHAINS(name, T, widen, narrow)                                                       \
    static void name(void *context, int64_t begin, int64_t end) {                                \
        const chains c = *(const chains *)context;                                               \
        double sum[SEGMENT];                                                                     \
        for (int64_t k = begin; k < end; k++) {                                                  \
            if (k + LOOK_AHEAD < end)                                                            \
                __builtin_prefetch((T *)c.table + c.indices[c.heads[k + LOOK_AHEAD]] * c.width); \
            int64_t head = c.heads[k];                                                           \
            T *row = (T *)c.table + c.indices[head] * c.width;                                   \
            const T *values = (const T *)c.values;                                               \
            if (c.next[head] < 0) {                                                              \
                for (int64_t j = 0; j < c.width; j++)                                            \
                    row[j] = narrow(widen(row[j]) + c.scale * widen(values[head * c.width + j])); \
                continue;                                                                        \
            }                                                                                    \
            for (int64_t start = 0; start < c.width; start += SEGMENT) {                         \
                int64_t count = c.width - start < SEGMENT ? c.width - start : SEGMENT;           \
                memset(sum, 0, count * sizeof *sum);                                             \
                for (int64_t i = head; i >= 0; i = c.next[i])                                    \
                    for (int64_t j = 0; j < count; j++) sum[j] += widen(values[i * c.width + start + j]); \
                for (int64_t j = 0; j < count; j++)                                              \
                    row[start + j] = narrow(widen(row[start + j]) + c.scale * sum[j]);           \
            }                                                                                    \
        }                                                                                        \
    }

ADD_CHAINS(add_float16, uint16_t, dg_float16_to_float, dg_double_to_float16)
ADD_CHAINS(add_bfloat16, uint16_t, dg_bfloat16_to_float, dg_double_to_bfloat16)
ADD_CHAINS(add_float32, float, (double), (float))
ADD_CHAINS(add_float64, double, (double), (double))

/* Chains the positions by row, through a hash table of 2^bits places in `heads`. Returns the rows found. */
static int64_t link_repeats(const int64_t *indices, int64_t count, int64_t *heads, int64_t *next,
                            int64_t *places, int bits) {
    uint64_t mask = ((uint64_t)1 << bits) - 1;
    int64_t found = 0;
    memset(places, -1, (mask + 1) * sizeof *places);
    for (int64_t i = 0; i < count; i++) {
        uint64_t place = (uint64_t)indices[i] * 0x9e3779b97f4a7c15u >> (64 - bits);
        while (places[place] >= 0 && indices[heads[places[place]]] != indices[i]) place = (place + 1) & mask;
        if (places[place] < 0) {
            places[place] = found;
            heads[found++] = -1;
        }
        next[i] = heads[places[place]];
        heads[places[place]] = i;
    }
    return found;
}

static dg_status add_rows(const dg_arg *args) {
    const dg_array *table = args[0].array, *rows = args[1].array, *values = args[2].array;
    dg_status status = check(table, rows, values);
    if (status.code != DG_OK || values->numel == 0) return status;
    int64_t count = rows->numel, width = values->numel / count;
    int bits = 2;
    while ((int64_t)1 << bits < 3 * count) bits++;
    int64_t *heads = dg_scratch(DG_SCRATCH_KERNEL, (2 * count + ((int64_t)1 << bits)) * sizeof *heads);
    if (!heads) return DG_OUT_OF_MEMORY;
    int64_t *next = heads + count;
    const int64_t *indices = (const int64_t *)rows->data;
    int64_t found = link_repeats(indices, count, heads, next, next + count, bits);

    static const dg_task tasks[DG_DTYPE_COUNT] = {
        [DG_FLOAT16] = add_float16, [DG_BFLOAT16] = add_bfloat16,
        [DG_FLOAT32] = add_float32, [DG_FLOAT64] = add_float64,
    };
    chains context = {table->data, values->data, indices, heads, next, width, args[3].real};
    dg_parallel_for(found, GRAIN_ELEMENTS / width + 1, tasks[table->dtype], &context);
    return DG_SUCCESS;
}

DG_KERNEL("put_rows", "wcc", DG_HALVES | DG_WIDE_FLOATS, put_rows)
DG_KERNEL("add_rows", "wccf", DG_HALVES | DG_WIDE_FLOATS, add_rows)
