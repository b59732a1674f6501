/* Reading rows by index: take and embedding. */
#include "index/index.h"

#include <string.h>

#include "elementwise/map.h"
#include "runtime/pool.h"

enum { NEAR_BYTES = 256 << 10, FEW_INDICES = 16 };

bool dg_rows_of(dg_rows *rows, const dg_array *array, int axis) {
    int64_t item = dg_itemsize(array->dtype);
    rows->data = array->data;
    rows->item = item;
    rows->size = array->shape[axis];
    rows->stride = array->strides[axis] * item;
    rows->outer = rows->inner = 1;
    rows->outer_rank = 0;
    rows->outer_strides[0] = 0;
    rows->inner_offsets = NULL;
    for (int d = 0; d < axis; d++) {
        int64_t size = array->shape[d], stride = array->strides[d] * item;
        int last = rows->outer_rank - 1;
        if (size == 1) continue;
        rows->outer *= size;
        if (last >= 0 && rows->outer_strides[last] == stride * size) rows->outer_shape[last] *= size;
        else rows->outer_shape[last = rows->outer_rank++] = size;
        rows->outer_strides[last] = stride;
    }
    bool contiguous = true;
    for (int d = array->rank - 1; d > axis; d--) {
        contiguous &= array->shape[d] == 1 || array->strides[d] == rows->inner;
        rows->inner *= array->shape[d];
    }
    rows->row_bytes = rows->inner * item;
    rows->far = rows->size > NEAR_BYTES / rows->row_bytes;
    if (contiguous) return true;

    int64_t *offsets = dg_scratch(DG_SCRATCH_KERNEL, (size_t)rows->inner * sizeof *offsets), known = 1;
    if (!offsets) return false;
    offsets[0] = 0;
    for (int d = array->rank - 1; d > axis; d--) {
        for (int64_t i = known; i < known * array->shape[d]; i++)
            offsets[i] = offsets[i - known] + array->strides[d] * item;
        known *= array->shape[d];
    }
    rows->inner_offsets = offsets;
    return true;
}

dg_status dg_check_indices(dg_indices indices, int64_t lowest, int64_t size) {
    uint64_t violations = 0;
    for (int64_t i = 0; i < indices.count; i++)
        violations |= index_violation(index_at(indices, i), lowest, size);
    for (int64_t i = 0; violations >> 63 && i < indices.count; i++)
        if (index_violation(index_at(indices, i), lowest, size) >> 63)
            return DG_INDEX_ERROR(index_at(indices, i), size);
    return DG_SUCCESS;
}

typedef struct {
    dg_rows source;
    dg_indices indices;
    char *out;
} take_job;

INDEX_INLINE void take_contiguous(const take_job *job, char *out, const char *block, int64_t i, int64_t end,
                                  int64_t bytes) {
    dg_indices indices = job->indices;
    int64_t size = job->source.size, stride = job->source.stride;
    for (; job->source.far && i + PREFETCH_AHEAD < end; i++, out += bytes) {
        prefetch_row(block + row_at(indices, i + PREFETCH_AHEAD, size) * stride, bytes);
        memcpy(out, block + row_at(indices, i, size) * stride, bytes);
    }
    for (; i < end; i++, out += bytes) memcpy(out, block + row_at(indices, i, size) * stride, bytes);
}

INDEX_INLINE void take_strided(const take_job *job, char *out, const char *block, int64_t i, int64_t end,
                               int64_t bytes) {
    const int64_t *offsets = job->source.inner_offsets, inner = job->source.inner;
    for (; i < end; i++) {
        const char *row = block + row_at(job->indices, i, job->source.size) * job->source.stride;
        for (int64_t j = 0; j < inner; j++, out += bytes) memcpy(out, row + offsets[j], bytes);
    }
}

/* Calls `take` for each part of the output rows [begin, end) that lies in one outer block. */
#define EACH_BLOCK(take)                                                                                    \
    for (int64_t outer = begin / count, i = begin % count; begin < end; outer++, i = 0) {                   \
        int64_t stop = end - begin < count - i ? i + end - begin : count;                                   \
        take(&job, job.out + begin * job.source.row_bytes, rows_block(&job.source, outer), i, stop, bytes); \
        begin += stop - i;                                                                                  \
    }

