/* Stable ordering and binary search along the last axis. Every dtype becomes a key that orders as an
 * unsigned integer, with NaN last and the two zeros equal. */
#include <stdatomic.h>
#include <string.h>

#include "runtime/kernel.h"
#include "runtime/pool.h"

#define BLOCK 256          /* keys converted at a time */
#define INSERTION_LIMIT 48 /* up to here, moving items costs less than counting digits */
#define WIDE_DIGIT 11      /* bits in a pass over a long row; a short one takes 8 */
#define LONG_ROW 4096
#define TASK_ELEMENTS 8192
#define SORTED_DTYPES (DG_BIT(DG_BOOL) | DG_INTEGERS | DG_WIDE_FLOATS)

typedef struct {
    uint64_t key;
    int64_t position;
} item;

#define DEFINE_FLOAT_KEY(name, T, U)                               \
    static inline uint64_t name(T value) {                         \
        const U sign = (U)1 << (8 * sizeof(U) - 1);                \
        U bits;                                                    \
        memcpy(&bits, &value, sizeof bits);                        \
        U key = bits & sign ? sign - (bits ^ sign) : sign + bits;  \
        return value != value ? (U) - 1 : key;                     \
    }
DEFINE_FLOAT_KEY(float_key, float, uint32_t)
DEFINE_FLOAT_KEY(double_key, double, uint64_t)

#define FOR_EACH_DTYPE(CASE)                                  \
    CASE(DG_BOOL, uint8_t, value)                             \
    CASE(DG_UINT8, uint8_t, value)                            \
    CASE(DG_INT8, uint8_t, value ^ 0x80u)                     \
    CASE(DG_INT16, uint16_t, value ^ 0x8000u)                 \
    CASE(DG_INT32, uint32_t, value ^ 0x80000000u)             \
    CASE(DG_INT64, uint64_t, value ^ (UINT64_C(1) << 63))     \
    CASE(DG_FLOAT32, float, float_key(value))                 \
    CASE(DG_FLOAT64, double, double_key(value))

static inline void load_keys(uint64_t *restrict keys, const dg_array *x, int64_t first, int64_t count) {
#define LOAD(dtype, T, key)                               \
    case dtype:                                           \
        for (int64_t i = 0; i < count; i++) {             \
            T value = ((const T *)x->data)[first + i];    \
            keys[i] = key;                                \
        }                                                 \
        break;
    switch (x->dtype) { FOR_EACH_DTYPE(LOAD) }
}

static inline uint64_t key_at(const dg_array *x, int64_t position) {
    uint64_t key = 0;
    load_keys(&key, x, position, 1);
    return key;
}

static void insertion_sort(item *items, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        item next = items[i];
        int64_t j = i;
        for (; j > 0 && next.key < items[j - 1].key; j--) items[j] = items[j - 1];
        items[j] = next;
    }
}

/* A radix sort of the bits in which the keys differ. Returns `items` or `spare`, whichever has the result. */
static item *sort_items(item *items, item *spare, int64_t count) {
    if (count <= INSERTION_LIMIT) {
        insertion_sort(items, count);
        return items;
    }
    uint64_t varying = 0;
    for (int64_t i = 1; i < count; i++) varying |= items[i].key ^ items[0].key;
    const int bits = count >= LONG_ROW ? WIDE_DIGIT : 8;
    const uint64_t mask = (1u << bits) - 1;
    int64_t starts[1 << WIDE_DIGIT];
    while (varying) {
        const int shift = __builtin_ctzll(varying);
        varying &= ~(mask << shift);
        memset(starts, 0, sizeof(int64_t) << bits);
        for (int64_t i = 0; i < count; i++) starts[items[i].key >> shift & mask]++;
        for (int64_t digit = 0, total = 0; digit <= (int64_t)mask; digit++) {
            int64_t size = starts[digit];
            starts[digit] = total;
            total += size;
        }
        for (int64_t i = 0; i < count; i++) spare[starts[items[i].key >> shift & mask]++] = items[i];
        item *sorted = spare;
        spare = items, items = sorted;
    }
    return items;
}

typedef struct {
    int64_t *out;
    const dg_array *x;
    int64_t length, wanted;
    uint64_t flip; /* all ones to descend */
    atomic_int out_of_memory;
} ranking;

/* Candidates collect in a buffer. When it fills, the best stay, and their worst is the cutoff. */
static void rank_rows(void *context, int64_t begin, int64_t end) {
    ranking *job = context;
    const int64_t length = job->length, wanted = job->wanted, room = least(length, 2 * wanted + 8);
    const uint64_t flip = job->flip;
    item *buffer = dg_scratch(DG_SCRATCH_TASK, 2 * (size_t)room * sizeof(item));
    if (!buffer) {
        job->out_of_memory = 1;
        return;
    }
    for (int64_t row = begin; row < end; row++) {
        item *items = buffer;
        int64_t count = 0;
        uint64_t keys[BLOCK], bar = 0;
        int barred = 0;
        for (int64_t first = 0; first < length; first += BLOCK) {
            const int64_t size = least(length - first, BLOCK);
            load_keys(keys, job->x, row * length + first, size);
            for (int64_t i = 0; i < size; i++) {
                if (barred && (keys[i] ^ flip) >= bar) continue;
                if (count == room) {
                    items = sort_items(items, items == buffer ? buffer + room : buffer, count);
                    count = wanted, bar = items[wanted - 1].key, barred = 1;
                }
                items[count++] = (item){keys[i] ^ flip, first + i};
            }
        }
        items = sort_items(items, items == buffer ? buffer + room : buffer, count);
        for (int64_t i = 0; i < wanted; i++) job->out[row * wanted + i] = items[i].position;
    }
}

static dg_status rank(const dg_array *out, const dg_array *x, int descending) {
    if (out->numel == 0) return DG_SUCCESS;
    const int last = x->rank - 1;
    ranking job = {(int64_t *)out->data, x, x->shape[last], out->shape[last], descending ? UINT64_MAX : 0, 0};
    dg_parallel_for(x->numel / job.length, TASK_ELEMENTS / job.length + 1, rank_rows, &job);
    return job.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

static dg_status argsort(const dg_arg *args) { return rank(args[0].array, args[1].array, 0); }
DG_KERNEL("argsort", "tc_", SORTED_DTYPES, argsort)

static dg_status top_positions(const dg_arg *args) {
    return rank(args[0].array, args[1].array, args[3].integer != 0);
}
DG_KERNEL("top_positions", "tc_i", SORTED_DTYPES, top_positions)

static void search_values(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context;
    const dg_array *rows = args[1].array, *values = args[2].array;
    const int64_t length = rows->shape[1], per_row = values->shape[1];
    const int right = args[3].integer != 0;
    for (int64_t i = begin; i < end; i++) {
        const uint64_t key = key_at(values, i);
        const int64_t start = i / per_row * length;
        int64_t found = 0;
        for (int64_t size = length; size > 0; size /= 2) {
            const uint64_t middle = key_at(rows, start + found + size / 2);
            found += (size - size / 2) & -(int64_t)((middle < key) | (right & (middle == key)));
        }
        ((int64_t *)args[0].array->data)[i] = found;
    }
}

static dg_status insertion_points(const dg_arg *args) {
    if (args[0].array->numel) dg_parallel_for(args[0].array->numel, 2048, search_values, (void *)args);
    return DG_SUCCESS;
}
DG_KERNEL("insertion_points", "tcci", SORTED_DTYPES, insertion_points)
