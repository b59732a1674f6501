/* Reductions over any axes of an array with any strides, built from passes over one axis. */
#ifndef DG_REDUCE_H
#define DG_REDUCE_H

#include "runtime/kernel.h"

typedef enum { DG_REDUCE_SUM, DG_REDUCE_PROD, DG_REDUCE_MAX, DG_REDUCE_MIN } dg_reduction;

/* An axis, with its strides in the input and in the output, in elements. */
typedef struct {
    int64_t size, stride, out_stride;
} dg_tile_axis;

/* A piece of a pass: out[sheet, lane] is the reduction of x[sheet, lane, :]. Lanes are the kept axis
 * with the smallest stride, and sheets the next. */
typedef struct {
    void *out;
    const void *x;
    const void *wanted; /* for a search: a value of x's type for each output, laid out as they are */
    dg_tile_axis reduced, lanes, sheets;
    int has_all_lanes;
    /* Its rows follow some multiple of DG_BAND_ROWS others, whose result is in `out`. Both the lanes and
     * their results are contiguous. The bits are those of one tile with all the rows. */
    int continues;
} dg_tile;

/* A tile of a reduction has at most this many rows, unless its reduced axis is contiguous. */
#define DG_TILE_ROWS 256
#define DG_BAND_ROWS 8
/* A tile has at most this many lanes, unless its reduced axis is contiguous. */
#define DG_TILE_LANES 1024

typedef void (*dg_tile_function)(const dg_tile *tile);

/* Reduces the axes in the bit mask. `first` reads x's dtype and writes out's, and `again` reduces
 * partial results. How the work is cut depends on the layout alone, never on the thread count.
 * A chain may stand for x. */
dg_status dg_reduce(const dg_array *out, const dg_array *x, int64_t axes, dg_tile_function first,
                    dg_tile_function again);

/* The first position along `axis` of the value that `extreme` reduces it to. */
dg_status dg_locate(const dg_array *out, const dg_array *x, int axis, dg_tile_function extreme,
                    dg_tile_function search);

#define DG_REDUCE_KERNEL(op, dtypes, name, first, again)                               \
    static dg_status name(const dg_arg *args) {                                        \
        return dg_reduce(args[0].array, args[1].array, args[2].integer, first, again); \
    }                                                                                  \
    DG_KERNEL(op, "tea_", dtypes, name)

#define DG_LOCATE_KERNEL(op, dtypes, name, extreme, search)                                    \
    static dg_status name(const dg_arg *args) {                                                \
        return dg_locate(args[0].array, args[1].array, (int)args[2].integer, extreme, search); \
    }                                                                                          \
    DG_KERNEL(op, "tti_", dtypes, name)

/* Defines the `search` of dg_locate. A NaN matches, because it is the extreme of its line. */
#define DG_DEFINE_SEARCH(name, T, matches)                                                            \
    static void name(const dg_tile *tile) {                                                           \
        const int64_t length = tile->reduced.size, stride = tile->reduced.stride;                     \
        const dg_tile_axis lanes = tile->lanes, sheets = tile->sheets;                                \
        for (int64_t sheet = 0; sheet < sheets.size; sheet++) {                                       \
            const T *restrict x = (const T *)tile->x + sheet * sheets.stride;                         \
            const T *restrict wanted = (const T *)tile->wanted + sheet * sheets.out_stride;           \
            int64_t *restrict out = (int64_t *)tile->out + sheet * sheets.out_stride;                 \
            if (lanes.stride == 1 && lanes.out_stride == 1 && lanes.size >= 8) {                      \
                for (int64_t j = 0; j < lanes.size; j++) out[j] = 0;                                  \
                for (int64_t i = length - 1; i >= 0; i--)                                             \
                    for (int64_t j = 0; j < lanes.size; j++)                                          \
                        out[j] = matches(x[i * stride + j], wanted[j]) ? i : out[j];                  \
                continue;                                                                             \
            }                                                                                         \
            for (int64_t j = 0; j < lanes.size; j++) {                                                \
                const T *line = x + j * lanes.stride, value = wanted[j * lanes.out_stride];           \
                int64_t begin = 0;                                                                    \
                for (; length - begin > 32; begin += 32) {                                            \
                    int hits = 0;                                                                     \
                    if (stride == 1)                                                                  \
                        for (int i = 0; i < 32; i++) hits += matches(line[begin + i], value);         \
                    else                                                                              \
                        for (int i = 0; i < 32 && !hits; i++)                                         \
                            hits = matches(line[(begin + i) * stride], value);                        \
                    if (hits) break;                                                                  \
                }                                                                                     \
                /* Counting the misses before the first hit leaves no branch to mispredict. */        \
                int64_t position = begin, last = length - begin > 32 ? begin + 31 : length - 1;       \
                for (int64_t i = begin, missing = 1; i < last; i++) {                                 \
                    missing &= !matches(line[i * stride], value);                                     \
                    position += missing;                                                              \
                }                                                                                     \
                out[j * lanes.out_stride] = position;                                                 \
            }                                                                                         \
        }                                                                                             \
    }

#endif
