/* Direct sums for the results that Winograd's method cannot give accurately.
 *
 * Its rounding error is relative to a whole square, so it swamps a result that is far smaller than the
 * square's other values: one beside a huge fill, or one whose window holds only zeros. The last transform
 * finds such results, and each is summed again from its own terms. Where they are many, the direct kernel
 * takes over. Which results they are does not depend on the threads. */
#ifndef DG_WINOGRAD_REPAIR_H
#define DG_WINOGRAD_REPAIR_H

#include "conv/conv_problem.h"

/* Some of the source, and what multiplies it. Steps are in bytes. */
typedef struct {
    const char *source, *factors;
    int64_t counts[AXES], source_steps[AXES], factor_steps[AXES];
} dg_terms;

/* Along `axis`, factor i from `first` to `end` meets the source at i * apart + shift. Padding is left out. */
static inline void align_terms(dg_terms *terms, const conv_problem *p, int axis, int64_t first, int64_t end,
                               int64_t apart, int64_t shift, int64_t factor_step) {
    const dg_axis *a = &p->source.axes[axis];
    shift -= a->before;
    first = most(first, divide_up(-shift, apart));
    terms->counts[axis] = most(least(end, divide_up(a->size - shift, apart)) - first, 0);
    terms->source_steps[axis] = terms->counts[axis] > 1 ? apart * a->step : 0;
    terms->factor_steps[axis] = factor_step;
    if (!terms->counts[axis]) return;
    terms->source += (first * apart + shift) * a->step;
    terms->factors += first * factor_step;
}

/* Adds the terms to sums[lane] for each bit of `lanes`. The lanes' factors are `apart` bytes apart.
 * Returns the number of multiply-adds. */
int64_t dg_add_terms(const conv_problem *p, dg_terms terms, uint32_t lanes, int64_t apart, double *sums);

/* Takes the sizes of terms off `wanted`, until none of it is left. The factors lie `shift` bytes further on.
 * Returns the number of multiply-adds. */
int64_t dg_weigh_terms(const conv_problem *p, const dg_terms *terms, int64_t shift, double *wanted);

/* Writes those lanes of a vector. `bias` is a vector, or NULL. */
void dg_store_sums(const conv_problem *p, char *to, uint32_t lanes, const double *sums, const char *bias);

/* Counts multiply-adds into `spent`. Returns 0 once the direct kernel would be quicker than going on. */
static inline int repairs_pay(const conv_problem *p, atomic_llong *spent, int64_t work) {
    return (double)(*spent += work) < direct_work(p) / 8;
}

#endif
