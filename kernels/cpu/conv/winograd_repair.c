/* See winograd_repair.h. */
#include "conv/winograd_repair.h"

#include <math.h>

#define EACH(index, axis) for (int64_t index = 0; index < t->counts[axis]; index++)
#define RUN_OF(data, steps) (data + i * steps[0] + j * steps[1] + k * steps[2])

/* Sets `is_zero` if all of the source is. */
#define SUM_TERMS(name, T, absolute)                                                                   \
    static double name(const dg_terms *t, const char *factors, int *is_zero) {                         \
        const int64_t a_step = t->source_steps[3], b_step = t->factor_steps[3];                        \
        double sum = 0, size = 0;                                                                      \
        EACH(i, 0) EACH(j, 1) EACH(k, 2) {                                                             \
            const char *a = RUN_OF(t->source, t->source_steps), *b = RUN_OF(factors, t->factor_steps); \
            T even = 0, odd = 0, sizes = 0;                                                            \
            int64_t left = t->counts[3];                                                               \
            for (; left > 1; left -= 2, a += 2 * a_step, b += 2 * b_step) {                            \
                const T first = *(const T *)a, second = *(const T *)(a + a_step);                      \
                even += first * *(const T *)b;                                                         \
                odd += second * *(const T *)(b + b_step);                                              \
                sizes += absolute(first) + absolute(second);                                           \
            }                                                                                          \
            if (left) even += *(const T *)a * *(const T *)b, sizes += absolute(*(const T *)a);         \
            sum += even + odd, size += sizes;                                                          \
        }                                                                                              \
        *is_zero = size == 0;                                                                          \
        return sum;                                                                                    \
    }
SUM_TERMS(sum_f32, float, fabsf)
SUM_TERMS(sum_f64, double, fabs)

#define WEIGH_TERMS(name, T)                                                                           \
    static int64_t name(const dg_terms *t, const char *factors, double *wanted) {                      \
        int64_t work = 0;                                                                              \
        double left = *wanted;                                                                         \
        EACH(i, 0) EACH(j, 1) EACH(k, 2) {                                                             \
            const char *a = RUN_OF(t->source, t->source_steps), *b = RUN_OF(factors, t->factor_steps); \
            EACH(l, 3) left -= fabs(*(const T *)(a + l * t->source_steps[3]) *                         \
                                    *(const T *)(b + l * t->factor_steps[3]));                         \
            work += t->counts[3];                                                                      \
            if ((*wanted = left) <= 0) return work;                                                    \
        }                                                                                              \
        return work;                                                                                   \
    }
WEIGH_TERMS(weigh_f32, float)
WEIGH_TERMS(weigh_f64, double)

int64_t dg_weigh_terms(const conv_problem *p, const dg_terms *terms, int64_t shift, double *wanted) {
    return (p->loops->item == sizeof(float) ? weigh_f32 : weigh_f64)(terms, terms->factors + shift, wanted);
}

static void move_last(int64_t *values, int axis) {
    const int64_t value = values[axis];
    values[axis] = values[AXES - 1];
    values[AXES - 1] = value;
}

int64_t dg_add_terms(const conv_problem *p, dg_terms terms, uint32_t lanes, int64_t apart, double *sums) {
    int64_t count = 1, work = 0;
    for (int axis = 0; axis < AXES; axis++) count *= terms.counts[axis];
    /* A window's rows are too short for the inner loop, so it runs over the channels. */
    if (terms.counts[WIDTH] <= 3) {
        move_last(terms.counts, BATCH);
        move_last(terms.source_steps, BATCH);
        move_last(terms.factor_steps, BATCH);
    }
    /* A source of zeros adds nothing to the other lanes either. */
    for (int is_zero = 0; lanes && !is_zero; lanes &= lanes - 1, work += count) {
        const int lane = __builtin_ctz(lanes);
        const char *factors = terms.factors + lane * apart;
        sums[lane] += (p->loops->item == sizeof(float) ? sum_f32 : sum_f64)(&terms, factors, &is_zero);
    }
    return work;
}

void dg_store_sums(const conv_problem *p, char *to, uint32_t lanes, const double *sums, const char *bias) {
    for (; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        if (p->loops->item == sizeof(float))
            ((float *)to)[lane] = (float)(sums[lane] + (bias ? ((const float *)bias)[lane] : 0));
        else ((double *)to)[lane] = sums[lane] + (bias ? ((const double *)bias)[lane] : 0);
    }
}
