/* Zeros, with x in a part of them. Each slab is cleared and then written while it is cached. */
#include <string.h>

#include "elementwise/map.h"
#include "runtime/pool.h"

enum { SLAB_BYTES = 1 << 15, THREAD_BYTES = 1 << 17 };

typedef struct {
    dg_array part, x; /* a slab is a range of their first axis */
    char *start, *end; /* of all slabs */
    int64_t step;      /* bytes from one entry of that axis to the next */
} embed_job;

static void clear(char *start, char *end) {
    uint8_t zero = 0;
    const dg_array source = {.data = (char *)&zero, .numel = 1, .dtype = DG_UINT8, .contiguous = 1};
    dg_array bytes = {.data = start, .dtype = DG_UINT8, .rank = 1, .shape = {end - start}};
    dg_make_contiguous(&bytes);
    dg_copy(&bytes, &source);
}

static void write_slabs(void *context, int64_t begin, int64_t end) {
    const embed_job *job = context;
    dg_array part = job->part, x = job->x;
    for (int64_t count; begin < end; begin += count) {
        count = least(end - begin, divide_up(SLAB_BYTES, job->step));
        char *start = job->start + begin * job->step;
        memset(start, 0, (size_t)least(count * job->step, job->end - start));
        part.data = job->part.data + begin * job->step;
        x.data = job->x.data + begin * x.strides[0] * dg_itemsize(x.dtype);
        part.shape[0] = x.shape[0] = count;
        dg_update_layout(&part);
        dg_update_layout(&x);
        dg_copy(&part, &x);
    }
}

static int joins_first_axes(const dg_array *array) {
    return array->shape[0] == 1 || array->shape[1] == 1 ||
           array->strides[0] == array->shape[1] * array->strides[1];
}

static void join_first_axes(dg_array *array) {
    const int64_t size = array->shape[0] * array->shape[1], stride = array->strides[array->shape[1] > 1];
    array->rank--;
    memmove(array->shape, array->shape + 1, (size_t)array->rank * sizeof(int64_t));
    memmove(array->strides, array->strides + 1, (size_t)array->rank * sizeof(int64_t));
    array->shape[0] = size;
    array->strides[0] = stride;
}

/* The arguments are the contiguous result, the view of it that the key selects, and x. */
static dg_status embed(const dg_arg *args) {
    const dg_array *out = args[0].array;
    const int size = dg_itemsize(out->dtype);
    char *end = out->data + out->numel * size;
    if (args[1].array->numel == out->numel) return dg_copy(args[1].array, args[2].array), DG_SUCCESS;
    embed_job job = {.part = *args[1].array, .x = *args[2].array};
    while (job.x.numel && job.x.rank > 1 && joins_first_axes(&job.part) && joins_first_axes(&job.x)) {
        join_first_axes(&job.part);
        join_first_axes(&job.x);
    }
    job.step = job.x.numel > 1 ? job.part.strides[0] * size : 0;
    /* A source that is dense along that axis would be read a few elements at a time. */
    if (job.step <= size || end - out->data <= SLAB_BYTES || (job.x.rank > 1 && job.x.strides[0] == 1)) {
        const int is_run = job.x.numel && job.part.contiguous;
        clear(out->data, is_run ? job.part.data : end);
        if (is_run) clear(job.part.data + job.x.numel * size, end);
        dg_copy(&job.part, &job.x);
        return DG_SUCCESS;
    }
    int64_t low, high;
    dg_extent(&job.part, &low, &high);
    job.start = job.part.data + (low - job.part.offset) * size;
    job.end = job.start + least(job.x.shape[0] * job.step, end - job.start);
    clear(out->data, job.start);
    dg_parallel_for(job.x.shape[0], divide_up(THREAD_BYTES, job.step), write_slabs, &job);
    clear(job.end, end);
    return DG_SUCCESS;
}
DG_KERNEL("embed", "ttt", DG_ALL_DTYPES, embed)
