/* Turns a chain's values into steps on buffers. */
#include <stdlib.h>

#include "axes.h"
#include "fusion/steps.h"

enum {
    LONG_ROW = 256,         /* from here on, a piece of one row spreads its fixed cost well enough */
    SHORT_ROW = 512,        /* up to here, a piece of many rows is still better */
    CACHED_BYTES = 24 << 10, /* what a piece may touch */
    LONGEST_PIECE = 4096,
    THREAD_WORK = 1 << 18, /* as for one op: elements times additions */
    SLOTS_PER_VALUE = DG_MAX_OPERANDS + 1, /* casts of the operands, the op, and a cast of its result */
};

static int add_slot(dg_planner *p, dg_slot added) {
    const int index = p->chain->slot_count++;
    for (int i = 0; i < added.count; i++) {
        added.change = (dg_change)most(added.change, p->slots[added.args[i]].change);
        p->slots[added.args[i]].last_use = index;
    }
    p->slots[index] = added;
    return index;
}

static int add_cast(dg_planner *p, int source, int dtype) {
    return add_slot(p, (dg_slot){.dtype = dtype, .count = 1, .args = {source}});
}

static int as_dtype(dg_planner *p, int source, int dtype) {
    if (p->slots[source].dtype == dtype) return source;
    for (int i = source + 1; i < p->chain->slot_count; i++)
        if (!p->slots[i].op && p->slots[i].count && p->slots[i].args[0] == source &&
            p->slots[i].dtype == dtype)
            return i;
    return add_cast(p, source, dtype);
}

/* The length of the array's rows, if an emitted loop could go through many of them in one call; else 0. */
static int64_t short_row(const dg_array *array) {
    dg_array merged;
    if (!array || array->contiguous) return 0;
    dg_merge_axes(&merged, array);
    if (merged.rank < 2) return 0;
    const int64_t length = merged.shape[merged.rank - 1], stride = merged.strides[merged.rank - 1];
    const int is_whole = length % dg_lane_count(DG_LANES_FLOAT32) == 0 && (stride == 0 || stride == 1);
    return is_whole && length <= SHORT_ROW && length * merged.shape[merged.rank - 2] >= LONG_ROW ? length : 0;
}

static dg_stream *add_stream(dg_planner *p, const dg_array *array, int index) {
    const int size = dg_itemsize(array->dtype);
    dg_stream *stream = &p->chain->streams[p->chain->stream_count++];
    dg_array merged;
    int64_t low, high;
    dg_merge_axes(&merged, array);
    dg_extent(array, &low, &high);
    *stream = (dg_stream){
        .data = array->data, .slot = index, .dtype = array->dtype, .rank = (int)most(merged.rank, 2)};
    stream->shape[0] = p->chain->numel, stream->shape[1] = 1;
    for (int axis = 0; axis < merged.rank; axis++) {
        stream->shape[axis] = merged.shape[merged.rank - 1 - axis];
        stream->steps[axis] = merged.strides[merged.rank - 1 - axis] * size;
    }
    if (array->data) stream->end = array->data + (high - array->offset) * size;
    stream->is_long = stream->shape[0] >= LONG_ROW && (stream->steps[0] == 0 || stream->steps[0] == size);
    /* The emitter repeats single values of the wider floats and bfloat16 only. */
    stream->goes_by_rows = p->chain->row && short_row(array) == p->chain->row &&
                           (stream->steps[0] || array->dtype >= DG_BFLOAT16);
    stream->is_long &= !stream->goes_by_rows;
    p->slots[index].stream = stream;
    return stream;
}

static int add_input(dg_planner *p, const dg_array *array) {
    const int index = add_slot(p, (dg_slot){.dtype = array->dtype});
    dg_stream *stream = add_stream(p, array, index);
    const int is_constant = stream->shape[0] == p->chain->numel;
    if (stream->steps[0] || !(is_constant || stream->is_long)) stream->change = DG_VARYING_VALUE;
    else stream->change = is_constant ? DG_CONSTANT_VALUE : DG_UNIFORM_VALUE;
    p->slots[index].change = stream->change;
    return index;
}

