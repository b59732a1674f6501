/* Turns a chain's values into steps on buffers. */
#include <stdlib.h>
#include <string.h>

#include "axes.h"
#include "fusion/chain.h"
#include "fusion/emit.h"

enum {
    LONG_ROW = 256,         /* from here on, a piece of one row spreads its fixed cost well enough */
    CACHED_BYTES = 24 << 10, /* what a piece may touch */
    LONGEST_PIECE = 4096,
    THREAD_WORK = 1 << 18, /* as for one op: elements times additions */
    SLOTS_PER_VALUE = DG_MAX_OPERANDS + 1, /* casts of the operands, the op, and a cast of its result */
};

/* A value in a type that a loop or the memory has: an input, a loop's result, or a cast. */
typedef struct {
    const dg_map_op *op;
    dg_lanes lanes;
    dg_change change;
    int dtype, has_stream;
    int count, args[DG_MAX_OPERANDS - 1];
    int last_use; /* the last slot that reads it; then the last step */
} slot;

typedef struct {
    dg_chain *chain;
    slot *slots;
} planner;

static int add_slot(planner *p, slot added) {
    const int index = p->chain->slot_count++;
    for (int i = 0; i < added.count; i++) {
        added.change = (dg_change)most(added.change, p->slots[added.args[i]].change);
        p->slots[added.args[i]].last_use = index;
    }
    p->slots[index] = added;
    return index;
}

static int add_cast(planner *p, int source, int dtype) {
    return add_slot(p, (slot){.dtype = dtype, .count = 1, .args = {source}});
}

static int as_dtype(planner *p, int source, int dtype) {
    if (p->slots[source].dtype == dtype) return source;
    for (int i = source + 1; i < p->chain->slot_count; i++)
        if (!p->slots[i].op && p->slots[i].count && p->slots[i].args[0] == source &&
            p->slots[i].dtype == dtype)
            return i;
    return add_cast(p, source, dtype);
}

static dg_stream *add_stream(planner *p, const dg_array *array, int index) {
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
    p->slots[index].has_stream = 1;
    return stream;
}

static int add_input(planner *p, const dg_array *array) {
    const int index = add_slot(p, (slot){.dtype = array->dtype});
    dg_stream *stream = add_stream(p, array, index);
    stream->change = p->slots[index].change = stream->steps[0]                         ? DG_VARYING_VALUE
                                              : stream->shape[0] == p->chain->numel ? DG_CONSTANT_VALUE
                                              : stream->is_long                        ? DG_UNIFORM_VALUE
                                                                                       : DG_VARYING_VALUE;
    return index;
}

static void add_output(planner *p, const dg_array *array, int index) {
    dg_stream *stream = add_stream(p, array, index);
    stream->is_output = 1, stream->change = p->slots[index].change;
}

static int add_op(planner *p, const dg_chain_value *values, const dg_chain_value *value, const int *places) {
    static const dg_array computed = {.dtype = DG_FLOAT32};
    const dg_map_op *op = value->op;
    const dg_array *inputs[DG_MAX_OPERANDS - 1];
    slot added = {.op = op, .count = op->operands - 1};
    for (int i = 0; i < added.count; i++) inputs[i] = values[value->args[i]].input ?: &computed;
    added.lanes = dg_lanes_for(op, value->op_dtype, inputs);
    added.dtype = dg_operand_dtype(op->masks, added.lanes, 0);
    for (int i = 0; i < added.count; i++)
        added.args[i] = as_dtype(p, places[value->args[i]], dg_operand_dtype(op->masks, added.lanes, i + 1));
    return as_dtype(p, add_slot(p, added), value->dtype);
}

static int lane_count(dg_lanes lanes) {
    return (16 << dg_selected_isa) / dg_itemsize(dg_operand_dtype(0, lanes, 0));
}

static dg_chain_step step_of(const planner *p, int index) {
    const slot *own = &p->slots[index];
    dg_chain_step step = {.change = own->change, .from = p->slots[own->args[0]].dtype, .to = own->dtype};
    if (own->op) step.loop = own->op->loops[own->lanes], step.shift = __builtin_ctz(lane_count(own->lanes));
    for (; step.count <= own->count; step.count++) {
        const slot *operand =
            &p->slots[step.slots[step.count] = (short)(step.count ? own->args[step.count - 1] : index)];
        if (operand->change == own->change)
            step.strides[step.count] = dg_itemsize(operand->dtype) << step.shift;
    }
    return step;
}

