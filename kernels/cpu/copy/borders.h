/* The walk that padding and its gradient share. */
#ifndef DG_BORDERS_H
#define DG_BORDERS_H

#include "elementwise/patch.h"

typedef void (*dg_pair_function)(const dg_patch *padded, const dg_patch *plain, int64_t rows,
                                 int64_t columns);

/* Covers `padded` with patches, and calls `function` with each and the patch of `plain` that it shows. Both
 * arrays are contiguous. `settings` points at the axes, the amounts and the mode. If the function `sums`
 * into `plain`, that is cleared first, and no two threads share an element of it. */
void dg_walk_borders(const dg_array *padded, const dg_array *plain, const dg_arg *settings,
                     dg_pair_function function, int sums);

#endif
