/* index_add for half types. The first position of each row adds all of that row's values in float32, in the
 * order of the indices, and rounds once. */
#include <stdlib.h>

#include "index/index.h"
#include "runtime/pool.h"
#include "simd/simd.h"

enum { VECTORS = 4, COLUMNS = VECTORS * LANES(float) };

typedef struct {
    uint16_t *out;
    const uint16_t *values;
    dg_indices indices;
    int64_t size, inner;
    bool is_brain;
    int64_t *next;  /* the next position that has the same row, or 0 */
    bool *repeated; /* whether one came before */
} add_job;

DG_INLINE vf32 widened(const add_job *job, const uint16_t *from) {
    return job->is_brain ? v_load_bfloat16(from) : v_load_float16(from);
}

/* Adds `vectors` whole vectors of columns. */
DG_INLINE void add_columns(const add_job *job, uint16_t *row, const uint16_t *values, int64_t i,
                           const int vectors) {
    vf32 totals[VECTORS];
    for (int k = 0; k < vectors; k++) totals[k] = widened(job, row + k * LANES(float));
    do
        for (int k = 0; k < vectors; k++)
            totals[k] += widened(job, values + i * job->inner + k * LANES(float));
    while ((i = job->next[i]));
    for (int k = 0; k < vectors; k++) {
        if (job->is_brain) v_store_bfloat16(row + k * LANES(float), totals[k]);
        else v_store_float16(row + k * LANES(float), totals[k]);
    }
}

DG_INLINE float widened_one(const add_job *job, uint16_t half) {
    return job->is_brain ? dg_bfloat16_to_float(half) : dg_float16_to_float(half);
}

static void add_column(const add_job *job, uint16_t *row, const uint16_t *values, int64_t i) {
    float total = widened_one(job, *row);
    do total += widened_one(job, values[i * job->inner]);
    while ((i = job->next[i]));
    *row = job->is_brain ? dg_float_to_bfloat16(total) : dg_float_to_float16(total);
}

static void add_task(void *context, int64_t begin, int64_t end) {
    const add_job job = *(const add_job *)context;
    const int64_t count = job.indices.count, inner = job.inner;
    for (int64_t outer = begin / count, i = begin % count; begin < end; outer++, i = 0)
        for (; i < count && begin < end; i++, begin++) {
            if (job.repeated[i]) continue;
            uint16_t *row = job.out + (outer * job.size + row_at(job.indices, i, job.size)) * inner;
            const uint16_t *values = job.values + outer * count * inner;
            int64_t j = 0;
            for (; j + COLUMNS <= inner; j += COLUMNS) add_columns(&job, row + j, values + j, i, VECTORS);
            for (; j + LANES(float) <= inner; j += LANES(float)) add_columns(&job, row + j, values + j, i, 1);
            for (; j < inner; j++) add_column(&job, row + j, values + j, i);
        }
}

/* Links the positions that share a row, through a table whose size depends on them alone. Rows are hashed
 * where it has too few slots for all. Returns the memory to free. */
static void *link_repeats(add_job *job) {
    const int64_t count = job->indices.count, size = job->size;
    const int bits = 65 - __builtin_clzll((uint64_t)least(count, size));
    const int64_t slots = (int64_t)1 << bits;
    int64_t *later = calloc((size_t)(slots + count + count / 8 + 1), sizeof *later);
    if (!later) return NULL;
    job->next = later + slots;
    job->repeated = (bool *)(job->next + count);
    for (int64_t i = count - 1; i >= 0; i--) {
        const int64_t row = row_at(job->indices, i, size);
        int64_t slot = size <= slots ? row : (int64_t)(scramble((uint64_t)row) >> (64 - bits));
        while (size > slots && later[slot] && row_at(job->indices, later[slot], size) != row)
            slot = (slot + 1) & (slots - 1);
        job->repeated[job->next[i] = later[slot]] = true;
        later[slot] = i;
    }
    job->repeated[0] = false;
    return later;
}

static dg_status index_add(const dg_arg *args) {
    const dg_array *out = args[0].array, *values = args[3].array;
    const int axis = (int)args[4].integer;
    dg_status status = dg_check_indices(args[2].array, -out->shape[axis], out->shape[axis]);
    if (status.code || !values->numel) return status;
    add_job job = {.out = (uint16_t *)out->data, .values = (const uint16_t *)values->data,
                   .indices = indices_of(args[2].array), .size = out->shape[axis], .inner = 1,
                   .is_brain = out->dtype == DG_BFLOAT16};
    for (int d = axis + 1; d < out->rank; d++) job.inner *= out->shape[d];
    void *links = link_repeats(&job);
    if (!links) return DG_OUT_OF_MEMORY;
    dg_parallel_for(values->numel / job.inner, rows_per_task(4 * job.inner), add_task, &job);
    free(links);
    return DG_SUCCESS;
}

DG_KERNEL("index_add", "w_cci", DG_HALVES, index_add)
