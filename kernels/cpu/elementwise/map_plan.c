#include "elementwise/map_plan.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONG_ROW = 256,   /* from here on, a tile of one row spreads its fixed cost well enough */
    SMALL_PLANE = 64, /* below this, the two inner axes do not */
    SQUARE_SIDE = 32, /* of a tile that is read across its rows */
    WIDEST_VECTOR = 64, /* in elements */
};

static void swap_axes(dg_plan *plan, int a, int b) {
    int64_t size = plan->shape[a], steps[DG_MAX_OPERANDS];
    plan->shape[a] = plan->shape[b];
    plan->shape[b] = size;
    memcpy(steps, plan->steps[a], sizeof steps);
    memmove(plan->steps[a], plan->steps[b], sizeof steps);
    memcpy(plan->steps[b], steps, sizeof steps);
}

/* Lists the axes longer than 1, in the order of the output's memory. */
static void collect_axes(dg_plan *plan, const dg_array *out, const dg_array *const *inputs) {
    plan->rank = 0;
    for (int back = 1; back <= out->rank; back++) {
        if (out->shape[out->rank - back] == 1) continue;
        int axis = plan->rank++;
        plan->shape[axis] = out->shape[out->rank - back];
        for (int i = 0; i < plan->operands; i++) {
            const dg_array *array = i ? inputs[i - 1] : out;
            const int own = array->rank - back;
            plan->steps[axis][i] =
                own < 0 || array->shape[own] == 1 ? 0 : array->strides[own] * dg_itemsize(array->dtype);
        }
        for (; axis > 0 && llabs(plan->steps[axis][0]) < llabs(plan->steps[axis - 1][0]); axis--)
            swap_axes(plan, axis, axis - 1);
    }
}

/* Joins neighbouring axes that every operand walks as one, and pads the rank to 2. */
static void coalesce(dg_plan *plan) {
    int kept = plan->rank > 0;
    for (int axis = 1; axis < plan->rank; axis++) {
        int joins = 1;
        for (int i = 0; i < plan->operands && joins; i++)
            joins = plan->steps[axis][i] == plan->steps[kept - 1][i] * plan->shape[kept - 1];
        if (joins) plan->shape[kept - 1] *= plan->shape[axis];
        else if (kept++ != axis) swap_axes(plan, kept - 1, axis);
    }
    for (; kept < 2; kept++) {
        plan->shape[kept] = 1;
        memset(plan->steps[kept], 0, sizeof plan->steps[kept]);
    }
    plan->rank = kept;
}

/* The axis along which some input is dense although it is scattered along the columns, or 0. */
static int transposed_axis(const dg_plan *plan) {
    for (int i = 1; i < plan->operands; i++) {
        const int size = dg_itemsize(plan->dtypes[i]);
        if (llabs(plan->steps[0][i]) <= size) continue;
        for (int axis = 1; axis < plan->rank; axis++)
            if (llabs(plan->steps[axis][i]) == size) return axis;
    }
    return 0;
}

static void choose_tiles(dg_plan *plan, int64_t limit, int64_t row_limit) {
    const int transposed = transposed_axis(plan);
    if (transposed > 1) swap_axes(plan, 1, transposed);
    if (plan->shape[0] * plan->shape[1] < (transposed ? SMALL_PLANE / 4 : SMALL_PLANE))
        for (int axis = 2; axis < plan->rank; axis++)
            if (plan->shape[axis] > 2 * plan->shape[1]) swap_axes(plan, 1, axis);
    if (transposed) {
        const int64_t rows = least(plan->shape[1], SQUARE_SIDE);
        plan->tile[0] = least(plan->shape[0], (limit / rows) & ~(int64_t)15);
    } else if (plan->shape[0] >= LONG_ROW) {
        plan->tile[0] = least(plan->shape[0], row_limit);
        plan->tile[1] = 1;
        return;
    } else {
        plan->tile[0] = plan->shape[0];
    }
    plan->tile[1] = plan->tile[0] * plan->shape[1] <= limit ? plan->shape[1] : limit / plan->tile[0];
}

static void count_tiles(dg_plan *plan) {
    plan->tiles = part_count(plan->shape[0], plan->tile[0]) * part_count(plan->shape[1], plan->tile[1]);
    for (int axis = 2; axis < plan->rank; axis++) plan->tiles *= plan->shape[axis];
}

void dg_make_plan(dg_plan *plan, const dg_array *out, const dg_array *const *inputs, int input_count,
                  int64_t limit, int64_t row_limit) {
    plan->operands = input_count + 1;
    for (int i = 0; i < plan->operands; i++) {
        const dg_array *array = i ? inputs[i - 1] : out;
        plan->data[i] = array->data;
        plan->dtypes[i] = array->dtype;
    }
    collect_axes(plan, out, inputs);
    coalesce(plan);
    choose_tiles(plan, limit, row_limit);
    count_tiles(plan);
}

void dg_enlarge_tiles(dg_plan *plan, int64_t limit) {
    const int64_t rows = transposed_axis(plan) ? least(plan->shape[1], WIDEST_VECTOR) : 1;
    plan->tile[0] = least(plan->shape[0], (limit / rows) & -WIDEST_VECTOR);
    plan->tile[1] = least(plan->shape[1], limit / plan->tile[0]);
    if (plan->tile[1] < plan->shape[1] && plan->tile[1] > WIDEST_VECTOR) plan->tile[1] &= -WIDEST_VECTOR;
    count_tiles(plan);
}

void dg_seek_tile(const dg_plan *plan, dg_cursor *cursor, int64_t number) {
    memcpy(cursor->data, plan->data, sizeof cursor->data);
    for (int axis = 0; axis < plan->rank; axis++) {
        cursor->index[axis] = 0;
        if (number == 0) continue;
        const int64_t span = axis < 2 ? plan->tile[axis] : 1, count = part_count(plan->shape[axis], span);
        cursor->index[axis] = number % count * span;
        number /= count;
        for (int i = 0; i < plan->operands; i++)
            cursor->data[i] += cursor->index[axis] * plan->steps[axis][i];
    }
    dg_measure_tile(plan, cursor);
}
