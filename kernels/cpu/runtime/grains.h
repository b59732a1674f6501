/* Where work is too small for many threads, but not for two. */
#ifndef DG_GRAINS_H
#define DG_GRAINS_H

#include <stdint.h>

/* Calling threads costs more the more there are, so a second one repays this fraction of a grain. */
#define DG_PAIR_FRACTION 3

/* Whether the first worker has lately shared no cache with the caller. Moving operands to it then takes
 * longer than some tens of microseconds of work save. No result may depend on this. */
int dg_workers_are_far(void);

/* Whether a near worker is awake, or such jobs come often enough to repay waking one. */
int dg_has_ready_worker(void);

/* Whether to cut `count` items in two, if `grain` of them repay one of many threads. */
static inline int dg_suits_a_pair(int64_t count, int64_t grain) {
    return count < 2 * grain && count * DG_PAIR_FRACTION >= grain && dg_has_ready_worker();
}

static inline int64_t dg_pair_grain(int64_t count, int64_t grain) {
    return dg_suits_a_pair(count, grain) ? (count + 1) / 2 : grain;
}

#endif
