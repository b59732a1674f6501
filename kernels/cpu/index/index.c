#include "index/index.h"

#include "runtime/pool.h"

enum { CHECK_GRAIN = 1 << 14 };

typedef struct {
    dg_indices indices;
    int64_t step, lowest, size;
    bool failed;
} check_job;

static void check_task(void *context, int64_t begin, int64_t end) {
    check_job *job = context;
    const dg_indices indices = job->indices;
    const int64_t step = job->step, lowest = job->lowest, size = job->size;
    uint64_t violations = 0;
    for (int64_t i = begin; i < end; i++)
        violations |= index_violation(index_at(indices, i * step), lowest, size);
    if (violations >> 63) __atomic_store_n(&job->failed, true, __ATOMIC_RELAXED);
}

/* Checks the part of `index` at `data` that has the axes from `axis` on. A repeated part is read once. */
static dg_status check_part(const dg_array *index, const char *data, int axis, check_job *job) {
    int64_t count = 1;
    int outer = index->rank - 1;
    for (job->step = 1; outer >= axis; outer--) {
        if (index->shape[outer] == 1 || !index->strides[outer]) continue;
        if (count == 1) job->step = index->strides[outer];
        if (index->strides[outer] != job->step * count) break;
        count *= index->shape[outer];
    }
    if (outer >= axis) {
        const int64_t apart = index->strides[axis] * dg_itemsize(index->dtype);
        for (int64_t i = 0; i < (apart ? index->shape[axis] : 1); i++) {
            dg_status status = check_part(index, data + i * apart, axis + 1, job);
            if (status.code) return status;
        }
        return DG_SUCCESS;
    }
    job->indices.data = data;
    dg_parallel_for(count, CHECK_GRAIN, check_task, job);
    for (int64_t i = 0; job->failed && i < count; i++) {
        const int64_t found = index_at(job->indices, i * job->step);
        if (index_violation(found, job->lowest, job->size) >> 63) return DG_INDEX_ERROR(found, job->size);
    }
    return DG_SUCCESS;
}

dg_status dg_check_indices(const dg_array *index, int64_t lowest, int64_t size) {
    check_job job = {indices_of(index), 1, lowest, size, false};
    return index->numel ? check_part(index, index->data, 0, &job) : DG_SUCCESS;
}
