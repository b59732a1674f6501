/* The mean and the variance, as the norms compute them. */
#ifndef DG_MOMENTS_H
#define DG_MOMENTS_H

#include "norm/widening.h"
#include "simd/rows.h"

/* Columns are summed over chunks of this many rows, and then pairwise. Only the shape decides it. */
static inline int64_t rows_per_chunk(int64_t rows, int64_t width) {
    return least(most(part_count(rows, 8), grain_for(width)), 32);
}

/* Of terms t, and of t (x - shift). With x - shift as the terms, these give the mean and the variance. */
typedef struct {
    double plain, weighted;
} sum_pair;

typedef struct {
    double rest; /* the mean less the shift */
    double variance;
} moments;

static inline moments moments_of(sum_pair sums, double inverse_count) {
    double rest = sums.plain * inverse_count, variance = sums.weighted * inverse_count - rest * rest;
    return (moments){rest, variance < 0 ? 0 : variance};
}

/* Note [Shifted moments]. One pass with no shift gives the variance to within a bit, if the mean is no larger
 * than the deviation. Otherwise the subtraction cancels, and a second pass is shifted by that mean. */
static inline int needs_shift(moments m) { return !(m.rest * m.rest <= m.variance && m.variance < INFINITY); }

#endif