static void add_output(dg_planner *p, const dg_array *array, int index) {
    dg_stream *stream = add_stream(p, array, index);
    stream->is_output = 1, stream->change = p->slots[index].change;
}

static int add_op(dg_planner *p, const dg_chain_value *values, const dg_chain_value *value,
                  const int *places) {
    static const dg_array computed = {.dtype = DG_FLOAT32};
    const dg_map_op *op = value->op;
    const dg_array *inputs[DG_MAX_OPERANDS - 1];
    dg_slot added = {.op = op, .count = op->operands - 1};
    for (int i = 0; i < added.count; i++) inputs[i] = values[value->args[i]].input ?: &computed;
    added.lanes = dg_lanes_for(op, value->op_dtype, inputs);
    added.dtype = dg_operand_dtype(op->masks, added.lanes, 0);
    for (int i = 0; i < added.count; i++)
        added.args[i] = as_dtype(p, places[value->args[i]], dg_operand_dtype(op->masks, added.lanes, i + 1));
    p->chain->padding = (int)most(p->chain->padding, dg_lane_count(added.lanes));
    return as_dtype(p, add_slot(p, added), value->dtype);
}

/* A stream goes by rows only if none but emitted loops touch it. Says whether any does. */
static int choose_rows(dg_planner *p) {
    int found = 0;
    for (int i = 0; i < p->chain->slot_count; i++) {
        const dg_slot *own = &p->slots[i];
        if (!own->count || dg_is_arithmetic(p, i)) continue;
        for (int k = -1; k < own->count; k++) {
            dg_stream *stream = (k < 0 ? own : &p->slots[own->args[k]])->stream;
            if (stream) stream->goes_by_rows = 0;
        }
    }
    for (int i = 0; i < p->chain->stream_count; i++) found |= p->chain->streams[i].goes_by_rows;
    return found;
}

/* Values between steps share buffers, and those get numbers from 0 up. Any other slot gets -1. */
static int share_buffers(dg_planner *p) {
    dg_chain *chain = p->chain;
    int busy_until[chain->slot_count], count = 0;
    for (int i = 0; i < chain->slot_count; i++) chain->buffers[i] = -1;
    for (int i = 0; i < chain->step_count; i++)
        for (int k = 0; k < chain->steps[i].count; k++) p->slots[chain->steps[i].slots[k]].last_use = i;
    for (int i = 0; i < chain->step_count; i++) {
        for (int k = 0; k < chain->steps[i].count; k++) {
            const int index = chain->steps[i].slots[k];
            const dg_slot *own = &p->slots[index];
            if (own->stream || own->change != DG_VARYING_VALUE || chain->buffers[index] >= 0) continue;
            int chosen = 0;
            while (chosen < count && busy_until[chosen] >= i) chosen++;
            count += chosen == count;
            busy_until[chain->buffers[index] = chosen] = own->last_use;
        }
    }
    return count;
}

/* As long as the cache allows. It cuts long rows evenly, and holds short ones whole, so that a buffer with a
 * repeated row serves every piece. */
static int64_t piece_length(const dg_chain *chain, int64_t bytes) {
    int64_t row = chain->numel, unit = chain->padding;
    const int64_t limit = least(most(CACHED_BYTES / bytes, LONG_ROW / 2), LONGEST_PIECE);
    for (const dg_stream *stream = chain->streams; stream < chain->streams + chain->stream_count; stream++) {
        int64_t multiple = unit;
        if (stream->is_long) row = least(row, stream->shape[0]);
        while (!stream->is_long && multiple <= limit && multiple % stream->shape[0]) multiple += unit;
        if (multiple <= limit) unit = multiple;
    }
    if (row > 8 * limit) return limit / unit * unit;
    return divide_up(even_part(row, limit + limit / 4), unit) * unit;
}

