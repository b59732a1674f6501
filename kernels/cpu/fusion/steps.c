#include "fusion/steps.h"

#include <string.h>

#include "fusion/emit.h"

#define BITS(integer) ((integer) * 0x1p-149) /* the float with those bits */

typedef struct {
    int count;
    const dg_instruction *list;
    dg_lanes lanes;
} body;

#define BODY(lanes, ...)                                                                  \
    do {                                                                                  \
        static const dg_instruction list[] = {{.code = OP_LOAD}, __VA_ARGS__};            \
        return (body){sizeof list / sizeof *list, list, lanes};                           \
    } while (0)

/* Whether a value is a widened bfloat16, or a number that is not NaN. */
static int has_no_long_nan(const dg_planner *p, const dg_slot *own) {
    if (own->op || !own->count) return 0;
    const dg_slot *source = &p->slots[own->args[0]];
    if (source->count || source->change != DG_CONSTANT_VALUE) return source->dtype == DG_BFLOAT16;
    return source->dtype == DG_INT64 ||
           (source->dtype == DG_FLOAT64 && !__builtin_isnan(*(const double *)source->stream->data));
}

/* Arithmetic on such values gives quiet NaNs whose low half is zero, which rounding leaves alone. */
static int gives_short_nans(const dg_planner *p, const dg_slot *own) {
    const int count = own->op ? own->op->instruction_count : 0;
    int is_so = count && own->op->instructions[count - 1].code <= OP_DIVIDE;
    for (int i = 0; i < count; i++) {
        const int code = own->op->instructions[i].code;
        is_so &= code <= OP_DIVIDE || code == OP_LOAD || code == OP_CONSTANT;
    }
    for (int i = 0; i < own->count; i++) is_so &= has_no_long_nan(p, &p->slots[own->args[i]]);
    return is_so;
}

#define TO_NEAREST_EVEN                                                                      \
    {.code = OP_HIGH_HALF}, {.code = OP_CONSTANT, .constant = BITS(1)},                      \
        {.code = OP_AND, .a = 1, .b = 2}, {.code = OP_CONSTANT, .constant = BITS(0x7fff)},   \
        {.code = OP_ADD_INTEGERS, .b = 4}, {.code = OP_ADD_INTEGERS, .a = 5, .b = 3},        \
        {.code = OP_CONSTANT, .constant = BITS(0xffff)}

/* In registers, a half type is a float32 that has been rounded. */
static body cast_body(const dg_planner *p, const dg_slot *source, int to) {
    const int from = source->dtype;
    const dg_lanes lanes = to == DG_FLOAT64 ? DG_LANES_FLOAT64 : DG_LANES_FLOAT32;
    if (to == DG_FLOAT32 || to == DG_FLOAT64) {
        if (from == to || (to == DG_FLOAT32 && dg_is_half(from))) BODY(lanes);
        if (from == DG_BOOL) BODY(lanes, {.code = OP_CONSTANT, .constant = 1}, {.code = OP_AND, .b = 1});
    }
    if (from == DG_FLOAT32 && to == DG_FLOAT16) BODY(lanes, {.code = OP_ROUND_TO_FLOAT16});
    if (from == DG_FLOAT32 && to == DG_BFLOAT16) { /* as dg_float_to_bfloat16 does */
        if (gives_short_nans(p, source)) BODY(lanes, TO_NEAREST_EVEN, {.code = OP_AND_NOT, .a = 7, .b = 6});
        BODY(lanes, TO_NEAREST_EVEN, {.code = OP_CONSTANT, .constant = BITS(0x400000)},
             {.code = OP_OR, .b = 8}, {.code = OP_NOT_EQUAL}, {.code = OP_SELECT, .a = 10, .b = 9, .c = 6},
             {.code = OP_AND_NOT, .a = 7, .b = 11});
    }
    return (body){0};
}

static body body_of(const dg_planner *p, int index) {
    const dg_slot *own = &p->slots[index];
    if (own->op) return (body){own->op->instruction_count, own->op->instructions, own->lanes};
    return own->count ? cast_body(p, &p->slots[own->args[0]], own->dtype) : (body){0};
}

int dg_is_arithmetic(const dg_planner *p, int index) {
    const dg_slot *own = &p->slots[index];
    const body found = body_of(p, index);
    return found.count && found.lanes >= DG_LANES_FLOAT32 && own->change == DG_VARYING_VALUE &&
           dg_can_emit() && (!own->stream || dg_can_store(own->dtype));
}

static int goes_by_rows(const dg_slot *slot) { return slot->stream && slot->stream->goes_by_rows; }

