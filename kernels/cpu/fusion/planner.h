/* What the two halves of planning share. */
#ifndef DG_PLANNER_H
#define DG_PLANNER_H

#include "fusion/chain.h"

/* A value in a type that a loop or the memory has: an input, a loop's result, or a cast. */
typedef struct {
    const dg_map_op *op;
    dg_stream *stream;
    dg_lanes lanes;
    dg_change change;
    int dtype;
    int count, args[DG_MAX_OPERANDS - 1];
    int last_use; /* the last slot that reads it; then the last step */
} dg_slot;

typedef struct {
    dg_chain *chain;
    dg_slot *slots;
} dg_planner;

static inline int dg_lane_count(dg_lanes lanes) {
    return (16 << dg_selected_isa) / dg_itemsize(dg_operand_dtype(0, lanes, 0));
}

#endif