/* A list of instructions in the making, and the step that will run it. */
typedef struct {
    dg_instruction list[DG_MAX_INSTRUCTIONS];
    int count, is_full;
    dg_chain_step step;
} routine;

/* One that is already there is not added again. */
static uint8_t add_instruction(routine *r, dg_instruction added) {
    for (int i = added.code == OP_CONSTANT ? 0 : r->count; i < r->count; i++)
        if (!memcmp(&r->list[i], &added, sizeof added)) return (uint8_t)i;
    if (r->count == DG_MAX_INSTRUCTIONS) return r->is_full = 1, 0;
    r->list[r->count] = added;
    return (uint8_t)r->count++;
}

static uint8_t add_access(routine *r, const planner *p, int code, int index, uint8_t stored) {
    if (r->step.count == DG_MAX_STEP_OPERANDS) return r->is_full = 1, 0;
    const slot *own = &p->slots[index];
    const int flags =
        (own->dtype == DG_BOOL) * DG_IS_BOOL | (own->change != DG_VARYING_VALUE) * DG_IS_UNIFORM;
    r->step.slots[r->step.count] = (short)index;
    const uint8_t result =
        add_instruction(r, (dg_instruction){(uint8_t)code, stored, (uint8_t)flags, 0, r->step.count++, 0});
    if (code == OP_STORE || own->dtype != DG_BOOL) return result;
    /* A byte that is not zero changes the low bits of 1.0. */
    const uint8_t one = add_instruction(r, (dg_instruction){.code = OP_CONSTANT, .constant = 1});
    const uint8_t marked = add_instruction(r, (dg_instruction){.code = OP_OR, .a = result, .b = one});
    return add_instruction(r, (dg_instruction){.code = OP_NOT_EQUAL, .a = marked, .b = one});
}

/* Adds the steps of the arithmetic slots in `run`: one emitted loop or, failing that, those of each half. */
static void add_run(planner *p, const int *run, int length) {
    if (length == 1) p->chain->steps[p->chain->step_count++] = step_of(p, run[0]);
    if (length <= 1) return;
    const dg_lanes lanes = p->slots[run[0]].lanes;
    routine r;
    r.count = r.is_full = 0;
    r.step = (dg_chain_step){.change = DG_VARYING_VALUE, .shift = __builtin_ctz(lane_count(lanes))};
    short results[p->chain->slot_count];
    memset(results, -1, sizeof results);
    for (int i = 0; i < length; i++) {
        const slot *own = &p->slots[run[i]];
        uint8_t places[DG_MAX_INSTRUCTIONS] = {0};
        for (int k = 0; k < own->op->instruction_count; k++) {
            dg_instruction in = own->op->instructions[k];
            if (in.code == OP_LOAD) {
                const int arg = own->args[in.operand];
                if (results[arg] < 0) results[arg] = add_access(&r, p, OP_LOAD, arg, 0);
                places[k] = (uint8_t)results[arg];
                continue;
            }
            const int arguments = dg_argument_count(in.code);
            in.a = arguments > 0 ? places[in.a] : 0, in.b = arguments > 1 ? places[in.b] : 0;
            in.c = arguments > 2 ? places[in.c] : 0;
            places[k] = add_instruction(&r, in);
        }
        results[run[i]] = places[own->op->instruction_count - 1];
        if (own->has_stream || own->last_use > run[length - 1])
            add_access(&r, p, OP_STORE, run[i], (uint8_t)results[run[i]]);
    }
    if (!r.is_full && (r.step.loop = dg_emit_loop(r.list, r.count, lanes))) {
        p->chain->steps[p->chain->step_count++] = r.step;
        return;
    }
    add_run(p, run, length / 2);
    add_run(p, run + length / 2, length - length / 2);
}

static void add_steps(planner *p) {
    int run[p->chain->slot_count], length = 0;
    for (int i = 0; i < p->chain->slot_count; i++) {
        const slot *own = &p->slots[i];
        if (!own->count) continue;
        const int is_arithmetic = own->op && own->op->instruction_count && own->lanes >= DG_LANES_FLOAT32;
        if (own->change == DG_VARYING_VALUE && length &&
            (!is_arithmetic || own->lanes != p->slots[run[0]].lanes))
            add_run(p, run, length), length = 0;
        if (own->change == DG_VARYING_VALUE && is_arithmetic) run[length++] = i;
        else p->chain->steps[p->chain->step_count++] = step_of(p, i);
    }
    add_run(p, run, length);
}

