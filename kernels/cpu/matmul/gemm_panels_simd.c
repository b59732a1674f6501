/* Loops over the panels of b first, for packed weights that do not fit in the cache. A panel stays in the
 * level 1 cache while all strips of a pass it, so b is read once, and the next panel is prefetched. */
#include "matmul/gemm_panels.h"

/* Left to itself, GCC moves the sums of an unrolled loop from register to register, and spills some. */
#if VEC_BYTES == 32
#define GEMM_ACCUMULATE(sum, a, b) __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#endif

#include "matmul/gemm_term.h"
#include "runtime/machine.h"
#include "simd/rows.h"

#define T float
#define UNROLLED _Pragma("GCC unroll 8")
#define EACH_ROW UNROLLED for (int i = 0; i < rows; i++)
#define EACH_VECTOR UNROLLED for (int j = 0; j < GEMM_TILE_VECTORS; j++)
#define EACH_SUM EACH_ROW EACH_VECTOR

enum { WIDTH = GEMM_TILE_BYTES / sizeof(T), TURN = 4 /* steps along k for each test of the loop counter */ };

void dg_finish_row(T *row, const T *residual, const dg_activation *activation, int64_t count) {
    if (residual) ALONG_ROW(count, WRITE(row, READ(row) + READ(residual)));
    if (!activation || !activation->loop) return;
    const int64_t vectors = count / LANES(T), rest = count % LANES(T);
    if (vectors) dg_activate(activation, (char *)row, VEC_BYTES, vectors);
    if (!rest) return;
    VEC(T) last = v_load_partial(row + count - rest, rest, 1);
    dg_activate(activation, (char *)&last, VEC_BYTES, 1);
    v_store_partial(row + count - rest, last, rest);
}

DG_INLINE void add_term(VEC(T) sums[][GEMM_TILE_VECTORS], const T *const *a, int64_t p, const T *b,
                        int rows) {
    GEMM_ADD_TERM(sums, rows, GEMM_TILE_VECTORS, v_splat(T, a[i][p]), v_load(b + j * LANES(T)));
}

/* Where the next tile lies. It prefetches from `ahead` on, twice a turn, `step` bytes apart. */
typedef struct {
    const T *a, *b, *addend, *residual;
    T *c;
    const char *ahead;
    int64_t step;
} cursor;

/* Runs its body with `row` at each row in turn, and leaves `start` after them. The barrier stops GCC from
 * working out every address beforehand and keeping it on the stack. */
#define DOWN_ROWS(start, pitch, ...)    \
    do {                                \
        __auto_type row = start;        \
        const int64_t stride = pitch;   \
        EACH_ROW {                      \
            __asm__("" : "+r"(row));    \
            __VA_ARGS__;                \
            row += stride;              \
        }                               \
        start = row;                    \
    } while (0)
#define ADD_ROWS(start, pitch) DOWN_ROWS(start, pitch, EACH_VECTOR sums[i][j] += v_load(row + j * LANES(T)))

DG_INLINE void run_tile(const dg_panels *g, cursor *at, int rows) {
    const T *later = at->c;
    DOWN_ROWS(later, g->c_row, __builtin_prefetch(row, 1));
    if ((later = at->residual)) DOWN_ROWS(later, g->c_row, __builtin_prefetch(row));

    VEC(T) sums[GEMM_TILE_ROWS][GEMM_TILE_VECTORS];
    const T *a[GEMM_TILE_ROWS], *b = at->b; /* the ends of a's rows, so that one counter is index and bound */
    const char *ahead = at->ahead;
    const int64_t step = at->step;
    int64_t p = -g->k;
    EACH_SUM sums[i][j] = v_splat(T, 0);
    DOWN_ROWS(at->a, g->a_row, a[i] = row - p; __asm__("" : "+r"(a[i])));
    for (; p % TURN; p++, b += WIDTH) add_term(sums, a, p, b, rows);
    for (; p; p += TURN, b += TURN * WIDTH, ahead += 2 * step) {
        __builtin_prefetch(ahead, 0, 2);
        __builtin_prefetch(ahead + step, 0, 2);
        UNROLLED for (int i = 0; i < TURN; i++) add_term(sums, a, p + i, b + i * WIDTH, rows);
    }
    at->ahead = ahead;

    if (at->addend) ADD_ROWS(at->addend, g->addend_row);
    if (at->residual) ADD_ROWS(at->residual, g->c_row);
    if (g->activation && g->activation->loop) {
        VEC(T) spilled[GEMM_TILE_ROWS][GEMM_TILE_VECTORS];
        EACH_SUM spilled[i][j] = sums[i][j];
        dg_activate(g->activation, (char *)spilled, VEC_BYTES, rows * GEMM_TILE_VECTORS);
        EACH_SUM sums[i][j] = spilled[i][j];
    }
    DOWN_ROWS(at->c, g->c_row, EACH_VECTOR v_store(row + j * LANES(T), sums[i][j]));
}

