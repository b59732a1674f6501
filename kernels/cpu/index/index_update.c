/* Writing rows by index: index_put and index_add.
 *
 * Each row of the target belongs to one thread, which applies its updates in the order of the indices.
 * So the result is the same at any thread count, and no update needs a lock. */
#include <stdlib.h>
#include <string.h>

#include "index/index.h"
#include "runtime/pool.h"
#include "simd/half.h"

enum { BATCH = 512, SHARED_ROW_BYTES = 128, HALF_COLUMNS = 256 };

typedef struct update_job update_job;

/* Updates `block` from the rows of `values` at `count` positions: those listed, or else the first. */
typedef void (*row_updater)(const update_job *job, char *block, const char *values, const int64_t *positions,
                            int64_t count);

struct update_job {
    dg_rows target;
    dg_indices indices;
    const char *values;
    row_updater update;
    int64_t owners; /* of the rows of one outer block */
    /* For half types: the next position that has the same row, or 0; and whether one came before. */
    int64_t *next;
    bool *repeated;
};

#define EACH_ROW(bytes, ...)                                                                           \
    for (int64_t k = 0; k < count; k++) {                                                              \
        int64_t i = positions ? positions[k] : k, ahead = k + PREFETCH_AHEAD;                          \
        if (far && ahead < count)                                                                      \
            prefetch_row(block + row_at(indices, positions ? positions[ahead] : ahead, size) * stride, \
                         bytes);                                                                       \
        char *restrict row = block + row_at(indices, i, size) * stride;                                \
        const char *restrict from = values + i * (bytes);                                              \
        __VA_ARGS__;                                                                                   \
    }

/* Its locals are copies, which stores to the target cannot alias. */
#define UPDATER(name, ...)                                                                             \
    static void name(const update_job *job, char *block, const char *values, const int64_t *positions, \
                     int64_t count) {                                                                  \
        const dg_indices indices = job->indices;                                                       \
        const int64_t size = job->target.size, stride = job->target.stride, inner = job->target.inner; \
        const int64_t row_bytes = job->target.row_bytes, *offsets = job->target.inner_offsets;         \
        const bool far = job->target.far && !offsets;                                                  \
        __VA_ARGS__                                                                                    \
    }

UPDATER(put_rows,
    if (offsets) {
        WITH_CONSTANT_BYTES(job->target.item, EACH_ROW(row_bytes,
            for (int64_t j = 0; j < inner; j++) memcpy(row + offsets[j], from + j * bytes, bytes)))
    } else {
        WITH_CONSTANT_BYTES(row_bytes, EACH_ROW(bytes, memcpy(row, from, bytes)))
    }
)

#define ADDER(name, T, add)                                                                                \
    UPDATER(name,                                                                                          \
        if (offsets) {                                                                                     \
            EACH_ROW(row_bytes,                                                                            \
                for (int64_t j = 0; j < inner; j++) *(T *)(row + offsets[j]) add((const T *)from)[j])      \
        } else if (inner == 1) {                                                                           \
            EACH_ROW((int64_t)sizeof(T), *(T *)row add *(const T *)from)                                   \
        } else {                                                                                           \
            EACH_ROW(row_bytes, for (int64_t j = 0; j < inner; j++) ((T *)row)[j] add((const T *)from)[j]) \
        }                                                                                                  \
    )

/* Integers are unsigned here, so that they wrap. */
ADDER(add_bool, uint8_t, |=)
ADDER(add_8, uint8_t, +=)
ADDER(add_16, uint16_t, +=)
ADDER(add_32, uint32_t, +=)
ADDER(add_64, uint64_t, +=)
ADDER(add_float32, float, +=)
ADDER(add_float64, double, +=)
ADDER(add_complex64, float _Complex, +=)
ADDER(add_complex128, double _Complex, +=)

/* The first position of each row adds all of that row's updates in float32, and rounds once. */
#define HALF_ADDER(name, widen, narrow)                                                             \
    UPDATER(name, EACH_ROW(row_bytes,                                                               \
        for (int64_t start = 0; start < inner && !job->repeated[i]; start += HALF_COLUMNS) {        \
            int64_t width = inner - start < HALF_COLUMNS ? inner - start : HALF_COLUMNS;            \
            float totals[HALF_COLUMNS];                                                             \
            for (int64_t j = 0; j < width; j++)                                                     \
                totals[j] = widen(HALF_AT(start + j)) + widen(((const uint16_t *)from)[start + j]); \
            for (int64_t later = job->next[i]; later; later = job->next[later])                     \
                for (int64_t j = 0; j < width; j++)                                                 \
                    totals[j] += widen(((const uint16_t *)values)[later * inner + start + j]);      \
            for (int64_t j = 0; j < width; j++) HALF_AT(start + j) = narrow(totals[j]);             \
        }))