/* Values between steps share buffers, and those get numbers from 0 up. Any other slot gets -1. */
static int share_buffers(planner *p) {
    dg_chain *chain = p->chain;
    int busy_until[chain->slot_count], count = 0;
    for (int i = 0; i < chain->slot_count; i++) chain->buffers[i] = -1;
    for (int i = 0; i < chain->step_count; i++)
        for (int k = 0; k < chain->steps[i].count; k++) p->slots[chain->steps[i].slots[k]].last_use = i;
    for (int i = 0; i < chain->step_count; i++) {
        for (int k = 0; k < chain->steps[i].count; k++) {
            const int index = chain->steps[i].slots[k];
            const slot *own = &p->slots[index];
            if (own->has_stream || own->change != DG_VARYING_VALUE || chain->buffers[index] >= 0) continue;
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

static void lay_out_room(planner *p) {
    dg_chain *chain = p->chain;
    const int shared = share_buffers(p);
    int64_t widest = 1, bytes = 0, cost = 0;
    for (const slot *own = p->slots; own < p->slots + chain->slot_count; own++) {
        if (own->op) chain->padding = (int)most(chain->padding, lane_count(own->lanes));
        if (own->change != DG_VARYING_VALUE) continue;
        if (own->has_stream) bytes += dg_itemsize(own->dtype);
        else widest = most(widest, dg_itemsize(own->dtype));
        cost += own->op ? own->op->cost : 1;
    }
    chain->piece = piece_length(chain, most(bytes + shared * widest, 1));
    chain->grain = THREAD_WORK / (cost + 1);
    reserve(&chain->room, 1, chain->stream_count * (int64_t)sizeof(dg_stream_cursor) + chain->slot_count * 8);
    const int64_t pitch = odd_lines(chain->piece * widest);
    const size_t first = reserve(&chain->room, shared, pitch);
    for (int i = 0; i < chain->slot_count; i++) {
        const slot *own = &p->slots[i];
        const int64_t length =
            own->change != DG_VARYING_VALUE ? chain->padding : own->has_stream * chain->piece;
        if (chain->buffers[i] >= 0) chain->buffers[i] = (int)((int64_t)first + chain->buffers[i] * pitch);
        else
            chain->buffers[i] =
                (int)reserve(&chain->room, length > 0, odd_lines(length * dg_itemsize(own->dtype)));
    }
}

dg_chain *dg_plan_chain(const dg_chain_value *values, int count, int64_t numel, int is_consumed) {
    size_t bytes = 0;
    const int most_slots = count * SLOTS_PER_VALUE;
    reserve(&bytes, 1, sizeof(dg_chain));
    const size_t slots = reserve(&bytes, most_slots, sizeof(slot)),
                 buffers = reserve(&bytes, most_slots, sizeof(int));
    const size_t streams = reserve(&bytes, count + 1, sizeof(dg_stream));
    const size_t steps = reserve(&bytes, most_slots, sizeof(dg_chain_step));
    char *memory = malloc(bytes);
    if (!memory) return NULL;
    planner p = {(dg_chain *)memory, (slot *)(memory + slots)};
    *p.chain = (dg_chain){.numel = numel,
                          .padding = 1,
                          .buffers = (int *)(memory + buffers),
                          .streams = (dg_stream *)(memory + streams),
                          .steps = (dg_chain_step *)(memory + steps)};
    int places[count];
    for (int i = 0; i < count; i++) {
        const dg_chain_value *value = &values[i];
        const int is_result = is_consumed && i == count - 1;
        if (value->input) places[i] = add_input(&p, value->input);
        else if (value->op) places[i] = add_op(&p, values, value, places);
        /* Each output has a slot to itself. */
        else if (value->output || is_result) places[i] = add_cast(&p, places[value->args[0]], value->dtype);
        else places[i] = as_dtype(&p, places[value->args[0]], value->dtype);
        const dg_array result = {
            .numel = numel, .dtype = value->dtype, .rank = 1, .shape = {numel}, .strides = {1}};
        if (value->output) add_output(&p, value->output, places[i]);
        if (is_result)
            add_output(&p, &result, value->output ? add_cast(&p, places[i], value->dtype) : places[i]);
    }
    add_steps(&p);
    lay_out_room(&p);
    return p.chain;
}
