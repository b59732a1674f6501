/* Small matrices, side by side: an element is a vector of doubles, with a lane for each matrix. */
#include "linalg/factors.h"

typedef struct {
    vf64 *at;
    int64_t row;
} stack;

#define ELEMENT(s, i, j) (s).at[(i) * (s).row + (j)]

/* Both a Cholesky factor and a triangle to substitute in are turned so that they are upper triangles. */
static inline dg_matrix turned(const problem *p, const dg_array *x, int64_t item) {
    dg_matrix m = matrix_of(p, x, item);
    if (p->method == CHOLESKY) return gemm_transposed(m);
    if (p->method != SUBSTITUTE || p->upper) return m;
    m = gemm_from(m, p->rows - 1, x == p->x ? p->rows - 1 : 0, dg_itemsize(x->dtype));
    return (dg_matrix){m.data, -m.row, x == p->x ? -m.column : m.column};
}

/* Lanes beyond the batch repeat its last matrix. */
static __attribute__((noinline)) void gather(const problem *p, stack to, const dg_array *x, int64_t first) {
    const char *starts[DOUBLES];
    dg_matrix m;
    ROLLED for (int lane = 0; lane < DOUBLES; lane++)
        starts[lane] = (m = turned(p, x, least(first + lane, p->count - 1))).data;
    const int64_t rows = rows_of(x), columns = columns_of(x), is_single = x->dtype == DG_FLOAT32;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0, at = i * m.row; j < columns; j++, at += m.column) {
            typedef float narrow __attribute__((vector_size(VEC_BYTES / 2)));
            narrow singles = {0};
            vf64 doubles = {0};
            if (is_single)
                for (int lane = 0; lane < DOUBLES; lane++) singles[lane] = ((const float *)starts[lane])[at];
            else
                for (int lane = 0; lane < DOUBLES; lane++) doubles[lane] = ((const double *)starts[lane])[at];
            ELEMENT(to, i, j) = is_single ? __builtin_convertvector(singles, vf64) : doubles;
        }
}

/* A lane in which `taint` is NaN gives only NaN. */
static __attribute__((noinline)) void scatter(const problem *p, const dg_array *out, stack from,
                                              int64_t first, vf64 taint) {
    const int64_t rows = rows_of(out), columns = columns_of(out), size = rows * columns;
    const int64_t lanes = least(p->count - first, DOUBLES);
    const dg_matrix m = turned(p, out, first);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0, at = i * m.row; j < columns; j++, at += m.column) {
            typedef float narrow __attribute__((vector_size(VEC_BYTES / 2)));
            const vf64 value = ELEMENT(from, i, j) - taint;
            const narrow singles = __builtin_convertvector(value, narrow);
            if (out->dtype == DG_FLOAT32)
                for (int lane = 0; lane < DOUBLES && lane < lanes; lane++)
                    ((float *)m.data)[at + lane * size] = singles[lane];
            else
                for (int lane = 0; lane < DOUBLES && lane < lanes; lane++)
                    ((double *)m.data)[at + lane * size] = value[lane];
        }
}

DG_INLINE void subtract_multiple(vf64 *to, vf64 factor, const vf64 *from, int64_t count) {
    for (int64_t j = 0; j < count; j++) to[j] = v_fma(-factor, from[j], to[j]);
}

static void set_identity(stack a, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) ELEMENT(a, i, j) = v_splat(double, i == j);
}

static void clear_below(stack a, int64_t rows, int64_t columns) {
    for (int64_t i = 1; i < rows; i++) memset(&ELEMENT(a, i, 0), 0, (size_t)least(i, columns) * sizeof(vf64));
}

/* LU with partial pivoting. Columns of `a` beyond those of x take part. Returns the sign of the exchanges. */
static vf64 eliminate_stack(const problem *p, stack a, int64_t first) {
    const int64_t rank = least(p->rows, p->columns);
    vf64 sign = v_splat(double, 1);
    for (int64_t k = 0; k < rank; k++) {
        vf64 *top = &ELEMENT(a, k, 0), largest = v_abs(top[k]);
        vi64 best = v_splat(int64_t, k);
        for (int64_t i = k + 1; i < p->rows; i++) {
            best = v_select(v_abs(ELEMENT(a, i, k)) > largest, v_splat(int64_t, i), best);
            largest = v_max_or_second(v_abs(ELEMENT(a, i, k)), largest);
        }
        for (int lane = 0; p->method == LU && lane < least(p->count - first, DOUBLES); lane++)
            ((int32_t *)p->second->data)[(first + lane) * rank + k] = (int32_t)best[lane] + 1;
        sign = v_select(best == k, sign, -sign);
        for (int64_t i = k + 1; i < p->rows; i++)
            for (int64_t j = v_any(best == i) ? p->method == LU ? 0 : k : a.row; j < a.row; j++) {
                const vf64 kept = top[j];
                top[j] = v_select(best == i, ELEMENT(a, i, j), kept);
                ELEMENT(a, i, j) = v_select(best == i, kept, ELEMENT(a, i, j));
            }
        const vf64 pivot = v_select(top[k] == 0, v_splat(double, 1), top[k]);
        for (int64_t i = k + 1; i < p->rows; i++)
            subtract_multiple(&ELEMENT(a, i, k + 1), ELEMENT(a, i, k) /= pivot, top + k + 1, a.row - k - 1);
    }
    return sign;
}

