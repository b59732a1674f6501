/* Padding by a tensor's own elements. Along each axis, the result is a few runs of the source. */
#include "copy/borders.h"

#include <string.h>

#include "runtime/pool.h"

enum { REFLECT, REPLICATE, CIRCULAR }; /* as in kernels/ops/padding.py */
enum { BLOCK = 1 << 12, GRAIN = 1 << 15 };

typedef struct {
    int64_t size, padded_size, before;
    int64_t step, padded_step; /* in bytes */
} border_axis;

typedef struct {
    border_axis axes[DG_MAX_RANK + 1];
    char *padded, *plain;
    dg_pair_function function;
    int rank, mode, dtype, sums;
} border_job;

typedef struct {
    int64_t source, direction, length;
} run;

/* The run that starts at a position of the padded axis, and stops at `end` at the latest. */
static inline run run_at(const border_axis *axis, int mode, int64_t position, int64_t end) {
    const int64_t place = position - axis->before, size = axis->size, most = end - position;
    if (place >= 0 && place < size) return (run){place, 1, least(size - place, most)};
    if (mode == CIRCULAR) {
        int64_t source = place < 0 ? place + size : place - size;
        if (source < 0 || source >= size) source = (place % size + size) % size;
        return (run){source, 1, least(size - source, most)};
    }
    const int64_t length = place < 0 ? least(-place, most) : most;
    if (mode == REPLICATE) return (run){place < 0 ? 0 : size - 1, 0, length};
    return (run){place < 0 ? -place : size - 1 - (place - (size - 1)), -1, length};
}

static void walk(const border_job *job, int depth, char *padded, char *plain, int64_t begin, int64_t end) {
    const border_axis *axis = &job->axes[depth], *next = axis + 1;
    for (run down; begin < end; begin += down.length) {
        down = run_at(axis, job->mode, begin, end);
        char *target = padded + begin * axis->padded_step, *source = plain + down.source * axis->step;
        const int64_t step = down.direction * axis->step;
        if (depth + 2 < job->rank) {
            for (int64_t i = 0; i < down.length; i++)
                walk(job, depth + 1, target + i * axis->padded_step, source + i * step, 0, next->padded_size);
            continue;
        }
        /* A few rows at a time, so that their ends are still cached. */
        if (down.length * next->padded_size > 2 * BLOCK) down.length = divide_up(BLOCK, next->padded_size);
        run across;
        for (int64_t column = 0; column < next->padded_size; column += across.length) {
            across = run_at(next, job->mode, column, next->padded_size);
            job->function(
                (dg_patch){target + column * next->step, axis->padded_step, next->step, job->dtype},
                (dg_patch){source + across.source * next->step, step, across.direction * next->step, job->dtype},
                down.length, across.length);
        }
    }
}

static int is_plain(const border_axis *axis) { return axis->before == 0 && axis->padded_size == axis->size; }

static void walk_range(void *context, int64_t begin, int64_t end) {
    const border_job *job = context;
    const border_axis *first = job->axes;
    if (!job->sums) return walk(job, 0, job->padded, job->plain, begin, end);
    for (int64_t stop; begin < end; begin = stop) {
        stop = is_plain(first) ? least(end, begin + divide_up(4 * BLOCK, first->step)) : end;
        const int64_t cleared = is_plain(first) ? stop - begin : first->size;
        memset(job->plain + begin * first->step, 0, (size_t)(cleared * first->step));
        walk(job, 0, job->padded, job->plain, begin, stop);
    }
}

void dg_walk_borders(const dg_array *padded, const dg_array *plain, const dg_arg *settings,
                     dg_pair_function function, int sums) {
    if (padded->numel == 0) {
        if (sums && plain->numel) memset(plain->data, 0, (size_t)(plain->numel * dg_itemsize(plain->dtype)));
        return;
    }
    border_job job = {.padded = padded->data, .plain = plain->data, .function = function,
                      .mode = (int)settings[2].integer, .dtype = plain->dtype, .sums = sums};
    for (int i = 0; i < plain->rank; i++) {
        border_axis axis = {.size = plain->shape[i], .padded_size = padded->shape[i]};
        for (int64_t k = 0; k < settings[0].count; k++)
            if (settings[0].integers[k] == i) axis.before = settings[1].integers[2 * k];
        if (is_plain(&axis) && axis.size == 1) continue;
        if (is_plain(&axis) && job.rank && is_plain(&job.axes[job.rank - 1]))
            axis.size = axis.padded_size *= job.axes[--job.rank].size;
        job.axes[job.rank++] = axis;
    }
    while (job.rank < 2) job.axes[job.rank++] = (border_axis){.size = 1, .padded_size = 1};
    int64_t step = dg_itemsize(job.dtype), padded_step = step;
    for (border_axis *axis = job.axes + job.rank; axis-- > job.axes;) {
        axis->step = step, axis->padded_step = padded_step;
        step *= axis->size, padded_step *= axis->padded_size;
    }
    const int64_t count = job.axes->padded_size;
    const int is_shared = padded->numel >= 2 * GRAIN && (!sums || is_plain(job.axes));
    dg_parallel_for(count, is_shared ? divide_up(GRAIN / 2, padded->numel / count) : count, walk_range, &job);
}

static dg_status pad(const dg_arg *args) {
    dg_walk_borders(args[0].array, args[1].array, args + 2, dg_copy_patch, 0);
    return DG_SUCCESS;
}
DG_KERNEL("pad", "tcIIi", DG_ALL_DTYPES, pad)
