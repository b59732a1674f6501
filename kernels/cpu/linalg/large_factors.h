/* Large matrices, one at a time. Each is factorised in a copy of doubles whose rows are whole vectors.
 * Its columns are halved down to a panel one vector wide, and matrix products do the rest. */
#include "linalg/substitution.h"

enum { CHOLESKY_LEAF = 16, REFLECTIONS = 64 /* that are applied at once */ };

#define AT(a, i, j) ((double *)(a).data)[(i) * (a).row + (j)]
#define VECTOR_AT(a, i, j) (*(vf64 *)&AT(a, i, j))

static inline dg_matrix from(dg_matrix a, int64_t i, int64_t j) { return gemm_from(a, i, j, sizeof(double)); }
static inline int64_t half_of(int64_t count) { return divide_up(count / 2, DOUBLES) * DOUBLES; }

static void eliminate_panel(dg_matrix a, int64_t rows, int64_t first, int64_t end, int32_t *pivots) {
    const vf64 columns = v_iota(double) + (double)first;
    for (int64_t k = first; k < end; k++) {
        int64_t best = k;
        double largest = fabs(AT(a, k, k));
        for (int64_t i = k + 1; i < rows; i++)
            if (__builtin_expect(fabs(AT(a, i, k)) > largest, 0)) largest = fabs(AT(a, best = i, k));
        pivots[k] = (int32_t)best + 1;
        exchange_rows(a, k, best);
        const vf64 top = VECTOR_AT(a, k, first);
        const vi64 is_later = (columns > (double)k) & (columns < (double)end), is_own = columns == (double)k;
        const double pivot = largest == 0 ? 1 : AT(a, k, k);
        for (int64_t i = k + 1; i < rows; i++) {
            const vf64 factor = v_splat(double, AT(a, i, k) / pivot), row = VECTOR_AT(a, i, first);
            VECTOR_AT(a, i, first) =
                v_select(is_later, v_fma(-factor, top, row), v_select(is_own, factor, row));
        }
    }
}

/* Eliminates columns [first, end), and brings those up to `last` up to date. */
static __attribute__((noinline)) void eliminate(problem *p, dg_matrix a, int64_t first, int64_t end,
                                                int64_t last, int32_t *pivots) {
    if (end - first <= DOUBLES) {
        eliminate_panel(a, p->rows, first, end, pivots);
    } else {
        const int64_t middle = first + half_of(end - first);
        eliminate(p, a, first, middle, end, pivots);
        eliminate(p, a, middle, end, end, pivots);
    }
    if (last == end) return;
    solve_in_place(p, (triangle){from(a, first, first), 0, 1}, from(a, first, end), end - first, last - end);
    multiply(p, DG_FLOAT64, SUBTRACT, from(a, end, end), from(a, end, first), from(a, first, end),
             p->rows - end, last - end, end - first);
}

/* Works in the lower triangle. Returns whether the matrix is positive definite. */
static __attribute__((noinline)) int cholesky(problem *p, dg_matrix a, int64_t n) {
    if (n > CHOLESKY_LEAF) {
        const int64_t half = half_of(n), rest = n - half;
        const dg_matrix below = from(a, half, 0);
        if (!cholesky(p, a, half)) return 0;
        solve_in_place(p, (triangle){a, 0, 0}, gemm_transposed(below), half, rest);
        multiply(p, DG_FLOAT64, SUBTRACT_LOWER, from(a, half, half), below, gemm_transposed(below), rest,
                 rest, half);
        return cholesky(p, from(a, half, half), rest);
    }
    for (int64_t j = 0; j < n; j++)
        for (int64_t i = j; i < n; i++) {
            double rest = AT(a, i, j);
            ROLLED for (int64_t k = 0; k < j; k++) rest = s_fma(-AT(a, i, k), AT(a, j, k), rest);
            if (i == j && !(rest > 0)) return 0;
            AT(a, i, j) = i == j ? sqrt(rest) : rest / AT(a, j, j);
        }
    return 1;
}

/* Householder's QR. The v of each reflection is a column of `v`, which starts as zeros. */
typedef struct {
    problem *owner;
    dg_matrix v, gram, weights;
    double *taus;
} reflections;

/* Applies reflections [first, end) to the rows of b from `first` on, in that order or backwards. What each
 * takes off depends on those before it, through a triangle of the vectors' products. */
