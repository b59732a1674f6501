/* Chooses the steps that compute a chain's slots. */
#ifndef DG_STEPS_H
#define DG_STEPS_H

#include "fusion/planner.h"

/* Whether an emitted loop can compute it. */
int dg_is_arithmetic(const dg_planner *p, int index);

/* Fails if a stream that goes by rows would be left to a loop that is not emitted. */
int dg_add_steps(dg_planner *p);

#endif
