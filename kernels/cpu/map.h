/* Elementwise work on arrays of any strides: the generated loops, and copies with casts. */
#ifndef DG_MAP_H
#define DG_MAP_H

#include "kernel.h"

#define DG_MAX_OPERANDS 6

typedef struct dg_map_op dg_map_op;

/* The loops generated from an op's body, for dg_selected_isa; NULL if the op has none. */
const dg_map_op *dg_find_map(const char *op);

/* out = op(inputs), where `dtype` is the promoted dtype of the inputs, and any real dtype that the op
 * is declared for. Inputs broadcast to out's shape. Each has that dtype, except operands declared
 * bool, and Python numbers, which come as float64 or int64 arrays of rank 0 and go straight to the
 * type that the loop computes in. `out` may be one of the inputs, but overlaps none otherwise. */
void dg_map(const dg_map_op *op, int dtype, const dg_array *out, const dg_array *const *inputs);

/* out = source, broadcast to out's shape and cast to out's dtype. They do not overlap. */
void dg_copy(const dg_array *out, const dg_array *source);

#endif
