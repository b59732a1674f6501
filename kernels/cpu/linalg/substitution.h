/* Solves in a large triangle. Halving it again and again leaves nearly all the work to the matrix product. */
#include "linalg/factors.h"

enum {
    LEAF_ROWS = 2 * GEMM_TILE_ROWS, /* of a triangle that is not halved */
    PIECE_ROWS = 192,               /* of a thread's share of a product */
    PIECE_BYTES = 512,
    STRIP_BYTES = 256,              /* of each row of the right-hand side, that a thread takes at least */
    THREAD_WORK = 1 << 18,          /* multiply-adds that repay a thread */
};

/* The pieces do not depend on the threads, so neither does the result. */
typedef struct {
    problem *owner;
    dg_gemm whole;
    int is_lower; /* only the lower triangle of c is needed */
    int64_t across;
} product;

static void run_pieces(void *context, int64_t begin, int64_t end) {
    const product *job = context;
    const int64_t size = dg_itemsize(job->whole.dtype);
    for (int64_t piece = begin; piece < end; piece++) {
        dg_gemm g = job->whole;
        const int64_t top = piece / job->across * PIECE_ROWS, j = piece % job->across * PIECE_BYTES / size;
        const int64_t i = job->is_lower ? most(top, j) : top;
        g.m = least(g.m, top + PIECE_ROWS) - i;
        g.n = least(g.n - j, PIECE_BYTES / size);
        if (g.m <= 0) continue;
        g.a = gemm_from(g.a, i, 0, size);
        g.b = gemm_from(g.b, 0, j, size);
        g.c = gemm_from(g.c, i, j, size);
        g.addend = gemm_from(g.addend, i, j, size);
        dg_gemm_plan(&g);
        if (!dg_gemm_run(&g)) job->owner->out_of_memory = 1;
    }
}

typedef enum { ASSIGN, SUBTRACT, SUBTRACT_LOWER } update;

static __attribute__((noinline)) void multiply(problem *owner, int dtype, update how, dg_matrix c,
                                               dg_matrix a, dg_matrix b, int64_t m, int64_t n, int64_t k) {
    product job = {owner, {.dtype = dtype, .m = m, .n = n, .k = k, .a = a, .b = b, .c = c, .alpha = 1},
                   how == SUBTRACT_LOWER, part_count(n * dg_itemsize(dtype), PIECE_BYTES)};
    if (how != ASSIGN) job.whole.addend = c, job.whole.alpha = -1, job.whole.beta = 1;
    const int64_t pieces = m && n ? job.across * part_count(m, PIECE_ROWS) : 0;
    dg_parallel_for(pieces, (double)m * (double)n * (double)k < 2 * THREAD_WORK ? pieces : 1, run_pieces,
                    &job);
}

typedef struct {
    dg_matrix a;
    int upper, unit;
} triangle;

/* Rows of b are whole vectors, and side by side. */
#define DEFINE_LEAF(T)                                                                                 \
    static void substitute_##T(triangle t, dg_matrix b, int64_t n) {                                   \
        for (int64_t done = 0; done < n; done++) {                                                     \
            const int64_t i = t.upper ? n - 1 - done : done, first = t.upper ? i + 1 : 0;              \
            const T *factors = (const T *)t.a.data + i * t.a.row;                                      \
            for (T *column = (T *)b.data; column < (T *)b.data + b.row; column += LANES(T)) {          \
                VEC(T) rest = v_load(column + i * b.row);                                              \
                ROLLED for (int64_t k = first; k < first + done; k++)                                  \
                    rest = v_fma(-v_splat(T, factors[k * t.a.column]), v_load(column + k * b.row), rest); \
                v_store(column + i * b.row, t.unit ? rest : rest / factors[i * t.a.column]);           \
            }                                                                                          \
        }                                                                                              \
    }

DEFINE_LEAF(float)
DEFINE_LEAF(double)

