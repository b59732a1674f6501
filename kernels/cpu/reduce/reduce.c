/* Plans reductions. A pass cuts one axis into blocks and leaves a partial result for each, so a long
 * axis is reduced as a tree, and several axes one after the other. */
#include "reduce/reduce.h"

#include <stdlib.h>

#include "fusion/chain.h"
#include "runtime/grains.h"
#include "runtime/pool.h"

#define TILE_ELEMENTS 16384 /* what a tile aims at, and the block of a contiguous axis */
#define TASK_ELEMENTS 65536 /* the least work that is worth waking a thread for */
#define STACK_BYTES 4096
#define COMPUTED_ELEMENTS 4096 /* what a chain computes at a time, which is at least a narrow tile */

typedef struct {
    const char *data;
    const dg_chain *chain; /* in place of data */
    int rank, itemsize;
    unsigned reduced; /* a bit for each axis */
    int64_t shape[DG_MAX_RANK + 1], strides[DG_MAX_RANK + 1];
} layout;

enum { REDUCED, LANES, SHEETS, OUTER };

typedef struct {
    dg_tile whole;
    const dg_chain *chain;
    dg_tile_function function;
    int rank, itemsize, out_itemsize;
    dg_tile_axis axes[DG_MAX_RANK + OUTER];
    int64_t steps[DG_MAX_RANK + OUTER], counts[DG_MAX_RANK + OUTER]; /* a tile's extent; how many */
} pass;

/* Orders axes from the innermost in memory. Stride 0 wraps around to the outermost. */
static inline uint64_t spread(int64_t stride) { return (uint64_t)llabs(stride) - 1; }

/* Drops axes of size 1 and merges neighbours. At least one axis of the result is reduced. */
static inline void simplify(layout *to, const dg_array *x, int64_t axes) {
    int rank = 0;
    unsigned reduced = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t size = x->shape[axis], stride = x->strides[axis];
        unsigned bit = axes >> axis & 1;
        if (size == 1) continue;
        if (rank && (reduced >> (rank - 1) & 1) == bit && to->strides[rank - 1] == size * stride)
            size *= to->shape[--rank];
        reduced |= bit << rank;
        to->shape[rank] = size;
        to->strides[rank++] = stride;
    }
    if (!reduced) {
        reduced = 1u << rank;
        to->shape[rank] = 1;
        to->strides[rank++] = 0;
    }
    to->data = x->data;
    to->chain = dg_chain_of(x);
    to->rank = rank;
    to->itemsize = dg_itemsize(x->dtype);
    to->reduced = reduced;
}

/* The axis that shrinks the data most, or a contiguous one that shrinks it enough. */
static inline int next_axis(const layout *x) {
    int best = -1;
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(x->reduced >> axis & 1)) continue;
        if (x->strides[axis] == 1 && x->shape[axis] >= 128) return axis;
        if (best < 0 || x->shape[axis] > x->shape[best]) best = axis;
    }
    return best;
}

/* The tile functions of the half types cannot, and their bits depend on a tile's width, so that is fixed. */
static inline int can_continue(int itemsize) { return itemsize != 2; }

/* Reduces the tile that starts at element `start` of a chain's result. The result would be contiguous, so the
 * tile is sheets of lines, which run along either the reduced axis or the lanes. Some of them are computed at
 * a time. */
