/* Distances between rows, summed over their differences: that is as fast as a matrix product in float64,
 * and nothing cancels. A tile is ROWS rows of x by one vector. */
#ifndef DG_DISTANCES_H
#define DG_DISTANCES_H

#include <stdatomic.h>

#include "linalg/batch.h"

#define EACH_ROW _Pragma("GCC unroll 8") for (int r = 0; r < ROWS; r++)

enum {
    ROWS = 8,
    RUN = 64,             /* terms that are added one after another */
    THREAD_WORK = 1 << 14 /* vector terms that repay a thread */
};

typedef struct {
    const dg_array *out, *x, *y, *weights;
    int is_euclidean; /* or else p is 1 */
    atomic_int out_of_memory;
} pairs;

static inline dg_matrix matrix_of(const pairs *job, const dg_array *x, int64_t item) {
    return matrix_at(x, job->out, job->out->rank - 2, item);
}

#endif
