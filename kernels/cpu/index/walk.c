#include "index/walk.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/grains.h"
#include "runtime/pool.h"

enum {
    BATCH = 256,
    SHORT_RUN = 8,
    SHARED_ROW_BYTES = 128,
    TASK_ELEMENTS = 8192,
    SAMPLES = 128,
    PRIVATE_BINS = 1 << 15,
    LINE_BYTES = 16 << 10, /* the longest line of the table that is prefetched whole */
};

/* Steps and offsets count elements. */
typedef struct {
    int64_t size, table, index, values;
} walk_axis;

typedef struct {
    char *table, *values;
    const char *index;
    int64_t item, size, stride; /* of the table, and of its indexed axis */
    int64_t width, row_step;
    bool wide, far;
    dg_access access;
    dg_locator locate;
    dg_mover move;
    int rank, split;
    walk_axis axes[DG_MAX_RANK + 2]; /* the innermost first */
    int64_t owners, share;           /* an owner has `share` consecutive rows or, with 0, scattered ones */
    bool *failed;
} walk;

static void add_axis(walk *job, walk_axis axis) {
    if (axis.size == 1) return;
    if (job->rank) {
        walk_axis *last = &job->axes[job->rank - 1];
        if (axis.table == last->table * last->size && axis.index == last->index * last->size &&
            axis.values == last->values * last->size) {
            last->size *= axis.size;
            return;
        }
    }
    job->axes[job->rank++] = axis;
}

INDEX_INLINE dg_indices indices_at(const walk *job, int64_t at, int64_t count) {
    return (dg_indices){job->index + at * (job->wide ? 8 : 4), count, job->wide};
}

INDEX_INLINE void prefetch_all(const char *start, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch(start + at);
}

/* Moves `at.size` values along `run`, from the offsets in `at` on. */
static bool walk_batch(const walk *job, const walk_axis *run, walk_axis at, int64_t owner) {
    int64_t offsets[BATCH], sources[BATCH];
    const bool shared = job->owners > 1;
    const dg_indices indices = indices_at(job, at.index, at.size);
    if (!job->locate(offsets, indices, run->index, job->size, shared ? 1 : job->stride, run->table))
        return false;
    /* The hardware would stop reading ahead while the mover works. */
    if (run->index == 1 && at.size == BATCH)
        prefetch_all(indices_at(job, at.index + BATCH, 0).data, BATCH * (job->wide ? 8 : 4));
    dg_batch work = {job->table + at.table * job->item, job->values + at.values * job->item, offsets, sources,
                     at.size, job->width == 1 ? run->values : job->row_step, job->width, job->far};
    if (shared) {
        const uint64_t owners = (uint64_t)job->owners, share = (uint64_t)job->share;
        int64_t held = 0;
        for (int64_t k = 0, stride = job->stride, step = run->values; k < at.size; k++) {
            const uint64_t row = (uint64_t)offsets[k];
            offsets[held] = (int64_t)row * stride, sources[held] = k * step;
            held += share ? row - (uint64_t)owner * share < share
                          : (scramble(row) >> 32) * owners >> 32 == (uint64_t)owner;
        }
        work.count = held;
    } else if (job->width > 1) {
        for (int64_t k = 0, step = run->values; k < at.size; k++) sources[k] = k * step;
    }
    for (int64_t k = 0; job->far && job->width > 1 && k < least(work.count, PREFETCH_AHEAD); k++)
        prefetch_row(work.table + offsets[k] * job->item, job->width * job->item);
    job->move(&work);
    return true;
}

INDEX_INLINE walk_axis moved(walk_axis at, const walk_axis *axis, int64_t steps) {
    return (walk_axis){at.size, at.table + steps * axis->table, at.index + steps * axis->index,
                       at.values + steps * axis->values};
}

