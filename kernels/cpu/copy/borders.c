/* Padding by a tensor's own elements. Along each axis, the result is a few runs of the source. */
#include "copy/borders.h"

#include <string.h>

#include "runtime/pool.h"

enum { REFLECT, REPLICATE, CIRCULAR }; /* as in kernels/ops/padding.py */
enum { BLOCK = 1 << 12, GROUP_BYTES = 1 << 15, GRAIN = 1 << 15 };

typedef struct {
    int64_t size, padded_size, before;
    int64_t step, padded_step; /* in bytes */
} border_axis;

typedef struct {
    border_axis axes[DG_MAX_RANK + 1];
    char *padded, *plain;
    dg_pair_function function;
    int64_t group; /* entries of the first axis */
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

/* Entries of the last axis but one, or of the one before it, which lie evenly spaced in both arrays. */
typedef struct {
    char *padded, *plain;
    int64_t count, padded_step, step;
} lines;

static inline lines lines_from(lines all, int64_t first, int64_t count) {
    return (lines){all.padded + first * all.padded_step, all.plain + first * all.step,
                   least(count, all.count - first), all.padded_step, all.step};
}

static inline lines lines_of(const border_axis *axis, char *padded, char *plain, int64_t position,
                             run along) {
    return (lines){padded + position * axis->padded_step, plain + along.source * axis->step, along.length,
                   axis->padded_step, along.direction * axis->step};
}

static inline void walk_rows(const border_job *job, lines rows) {
    const border_axis *last = &job->axes[job->rank - 1];
    /* A few at a time, so that their ends are still cached. */
    const int64_t count =
        rows.count * last->padded_size > 2 * BLOCK ? divide_up(BLOCK, last->padded_size) : rows.count;
    for (int64_t first = 0; first < rows.count; first += count) {
        const lines some = lines_from(rows, first, count);
        run across;
        for (int64_t column = 0; column < last->padded_size; column += across.length) {
            across = run_at(last, job->mode, column, last->padded_size);
            const lines part = lines_of(last, some.padded, some.plain, column, across);
            job->function(&(dg_patch){part.padded, some.padded_step, part.padded_step, job->dtype},
                          &(dg_patch){part.plain, some.step, part.step, job->dtype}, some.count, part.count);
        }
    }
}

/* A thin border is walked across the planes, which makes for fewer and larger patches. */
static void walk_planes(const border_job *job, lines planes) {
    const border_axis *axis = &job->axes[job->rank - 2];
    run down;
    for (int64_t position = 0; position < axis->padded_size; position += down.length) {
        down = run_at(axis, job->mode, position, axis->padded_size);
        const lines rows = lines_of(axis, planes.padded, planes.plain, position, down);
        const lines outer = rows.count < planes.count ? rows : planes;
        lines inner = rows.count < planes.count ? planes : rows;
        for (int64_t i = 0; i < outer.count; i++) {
            inner.padded = rows.padded + i * outer.padded_step, inner.plain = rows.plain + i * outer.step;
            walk_rows(job, inner);
        }
    }
}

static void walk(const border_job *job, int depth, char *padded, char *plain, int64_t begin, int64_t end) {
    const border_axis *axis = &job->axes[depth];
    for (run along; begin < end; begin += along.length) {
        along = run_at(axis, job->mode, begin, end);
        const lines all = lines_of(axis, padded, plain, begin, along);
        if (depth + 2 == job->rank) {
            walk_rows(job, all);
            continue;
        }
        const int64_t count = depth + 3 == job->rank ? divide_up(GROUP_BYTES, axis->padded_step) : 1;
        for (int64_t first = 0; first < all.count; first += count) {
            const lines some = lines_from(all, first, count);
            if (depth + 3 == job->rank) walk_planes(job, some);
            else walk(job, depth + 1, some.padded, some.plain, 0, axis[1].padded_size);
        }
    }
}

static int is_plain(const border_axis *axis) { return axis->before == 0 && axis->padded_size == axis->size; }

static void walk_range(void *context, int64_t begin, int64_t end) {
    const border_job *job = context;
    const border_axis *first = job->axes;
    if (!job->sums) return walk(job, 0, job->padded, job->plain, begin, end);
    for (int64_t stop; begin < end; begin = stop) {
        stop = is_plain(first) ? least(end, begin + job->group) : end;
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
    /* The order of a sum depends on how planes are grouped, so threads get whole groups. */
    job.group = divide_up(GROUP_BYTES, job.axes->padded_step);
    const int64_t grain = divide_up(GRAIN / 2, padded->numel / count * job.group) * job.group;
    dg_parallel_for(count, is_shared ? grain : count, walk_range, &job);
}

static dg_status pad(const dg_arg *args) {
    dg_walk_borders(args[0].array, args[1].array, args + 2, dg_patch_copiers[dg_selected_isa], 0);
    return DG_SUCCESS;
}
DG_KERNEL("pad", "tcIIi", DG_ALL_DTYPES, pad)
