/* Training only. The gradients of put_along, from one walk backwards: the last value written to a place takes
 * that place's gradient, and leaves zero for the others. */
#include "index/walk.h"

PLAIN_MOVER(claim_16, uint16_t, (*from = *to, *to = 0))
PLAIN_MOVER(claim_32, uint32_t, (*from = *to, *to = 0))
PLAIN_MOVER(claim_64, uint64_t, (*from = *to, *to = 0))

static dg_status put_along_grad(const dg_arg *args) {
    const int item = dg_itemsize(args[0].array->dtype);
    const dg_mover claim = item == 2 ? claim_16 : item == 4 ? claim_32 : claim_64;
    return dg_run_walk(&(dg_walk){args[0].array, args[3].array, args[1].array, (int)args[4].integer, false,
                                  DG_WRITES_BACKWARDS, locate, claim});
}

DG_KERNEL("put_along_grad", "tt_ti", DG_HALVES | DG_WIDE_FLOATS, put_along_grad)
