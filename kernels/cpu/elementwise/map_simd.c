/* Drives the generated loops, and copies.
 *
 * A loop sees only dense vectors of its own type. Operands that are already so are used where they
 * lie, and a single value becomes one repeated vector. Anything else (a broadcast, other strides, a
 * half type) passes through a buffer, a tile at a time. */
#include "elementwise/map.h"
#include "elementwise/map_plan.h"
#include "elementwise/map_tile.h"
#include "runtime/grains.h"
#include "runtime/pool.h"

enum {
    /* The work worth handing to another thread: elements times (MEMORY_COST + an op's cost). */
    THREAD_WORK = 1 << 18,
    MEMORY_COST = 3,
    LEAST_SHARED = 1 << 13, /* elements, whatever they cost */
    COPY_GRAIN = 1 << 16,
    UNBUFFERED_TILE = 1 << 13,
    SHORTEST_ROW = 256, /* in bytes, that is worth a call of a loop */
};

static const uint8_t lane_shifts[DG_LANES_COUNT] = {0, 2, 3, 2, 3}; /* log2 of a lane's bytes */

typedef struct {
    const dg_map_op *op;
    dg_lanes lanes;
    dg_plan plan;
} map_job;

DG_INLINE int is_ready(const dg_array *array, unsigned masks, dg_lanes lanes, int operand) {
    return array->contiguous && array->dtype == dg_operand_dtype(masks, lanes, operand);
}

/* The bytes of an operand that one vector covers. */
DG_INLINE int64_t operand_step(unsigned masks, dg_lanes lanes, int operand) {
    return masks >> operand & 1 ? VEC_BYTES >> lane_shifts[lanes] : VEC_BYTES;
}

static __attribute__((noinline)) vi64 repeated_cast(const char *element, int from, int to) {
    _Alignas(16) char value[16];
    convert(value, to, element, from, 1);
    switch (dg_itemsize(to)) {
    case 1: return repeated(value, 1);
    case 2: return repeated(value, 2);
    case 4: return repeated(value, 4);
    case 8: return repeated(value, 8);
    default: return repeated(value, 16);
    }
}

DG_INLINE vi64 repeated_as(const char *element, int from, int to) {
    if (to == DG_FLOAT32) {
        if (from == DG_FLOAT64) return (vi64)v_splat(float, (float)*(const double *)element);
        if (from == DG_FLOAT32) return repeated(element, 4);
        if (from == DG_INT64) return (vi64)v_splat(float, (float)*(const int64_t *)element);
    }
    return from == to && dg_itemsize(to) == 8 ? repeated(element, 8) : repeated_cast(element, from, to);
}

/* The last, partial vector goes through the same loop, padded with ones, which avoid every slow path. */
static __attribute__((noinline)) void run_tail(const dg_map_op *op, dg_lanes lanes, char *const *data,
                                               const int64_t *steps, int64_t vectors, int count) {
    vi32 padded[DG_MAX_OPERANDS];
    char *pointers[DG_MAX_OPERANDS] = {(char *)padded};
    const int words = count << lane_shifts[lanes] >> 2;
    const vi32 ones = lanes == DG_LANES_FLOAT64 ? (vi32)v_splat(double, 1) : (vi32)v_splat(float, 1);
    for (int i = 1; i < op->operands; i++) {
        pointers[i] = data[i] + vectors * steps[i];
        if (steps[i] == 0) continue;
        if (dg_operand_dtype(op->masks, lanes, i) == DG_BOOL) {
            padded[i] = (vi32){0};
            memcpy(&padded[i], pointers[i], (size_t)count);
        } else {
            padded[i] = v_load_words(pointers[i], words, ones);
        }
        pointers[i] = (char *)&padded[i];
    }
    op->loops[lanes](pointers, steps, 1);
    char *out = data[0] + vectors * steps[0];
    if (dg_operand_dtype(op->masks, lanes, 0) == DG_BOOL) memcpy(out, padded, (size_t)count);
    else v_store_words(out, padded[0], words);
}

