/* Makes machine code for a list of instructions. */
#ifndef DG_EMIT_H
#define DG_EMIT_H

#include "fusion/chain.h"

#define DG_MAX_INSTRUCTIONS 255

static inline int dg_can_emit(void) { return dg_selected_isa >= DG_ISA_AVX2; }
static inline int dg_can_store(int dtype) {
    return dg_selected_isa == DG_ISA_AVX512 || (dtype != DG_BOOL && dtype != DG_BFLOAT16);
}

/* A loop on float32 or float64 lanes, which is kept for the life of the process. NULL if the registers do not
 * suffice, a dtype cannot be stored, or the system refuses to run new code. The caller holds the GIL, which
 * guards the cache. */
dg_emitted_loop dg_emit_loop(const dg_instruction *list, int count, dg_lanes lanes);

#endif