static void reduce_computed(const pass *plan, char *room, const dg_tile *tile, int64_t start) {
    const int is_row = tile->reduced.stride == 1;
    const dg_tile_axis lines = is_row ? tile->lanes : tile->reduced, sheets = tile->sheets;
    const int64_t length = is_row ? tile->reduced.size : tile->lanes.size;
    const int64_t fit = most(COMPUTED_ELEMENTS / length, 1);
    const int64_t band =
        can_continue(plan->itemsize) ? most(fit / DG_BAND_ROWS, 1) * DG_BAND_ROWS : lines.size;
    const int64_t line_step = is_row || fit >= lines.size ? fit : band;
    const int64_t sheet_step = most(fit / lines.size, 1);
    /* A single column must not look like a row. */
    const int64_t pitch = is_row ? length : most(length, 2);
    _Alignas(64) char buffer[pitch * least(line_step, lines.size) * sheet_step * plan->itemsize];
    dg_tile part = *tile;
    dg_tile_axis *part_lines = is_row ? &part.lanes : &part.reduced;
    part.x = buffer;
    part_lines->stride = pitch;
    for (int64_t sheet = 0; sheet < sheets.size; sheet += sheet_step) {
        for (int64_t line = 0; line < lines.size; line += line_step) {
            const int64_t height = part_lines->size = least(line_step, lines.size - line);
            part.sheets.size = least(sheet_step, sheets.size - sheet);
            part.sheets.stride = height * pitch;
            /* How many lines follow each other in the result. */
            int64_t run = lines.stride == length && pitch == length ? height : 1;
            if (sheets.stride == run * length && run == height && pitch == length) run *= part.sheets.size;
            for (int64_t done = 0; done < part.sheets.size * height; done += run) {
                const int64_t at =
                    (sheet + done / height) * sheets.stride + (line + done % height) * lines.stride;
                dg_compute_range(plan->chain, room, start + at, run * length,
                                 buffer + done * pitch * plan->itemsize);
            }
            part.out = (char *)tile->out +
                       (sheet * sheets.out_stride + is_row * line * lines.out_stride) * plan->out_itemsize;
            part.continues = !is_row && line;
            plan->function(&part);
        }
    }
}

static void run_tiles(void *context, int64_t begin, int64_t end) {
    const pass *plan = context;
    _Alignas(64) char room[plan->chain ? plan->chain->room : 1];
    if (plan->chain) dg_prepare_room(plan->chain, room);
    for (int64_t item = begin; item < end; item++) {
        dg_tile tile = plan->whole;
        dg_tile_axis *cut[OUTER] = {&tile.reduced, &tile.lanes, &tile.sheets};
        int64_t rest = item, offset = 0, out_offset = 0;
        for (int k = 0; k < plan->rank; k++) {
            /* Tiles follow memory order, so the lanes of a strided axis come before its blocks. */
            int i = k < SHEETS && tile.reduced.stride != 1 ? LANES - k : k;
            int64_t index = rest % plan->counts[i], start = index * plan->steps[i];
            rest /= plan->counts[i];
            offset += start * plan->axes[i].stride;
            out_offset += (i == REDUCED ? index : start) * plan->axes[i].out_stride;
            if (i < OUTER) cut[i]->size = least(plan->steps[i], plan->axes[i].size - start);
        }
        tile.has_all_lanes = tile.lanes.size == plan->axes[LANES].size;
        tile.out = (char *)tile.out + out_offset * plan->out_itemsize;
        if (plan->chain) {
            reduce_computed(plan, room, &tile, offset);
            continue;
        }
        tile.x = (const char *)tile.x + offset * plan->itemsize;
        if (tile.wanted) tile.wanted = (const char *)tile.wanted + out_offset * plan->itemsize;
        plan->function(&tile);
    }
}

/* Reduces each `block` elements of the axis to one. The output is contiguous, in x's order of axes. */
static void run_pass(void *out, int out_itemsize, const void *wanted, const layout *x, int axis,
                     int64_t block, dg_tile_function function) {
    pass plan;
    dg_tile_axis *axes = plan.axes;
    int rank = LANES;
    int64_t outputs = 1, blocks = part_count(x->shape[axis], block);
    for (int i = x->rank - 1; i >= 0; i--) {
        dg_tile_axis next = {x->shape[i], x->strides[i], outputs};
        outputs *= i == axis ? blocks : next.size;
        if (i == axis) {
            axes[REDUCED] = next;
            continue;
        }
        dg_tile_axis *last = &axes[rank - 1];
        if (rank > LANES && next.stride == last->size * last->stride &&
            next.out_stride == last->size * last->out_stride) {
            last->size *= next.size;
        } else if (next.size > 1) {
            int slot = rank++;
            for (; slot > LANES && spread(axes[slot - 1].stride) > spread(next.stride); slot--)
                axes[slot] = axes[slot - 1];
            axes[slot] = next;
        }
    }
    while (rank < OUTER) axes[rank++] = (dg_tile_axis){1, 0, 0};
    plan.whole = (dg_tile){out, x->data, wanted, axes[REDUCED], axes[LANES], axes[SHEETS], 1, 0};

    int64_t length = least(block, axes[REDUCED].size);
    int is_row = axes[REDUCED].stride == 1;
    int64_t widest = can_continue(x->itemsize) ? DG_TILE_LANES : DG_TILE_LANES / 4;
    if (!x->chain && rank == OUTER && blocks == 1 && outputs * length < TASK_ELEMENTS / DG_PAIR_FRACTION &&
        (is_row || axes[LANES].size <= widest)) {
        function(&plan.whole);
        return;
    }
    /* Narrower tiles share a short axis among threads, and wider ones stream better. */
    int64_t enough = x->chain ? dg_num_threads() * least(axes[LANES].size, DG_TILE_LANES) : 4 * DG_TILE_LANES;
    int64_t width = outputs >= enough ? widest : DG_TILE_LANES / 4;
    int64_t aim = least(TILE_ELEMENTS, part_count(outputs * length, 2));
    int64_t lanes = least(axes[LANES].size, is_row ? part_count(aim, length) : width);
    int64_t sheets = least(axes[SHEETS].size, part_count(aim, length * lanes)), items = 1;
    for (int i = 0; i < rank; i++) {
        plan.steps[i] = i == REDUCED ? block : i == LANES ? lanes : i == SHEETS ? sheets : 1;
        items *= plan.counts[i] = part_count(axes[i].size, plan.steps[i]);
    }
    plan.chain = x->chain;
    plan.function = function;
    plan.rank = rank;
    plan.itemsize = x->itemsize;
    plan.out_itemsize = out_itemsize;
    int64_t grain =
        dg_pair_grain(outputs * length, x->chain ? least(x->chain->grain, TASK_ELEMENTS) : TASK_ELEMENTS);
    dg_parallel_for(items, part_count(grain, length * lanes * sheets), run_tiles, &plan);
}