static void walk_from(const walk *job, walk_axis at, int64_t owner) {
    const walk_axis *axes = job->axes;
    /* Short runs are walked across, unless that would reorder the values of one place. */
    const bool across = axes[0].size < least(SHORT_RUN, axes[1].size) && job->width == 1 &&
                        (job->access == DG_READS || axes[0].table || axes[1].table);
    const walk_axis *run = &axes[across], *other = &axes[!across];
    const int64_t span = across ? BATCH : run->size;
    /* Where a run is likely to touch most of its line of the table, the next line is fetched meanwhile. */
    const int64_t line_bytes = job->size * job->item;
    const bool fetches = job->far && !across && !run->table && other->table && job->stride == 1 &&
                         line_bytes <= least(LINE_BYTES, run->size * CACHE_LINE);
    int64_t position[DG_MAX_RANK + 2] = {0};
    for (int d = 0; d < job->rank;) {
        for (int64_t start = 0; start < run->size; start += span)
            for (int64_t j = 0; j < other->size; j++) {
                if (fetches && j + 1 < other->size)
                    prefetch_all(job->table + moved(at, other, j + 1).table * job->item, line_bytes);
                for (int64_t first = start; first < least(start + span, run->size); first += BATCH) {
                    at.size = least(run->size - first, BATCH);
                    if (walk_batch(job, run, moved(moved(at, other, j), run, first), owner)) continue;
                    __atomic_store_n(job->failed, true, __ATOMIC_RELAXED);
                    return;
                }
            }
        for (d = 2; d < job->rank; d++) {
            at = moved(at, &axes[d], 1);
            if (++position[d] < axes[d].size) break;
            at = moved(at, &axes[d], -axes[d].size);
            position[d] = 0;
        }
    }
}

static void part_task(void *context, int64_t begin, int64_t end) {
    walk part = *(const walk *)context;
    part.axes[part.split].size = end - begin;
    walk_from(&part, moved((walk_axis){0}, &part.axes[part.split], begin), 0);
}

static void owner_task(void *context, int64_t begin, int64_t end) {
    for (int64_t owner = begin; owner < end; owner++) walk_from(context, (walk_axis){0}, owner);
}

/* Consecutive rows stay in the cache of the thread that wrote them last, so they win if they are fair. */
static int64_t fair_share(const walk *job) {
    const int64_t share = divide_up(job->size, job->owners), apart = job->axes[0].size / SAMPLES;
    int64_t rows[SAMPLES], loads[DG_MAX_THREADS] = {0};
    if (!job->locate(rows, indices_at(job, 0, SAMPLES), apart * job->axes[0].index, job->size, 1, 0))
        return 0;
    for (int k = 0; k < SAMPLES; k++)
        if (++loads[rows[k] / share] * job->owners > SAMPLES * 4 / 3) return 0;
    return share;
}

typedef struct {
    const char *index;
    int64_t row_bytes, item;
    bool varies;
} row_check;

/* A row that equals itself shifted by one element has one value. */
static void check_rows(void *context, int64_t begin, int64_t end) {
    row_check *check = context;
    for (; begin < end && !__atomic_load_n(&check->varies, __ATOMIC_RELAXED); begin++) {
        const char *row = check->index + begin * check->row_bytes;
        if (memcmp(row, row + check->item, (size_t)(check->row_bytes - check->item)))
            __atomic_store_n(&check->varies, true, __ATOMIC_RELAXED);
    }
}

/* Whether the index was expanded along rows of this width, into memory of its own. */
static bool is_expanded(const dg_array *index, int64_t width) {
    const int64_t item = dg_itemsize(index->dtype);
    row_check check = {index->data, width * item, item, false};
    if (!index->contiguous || width < SHORT_RUN) return false;
    check_rows(&check, 0, least(index->numel / width, 4));
    if (!check.varies)
        dg_parallel_for(index->numel / width, rows_per_task(check.row_bytes), check_rows, &check);
    return !check.varies;
}

