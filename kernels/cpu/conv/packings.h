/* The forms into which kernels have packed one constant weight. Each is made at its first use, since only
 * the input's shape tells which is needed. Threads may share them. */
#ifndef DG_PACKINGS_H
#define DG_PACKINGS_H

#include <stdatomic.h>
#include <stdlib.h>

#include "../../core/allocator.h"

enum { DG_PACKINGS = 4 };

typedef struct {
    _Atomic(char *) forms[DG_PACKINGS];
} dg_packings;

/* Keeps a finished form, from dg_host_block, unless another thread was sooner. Gives the one that is kept. */
static inline char *dg_keep_packing(dg_packings *packings, int form, char *memory) {
    char *kept = NULL;
    if (atomic_compare_exchange_strong(&packings->forms[form], &kept, memory)) return memory;
    free(memory);
    return kept;
}

static inline void dg_free_packings(dg_packings *packings) {
    for (int form = 0; form < DG_PACKINGS; form++) free(packings->forms[form]);
}

#endif
