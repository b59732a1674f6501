/* Cuts broadcast, strided arrays into two-dimensional tiles. */
#ifndef DG_MAP_PLAN_H
#define DG_MAP_PLAN_H

#include "elementwise/map.h"

/* Operand 0 is the output. Axis 0 is the tiles' columns, axis 1 their rows, and the rest are outside. */
typedef struct {
    int operands, rank;
    int64_t shape[DG_MAX_RANK];
    int64_t steps[DG_MAX_RANK][DG_MAX_OPERANDS]; /* in bytes */
    int64_t tile[2];                             /* the most columns and rows in a tile */
    int64_t tiles;
    char *data[DG_MAX_OPERANDS];
    int dtypes[DG_MAX_OPERANDS];
} dg_plan;

/* `out` is not empty. A tile has at most `limit` elements; a tile that is part of one row has at most
 * `row_limit`. */
void dg_make_plan(dg_plan *plan, const dg_array *out, const dg_array *const *inputs, int input_count,
                  int64_t limit, int64_t row_limit);

/* Cuts the tiles again, to about `limit` elements, for work that needs no buffer of a tile's size. */
void dg_enlarge_tiles(dg_plan *plan, int64_t limit);

typedef struct {
    int64_t index[DG_MAX_RANK];
    char *data[DG_MAX_OPERANDS];
    int64_t columns, rows;
} dg_cursor;

/* Puts the cursor on the tile with this number. */
void dg_seek_tile(const dg_plan *plan, dg_cursor *cursor, int64_t number);

static inline void dg_measure_tile(const dg_plan *plan, dg_cursor *cursor) {
    const int64_t columns = plan->shape[0] - cursor->index[0], rows = plan->shape[1] - cursor->index[1];
    cursor->columns = columns < plan->tile[0] ? columns : plan->tile[0];
    cursor->rows = rows < plan->tile[1] ? rows : plan->tile[1];
}

static inline void dg_next_tile(const dg_plan *plan, dg_cursor *cursor) {
    for (int axis = 0; axis < plan->rank; axis++) {
        int64_t move = axis < 2 ? plan->tile[axis] : 1;
        if (cursor->index[axis] + move >= plan->shape[axis]) move = -cursor->index[axis];
        if (move == 0) continue;
        cursor->index[axis] += move;
        _Pragma("GCC unroll 1") for (int i = 0; i < plan->operands; i++)
            cursor->data[i] += move * plan->steps[axis][i];
        if (move > 0) break;
    }
    dg_measure_tile(plan, cursor);
}

#endif
