/* Reductions of the half types. Each tile is converted in the cache, and reduced by the float32 kernel. */
#include <stdatomic.h>
#include <stdlib.h>

#include "elementwise/map.h"
#include "reduce/reduce.h"

/* A reduced axis of a tile is never longer than ROOM, so the kernel needs no memory of its own. */
enum { ROOM = 16384, AIM = 8192, RESULTS = 1024 };

static dg_array box(const void *data, int dtype, const dg_tile_axis *axes, int is_output) {
    dg_array array = {.data = (char *)data, .dtype = dtype, .rank = 3};
    for (int i = 0; i < 3; i++) {
        array.shape[i] = axes[i].size;
        array.strides[i] = is_output ? axes[i].out_stride : axes[i].stride;
    }
    dg_update_layout(&array);
    return array;
}

static void reduce_tile(const dg_tile *tile, int dtype, dg_kernel_function kernel) {
    _Alignas(64) float values[ROOM], results[RESULTS];
    const int64_t length = tile->reduced.size, lines = least(most(AIM / most(length, 1), 1), RESULTS);
    const int reduced = tile->reduced.stride == 1 ? 2 : 1;
    const int64_t lanes = least(tile->lanes.size, reduced == 2 ? lines : most(lines & -64, 64));
    const int64_t sheets = most(lines / lanes, 1);
    for (int64_t sheet = 0; sheet < tile->sheets.size; sheet += sheets)
        for (int64_t lane = 0; lane < tile->lanes.size; lane += lanes) {
            dg_tile_axis axes[3] = {tile->sheets, tile->lanes, tile->lanes};
            axes[0].size = least(sheets, tile->sheets.size - sheet);
            axes[3 - reduced].size = least(lanes, tile->lanes.size - lane);
            axes[reduced] = tile->reduced;
            const int64_t offset = sheet * tile->sheets.stride + lane * tile->lanes.stride;
            const dg_array x = box((const char *)tile->x + offset * dg_itemsize(dtype), dtype, axes, 0);
            axes[reduced].size = 1;
            float *first =
                (float *)tile->out + sheet * tile->sheets.out_stride + lane * tile->lanes.out_stride;
            const dg_array out = box(first, DG_FLOAT32, axes, 1);
            dg_array wide = x, dense = out;
            wide.data = (char *)values, wide.dtype = DG_FLOAT32, dense.data = (char *)results;
            dg_make_contiguous(&wide);
            dg_make_contiguous(&dense);
            dg_copy(&wide, &x);
            kernel((dg_arg[]){{.array = &dense}, {.array = &wide}, {.integer = 1 << reduced}});
            dg_copy(&out, &dense);
        }
}

/* `tiles` are the functions for float16, bfloat16 and float32, which follow each other as dtypes. */
static dg_status reduce(const dg_arg *args, const dg_tile_function *tiles, int averages) {
    const dg_array *out = args[0].array, *x = args[1].array;
    if (out->numel == 0) return DG_SUCCESS;
    dg_array wide = *out;
    float *totals = malloc((size_t)out->numel * sizeof(float));
    if (!totals) return DG_OUT_OF_MEMORY;
    wide.data = (char *)totals, wide.dtype = DG_FLOAT32;
    const dg_status status = dg_reduce(&wide, x, args[2].integer, tiles[x->dtype - DG_FLOAT16], tiles[2]);
    const float count = (float)(x->numel / out->numel);
    for (int64_t i = 0; averages && i < out->numel; i++) totals[i] /= count;
    dg_copy(out, &wide);
    free(totals);
    return status;
}

#define TILE_FUNCTION(op, dtype)                              \
    static void op##_##dtype(const dg_tile *tile) {           \
        static _Atomic dg_kernel_function kernel;             \
        if (!kernel) kernel = dg_find_kernel(#op, DG_FLOAT32); \
        reduce_tile(tile, dtype, kernel);                     \
    }
#define WIDENED_REDUCTION(op)                                                                            \
    TILE_FUNCTION(op, DG_FLOAT16)                                                                        \
    TILE_FUNCTION(op, DG_BFLOAT16)                                                                       \
    TILE_FUNCTION(op, DG_FLOAT32)                                                                        \
    static const dg_tile_function op##_tiles[] = {op##_DG_FLOAT16, op##_DG_BFLOAT16, op##_DG_FLOAT32};   \
    static dg_status op##_half(const dg_arg *args) { return reduce(args, op##_tiles, 0); }               \
    DG_KERNEL(#op, "tea_", DG_HALVES, op##_half)

WIDENED_REDUCTION(sum)
WIDENED_REDUCTION(prod)
WIDENED_REDUCTION(max)
WIDENED_REDUCTION(min)
WIDENED_REDUCTION(euclidean_norm)

static dg_status mean_half(const dg_arg *args) { return reduce(args, sum_tiles, 1); }
DG_KERNEL("mean", "tea_", DG_HALVES, mean_half)
