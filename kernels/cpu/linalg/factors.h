/* A factorisation or a solve for each matrix of a batch. */
#ifndef DG_FACTORS_H
#define DG_FACTORS_H

#include <float.h>
#include <stdatomic.h>

#include "linalg/batch.h"

#define ROLLED _Pragma("GCC unroll 1")

enum { DOUBLES = LANES(double) };

typedef struct {
    enum { LU, DETERMINANT, SOLVE, SUBSTITUTE, CHOLESKY, QR } method;
    const dg_array *x, *y;        /* with no y, SOLVE inverts */
    const dg_array *out, *second; /* the pivots, the logarithm of a determinant, or R */
    int upper, unit;              /* the triangle of SUBSTITUTE */
    int unchecked;                /* neither a NaN nor a zero on the diagonal is looked for */

    int rank;                     /* of the batch */
    int64_t rows, columns, width; /* of x, and the columns of a solution or of Q */
    int64_t count;
    atomic_int refused, out_of_memory;
} problem;

static inline dg_matrix matrix_of(const problem *p, const dg_array *x, int64_t item) {
    return matrix_at(x, p->out, p->rank, item);
}

static inline void set_element(const dg_array *out, int64_t index, double value) {
    if (out->dtype == DG_FLOAT32) ((float *)out->data)[index] = (float)value;
    else ((double *)out->data)[index] = value;
}

/* Writes `start` times the product of a diagonal. The exponent is kept apart where it might overflow. */
static void write_determinant(const problem *p, int64_t item, double start, const double *diagonal,
                              int64_t step) {
    double product = start, exponent = 0;
    for (int64_t i = 0; i < p->rows; i++) {
        double next = product * diagonal[i * step];
        if (!(fabs(next) > 0x1p-1000 && fabs(next) < 0x1p1000)) {
            int first = 0, second = 0;
            next = frexp(product, &first) * frexp(diagonal[i * step], &second);
            exponent += first + second;
        }
        product = next;
    }
    if (product == 0) product = 0; /* not -0 */
    if (p->second) {
        set_element(p->out, item, product > 0 ? 1 : product < 0 ? -1 : product);
        set_element(p->second, item, log(fabs(product)) + exponent * M_LN2);
    } else {
        set_element(p->out, item,
                    exponent ? ldexp(product, (int)fmax(fmin(exponent, 4096), -4096)) : product);
    }
}

/* The reflection I - tau v v' that takes a column to (beta, 0, 0, ...), with LAPACK's signs. Its v is 1, and
 * then `factor` times the rest of the column. `squares` sums that rest, and both apply after `scale`. */
typedef struct {
    vf64 beta, tau, factor;
} reflection;

DG_INLINE vf64 scale_for_squares(vf64 head, vf64 largest) {
    return 1 / v_max(v_max(v_abs(head), largest), v_splat(double, DBL_MIN));
}

DG_INLINE reflection reflection_of(vf64 head, vf64 largest, vf64 squares, vf64 scale) {
    const vf64 alpha = head * scale, beta = -v_copysign(v_sqrt(alpha * alpha + squares), alpha), zero = {0};
    const vi64 is_done = largest == 0;
    return (reflection){v_select(is_done, head, beta / scale), v_select(is_done, zero, (beta - alpha) / beta),
                        v_select(is_done, zero, 1 / (alpha - beta))};
}

#endif
