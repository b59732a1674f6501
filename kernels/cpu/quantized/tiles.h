/* The micro-kernel of integer products. A quad is four bytes that one lane of a dot instruction sums. */
#ifndef DG_TILES_H
#define DG_TILES_H

#include "quantized/bytes.h"

enum {
    WIDE = VEC_REGISTERS == 32 ? 4 : 2, /* vectors across a panel of the weight */
    TILE_ROWS = 24,                     /* a multiple of every tile's rows */
};

typedef struct {
    const uint8_t *const *rows; /* `count`, and valid ones after them up to a multiple of TILE_ROWS */
    int64_t count, shift;       /* `shift` is added to each row */
    const int64_t *taps;        /* where each quad lies in a row */
    int64_t quads;
    const int32_t *panel;       /* [quads, vectors] */
    int vectors;                /* 1, 2 or WIDE */
    int is_depthwise;           /* a tap then has a byte for each lane, in place of a quad for all */
    int keeps_larger;           /* of the new sums and those that are there */
    vi32 *sums;                 /* [TILE_ROWS, vectors] */
} tiles;

#define UNROLLED _Pragma("GCC unroll 8")

DG_INLINE void run_tile(const tiles *t, int64_t top, int rows, int vectors, int is_depthwise, int has_dots) {
    vi32 sums[8][WIDE];
    const uint8_t *x[8];
    UNROLLED for (int i = 0; i < rows; i++) {
        x[i] = t->rows[top + i] + t->shift;
        UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = (vi32){0};
    }
    const int32_t *panel = t->panel;
    const int64_t *tap = t->taps, *const end = tap + t->quads;
    _Pragma("GCC unroll 1") do {
        vi32 w[WIDE];
        const int64_t at = *tap;
        UNROLLED for (int j = 0; j < vectors; j++) {
            w[j] = v_load(panel + j * W);
            IN_REGISTER(w[j]);
        }
        UNROLLED for (int i = 0; i < rows; i++) {
            int32_t quad = 0;
            if (!is_depthwise) memcpy(&quad, x[i] + at, sizeof quad);
            const vi32 bytes = is_depthwise ? v_load_bytes(x[i] + at) : v_splat(int32_t, quad);
            UNROLLED for (int j = 0; j < vectors; j++)
                sums[i][j] = v_dot_bytes(sums[i][j], bytes, w[j], has_dots);
            KEEP_ORDER();
        }
        panel += vectors * W;
    } while (++tap < end);
    vi32 *out = t->sums + top * vectors;
    if (t->keeps_larger)
        UNROLLED for (int i = 0; i < rows; i++)
            UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = v_max(sums[i][j], out[i * vectors + j]);
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int j = 0; j < vectors; j++) out[i * vectors + j] = sums[i][j];
}

/* Widening takes registers, so there are fewer rows without the dot instruction. */
DG_INLINE void run_tiles_with(const tiles *t, int has_dots) {
    const int narrow = has_dots ? 8 : 4, wide = has_dots ? 6 : 4;
    for (int64_t top = 0; top < t->count;) {
        if (t->is_depthwise) run_tile(t, top, narrow, 1, 1, has_dots), top += narrow;
        else if (t->vectors == 1) run_tile(t, top, narrow, 1, 0, has_dots), top += narrow;
        else if (t->vectors < WIDE) run_tile(t, top, narrow, 2, 0, has_dots), top += narrow;
        else if (t->count - top < 3) run_tile(t, top, 1, WIDE, 0, has_dots), top += 1;
        else run_tile(t, top, wide, WIDE, 0, has_dots), top += wide;
    }
}

/* There must be a quad. Sums wrap around at 32 bits. */
static __attribute__((noinline)) void run_tiles(const tiles *t, int has_dots) {
#ifdef BYTE_DOT
    if (has_dots) return run_tiles_with(t, 1);
#endif
    (void)has_dots;
    run_tiles_with(t, 0);
}

#endif
