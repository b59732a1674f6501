/* An activation that another kernel applies to its sums while they are in the cache. It is the generated loop
 * of any elementwise op whose other operands are numbers. A kernel gets the address of one, as an integer. */
#ifndef DG_ACTIVATION_H
#define DG_ACTIVATION_H

#include <math.h>
#include <string.h>

#include "elementwise/map.h"

enum { DG_ACTIVATION_NUMBERS = 2 };

typedef struct {
    const dg_map_op *op; /* NULL for no activation */
    dg_loop loop;
    /* If it only limits values, a kernel may do that itself: min_or_second(high, max_or_second(low, x)). */
    int is_clamp;
    double low, high;
    union {
        float narrow[16];
        double wide[8];
    } numbers[DG_ACTIVATION_NUMBERS];
} dg_activation;

/* For float32 or float64. `op` may be NULL. Returns 0 if it cannot serve with `count` numbers. */
static inline int dg_prepare_activation(dg_activation *a, const dg_map_op *op, int dtype,
                                        const double *numbers, int count) {
    *a = (dg_activation){op, .is_clamp = 1, .low = -INFINITY, .high = INFINITY};
    if (!op) return !count;
    if (op->masks || op->operands != count + 2 || count > DG_ACTIVATION_NUMBERS) return 0;
    for (int i = 0; i < count; i++)
        for (int lane = 0; lane < 16; lane++) {
            if (dtype == DG_FLOAT32) a->numbers[i].narrow[lane] = (float)numbers[i];
            else a->numbers[i].wide[lane / 2] = numbers[i];
        }
    if (!strcmp(op->name, "relu")) a->low = 0;
    else if ((!strcmp(op->name, "clip") || !strcmp(op->name, "hardtanh")) && numbers[0] <= numbers[1])
        a->low = numbers[0], a->high = numbers[1];
    else a->is_clamp = 0;
    a->loop = op->loops[dtype == DG_FLOAT32 ? DG_LANES_FLOAT32 : DG_LANES_FLOAT64];
    return a->loop != NULL;
}

/* In place, on whole vectors that lie `step` bytes apart. */
static inline void dg_activate(const dg_activation *a, char *values, int64_t step, int64_t vectors) {
    char *const data[] = {values, values, (char *)&a->numbers[0], (char *)&a->numbers[1]};
    if (a->loop) a->loop(data, (const int64_t[]){step, step, 0, 0}, vectors);
}

#endif
