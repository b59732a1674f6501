/* Kernels that make indices: arange, ravel_index and true_positions. */
#include <stdatomic.h>
#include <string.h>

#include "index/index.h"
#include "runtime/pool.h"

enum { GRAIN = 1 << 15 };

#define COUNT_UP(T)                                                   \
    for (int64_t i = begin; i < end; i++) ((T *)out->data)[i] = (T)i; \
    break

static void arange_task(void *context, int64_t begin, int64_t end) {
    const dg_array copy = *(const dg_array *)context, *out = &copy;
    switch (out->dtype) {
        case DG_UINT8: case DG_INT8: COUNT_UP(uint8_t);
        case DG_INT16: COUNT_UP(uint16_t);
        case DG_INT32: COUNT_UP(uint32_t);
        case DG_INT64: COUNT_UP(int64_t);
        case DG_FLOAT32: COUNT_UP(float);
        default: COUNT_UP(double);
    }
}

static dg_status arange(const dg_arg *args) {
    dg_parallel_for(args[0].array->numel, 4 * GRAIN, arange_task, (void *)args[0].array);
    return DG_SUCCESS;
}

/* One index tensor, broadcast to the output, with the axes that it walks evenly merged. */
typedef struct {
    int64_t *out;
    dg_indices indices;
    int64_t size, shape[DG_MAX_RANK], strides[DG_MAX_RANK];
    int rank;
    bool first;
    atomic_bool failed;
} ravel_job;

static void broadcast_layout(ravel_job *job, const dg_array *index, const dg_array *out) {
    job->rank = 0; /* the innermost axis comes first */
    job->shape[0] = 1;
    job->strides[0] = 0;
    for (int d = out->rank - 1, own = index->rank - 1; d >= 0; d--, own--) {
        if (out->shape[d] == 1) continue;
        int64_t stride = own >= 0 && index->shape[own] != 1 ? index->strides[own] : 0;
        int last = job->rank - 1;
        if (last >= 0 && stride == job->strides[last] * job->shape[last]) {
            job->shape[last] *= out->shape[d];
        } else {
            job->shape[job->rank] = out->shape[d];
            job->strides[job->rank++] = stride;
        }
    }
}

INDEX_INLINE uint64_t ravel_run(int64_t *out, dg_indices indices, int64_t at, int64_t stride, int64_t count,
                                int64_t size, bool first) {
    uint64_t violations = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = index_at(indices, at + i * stride);
        violations |= index_violation(index, -size, size);
        out[i] = (int64_t)((first ? 0 : (uint64_t)out[i] * size) + index + (index >> 63 & size));
    }
    return violations;
}

static void ravel_task(void *context, int64_t begin, int64_t end) {
    ravel_job *job = context;
    int64_t position[DG_MAX_RANK] = {0}, at = 0, size = job->size, stride = job->strides[0];
    for (int64_t d = 0, rest = begin; rest; rest /= job->shape[d++]) {
        position[d] = rest % job->shape[d];
        at += position[d] * job->strides[d];
    }
    uint64_t violations = 0;
    while (begin < end) {
        int64_t count = job->shape[0] - position[0], *out = job->out + begin;
        if (count > end - begin) count = end - begin;
        violations |= stride == 0 ? ravel_run(out, job->indices, at, 0, count, size, job->first)
                                  : ravel_run(out, job->indices, at, stride, count, size, job->first);
        begin += count;
        at -= position[0] * stride;
        position[0] = 0;
        for (int d = 1; d < job->rank; d++) {
            at += job->strides[d];
            if (++position[d] < job->shape[d]) break;
            at -= job->shape[d] * job->strides[d];
            position[d] = 0;
        }
    }
    if (violations >> 63) atomic_store(&job->failed, true);
}

static dg_status first_violation(const ravel_job *job, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t at = 0;
        for (int64_t d = 0, rest = i; rest; rest /= job->shape[d++])
            at += rest % job->shape[d] * job->strides[d];
        int64_t index = index_at(job->indices, at);
        if (index_violation(index, -job->size, job->size) >> 63) return DG_INDEX_ERROR(index, job->size);
    }
    return DG_VALUE_ERROR("an index changed while it was read");
}

static dg_status ravel_index(const dg_arg *args) {
    const dg_array *out = args[0].array;
    for (int64_t k = 0; k < args[1].count && out->numel; k++) {
        const dg_array *index = args[1].arrays[k];
        ravel_job job = {.out = (int64_t *)out->data, .indices = indices_of(index), .first = k == 0};
        job.size = args[2].integers[k];
        broadcast_layout(&job, index, out);
        dg_parallel_for(out->numel, GRAIN, ravel_task, &job);
        if (atomic_load(&job.failed)) return first_violation(&job, out->numel);
    }
    return DG_SUCCESS;
}

static dg_status true_positions(const dg_arg *args) {
    int64_t *out = (int64_t *)args[0].array->data, count = args[0].array->numel, found = 0, i = 0;
    const uint8_t *mask = (const uint8_t *)args[1].array->data;
    int64_t length = args[1].array->numel;
    /* With room for eight more, every position is stored and only the true ones are kept: no branch. */
    for (; i + 8 <= length; i += 8) {
        uint64_t eight;
        memcpy(&eight, mask + i, 8);
        if (!eight) continue;
        bool roomy = found + 8 <= count;
        for (int k = 0; k < 8; k++) {
            if (roomy || found < count) out[found] = i + k;
            found += mask[i + k] != 0;
        }
    }
    for (; i < length; i++) {
        if (found < count) out[found] = i;
        found += mask[i] != 0;
    }
    return found == count ? DG_SUCCESS : DG_VALUE_ERROR("count is not the number of true elements in mask");
}

DG_KERNEL("arange", "t___", DG_INTEGERS | DG_WIDE_FLOATS, arange)
DG_KERNEL("ravel_index", "t*I", DG_BIT(DG_INT32) | DG_BIT(DG_INT64), ravel_index)
DG_KERNEL("true_positions", "tc_", DG_BIT(DG_BOOL), true_positions)
