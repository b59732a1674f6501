/* Makes machine code for a list of instructions. */
#ifndef DG_EMIT_H
#define DG_EMIT_H

#include "elementwise/map.h"

#define DG_MAX_INSTRUCTIONS 255

/* A loop on float32 or float64 lanes that ignores its steps. It is kept for the life of the process.
 * NULL if there is no emitter for this ISA, the registers do not suffice, or the system refuses to run
 * new code. The caller holds the GIL, which guards the cache. */
dg_loop dg_emit_loop(const dg_instruction *list, int count, dg_lanes lanes);

#endif