DG_INLINE void run(const dg_map_op *op, dg_lanes lanes, char *const *data, const int64_t *steps,
                   int64_t count) {
    const int shift = __builtin_ctz(VEC_BYTES) - lane_shifts[lanes];
    const int64_t vectors = count >> shift, rest = count - (vectors << shift);
    if (vectors) op->loops[lanes](data, steps, vectors);
    if (rest) run_tail(op, lanes, data, steps, vectors, (int)rest);
}

DG_INLINE dg_patch tile_at(const dg_plan *plan, const dg_cursor *cursor, int operand) {
    return (dg_patch){cursor->data[operand], plan->steps[1][operand], plan->steps[0][operand],
                      plan->dtypes[operand]};
}

DG_INLINE int repeat_words(char *vector, const char *row, int count) {
    int64_t words[4];
    vi64 value;
    memcpy(words, row, count * sizeof *words);
    for (int i = 0; i < LANES(int64_t); i++) value[i] = words[i % count];
    memcpy(vector, &value, VEC_BYTES);
    return 1;
}

/* Fills a vector with a short row that divides it, and else returns 0. */
DG_INLINE int repeat_row(char *vector, const char *row, int64_t bytes) {
    if (bytes == 32 && VEC_BYTES >= 32) return repeat_words(vector, row, 4);
    return bytes == 16 ? repeat_words(vector, row, 2) : bytes == 8 && repeat_words(vector, row, 1);
}

static void map_tiles(void *context, int64_t begin, int64_t end) {
    const map_job *job = context;
    const dg_plan *plan = &job->plan;
    _Alignas(64) char buffers[DG_MAX_OPERANDS][TILE_ELEMENTS * 8 + 64]; /* + 64: not 4 KiB apart */
    /* What each buffer holds, so that a broadcast row is spread out once, not once for each tile. */
    struct { const char *source; int64_t rows, columns; } held[DG_MAX_OPERANDS];
    for (int i = 0; i < DG_MAX_OPERANDS; i++) held[i].source = NULL, held[i].rows = held[i].columns = 0;
    dg_cursor at;
    dg_seek_tile(plan, &at, begin);
    for (int64_t number = begin; number < end; number++, dg_next_tile(plan, &at)) {
        char *data[DG_MAX_OPERANDS] = {0};
        int64_t steps[DG_MAX_OPERANDS] = {0};
        for (int i = 0; i < plan->operands; i++) {
            const dg_patch given = tile_at(plan, &at, i);
            const int dtype = dg_operand_dtype(job->op->masks, job->lanes, i);
            const int in_place = given.dtype == dtype && is_dense(&given, at.rows, at.columns);
            data[i] = in_place ? given.data : buffers[i];
            steps[i] = operand_step(job->op->masks, job->lanes, i);
            if (in_place || i == 0) continue;
            if (given.column_step == 0 && (at.rows == 1 || given.row_step == 0)) {
                const vi64 value = repeated_as(given.data, given.dtype, dtype);
                memcpy(buffers[i], &value, VEC_BYTES);
                held[i].source = NULL;
                steps[i] = 0;
            } else if (given.row_step == 0 && given.dtype == dtype && steps[i] == VEC_BYTES &&
                       given.column_step == dg_itemsize(dtype) &&
                       repeat_row(buffers[i], given.data, at.columns * given.column_step)) {
                held[i].source = NULL;
                steps[i] = 0;
            } else if (held[i].source != given.data || held[i].rows < at.rows ||
                       held[i].columns != at.columns) {
                const dg_patch buffer = dg_dense_patch(buffers[i], dtype, at.columns);
                copy_tile(&buffer, &given, at.rows, at.columns);
                held[i].source = given.data, held[i].rows = at.rows, held[i].columns = at.columns;
            }
        }
        run(job->op, job->lanes, data, steps, at.rows * at.columns);
        if (data[0] == buffers[0]) {
            const dg_patch out = tile_at(plan, &at, 0);
            const int dtype = dg_operand_dtype(job->op->masks, job->lanes, 0);
            const dg_patch buffer = dg_dense_patch(buffers[0], dtype, at.columns);
            copy_tile(&out, &buffer, at.rows, at.columns);
        }
    }
}