static void take_task(void *context, int64_t begin, int64_t end) {
    const take_job job = *(const take_job *)context; /* a copy, which stores through char * cannot alias */
    int64_t count = job.indices.count;
    if (job.source.inner_offsets) {
        WITH_CONSTANT_BYTES(job.source.item, EACH_BLOCK(take_strided))
    } else {
        WITH_CONSTANT_BYTES(job.source.row_bytes, EACH_BLOCK(take_contiguous))
    }
}

INDEX_INLINE void take_few(const take_job *job, const int64_t *offsets, int64_t begin, int64_t end,
                           int64_t bytes) {
    int64_t count = job->indices.count, step = job->source.outer_strides[0];
    char *out = job->out + begin * count * bytes;
    const char *block = job->source.data + begin * step;
    for (; begin < end; begin++, block += step)
        for (int64_t i = 0; i < count; i++, out += bytes) memcpy(out, block + offsets[i], bytes);
}

/* For x[:, few]: a task is a range of evenly spaced outer blocks, and the indices are read once. */
static void take_few_task(void *context, int64_t begin, int64_t end) {
    const take_job job = *(const take_job *)context;
    int64_t offsets[FEW_INDICES];
    for (int64_t i = 0; i < job.indices.count; i++)
        offsets[i] = row_at(job.indices, i, job.source.size) * job.source.stride;
    WITH_CONSTANT_BYTES(job.source.row_bytes, take_few(&job, offsets, begin, end, bytes))
}

static dg_status take_rows(const dg_array *out, const dg_array *x, dg_indices indices, int axis,
                           int64_t lowest) {
    dg_status status = dg_check_indices(indices, lowest, x->shape[axis]);
    if (status.code != DG_OK || out->numel == 0) return status;
    /* Scattered rows that are each taken several times are gathered once. */
    dg_array dense;
    if (!x->contiguous && x->numel <= NEAR_BYTES / dg_itemsize(x->dtype) && out->numel >= 4 * x->numel) {
        dense = *x;
        dg_make_contiguous(&dense);
        if (!(dense.data = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(x->numel * dg_itemsize(x->dtype)))))
            return DG_OUT_OF_MEMORY;
        dg_copy(&dense, x);
        x = &dense;
    }
    take_job job = {.indices = indices, .out = out->data};
    if (!dg_rows_of(&job.source, x, axis)) return DG_OUT_OF_MEMORY;
    int64_t grain = rows_per_task(job.source.row_bytes);
    if (indices.count <= FEW_INDICES && job.source.outer_rank == 1 && !job.source.inner_offsets)
        dg_parallel_for(job.source.outer, grain / indices.count + 1, take_few_task, &job);
    else
        dg_parallel_for(job.source.outer * indices.count, grain, take_task, &job);
    return DG_SUCCESS;
}

static dg_status take(const dg_arg *args) {
    const dg_array *x = args[1].array;
    int axis = (int)args[3].integer;
    return take_rows(args[0].array, x, indices_of(args[2].array), axis, -x->shape[axis]);
}

static dg_status embedding(const dg_arg *args) {
    const dg_array *out = args[0].array, *weight = args[1].array;
    dg_indices ids = indices_of(args[2].array);
    int64_t padding = args[3].integer, bytes = weight->shape[1] * dg_itemsize(out->dtype);
    dg_status status = take_rows(out, weight, ids, 0, 0);
    if (status.code != DG_OK || padding < 0 || out->numel == 0) return status;
    for (int64_t i = 0; i < ids.count; i++)
        if (index_at(ids, i) == padding) memset(out->data + i * bytes, 0, (size_t)bytes);
    return DG_SUCCESS;
}

DG_KERNEL("take", "ttci", DG_ALL_DTYPES, take)
DG_KERNEL("embedding", "ttci_", DG_HALVES | DG_WIDE_FLOATS, embedding)