#define HALF_AT(j) (*(uint16_t *)(row + (offsets ? offsets[j] : 2 * (j))))

HALF_ADDER(add_float16, dg_float16_to_float, dg_float_to_float16)
HALF_ADDER(add_bfloat16, dg_bfloat16_to_float, dg_float_to_bfloat16)

static uint64_t scramble(int64_t row) { return (uint64_t)row * 0x9e3779b97f4a7c15u; }

/* Links the positions that share a row through a hash table, whose size depends on them alone. */
static bool link_repeats(update_job *job, int64_t **memory) {
    int64_t count = job->indices.count, size = job->target.size;
    int bits = 65 - __builtin_clzll((uint64_t)(count < size ? count : size));
    int64_t slots = (int64_t)1 << bits;
    int64_t *latest = *memory = calloc((size_t)(slots + count + count / 8 + 1), sizeof *latest);
    if (!latest) return false;
    job->next = latest + slots;
    job->repeated = (bool *)(job->next + count);
    for (int64_t i = 0; i < count; i++) {
        int64_t row = row_at(job->indices, i, size), slot = (int64_t)(scramble(row) >> (64 - bits));
        while (latest[slot] && row_at(job->indices, latest[slot] - 1, size) != row)
            slot = (slot + 1) & (slots - 1);
        if ((job->repeated[i] = latest[slot] != 0)) job->next[latest[slot] - 1] = i;
        latest[slot] = i + 1;
    }
    return true;
}

static void update_owned_rows(const update_job *job, char *block, const char *values, uint64_t owner) {
    int64_t positions[BATCH], held = 0, count = job->indices.count;
    for (int64_t i = 0; i < count; i++) {
        uint64_t hash = scramble(row_at(job->indices, i, job->target.size)) >> 32;
        positions[held] = i;
        held += (hash * (uint64_t)job->owners) >> 32 == owner;
        if (held == BATCH || i == count - 1) {
            job->update(job, block, values, positions, held);
            held = 0;
        }
    }
}

static void update_task(void *context, int64_t begin, int64_t end) {
    const update_job *job = context;
    int64_t count = job->indices.count, block_bytes = count * job->target.row_bytes;
    for (int64_t part = begin; part < end; part++) {
        int64_t outer = job->owners == 1 ? part : part / job->owners;
        char *block = rows_block(&job->target, outer);
        const char *values = job->values + outer * block_bytes;
        if (job->owners == 1) job->update(job, block, values, NULL, count);
        else update_owned_rows(job, block, values, (uint64_t)(part % job->owners));
    }
}

static dg_status update_rows(const dg_arg *args, row_updater update) {
    const dg_array *out = args[0].array, *values = args[3].array;
    int axis = (int)args[4].integer;
    update_job job = {.indices = indices_of(args[2].array), .values = values->data, .update = update};
    dg_status status = dg_check_indices(job.indices, -out->shape[axis], out->shape[axis]);
    if (status.code != DG_OK || values->numel == 0) return status;
    int64_t *links = NULL;
    if (!dg_rows_of(&job.target, out, axis)) return DG_OUT_OF_MEMORY;
    if ((update == add_float16 || update == add_bfloat16) && !link_repeats(&job, &links))
        return DG_OUT_OF_MEMORY;

    int64_t task_rows = rows_per_task(job.target.row_bytes), threads = dg_num_threads();
    /* Every owner reads all the indices, which pays only where rows are long. */
    int64_t tasks = job.target.row_bytes >= SHARED_ROW_BYTES ? job.indices.count / task_rows : 1;
    job.owners = job.target.outer >= threads || tasks <= 1 ? 1 : tasks < threads ? tasks : threads;
    int64_t grain = job.owners > 1 ? 1 : task_rows / job.indices.count + 1;
    dg_parallel_for(job.target.outer * job.owners, grain, update_task, &job);
    free(links);
    return DG_SUCCESS;
}

static dg_status index_put(const dg_arg *args) { return update_rows(args, put_rows); }

static dg_status index_add(const dg_arg *args) {
    static const row_updater adders[DG_DTYPE_COUNT] = {
        [DG_BOOL] = add_bool,       [DG_UINT8] = add_8,             [DG_INT8] = add_8,
        [DG_INT16] = add_16,        [DG_INT32] = add_32,            [DG_INT64] = add_64,
        [DG_FLOAT16] = add_float16, [DG_BFLOAT16] = add_bfloat16,   [DG_FLOAT32] = add_float32,
        [DG_FLOAT64] = add_float64, [DG_COMPLEX64] = add_complex64, [DG_COMPLEX128] = add_complex128,
    };
    return update_rows(args, adders[args[0].array->dtype]);
}

DG_KERNEL("index_put", "t_cci", DG_ALL_DTYPES, index_put)
DG_KERNEL("index_add", "t_cci", DG_ALL_DTYPES, index_add)