/* For operands that need no buffer: along a row, each is dense or one value. */
static void map_rows(void *context, int64_t begin, int64_t end) {
    const map_job *job = context;
    const dg_plan *plan = &job->plan;
    const int operands = plan->operands;
    char *data[DG_MAX_OPERANDS];
    int64_t steps[DG_MAX_OPERANDS];
    vi64 values[DG_MAX_OPERANDS];
    for (int i = 0; i < operands; i++)
        steps[i] = plan->steps[0][i] ? operand_step(job->op->masks, job->lanes, i) : 0;
    dg_cursor at;
    dg_seek_tile(plan, &at, begin);
    for (int64_t number = begin; number < end; number++, dg_next_tile(plan, &at))
        for (int64_t row = 0; row < at.rows; row++) {
#pragma GCC unroll 1
            for (int i = 0; i < operands; i++) {
                data[i] = at.data[i] + row * plan->steps[1][i];
                if (steps[i]) continue;
                const int dtype = dg_operand_dtype(job->op->masks, job->lanes, i);
                values[i] = repeated_as(data[i], plan->dtypes[i], dtype);
                data[i] = (char *)&values[i];
            }
            run(job->op, job->lanes, data, steps, at.columns);
        }
}

static int suits_rows(const map_job *job) {
    const dg_plan *plan = &job->plan;
    const int64_t bytes = plan->shape[0] << lane_shifts[job->lanes];
    if (bytes < (bytes % VEC_BYTES ? 4 * SHORTEST_ROW : SHORTEST_ROW)) return 0;
    for (int i = 0; i < plan->operands; i++) {
        const int dtype = dg_operand_dtype(job->op->masks, job->lanes, i);
        const int is_one_value = i && plan->steps[0][i] == 0;
        if (!is_one_value && (plan->dtypes[i] != dtype || plan->steps[0][i] != dg_itemsize(dtype))) return 0;
    }
    return 1;
}

static void run_tiles(const dg_plan *plan, int64_t numel, int64_t grain, dg_task task, void *context) {
    if (numel < 2 * grain) task(context, 0, plan->tiles);
    else dg_parallel_for(plan->tiles, divide_up(grain / 2, numel / plan->tiles), task, context);
}

static void run_halves(dg_plan *plan, int64_t numel, int may_enlarge, dg_task task, void *context) {
    if (may_enlarge) dg_enlarge_tiles(plan, numel / 2 + TILE_ELEMENTS / 8); /* which it rounds down */
    dg_parallel_for(plan->tiles, divide_up(plan->tiles, 2), task, context);
}

static __attribute__((noinline)) void map_in_tiles(const dg_map_op *op, dg_lanes lanes, const dg_array *out,
                                                   const dg_array *const *inputs) {
    if (out->numel == 0) return;
    map_job job;
    job.op = op;
    job.lanes = lanes;
    dg_make_plan(&job.plan, out, inputs, op->operands - 1, TILE_ELEMENTS, TILE_ELEMENTS);
    const int by_rows = suits_rows(&job);
    const int64_t grain = THREAD_WORK / (MEMORY_COST + op->cost);
    const dg_task task = by_rows ? map_rows : map_tiles;
    if (out->numel >= LEAST_SHARED && dg_suits_a_pair(out->numel, grain))
        return run_halves(&job.plan, out->numel, by_rows, task, &job);
    if (by_rows) dg_enlarge_tiles(&job.plan, most(least(grain, UNBUFFERED_TILE), TILE_ELEMENTS));
    run_tiles(&job.plan, out->numel, grain, task, &job);
}