static void tile_3(const dg_panels *g, cursor *at) { run_tile(g, at, 3); }
static void tile_4(const dg_panels *g, cursor *at) { run_tile(g, at, 4); }
static void tile_5(const dg_panels *g, cursor *at) { run_tile(g, at, 5); }
static void tile_6(const dg_panels *g, cursor *at) { run_tile(g, at, 6); }
static __typeof__(tile_6) *const tiles[GEMM_TILE_ROWS + 1] = {[3] = tile_3, tile_4, tile_5, tile_6};

/* Strips share the rows evenly, so that none has fewer than 3. */
static void run_panels(const dg_panels *g, int64_t end) {
    const int64_t strips = part_count(g->m, GEMM_TILE_ROWS);
    const int64_t height = g->m / strips, higher = g->m % strips;
    const int64_t bytes = dg_gemm_packed_bytes(DG_FLOAT32, g->k, WIDTH);
    const int64_t step = part_count(TURN * GEMM_TILE_BYTES, 2 * strips);
    const char *b = g->packed;
    for (int64_t first = 0; first < end; first += WIDTH, b += bytes) {
        cursor at = {
            .a = g->a, .b = (const T *)b, .c = g->c + first, .addend = g->addend ? g->addend + first : NULL,
            .residual = g->residual ? g->residual + first : NULL,
            .ahead = first + WIDTH < g->n ? b + bytes : g->next, .step = step};
        for (int64_t strip = 0; strip < strips; strip++) tiles[height + (strip < higher)](g, &at);
    }
}

/* Columns [first, end) in the usual order, and then the rest of the work on them. */
static void run_strips(const dg_panels *g, int64_t first, int64_t end) {
    const dg_gemm product = {
        .dtype = DG_FLOAT32, .m = g->m, .n = end - first, .k = g->k, .alpha = 1, .beta = 1,
        .a = {(char *)g->a, g->a_row, 1}, .c = {(char *)(g->c + first), g->c_row, 1},
        .addend = {g->addend ? (char *)(g->addend + first) : NULL, g->addend_row, 1}};
    dg_gemm_run_packed(&product, g->packed + dg_gemm_packed_bytes(DG_FLOAT32, g->k, first), g->k);
    for (int64_t at = first; at < g->m * g->c_row; at += g->c_row)
        dg_finish_row(g->c + at, g->residual ? g->residual + at : NULL, g->activation, end - first);
}

void dg_gemm_run_panels(const dg_panels *g) {
    if (g->m <= GEMM_TILE_ROWS) return run_strips(g, 0, g->n);
    /* AVX-512's panels are too wide for the level 1 cache. */
    const int64_t whole = GEMM_TILE_BYTES <= 64 ? g->n - g->n % WIDTH : 0;
    run_panels(g, whole);
    if (whole == g->n) return;
    const int64_t width = most(dg_cache_bytes(2) / 4 / (g->k * GEMM_TILE_BYTES), 1) * WIDTH;
    for (int64_t first = whole; first < g->n; first += width)
        run_strips(g, first, least(first + width, g->n));
}