static void lay_out_room(dg_planner *p) {
    dg_chain *chain = p->chain;
    const int shared = share_buffers(p);
    int64_t widest = 1, bytes = 0, cost = 0;
    for (const dg_slot *own = p->slots; own < p->slots + chain->slot_count; own++) {
        if (own->change != DG_VARYING_VALUE) continue;
        if (own->stream)
            bytes += own->stream->goes_by_rows && !own->stream->steps[0] ? 0 : dg_itemsize(own->dtype);
        else widest = most(widest, dg_itemsize(own->dtype));
        cost += own->op ? own->op->cost : 1;
    }
    chain->piece = piece_length(chain, most(bytes + shared * widest, 1));
    chain->grain = THREAD_WORK / (cost + 1);
    reserve(&chain->room, 1, chain->stream_count * (int64_t)sizeof(dg_stream_cursor) + chain->slot_count * 8);
    const int64_t pitch = odd_lines(chain->piece * widest);
    const size_t first = reserve(&chain->room, shared, pitch);
    for (int i = 0; i < chain->slot_count; i++) {
        const dg_slot *own = &p->slots[i];
        const int64_t length =
            own->change != DG_VARYING_VALUE ? chain->padding : own->stream ? chain->piece : 0;
        if (chain->buffers[i] >= 0) chain->buffers[i] = (int)((int64_t)first + chain->buffers[i] * pitch);
        else
            chain->buffers[i] =
                (int)reserve(&chain->room, length > 0, odd_lines(length * dg_itemsize(own->dtype)));
    }
}

static void add_values(dg_planner *p, const dg_chain_value *values, int count, int is_consumed) {
    int places[count];
    for (int i = 0; i < count; i++) {
        const dg_chain_value *value = &values[i];
        const int is_result = is_consumed && i == count - 1;
        if (value->input) places[i] = add_input(p, value->input);
        else if (value->op) places[i] = add_op(p, values, value, places);
        /* Each output has a slot to itself. */
        else if (value->output || is_result) places[i] = add_cast(p, places[value->args[0]], value->dtype);
        else places[i] = as_dtype(p, places[value->args[0]], value->dtype);
        if (value->output) add_output(p, value->output, places[i]);
        if (!is_result) continue;
        dg_array result = {.dtype = value->dtype, .rank = 1, .shape = {p->chain->numel}};
        dg_make_contiguous(&result);
        add_output(p, &result, value->output ? add_cast(p, places[i], value->dtype) : places[i]);
    }
}

dg_chain *dg_plan_chain(const dg_chain_value *values, int count, int64_t numel, int is_consumed) {
    size_t bytes = 0;
    const int most_slots = count * SLOTS_PER_VALUE;
    reserve(&bytes, 1, sizeof(dg_chain));
    const size_t slots = reserve(&bytes, most_slots, sizeof(dg_slot));
    const size_t buffers = reserve(&bytes, most_slots, sizeof(int));
    const size_t streams = reserve(&bytes, count + 1, sizeof(dg_stream));
    const size_t steps = reserve(&bytes, most_slots, sizeof(dg_chain_step));
    char *memory = malloc(bytes);
    if (!memory) return NULL;
    dg_planner p = {(dg_chain *)memory, (dg_slot *)(memory + slots)};
    dg_chain empty = {.numel = numel, .padding = 1, .buffers = (int *)(memory + buffers)};
    empty.streams = (dg_stream *)(memory + streams), empty.steps = (dg_chain_step *)(memory + steps);
    for (int i = 0; i < 2 * count; i++) {
        const int64_t row = short_row(i % 2 ? values[i / 2].output : values[i / 2].input);
        if (row && (!empty.row || row < empty.row)) empty.row = row;
    }
    for (;; empty.row = 0) { /* Without rows, it cannot fail. */
        *p.chain = empty;
        add_values(&p, values, count, is_consumed);
        if (empty.row && (empty.row % p.chain->padding || !choose_rows(&p))) continue;
        if (dg_add_steps(&p)) break;
    }
    lay_out_room(&p);
    return p.chain;
}