/* Small, dense or single operands go straight to the loop, with no plan. */
DG_INLINE void map_on(const dg_map_op *op, unsigned masks, dg_lanes lanes, const dg_array *out,
                      const dg_array *const *inputs) {
    const int64_t count = out->numel;
    if (!is_ready(out, masks, lanes, 0) || count >= THREAD_WORK ||
        (count >= LEAST_SHARED && count * (MEMORY_COST + op->cost) >= THREAD_WORK / DG_PAIR_FRACTION))
        return map_in_tiles(op, lanes, out, inputs);
    char *data[DG_MAX_OPERANDS];
    int64_t steps[DG_MAX_OPERANDS];
    vi64 values[DG_MAX_OPERANDS];
    data[0] = out->data;
    steps[0] = operand_step(masks, lanes, 0);
    for (int i = 1; i < op->operands; i++) {
        const dg_array *input = inputs[i - 1];
        if (input->numel == 1) {
            values[i] = repeated_as(input->data, input->dtype, dg_operand_dtype(masks, lanes, i));
            data[i] = (char *)&values[i];
            steps[i] = 0;
        } else if (input->numel == count && is_ready(input, masks, lanes, i)) {
            data[i] = input->data;
            steps[i] = operand_step(masks, lanes, i);
        } else {
            return map_in_tiles(op, lanes, out, inputs);
        }
    }
    run(op, lanes, data, steps, count);
}

static __attribute__((noinline)) void map_any(const dg_map_op *op, int dtype, const dg_array *out,
                                              const dg_array *const *inputs) {
    map_on(op, op->masks, dg_lanes_for(op, dtype, inputs), out, inputs);
}

static void map(const dg_map_op *op, int dtype, const dg_array *out, const dg_array *const *inputs) {
    /* The common case has its own copy of map_on, in which the lanes and masks are constants. */
    if (dtype == DG_FLOAT32 && op->masks == 0) map_on(op, 0, DG_LANES_FLOAT32, out, inputs);
    else map_any(op, dtype, out, inputs);
}

static void copy_tiles(void *context, int64_t begin, int64_t end) {
    const dg_plan *plan = context;
    dg_cursor at;
    dg_seek_tile(plan, &at, begin);
    for (int64_t number = begin; number < end; number++, dg_next_tile(plan, &at)) {
        const dg_patch to = tile_at(plan, &at, 0), from = tile_at(plan, &at, 1);
        copy_tile(&to, &from, at.rows, at.columns);
    }
}

static void copy(const dg_array *out, const dg_array *source) {
    const int64_t count = out->numel;
    if (count == 0) return;
    /* Shared as the ops around it are, so that each half stays in one core's cache. */
    const int is_halved =
        source->contiguous && dg_itemsize(out->dtype) >= 4 && dg_suits_a_pair(count, COPY_GRAIN);
    if (out->contiguous && count < 2 * COPY_GRAIN && !is_halved) {
        if (source->numel == 1)
            return fill_bytes(out->data, repeated_as(source->data, source->dtype, out->dtype),
                              count * dg_itemsize(out->dtype));
        if (source->contiguous && source->numel == count)
            return convert(out->data, out->dtype, source->data, source->dtype, count);
    }
    dg_plan plan;
    dg_make_plan(&plan, out, &source, 1, TILE_ELEMENTS, TILE_ELEMENTS);
    if (is_halved) return run_halves(&plan, count, 1, copy_tiles, &plan);
    if (count > TILE_ELEMENTS) dg_enlarge_tiles(&plan, UNBUFFERED_TILE);
    run_tiles(&plan, count, source->contiguous ? COPY_GRAIN : COPY_GRAIN / 4, copy_tiles, &plan);
}

__attribute__((constructor)) static void register_driver(void) {
    static const dg_map_driver driver = {map, copy};
    dg_register_map_driver(DG_ISA, &driver);
    dg_patch_copiers[DG_ISA] = copy_tile;
}