/* Returns the lanes that have a zero on the diagonal. */
static vi64 substitute_stack(const problem *p, stack a, stack b) {
    vi64 is_singular = {0};
    for (int64_t k = p->rows - 1; k >= 0; k--) {
        if (!p->unit) is_singular |= ELEMENT(a, k, k) == 0;
        for (int64_t j = 0; !p->unit && j < p->width; j++) ELEMENT(b, k, j) /= ELEMENT(a, k, k);
        for (int64_t i = k - 1; i >= 0; i--)
            subtract_multiple(&ELEMENT(b, i, 0), ELEMENT(a, i, k), &ELEMENT(b, k, 0), p->width);
    }
    return is_singular;
}

/* Returns the lanes that are not positive definite. */
static vi64 cholesky_stack(stack a, int64_t n) {
    vi64 is_definite = ~(vi64){0};
    for (int64_t k = 0; k < n; k++) {
        vf64 *top = &ELEMENT(a, k, 0);
        is_definite &= top[k] > 0;
        top[k] = v_sqrt(top[k]);
        for (int64_t j = k + 1; j < n; j++) top[j] /= top[k];
        for (int64_t i = k + 1; i < n; i++) subtract_multiple(&ELEMENT(a, i, i), top[i], top + i, n - i);
    }
    return ~is_definite;
}

/* Applies the reflection whose v is in column k of `a` to `count` columns of b, from row k down. */
static void reflect_stack(stack a, int64_t k, int64_t rows, vf64 tau, stack b, int64_t count, vf64 *dots) {
    for (int64_t j = 0; j < count; j++) dots[j] = tau * ELEMENT(b, k, j);
    for (int64_t i = k + 1; i < rows; i++)
        subtract_multiple(dots, -tau * ELEMENT(a, i, k), &ELEMENT(b, i, 0), count);
    for (int64_t j = 0; j < count; j++) ELEMENT(b, k, j) -= dots[j];
    for (int64_t i = k + 1; i < rows; i++)
        subtract_multiple(&ELEMENT(b, i, 0), ELEMENT(a, i, k), dots, count);
}

static void qr_stack(const problem *p, stack a, stack q) {
    const int64_t rows = p->rows, rank = least(rows, p->columns);
    vf64 *taus = &ELEMENT(a, rows, 0), *dots = taus + rank;
    for (int64_t k = 0; k < rank; k++) {
        vf64 largest = {0}, squares = {0};
        for (int64_t i = k + 1; i < rows; i++) largest = v_max_or_second(v_abs(ELEMENT(a, i, k)), largest);
        const vf64 scale = scale_for_squares(ELEMENT(a, k, k), largest);
        for (int64_t i = k + 1; i < rows; i++) {
            ELEMENT(a, i, k) *= scale;
            squares = v_fma(ELEMENT(a, i, k), ELEMENT(a, i, k), squares);
        }
        const reflection h = reflection_of(ELEMENT(a, k, k), largest, squares, scale);
        for (int64_t i = k + 1; i < rows; i++) ELEMENT(a, i, k) *= h.factor;
        ELEMENT(a, k, k) = h.beta;
        reflect_stack(a, k, rows, taus[k] = h.tau, (stack){a.at + k + 1, a.row}, p->columns - k - 1, dots);
    }
    for (int64_t k = rank - 1; k >= 0; k--)
        reflect_stack(a, k, rows, taus[k], (stack){q.at + k, q.row}, p->width - k, dots);
}

static void run_stacks(void *context, int64_t begin, int64_t end) {
    problem *p = context;
    const int64_t rows = p->rows, columns = p->columns, row = columns + p->width;
    const int is_triangle = p->method == SUBSTITUTE || p->method == CHOLESKY;
    const stack a = {dg_scratch(DG_SCRATCH_TASK, (size_t)((rows + 1) * row + 1) * sizeof(vf64)), row};
    if (!a.at) p->out_of_memory = 1;
    for (int64_t first = begin * DOUBLES; a.at && first < end * DOUBLES; first += DOUBLES) {
        const stack b = {a.at + columns, row};
        gather(p, a, p->x, first);
        if (p->y) gather(p, b, p->y, first);
        else set_identity(b, rows, p->width);
        vi64 is_finite = ~(vi64){0}, is_refused = {0};
        for (int64_t i = 0; !p->unchecked && i < rows; i++)
            for (int64_t j = is_triangle ? i + p->unit : 0; j < columns; j++)
                is_finite &= v_abs(ELEMENT(a, i, j)) < INFINITY;
        const vf64 taint = v_select(is_finite, v_splat(double, 0), v_splat(double, NAN));

        const vf64 sign = p->method <= SOLVE ? eliminate_stack(p, a, first) - taint : taint;
        if (p->method == SOLVE || p->method == SUBSTITUTE) is_refused = substitute_stack(p, a, b);
        if (p->method == CHOLESKY) is_refused = cholesky_stack(a, rows);
        if (p->method == QR) qr_stack(p, a, b);
        if (p->method >= CHOLESKY) clear_below(a, rows, columns);
        if (!p->unchecked && v_any(is_refused & is_finite)) p->refused = 1;

        if (p->method == QR) scatter(p, p->second, a, first, taint);
        if (p->method != DETERMINANT) scatter(p, p->out, p->width ? b : a, first, taint);
        else
            ROLLED for (int lane = 0; lane < least(p->count - first, DOUBLES); lane++)
                write_determinant(p, first + lane, sign[lane], (double *)a.at + lane, (row + 1) * DOUBLES);
    }
}