/* Takes whole rows out of the axes, and leaves at least two of those. */
static void shape_walk(walk *job, const dg_array *index) {
    walk_axis *axes = job->axes;
    const walk_axis *row = &axes[0];
    if (job->rank && row->table == 1 && (row->values == 0 || row->values == 1) &&
        (row->index == 0 || (row->index == 1 && is_expanded(index, row->size)))) {
        job->width = row->size, job->row_step = row->values;
        memmove(axes, axes + 1, (size_t)--job->rank * sizeof *axes);
    }
    while (job->rank < 2) axes[job->rank++] = (walk_axis){1, 0, 0, 0};
}

/* Integers add up in any order, so each thread counts in a table of its own. */
static void count_task(void *context, int64_t begin, int64_t end) {
    walk part = *(const walk *)context;
    uint64_t *totals = (uint64_t *)part.table, own[PRIVATE_BINS];
    memset(own, 0, (size_t)part.size * sizeof *own);
    part.table = (char *)own, part.split = 0;
    part_task(&part, begin, end);
    for (int64_t bin = 0; bin < part.size; bin++)
        if (own[bin]) __atomic_fetch_add(totals + bin, own[bin], __ATOMIC_RELAXED);
}

static void share_walk(walk *job) {
    const walk_axis *axes = job->axes;
    int64_t count = 1, threads = dg_num_threads(), parts = 1;
    job->split = 0;
    /* The outermost axis that is long enough, of those along which no place repeats. */
    for (int d = job->rank - 1; d >= 0; d--) {
        count *= axes[d].size;
        const bool is_free = job->access == DG_READS || axes[d].table;
        if (is_free && axes[d].size > parts && parts < 4 * threads && parts % threads)
            job->split = d, parts = axes[d].size;
    }
    const int64_t bytes = job->width * job->item;
    const int64_t tasks = least(count / (job->width == 1 ? TASK_ELEMENTS : rows_per_task(bytes)), threads);
    if (tasks > 1 && job->access == DG_ADDS_INT64 && job->size <= least(PRIVATE_BINS, count / tasks / 16) &&
        job->width == 1 && job->stride == 1 && parts == 1 && axes[1].size == 1) {
        dg_parallel_for(count, divide_up(count, tasks), count_task, job);
    } else if (job->access == DG_READS && job->far && job->width > 1 &&
               dg_suits_a_pair(count, rows_per_task(bytes))) {
        dg_parallel_for(parts, divide_up(parts, 2), part_task, job);
    } else if (tasks <= 1 || (parts == 1 && (bytes < SHARED_ROW_BYTES || axes[1].size > 1))) {
        walk_from(job, (walk_axis){0}, 0);
    } else if (parts == 1) { /* Every owner reads all the indices, which pays only where rows are long. */
        job->owners = tasks, job->share = fair_share(job);
        dg_parallel_for(tasks, 1, owner_task, job);
    } else {
        /* Neighbouring columns share cache lines, so those are cut as rarely as possible. */
        const int64_t line = divide_up(CACHE_LINE, most(llabs(axes[job->split].table), 1) * job->item);
        const int64_t even = divide_up(parts, job->split || job->access == DG_READS ? 4 * tasks : tasks);
        dg_parallel_for(parts, job->access == DG_READS ? even : divide_up(even, line) * line, part_task, job);
    }
}