static __attribute__((noinline)) void substitute_strip(problem *owner, int dtype, triangle t, dg_matrix b,
                                                       int64_t n) {
    if (n <= LEAF_ROWS) {
        (dtype == DG_FLOAT32 ? substitute_float : substitute_double)(t, b, n);
        return;
    }
    const int64_t size = dg_itemsize(dtype), early = divide_up(n / 2, LEAF_ROWS) * LEAF_ROWS,
                  late = n - early;
    const int64_t first = t.upper ? late : 0, second = t.upper ? 0 : early;
    const dg_matrix a = t.a, solved = gemm_from(b, first, 0, size), rest = gemm_from(b, second, 0, size);
    t.a = gemm_from(a, first, first, size);
    substitute_strip(owner, dtype, t, solved, early);
    multiply(owner, dtype, SUBTRACT, rest, gemm_from(a, second, first, size), solved, late, b.row, early);
    t.a = gemm_from(a, second, second, size);
    substitute_strip(owner, dtype, t, rest, late);
}

/* to = inverse(t) @ from, which may be the same matrix. With pivots, t holds both factors of LU. */
typedef struct {
    problem *owner;
    int dtype, outer_dtype; /* of t, and of the other two */
    triangle t;
    dg_matrix to, from;
    int64_t n, width;
    const int32_t *pivots;
    int64_t strip;
} system_of_rows;

static inline void exchange_rows(dg_matrix a, int64_t i, int64_t other) {
    vf64 *one = (vf64 *)((double *)a.data + i * a.row), *two = (vf64 *)((double *)a.data + other * a.row);
    for (int64_t j = 0; i != other && j < a.row / DOUBLES; j++) {
        const vf64 kept = one[j];
        one[j] = two[j], two[j] = kept;
    }
}

/* A `from` with no data is the identity. */
static void run_strips(void *context, int64_t begin, int64_t end) {
    const system_of_rows *s = context;
    const int64_t size = dg_itemsize(s->dtype), outer_size = dg_itemsize(s->outer_dtype),
                  lanes = VEC_BYTES / size;
    char *memory = dg_scratch(DG_SCRATCH_TASK, (size_t)(s->n * divide_up(s->strip, lanes) * VEC_BYTES));
    if (!memory) s->owner->out_of_memory = 1;
    for (int64_t j = begin * s->strip; memory && j < end * s->strip; j += s->strip) {
        const int64_t width = least(s->width - j, s->strip);
        const dg_matrix b = {memory, divide_up(width, lanes) * lanes, 1};
        if (width < b.row || !s->from.data) memset(memory, 0, (size_t)(s->n * b.row * size));
        if (s->from.data)
            copy_matrix(b, s->dtype, gemm_from(s->from, 0, j, outer_size), s->outer_dtype, s->n, width);
        else
            for (int64_t i = 0; i < width; i++) ((double *)memory)[(j + i) * b.row + i] = 1;
        if (s->pivots) {
            for (int64_t i = 0; i < s->n; i++) exchange_rows(b, i, s->pivots[i] - 1);
            substitute_strip(s->owner, s->dtype, (triangle){s->t.a, 0, 1}, b, s->n);
        }
        substitute_strip(s->owner, s->dtype, s->t, b, s->n);
        copy_matrix(gemm_from(s->to, 0, j, outer_size), s->outer_dtype, b, s->dtype, s->n, width);
    }
}

static __attribute__((noinline)) void solve_system(system_of_rows s) {
    const int64_t narrowest = STRIP_BYTES / dg_itemsize(s.dtype);
    s.strip = least(s.width, narrowest * least(part_count(s.width, 8 * narrowest), 4));
    if (s.strip)
        dg_parallel_for(part_count(s.width, s.strip), THREAD_WORK / s.n / s.n / s.strip + 1, run_strips, &s);
}

static inline void solve_in_place(problem *owner, triangle t, dg_matrix b, int64_t n, int64_t width) {
    solve_system((system_of_rows){owner, DG_FLOAT64, DG_FLOAT64, t, b, b, n, width, NULL, 0});
}
