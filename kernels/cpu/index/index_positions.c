/* Kernels that make indices: arange, ravel_index, unravel_index and true_positions. */
#include <stdatomic.h>
#include <string.h>

#include "index/index.h"
#include "runtime/pool.h"

enum { GRAIN = 1 << 15, MASK_PARTS = 64 };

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

typedef struct {
    int64_t *out, rank, total;
    const int64_t *positions, *sizes;
    atomic_bool failed;
} unravel_job;

/* A position in the same line as the one before it needs no division. */
static void unravel_task(void *context, int64_t begin, int64_t end) {
    unravel_job *job = context;
    const int64_t last = job->rank - 1, *positions = job->positions;
    int64_t *out = job->out + begin * job->rank, line[DG_MAX_RANK] = {0};
    for (int64_t i = begin; i < end;) {
        const int64_t first = positions[i], width = job->sizes[last];
        if (first < 0 || first >= job->total) {
            atomic_store(&job->failed, true);
            return;
        }
        const uint64_t start = (uint64_t)(first - first % width);
        for (int64_t d = last - 1, rest = first / width; d >= 0; rest /= job->sizes[d--])
            line[d] = rest % job->sizes[d];
#define ALONG_LINE(leading)                                                              \
    for (; i < end && (uint64_t)positions[i] - start < (uint64_t)width; i++) {           \
        for (int64_t d = 0; d < (leading); d++) *out++ = line[d];                        \
        *out++ = positions[i] - (int64_t)start;                                          \
    }
        if (last == 1) ALONG_LINE(1)
        else if (last == 2) ALONG_LINE(2)
        else ALONG_LINE(last)
    }
}

static dg_status unravel_index(const dg_arg *args) {
    const dg_array *positions = args[1].array;
    unravel_job job = {(int64_t *)args[0].array->data, args[2].count, 1, (const int64_t *)positions->data,
                       args[2].integers, false};
    if (!args[0].array->numel) return DG_SUCCESS;
    for (int64_t d = 0; d < job.rank; d++) job.total *= job.sizes[d];
    dg_parallel_for(positions->numel, GRAIN / 4, unravel_task, &job);
    return atomic_load(&job.failed) ? dg_check_indices(positions, 0, job.total) : DG_SUCCESS;
}

/* The mask is cut into parts. Part k's positions go to `out` from starts[k] on. */
typedef struct {
    int64_t *out;
    const uint8_t *mask;
    int64_t length, part, starts[MASK_PARTS + 1];
    atomic_bool failed;
} mask_job;

static void count_task(void *context, int64_t begin, int64_t end) {
    mask_job *job = context;
    for (int64_t part = begin; part < end; part++) {
        const uint8_t *mask = job->mask + part * job->part;
        int64_t found = 0, left = least(job->part, job->length - part * job->part);
        for (; left > 0; left -= 240, mask += 240) {
            uint8_t few = 0;
            for (int64_t i = 0; i < least(left, 240); i++) few += mask[i] != 0;
            found += few;
        }
        job->starts[part + 1] = found;
    }
}

/* For each pattern of four bits, the places of those that are set, and their number. */
static const int64_t SET_BITS[16][4] = {
    {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
    {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
static const uint8_t SET_COUNTS[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};

static void positions_task(void *context, int64_t begin, int64_t end) {
    typedef int64_t pair __attribute__((vector_size(16), aligned(8)));
    mask_job *job = context;
    const uint8_t *mask = job->mask;
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7fu;
    const int64_t room = job->starts[end], stop = least(end * job->part, job->length);
    int64_t *out = job->out, found = job->starts[begin];
    for (int64_t i = begin * job->part; i < stop; i += 8) {
        uint64_t eight = 1;
        if (i + 8 <= stop) memcpy(&eight, mask + i, 8);
        if (!eight) continue;
        if (i + 8 > stop || found + 8 > room) {
            for (int64_t k = i; k < least(i + 8, stop); k++)
                if (mask[k] && found++ < room) out[found - 1] = k;
            continue;
        }
        /* The product brings a bit of each nonzero byte to the top. Spare positions are overwritten. */
        const uint64_t nonzero = (((eight & low_bits) + low_bits) | eight) & ~low_bits;
        const uint64_t bits = nonzero * 0x2040810204081u >> 56;
        for (int half = 0; half < 8; half += 4) {
            const pair *places = (const pair *)SET_BITS[bits >> half & 15];
            ((pair *)(out + found))[0] = places[0] + (i + half);
            ((pair *)(out + found))[1] = places[1] + (i + half);
            found += SET_COUNTS[bits >> half & 15];
        }
    }
    if (found != room) atomic_store(&job->failed, true);
}

static dg_status true_positions(const dg_arg *args) {
    const int64_t count = args[0].array->numel, length = args[1].array->numel;
    const int64_t parts = least(part_count(length, GRAIN), least(dg_num_threads(), MASK_PARTS));
    mask_job job = {(int64_t *)args[0].array->data, (const uint8_t *)args[1].array->data, length,
                    divide_up(length, parts), {0}, false};
    dg_parallel_for(parts - 1, 1, count_task, &job);
    for (int64_t part = 1; part < parts; part++) job.starts[part] += job.starts[part - 1];
    job.starts[parts] = count;
    if (job.starts[parts - 1] > count) job.failed = true;
    else dg_parallel_for(parts, 1, positions_task, &job);
    return job.failed ? DG_VALUE_ERROR("count is not the number of true elements in mask") : DG_SUCCESS;
}

DG_KERNEL("arange", "t___", DG_INTEGERS | DG_WIDE_FLOATS, arange)
DG_KERNEL("ravel_index", "t*I", DG_BIT(DG_INT32) | DG_BIT(DG_INT64), ravel_index)
DG_KERNEL("unravel_index", "tcI", DG_BIT(DG_INT64), unravel_index)
DG_KERNEL("true_positions", "tc_", DG_BIT(DG_BOOL), true_positions)