/* The op's own loop, or a cast. */
static int add_plain_step(dg_planner *p, int index) {
    const dg_slot *own = &p->slots[index];
    dg_chain_step *step = &p->chain->steps[p->chain->step_count++];
    *step = (dg_chain_step){.change = own->change, .from = p->slots[own->args[0]].dtype, .to = own->dtype};
    if (own->op)
        step->loop = own->op->loops[own->lanes], step->shift = __builtin_ctz(dg_lane_count(own->lanes));
    for (; step->count <= own->count; step->count++) {
        step->slots[step->count] = (short)(step->count ? own->args[step->count - 1] : index);
        const dg_slot *operand = &p->slots[step->slots[step->count]];
        if (operand->change == own->change)
            step->strides[step->count] = dg_itemsize(operand->dtype) << step->shift;
        if (goes_by_rows(operand)) return 0;
    }
    return 1;
}

/* A list of instructions in the making, and the step that will run it. */
typedef struct {
    dg_instruction list[DG_MAX_INSTRUCTIONS];
    int count, is_full;
    dg_chain_step step;
} routine;

/* A constant that is already there is not added again. */
static uint8_t add_instruction(routine *r, dg_instruction added) {
    for (int i = added.code == OP_CONSTANT ? 0 : r->count; i < r->count; i++)
        if (!memcmp(&r->list[i], &added, sizeof added)) return (uint8_t)i;
    if (r->count == DG_MAX_INSTRUCTIONS) return r->is_full = 1, 0;
    r->list[r->count] = added;
    return (uint8_t)r->count++;
}

static uint8_t add_access(routine *r, const dg_planner *p, uint8_t code, int index, uint8_t stored) {
    if (r->step.count == DG_MAX_STEP_OPERANDS) return r->is_full = 1, 0;
    const dg_slot *own = &p->slots[index];
    const int operand = r->step.count++, by_rows = goes_by_rows(own);
    const uint8_t access = own->change != DG_VARYING_VALUE    ? DG_ONE_VECTOR
                           : by_rows && !own->stream->steps[0] ? DG_ONE_PER_ROW
                                                               : DG_DENSE;
    r->step.slots[operand] = (short)index;
    r->step.strides[operand] = by_rows ? own->stream->steps[1] : p->chain->row * dg_itemsize(own->dtype);
    r->step.by_rows |= by_rows;
    const uint8_t result =
        add_instruction(r, (dg_instruction){code, stored, access, (uint8_t)own->dtype, operand, 0});
    if (code == OP_STORE || own->dtype != DG_BOOL) return result;
    /* A byte that is not zero changes the low bits of 1.0. */
    const uint8_t one = add_instruction(r, (dg_instruction){.code = OP_CONSTANT, .constant = 1});
    const uint8_t marked = add_instruction(r, (dg_instruction){.code = OP_OR, .a = result, .b = one});
    return add_instruction(r, (dg_instruction){.code = OP_NOT_EQUAL, .a = marked, .b = one});
}

static int add_emitted_step(dg_planner *p, const int *run, int length) {
    const dg_lanes lanes = body_of(p, run[0]).lanes;
    routine r;
    r.count = r.is_full = 0;
    r.step = (dg_chain_step){.change = DG_VARYING_VALUE, .shift = __builtin_ctz(dg_lane_count(lanes))};
    short results[p->chain->slot_count];
    memset(results, -1, sizeof results);
    for (int i = 0; i < length; i++) {
        const dg_slot *own = &p->slots[run[i]];
        const body added = body_of(p, run[i]);
        uint8_t places[added.count];
        for (int k = 0; k < added.count; k++) {
            dg_instruction in = added.list[k];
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
        results[run[i]] = places[added.count - 1];
        if (own->stream || own->last_use > run[length - 1])
            add_access(&r, p, OP_STORE, run[i], (uint8_t)results[run[i]]);
    }
    if (r.is_full || !(r.step.emitted = dg_emit_loop(r.list, r.count, lanes))) return 0;
    p->chain->steps[p->chain->step_count++] = r.step;
    p->chain->padding = (int)most(p->chain->padding, dg_lane_count(lanes));
    return 1;
}

/* For arithmetic slots: one emitted loop or, failing that, the steps of each half. */
static int add_run(dg_planner *p, const int *run, int length) {
    if (length == 0 || ((length > 1 || p->chain->row) && add_emitted_step(p, run, length))) return 1;
    if (length == 1) return add_plain_step(p, run[0]);
    return add_run(p, run, length / 2) && add_run(p, run + length / 2, length - length / 2);
}

int dg_add_steps(dg_planner *p) {
    int run[p->chain->slot_count], length = 0;
    for (int i = 0; i < p->chain->slot_count; i++) {
        if (!p->slots[i].count) continue;
        const int is_arithmetic = dg_is_arithmetic(p, i);
        if (p->slots[i].change == DG_VARYING_VALUE && length &&
            !(is_arithmetic && body_of(p, i).lanes == body_of(p, run[0]).lanes)) {
            if (!add_run(p, run, length)) return 0;
            length = 0;
        }
        if (is_arithmetic) run[length++] = i;
        else if (!add_plain_step(p, i)) return 0;
    }
    return add_run(p, run, length);
}
