/* Sums of complex numbers. Their parts alternate in the lanes of a vector. */
#include "reduce/reduce.h"
#include "simd/shuffles.h"

enum { RUN = 64 }; /* vectors of a row that share an accumulator */

#define COMPLEX_SUM(T, dtype)                                                                              \
    static void row_##T(T *out, const T *x, int64_t count) {                                               \
        const int64_t tail = count % (2 * LANES(T)), body = count - tail;                                  \
        VEC(T) total = v_load_partial(x + body, least(tail, LANES(T)), 0), re, im;                         \
        if (tail > LANES(T)) total += v_load_partial(x + body + LANES(T), tail - LANES(T), 0);             \
        for (int64_t i = 0; i < body;) {                                                                   \
            VEC(T) first = {0}, second = {0};                                                              \
            for (const int64_t end = least(i + RUN * LANES(T), body); i < end; i += 2 * LANES(T))          \
                first += v_load(x + i), second += v_load(x + i + LANES(T));                                \
            total += first + second;                                                                       \
        }                                                                                                  \
        v_unzip(total, v_splat(T, 0), &re, &im);                                                           \
        out[0] = v_reduce_sum(re), out[1] = v_reduce_sum(im);                                              \
    }                                                                                                      \
    static void tile_##T(const dg_tile *tile) {                                                            \
        const dg_tile_axis rows = tile->reduced, lanes = tile->lanes, sheets = tile->sheets;               \
        for (int64_t sheet = 0; sheet < sheets.size; sheet++) {                                            \
            const T *x = (const T *)tile->x + 2 * sheet * sheets.stride;                                   \
            T *out = (T *)tile->out + 2 * sheet * sheets.out_stride, sums[2 * DG_TILE_LANES];              \
            if (rows.stride == 1) {                                                                        \
                for (int64_t j = 0; j < lanes.size; j++)                                                   \
                    row_##T(out + 2 * j * lanes.out_stride, x + 2 * j * lanes.stride, 2 * rows.size);      \
                continue;                                                                                  \
            }                                                                                              \
            for (int64_t j = 0; j < 2 * lanes.size; j++) sums[j] = 0;                                      \
            for (int64_t i = 0; i < rows.size; i++, x += 2 * rows.stride)                                  \
                if (lanes.stride == 1)                                                                     \
                    for (int64_t j = 0; j < 2 * lanes.size; j++) sums[j] += x[j];                          \
                else                                                                                       \
                    for (int64_t j = 0; j < 2 * lanes.size; j++) sums[j] += x[(j & -2) * lanes.stride + (j & 1)]; \
            for (int64_t j = 0; j < 2 * lanes.size; j++) out[(j & -2) * lanes.out_stride + (j & 1)] = sums[j]; \
        }                                                                                                  \
    }                                                                                                      \
    static dg_status sum_##T(const dg_arg *args) {                                                         \
        return dg_reduce(args[0].array, args[1].array, args[2].integer, tile_##T, tile_##T);               \
    }                                                                                                      \
    DG_KERNEL("complex_sum", "tta_", DG_BIT(dtype), sum_##T)

COMPLEX_SUM(float, DG_COMPLEX64)
COMPLEX_SUM(double, DG_COMPLEX128)