static void reflect(const reflections *h, int64_t first, int64_t end, int backwards, dg_matrix b,
                    int64_t width) {
    const int64_t count = end - first, rows = h->owner->rows - first;
    const dg_matrix v = from(h->v, first, first);
    multiply(h->owner, DG_FLOAT64, ASSIGN, h->gram, gemm_transposed(v), v, count, count, rows);
    ROLLED for (int64_t k = 0; k < count; k++) AT(h->gram, k, k) = 1 / h->taus[first + k];
    multiply(h->owner, DG_FLOAT64, ASSIGN, h->weights, gemm_transposed(v), b, count, width, rows);
    solve_in_place(h->owner, (triangle){h->gram, backwards, 0}, h->weights, count, width);
    multiply(h->owner, DG_FLOAT64, SUBTRACT, b, v, h->weights, rows, width, count);
}

static void reduce_panel(const reflections *h, dg_matrix a, int64_t first, int64_t end) {
    const int64_t rows = h->owner->rows;
    const vf64 columns = v_iota(double) + (double)first;
    for (int64_t k = first; k < end; k++) {
        vf64 sizes = {0}, dots = {0};
        for (int64_t i = k + 1; i < rows; i++) sizes = v_max_or_second(v_abs(VECTOR_AT(a, i, first)), sizes);
        const vf64 head = v_splat(double, AT(a, k, k)), largest = v_splat(double, sizes[k - first]);
        const vf64 scale = scale_for_squares(head, largest);
        double squares = 0;
        for (int64_t i = k + 1; i < rows; i++) {
            const double scaled = AT(a, i, k) * scale[0];
            squares = s_fma(scaled, scaled, squares);
            dots = v_fma(v_splat(double, scaled), VECTOR_AT(a, i, first), dots);
        }
        const reflection one = reflection_of(head, largest, v_splat(double, squares), scale);
        const vi64 is_later = (columns > (double)k) & (columns < (double)end);
        dots = v_select(is_later, one.tau * v_fma(dots, one.factor, VECTOR_AT(a, k, first)), (vf64){0});
        for (int64_t i = k; i < rows; i++) {
            const double weight = AT(h->v, i, k) = i == k ? 1 : AT(a, i, k) * scale[0] * one.factor[0];
            const vf64 row = v_fma(v_splat(double, -weight), dots, VECTOR_AT(a, i, first));
            VECTOR_AT(a, i, first) = v_select(columns == (double)k, (vf64){0}, row);
        }
        AT(a, k, k) = one.beta[0];
        h->taus[k] = one.tau[0];
    }
}

/* Clears columns [first, end) below the diagonal, and brings those up to `last` up to date. */
static __attribute__((noinline)) void reduce(const reflections *h, dg_matrix a, int64_t first, int64_t end,
                                             int64_t last) {
    if (end - first <= DOUBLES) {
        reduce_panel(h, a, first, end);
    } else {
        const int64_t middle = first + half_of(end - first);
        reduce(h, a, first, middle, end);
        reduce(h, a, middle, end, end);
    }
    if (last > end) reflect(h, first, end, 0, from(a, first, end), last - end);
}

static void qr(const reflections *h, dg_matrix a, dg_matrix q) {
    const problem *p = h->owner;
    const int64_t rank = least(p->rows, p->columns);
    int64_t first = 0;
    memset(h->v.data, 0, (size_t)(p->rows * h->v.row) * sizeof(double));
    memset(q.data, 0, (size_t)(p->rows * q.row) * sizeof(double));
    ROLLED for (int64_t k = 0; k < p->width; k++) AT(q, k, k) = 1;
    for (; first < rank; first += REFLECTIONS)
        reduce(h, a, first, least(first + REFLECTIONS, rank), p->columns);
    while (p->width && (first -= REFLECTIONS) >= 0)
        reflect(h, first, least(first + REFLECTIONS, rank), 1, from(q, first, first), p->width - first);
}

/* Copies what is read of x, with zeros around it. Returns whether that is finite. */
static int load(const problem *p, dg_matrix a, int64_t item) {
    const int is_triangle = p->method == SUBSTITUTE || p->method == CHOLESKY;
    vi64 is_finite = ~(vi64){0};
    copy_matrix(a, DG_FLOAT64, matrix_of(p, p->x, item), p->x->dtype, p->rows, p->columns);
    for (int64_t i = 0; i < p->rows; i++) {
        const double first = is_triangle && p->upper ? (double)(i + p->unit) : 0;
        const double end = (double)(is_triangle && !p->upper ? i + 1 - p->unit : p->columns);
        vf64 columns = v_iota(double);
        for (int64_t j = 0; j < a.row; j += DOUBLES, columns += DOUBLES) {
            VECTOR_AT(a, i, j) =
                v_select((columns >= first) & (columns < end), VECTOR_AT(a, i, j), (vf64){0});
            is_finite &= v_abs(VECTOR_AT(a, i, j)) < INFINITY;
        }
    }
    return v_all(is_finite);
}