static dg_status reduce(void *out, int itemsize, const layout *x, dg_tile_function first,
                        dg_tile_function again) {
    int axis = next_axis(x);
    int64_t block = x->strides[axis] == 1 ? TILE_ELEMENTS : DG_TILE_ROWS;
    int64_t blocks = part_count(x->shape[axis], block);
    unsigned remaining = blocks == 1 ? x->reduced & ~(1u << axis) : x->reduced;
    if (!remaining) {
        run_pass(out, itemsize, NULL, x, axis, block, first);
        return DG_SUCCESS;
    }

    layout partial = {.rank = x->rank, .itemsize = itemsize, .reduced = remaining};
    int64_t count = 1;
    for (int i = x->rank - 1; i >= 0; i--) {
        partial.strides[i] = count;
        count *= partial.shape[i] = i == axis ? blocks : x->shape[i];
    }
    _Alignas(64) char stack[STACK_BYTES];
    char *memory = count <= STACK_BYTES / itemsize ? stack : malloc((size_t)count * itemsize);
    if (!memory) return DG_OUT_OF_MEMORY;
    run_pass(memory, itemsize, NULL, x, axis, block, first);
    partial.data = memory;
    dg_status status = reduce(out, itemsize, &partial, again, again);
    if (memory != stack) free(memory);
    return status;
}

dg_status dg_reduce(const dg_array *out, const dg_array *x, int64_t axes, dg_tile_function first,
                    dg_tile_function again) {
    if (x->numel == 0) {
        /* Every output reduces nothing, which gives the identity. */
        dg_tile nothing = {out->data, out->data, NULL, {0, 1, 0}, {out->numel, 0, 1}, {1, 0, 0}, 1, 0};
        if (out->numel) first(&nothing);
        return DG_SUCCESS;
    }
    layout simple;
    simplify(&simple, x, axes);
    return reduce(out->data, dg_itemsize(out->dtype), &simple, first, again);
}

dg_status dg_locate(const dg_array *out, const dg_array *x, int axis, dg_tile_function extreme,
                    dg_tile_function search) {
    if (x->numel == 0) return DG_SUCCESS;
    layout simple;
    simplify(&simple, x, x->rank ? (int64_t)1 << (axis < 0 ? axis + x->rank : axis) : 0);
    void *wanted = dg_scratch(DG_SCRATCH_KERNEL, (size_t)out->numel * simple.itemsize);
    if (!wanted) return DG_OUT_OF_MEMORY;
    dg_status status = reduce(wanted, simple.itemsize, &simple, extreme, extreme);
    if (status.code != DG_OK) return status;
    axis = next_axis(&simple);
    run_pass(out->data, sizeof(int64_t), wanted, &simple, axis, simple.shape[axis], search);
    return DG_SUCCESS;
}
