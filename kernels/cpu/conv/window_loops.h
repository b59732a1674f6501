/* The vector loops of convolution and pooling. Only these depend on the ISA and the dtype, so the loop
 * nests around them are compiled once, and count in bytes. Vectors run across channels. */
#ifndef DG_WINDOW_LOOPS_H
#define DG_WINDOW_LOOPS_H

#include "conv/windows.h"
#include "elementwise/activation.h"

/* The last steps of a result whose channels lie side by side: the addend is added, and the sum is limited. */
typedef struct {
    char *to;
    const char *addend; /* NULL, or laid out as `to` is */
    double low, high;
    const dg_activation *activation; /* one that tiles apply in place of the limits, or NULL */
} dg_ending;

/* c[i] = sum over k of a[rows[i] + terms[k]] * b[k], where b[k] and c[i] are `vectors` wide. It is the
 * matrix product's register tile, with tables of offsets in place of a's strides. An element is one chain
 * of multiply-adds in the order of k, to which anything else is added last. */
typedef struct {
    const char *a, *b;
    char *c;
    const int64_t *rows, *terms, *c_rows;
    int64_t row_count, term_count; /* neither is 0 */
    int64_t b_row;
    int vectors;
    int is_lanewise;     /* a holds vectors too: each lane is a product of its own */
    int adds;            /* to what c holds */
    dg_lookahead *ahead; /* two, for which each tile is a step */
    const char *bias;    /* otherwise, to this row, if it is not NULL */
    const char *next_b;  /* if not NULL, as much again is fetched from there on the way */
    /* With an ending, row i goes to its end_rows[i], and not to c. */
    const dg_ending *ending;
    const int64_t *end_rows;
} dg_product;

/* One transform of Winograd's method, on `count` squares of vectors. */
typedef struct dg_squares {
    const char *from;
    char *to;
    const int64_t *from_squares, *to_squares;
    int64_t count, from_row, from_column, to_row, to_column;
    const char *bias; /* a vector, for WINOGRAD_RESULT */
    /* For that and WINOGRAD_WEIGHT_GRAD. `repair` rewrites the inaccurate `lanes` of the vector at `to`.
     * It may leave a lane whose terms have sizes that add up to that lane of `enough`. */
    int (*repair)(const struct dg_squares *squares, int64_t square, int row, int column, uint32_t lanes,
                  const void *enough, char *to);
    const void *context;
    const uint16_t *unused; /* for each square, a bit for each result that lies beyond the image; or NULL */
    /* Energies are sums of squared values: an item for each square, or a vector for all. The other
     * transforms add to the one that is not NULL. Those two read both, as those of their `terms` factors. */
    char *square_energies, *lane_energies;
    int64_t terms;
    int64_t to_magnitudes; /* for a weight's gradient: the bytes from an energy to the sum of absolute values */
} dg_squares;

/* F(4 x 4, 3 x 3). The last two are the adjoints of the two before them. */
enum { SQUARE_SIDE = 4, SQUARE_TAPS = 6, SQUARE_POINTS = SQUARE_TAPS * SQUARE_TAPS };
enum {
    WINOGRAD_SOURCE,
    WINOGRAD_WEIGHT,
    WINOGRAD_RESULT,
    WINOGRAD_WEIGHT_GRAD,
    WINOGRAD_RESULT_GRAD,
    TRANSFORMS
};

/* A pooling of staged vectors. Results are consecutive vectors. */
typedef struct {
    const char *staged;
    char *values, *winners;
    const int64_t *windows, *taps;
    int64_t window_count, tap_count;
    const double *divisors;                  /* for means */
    const int64_t *labels, *firsts, *bases;  /* for maxima: a winner is bases[window] + labels[tap] */
} dg_pooling;

/* A pooling of windows that lie `pitch` bytes apart, in a tensor whose channels lie side by side. */
typedef struct {
    const char *from;
    char *to;
    const int64_t *taps;
    int64_t tap_count, window_count, pitch, channels;
    double divisor; /* 0 for maxima */
} dg_row_pooling;

typedef struct dg_window_loops {
    int64_t item, lanes, vector, tile_vectors; /* `item` and `vector` are sizes in bytes */
    void (*multiply)(const dg_product *product);
    /* Stages each plane by itself, `apart` bytes from the last. */
    void (*stage)(char *staged, int64_t apart, dg_planes from, const dg_pieces *pieces);
    /* Its adjoint: adds such planes to where they would be staged from. */
    void (*add_planes)(const char *staged, int64_t apart, dg_planes to, const dg_pieces *pieces);
    /* Between planes and a row of whole vectors for each position. Spare lanes are staged as zeros. */
    void (*interleave)(char *staged, int64_t row, dg_planes from, const dg_pieces *pieces);
    void (*deinterleave)(const char *staged, int64_t row, dg_planes to, const dg_pieces *pieces);
    /* Ends `channels` of each staged row. With `stays`, the rows are changed where they are. */
    void (*end_rows)(char *staged, int64_t row, int64_t channels, const dg_ending *ending,
                     const dg_pieces *pieces, int stays);
    /* Sets `count` rows of `vectors` to `items` values, and then zeros. */
    void (*fill)(char *rows, int64_t count, int64_t vectors, const char *values, int64_t items);
    /* One that has `repair` returns 0 if that does, or if a result may not be finite. */
    int (*transform[TRANSFORMS])(const dg_squares *squares);
    void (*means)(const dg_pooling *pooling);
    void (*maxima)(const dg_pooling *pooling);
    void (*pool_row)(const dg_row_pooling *pooling);
} dg_window_loops;

/* By ISA, for float32 and float64. */
extern const dg_window_loops *dg_all_window_loops[DG_ISA_AVX512 + 1][2];

static inline const dg_window_loops *dg_window_loops_for(int dtype) {
    return dg_all_window_loops[dg_selected_isa][dtype == DG_FLOAT64];
}

/* `count` consecutive elements, as one piece that `item` holds. */
static inline dg_pieces dg_one_piece(dg_piece *item, int64_t count, int64_t pitch) {
    *item = (dg_piece){0, 0, count};
    return (dg_pieces){item, 1, pitch, 0};
}

#endif