dg_status dg_run_walk(const dg_walk *task) {
    const dg_array *table = task->table, *index = task->index, *values = task->values;
    const int axis = task->axis;
    if (!values->numel) return DG_SUCCESS;
    bool failed = false;
    walk job; /* with no initialiser, which would clear all the axes */
    job.table = table->data, job.index = index->data, job.values = values->data;
    job.item = dg_itemsize(table->dtype), job.size = table->shape[axis], job.stride = table->strides[axis];
    job.wide = index->dtype == DG_INT64, job.far = table->numel * job.item > NEAR_BYTES;
    job.access = task->access, job.locate = task->locate, job.move = task->move, job.failed = &failed;
    job.rank = 0, job.width = job.owners = 1;
    const int after = axis + (task->names_rows ? index->rank : 1);
    for (int d = values->rank - 1; d >= 0; d--) {
        const bool is_indexed = axis <= d && d < after;
        const int own = d < axis ? d : d - after + axis + 1;
        walk_axis next = {values->shape[d], 0, 0, values->strides[d]};
        if (!is_indexed && table->shape[own] > 1) next.table = table->strides[own];
        if (task->names_rows) next.index = is_indexed ? index->strides[d - axis] : 0;
        else if (index->shape[d] > 1) next.index = index->strides[d];
        if (job.access == DG_WRITES_BACKWARDS && !next.table) {
            job.index += (next.size - 1) * next.index * dg_itemsize(index->dtype);
            job.values += (next.size - 1) * next.values * job.item;
            next.index = -next.index, next.values = -next.values;
        }
        add_axis(&job, next);
    }
    shape_walk(&job, index);
    share_walk(&job);
    if (!failed) return DG_SUCCESS;
    dg_status status = dg_check_indices(index, -job.size, job.size);
    return status.code ? status : DG_VALUE_ERROR("an index changed while it was read");
}

typedef double _Complex bits_128;

#define COPIERS(bits, T)                                               \
    static void take_##bits(const dg_batch *work) {                    \
        EACH_PAIR(T, *from = *to, memcpy(from, to, width * sizeof(T))) \
    }                                                                  \
    PLAIN_MOVER(put_##bits, T, *to = *from)
COPIERS(8, uint8_t)
COPIERS(16, uint16_t)
COPIERS(128, bits_128)

/* Integers are unsigned where they may wrap. */
PLAIN_MOVER(add_bool, uint8_t, *to |= *from)
PLAIN_MOVER(add_8, uint8_t, *to += *from)
PLAIN_MOVER(add_16, uint16_t, *to += *from)
PLAIN_MOVER(add_32, uint32_t, *to += *from)
PLAIN_MOVER(multiply_f32, float, *to *= *from)
PLAIN_MOVER(multiply_f64, double, *to *= *from)
PLAIN_MOVER(add_complex64, float _Complex, *to += *from)
PLAIN_MOVER(add_complex128, double _Complex, *to += *from)

#define INTEGER_MOVERS(bits)                                                \
    PLAIN_MOVER(multiply_##bits, uint##bits##_t, *to *= *from)              \
    PLAIN_MOVER(min_##bits, int##bits##_t, *to = *from < *to ? *from : *to) \
    PLAIN_MOVER(max_##bits, int##bits##_t, *to = *from > *to ? *from : *to)
INTEGER_MOVERS(32)
INTEGER_MOVERS(64)

dg_mover dg_rare_mover(dg_move move, int dtype) {
    static const dg_mover movers[DG_DTYPE_COUNT][DG_MOVE_COUNT] = {
        [DG_BOOL] = {take_8, put_8, add_bool},
        [DG_UINT8] = {take_8, put_8, add_8},
        [DG_INT8] = {take_8, put_8, add_8},
        [DG_INT16] = {take_16, put_16, add_16},
        [DG_INT32] = {[DG_ADD] = add_32, multiply_32, min_32, max_32},
        [DG_INT64] = {[DG_MULTIPLY] = multiply_64, min_64, max_64},
        [DG_FLOAT16] = {take_16, put_16},
        [DG_BFLOAT16] = {take_16, put_16},
        [DG_FLOAT32] = {[DG_MULTIPLY] = multiply_f32},
        [DG_FLOAT64] = {[DG_MULTIPLY] = multiply_f64},
        [DG_COMPLEX64] = {[DG_ADD] = add_complex64},
        [DG_COMPLEX128] = {take_128, put_128, add_complex128},
    };
    return movers[dtype][move];
}