static void store(const problem *p, const dg_array *out, int64_t item, dg_matrix a) {
    if (out->numel)
        copy_matrix(matrix_of(p, out, item), out->dtype, a, DG_FLOAT64, rows_of(out), columns_of(out));
}

static inline double element(dg_matrix a, int dtype, int64_t i, int64_t j) {
    const int64_t at = i * a.row + j * a.column;
    return dtype == DG_FLOAT32 ? ((const float *)a.data)[at] : ((const double *)a.data)[at];
}

/* Returns 0 if the triangle must be checked. A NaN or an infinity off its diagonal reaches the result. */
static int substitute(problem *p, int64_t item) {
    const int dtype = p->x->dtype;
    const dg_matrix x = matrix_of(p, p->x, item), out = matrix_of(p, p->out, item),
                    y = matrix_of(p, p->y, item);
    solve_system(
        (system_of_rows){p, dtype, dtype, {x, p->upper, p->unit}, out, y, p->rows, p->width, NULL, 0});
    for (int64_t i = 0; !p->unchecked && i < p->rows; i++)
        if (!isfinite(element(out, dtype, i, 0)) || (!p->unit && !isfinite(element(x, dtype, i, i))))
            return 0;
    return 1;
}

static void run_matrix(problem *p, int64_t item) {
    if (p->method == SUBSTITUTE && substitute(p, item)) return;
    const int64_t rows = p->rows, rank = least(rows, p->columns), size = sizeof(double);
    const int64_t row = odd_lines(p->columns * size) / size, q_row = odd_lines(p->width * size) / size;
    const int64_t is_qr = p->method == QR, widest = most(row, q_row), gram_row = REFLECTIONS + 8;
    size_t bytes = 0;
    reserve(&bytes, rows * row, size);
    const size_t at_pivots = reserve(&bytes, rank + 1, size),
                 at_v = reserve(&bytes, is_qr * rows * row, size);
    const size_t at_q = reserve(&bytes, is_qr * rows * q_row, size);
    const size_t at_weights = reserve(&bytes, is_qr * REFLECTIONS * widest, size);
    const size_t at_gram = reserve(&bytes, is_qr * REFLECTIONS * gram_row, size);
    char *memory = dg_scratch(DG_SCRATCH_KERNEL, bytes);
    if (!memory) {
        p->out_of_memory = 1;
        return;
    }
    const dg_matrix a = {memory, row, 1};
    if (!load(p, a, item) && !p->unchecked) {
        const dg_matrix nans = {(char *)&(double){NAN}, 0, 0};
        if (p->method == DETERMINANT) write_determinant(p, item, NAN, &AT(a, 0, 0), 0);
        else store(p, p->out, item, nans);
        if (is_qr) store(p, p->second, item, nans);
        return;
    }
    if (is_qr) {
        const dg_matrix q = {memory + at_q, q_row, 1};
        qr(&(reflections){p, {memory + at_v, row, 1}, {memory + at_gram, gram_row, 1},
                          {memory + at_weights, widest, 1}, (double *)(memory + at_pivots)}, a, q);
        store(p, p->out, item, q);
        store(p, p->second, item, a);
        return;
    }
    if (p->method == CHOLESKY) {
        if (!cholesky(p, a, rows)) p->refused = 1;
        /* The products spill over the diagonal, within one piece. */
        for (int64_t i = 0; i < rows; i++)
            memset(&AT(a, i, i + 1), 0, (size_t)least((rows - 1 - i) * size, PIECE_BYTES));
        store(p, p->out, item, a);
        return;
    }
    int32_t *pivots =
        p->method == LU ? (int32_t *)p->second->data + item * rank : (int32_t *)(memory + at_pivots);
    if (p->method != SUBSTITUTE) eliminate(p, a, 0, rank, p->columns, pivots);
    if (p->method == LU) {
        store(p, p->out, item, a);
    } else if (p->method == DETERMINANT) {
        double sign = 1;
        ROLLED for (int64_t k = 0; k < rank; k++) sign = pivots[k] == k + 1 ? sign : -sign;
        write_determinant(p, item, sign, &AT(a, 0, 0), row + 1);
    } else {
        for (int64_t k = 0; !p->unit && k < rank; k++)
            if (AT(a, k, k) == 0) p->refused = 1;
        const dg_matrix y = p->y ? matrix_of(p, p->y, item) : (dg_matrix){0},
                        out = matrix_of(p, p->out, item);
        if (p->method == SOLVE && !p->refused)
            solve_system(
                (system_of_rows){p, DG_FLOAT64, p->x->dtype, {a, 1, 0}, out, y, rows, p->width, pivots, 0});
    }
}

static void run_matrices(void *context, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; item++) run_matrix(context, item);
}
