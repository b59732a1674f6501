#include "norm/widening.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "elementwise/patch.h"
#include "runtime/pool.h"

enum { BLOCK_ELEMENTS = 2048, MAX_ARGUMENTS = 16 };

typedef struct {
    const dg_blocks *blocks;
    void (*task)(const void *context, const dg_block *block);
    const void *context;
    atomic_int out_of_memory;
} block_job;

static dg_patch items_from(const dg_blocks *blocks, int operand, int64_t item) {
    const dg_array *array = blocks->arrays[operand];
    return dg_patch_from(dg_dense_patch(array->data, array->dtype, blocks->count * blocks->size), 0,
                         item * blocks->size);
}

static void run_in_place(void *context, int64_t begin, int64_t end) {
    const block_job *job = context;
    dg_block block = {.begin = begin, .end = end, .stride = job->blocks->count * job->blocks->size};
    for (int i = 0; i < DG_MAX_BLOCKED; i++)
        if (job->blocks->arrays[i]) block.data[i] = items_from(job->blocks, i, begin).data;
    job->task(job->context, &block);
}

static void run_widened(void *context, int64_t begin, int64_t end) {
    block_job *job = context;
    const dg_blocks *blocks = job->blocks;
    const int64_t item = blocks->runs * blocks->size;
    const int64_t items = least(divide_up(BLOCK_ELEMENTS, item), end - begin);
    const int64_t room = odd_lines(items * item * (int64_t)sizeof(float));
    int64_t bytes = 0;
    for (int i = 0; i < DG_MAX_BLOCKED; i++) bytes += blocks->arrays[i] ? room : 0;
    char *memory = dg_scratch(DG_SCRATCH_TASK, (size_t)bytes);
    if (!memory) {
        job->out_of_memory = 1;
        return;
    }
    dg_block block = {0};
    for (int i = 0; i < DG_MAX_BLOCKED; i++)
        if (blocks->arrays[i]) block.data[i] = memory, memory += room;
    for (block.begin = begin; block.begin < end; block.begin = block.end) {
        block.end = least(block.begin + items, end);
        block.stride = (block.end - block.begin) * blocks->size;
        for (int i = blocks->outputs; i < DG_MAX_BLOCKED; i++)
            if (block.data[i])
                dg_copy_patch(dg_dense_patch(block.data[i], DG_FLOAT32, block.stride),
                              items_from(blocks, i, block.begin), blocks->runs, block.stride);
        job->task(job->context, &block);
        for (int i = 0; i < blocks->outputs; i++)
            if (block.data[i])
                dg_copy_patch(items_from(blocks, i, block.begin),
                              dg_dense_patch(block.data[i], DG_FLOAT32, block.stride),
                              blocks->runs, block.stride);
    }
}

dg_status dg_for_blocks(const dg_blocks *blocks, void (*task)(const void *context, const dg_block *block),
                        const void *context) {
    block_job job = {.blocks = blocks, .task = task, .context = context};
    int widens = 0;
    for (int i = 0; i < DG_MAX_BLOCKED; i++)
        widens |= blocks->arrays[i] && blocks->arrays[i]->numel && dg_is_half(blocks->arrays[i]->dtype);
    dg_parallel_for(blocks->count, blocks->grain, widens ? run_widened : run_in_place, &job);
    return job.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

static void convert(const dg_array *to, const dg_array *from) {
    dg_copy_patch(dg_dense_patch(to->data, to->dtype, 0), dg_dense_patch(from->data, from->dtype, 0), 1,
                  to->numel);
}

dg_status dg_with_small_widened(const dg_arg *args, const char *small, dg_kernel_function function) {
    dg_arg own[MAX_ARGUMENTS];
    dg_array wide[MAX_ARGUMENTS];
    size_t offsets[MAX_ARGUMENTS], bytes = 0;
    for (int i = 0; small[i]; i++) {
        own[i] = args[i];
        if (small[i] == '.' || !args[i].array || !dg_is_half(args[i].array->dtype)) continue;
        wide[i] = *args[i].array;
        own[i].array = &wide[i];
        offsets[i] = reserve(&bytes, wide[i].numel, sizeof(float));
    }
    char *memory = malloc(bytes + 1);
    if (!memory) return DG_OUT_OF_MEMORY;
    for (int i = 0; small[i]; i++) {
        if (small[i] == '.' || own[i].array != &wide[i]) continue;
        wide[i].data = memory + offsets[i];
        wide[i].dtype = DG_FLOAT32;
        if (small[i] == 'r') convert(&wide[i], args[i].array);
    }
    const dg_status status = function(own);
    for (int i = 0; small[i] && status.code == DG_OK; i++)
        if (small[i] == 'w' && own[i].array == &wide[i]) convert(args[i].array, &wide[i]);
    free(memory);
    return status;
}
