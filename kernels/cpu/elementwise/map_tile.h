/* Copies of a two-dimensional tile between any strides. Part of map_simd.c. */
#ifndef DG_MAP_TILE_H
#define DG_MAP_TILE_H

#include <stdlib.h>

#include "elementwise/map_convert.h"
#include "elementwise/patch.h"

/* The most elements in a tile that passes through a buffer. */
enum { TILE_ELEMENTS = 1024 };

DG_INLINE int is_dense(const dg_patch *t, int64_t rows, int64_t columns) {
    const int size = dg_itemsize(t->dtype);
    return (columns == 1 || t->column_step == size) && (rows == 1 || t->row_step == columns * size);
}

/* Short rows are two overlapping moves, or a few vectors, where calling memcpy would cost more. */
DG_INLINE void copy_rows(dg_patch to, dg_patch from, int64_t rows, int64_t bytes) {
#define EACH_ROW for (; rows; rows--, to.data += to.row_step, from.data += from.row_step)
#define BOTH_ENDS(width) \
    EACH_ROW memcpy(to.data, from.data, width), \
        memcpy(to.data + bytes - width, from.data + bytes - width, width)
    if (bytes > 256) EACH_ROW memcpy(to.data, from.data, (size_t)bytes);
    else if (bytes > 128) BOTH_ENDS(128);
    else if (bytes > 64) BOTH_ENDS(64);
    else if (bytes > 32) BOTH_ENDS(32);
    else if (bytes >= 16) BOTH_ENDS(16);
    else if (bytes >= 8) BOTH_ENDS(8);
    else if (bytes >= 4) BOTH_ENDS(4);
    else BOTH_ENDS(2);
#undef BOTH_ENDS
#undef EACH_ROW
}

DG_INLINE vi64 repeated(const char *element, int size) {
    uint64_t low = 0, high;
    if (size == 4) {
        int32_t word;
        memcpy(&word, element, 4);
        return (vi64)v_splat(int32_t, word);
    }
    memcpy(&low, element, size < 8 ? (size_t)size : 8);
    if (size < 8) low *= size == 1 ? 0x0101010101010101 : 0x0001000100010001;
    if (size <= 8) return v_splat(int64_t, (int64_t)low);
    memcpy(&high, element + 8, 8);
    return v_select(-(v_iota(int64_t) & 1), v_splat(int64_t, (int64_t)high), v_splat(int64_t, (int64_t)low));
}

DG_INLINE void fill_bytes(char *to, vi64 pattern, int64_t bytes) {
#define BOTH_ENDS(width) (memcpy(to, &pattern, width), memcpy(to + bytes - width, &pattern, width))
    if (bytes >= VEC_BYTES) {
        for (int64_t done = 0; done < bytes - VEC_BYTES; done += VEC_BYTES)
            memcpy(to + done, &pattern, VEC_BYTES);
        memcpy(to + bytes - VEC_BYTES, &pattern, VEC_BYTES);
    } else if (VEC_BYTES == 64 && bytes >= 32) BOTH_ENDS(VEC_BYTES / 2);
    else if (bytes >= 16) BOTH_ENDS(16);
    else if (bytes >= 8) BOTH_ENDS(8);
    else if (bytes >= 4) BOTH_ENDS(4);
    else if (bytes >= 2) BOTH_ENDS(2);
    else if (bytes) memcpy(to, &pattern, 1);
#undef BOTH_ENDS
}

#define FOUR_FROM(n) n, n + 1, n + 2, n + 3
#define SIXTEEN_FROM(n) FOUR_FROM(n), FOUR_FROM(n + 4), FOUR_FROM(n + 8), FOUR_FROM(n + 12)
#define UNROLLED _Pragma("GCC unroll 64")
/* Steps of `width` that cover `count`, which is at least that. The last may overlap the one before. */
#define EACH_START(start, count, width) \
    for (int64_t next = 0, start; start = least(next, (count) - (width)), next < (count); next += (width))

#define SHUFFLE_NAME(name, bits, bytes) name##_##bits##_in_##bytes
#define SHUFFLE_NAMED(...) SHUFFLE_NAME(__VA_ARGS__)
#define SHUFFLE(bits, bytes) SHUFFLE_NAMED(shuffle, bits, bytes)
#define NAME(name) SHUFFLE_NAMED(name, BITS, BYTES)

#define BYTES 16
#define BITS 8
#include "elementwise/map_shuffles.h"
#define BITS 16
#include "elementwise/map_shuffles.h"
#define BITS 32
#include "elementwise/map_shuffles.h"
#define BITS 64
#include "elementwise/map_shuffles.h"
#undef BYTES
#if VEC_BYTES > 16
#define BYTES VEC_BYTES
#define BITS 8
#include "elementwise/map_shuffles.h"
#define BITS 16
#include "elementwise/map_shuffles.h"
#define BITS 32
#include "elementwise/map_shuffles.h"
#define BITS 64
#include "elementwise/map_shuffles.h"
#undef BYTES
#endif
#undef NAME

DG_INLINE dg_patch transposed(dg_patch t) { return (dg_patch){t.data, t.column_step, t.row_step, t.dtype}; }

DG_INLINE void move_each(dg_patch to, dg_patch from, int64_t rows, int64_t columns, int size) {
    if (to.column_step == size && from.column_step == 0 && columns > 2) {
        for (; rows; rows--, to.data += to.row_step, from.data += from.row_step)
            fill_bytes(to.data, repeated(from.data, size), columns * size);
        return;
    }
    if (columns < 8 && rows > columns) { /* the longer axis goes inside */
        const int64_t longer = rows;
        to = transposed(to), from = transposed(from), rows = columns, columns = longer;
    }
    for (; rows; rows--, to.data += to.row_step, from.data += from.row_step) {
        char *target = to.data;
        const char *source = from.data;
#pragma GCC unroll 4
        for (int64_t i = 0; i < columns; i++, target += to.column_step, source += from.column_step)
            memcpy(target, source, size);
    }
}

/* For tiles of one dtype. */
static __attribute__((noinline)) void move_tile(const dg_patch *target, const dg_patch *source, int64_t rows,
                                                int64_t columns) {
    dg_patch to = *target, from = *source;
    const int size = dg_itemsize(to.dtype);
    if (to.row_step == size && (to.column_step != size || columns == 1)) {
        const int64_t dense = rows;
        to = transposed(to), from = transposed(from), rows = columns, columns = dense;
    }
    if (to.column_step == -size) { /* from the last column back, the target is dense */
        to = dg_patch_from(to, 0, columns - 1), from = dg_patch_from(from, 0, columns - 1);
        to.column_step = size, from.column_step = -from.column_step;
    }
    if (to.column_step == size && from.column_step == size && columns > 1)
        return copy_rows(to, from, rows, columns * size);
    if (from.row_step == -size) { /* from the last row up, the source is dense */
        to = dg_patch_from(to, rows - 1, 0), from = dg_patch_from(from, rows - 1, 0);
        to.row_step = -to.row_step, from.row_step = size;
    }
    const int may_shuffle = to.column_step == size && (columns * size >= 16 || from.row_step == size);
#define SHUFFLED(bits, bytes) \
    SHUFFLE(bits, bytes)(to.data, to.row_step, from.data, from.row_step, from.column_step, rows, columns)
#define MOVE(bits)                                                                                       \
    if (may_shuffle && (SHUFFLED(bits, VEC_BYTES) || (VEC_BYTES > 16 && SHUFFLED(bits, 16))))            \
        return;                                                                                          \
    return move_each(to, from, rows, columns, bits / 8)
    switch (size) {
    case 1: MOVE(8);
    case 2: MOVE(16);
    case 4: MOVE(32);
    case 8: MOVE(64);
    default: move_each(to, from, rows, columns, 16);
    }
#undef MOVE
#undef SHUFFLED
}

/* For tiles of two dtypes, and at most TILE_ELEMENTS. */
static __attribute__((noinline)) void cast_tile(const dg_patch *to, const dg_patch *from, int64_t rows,
                                                int64_t columns) {
    _Alignas(64) char before[TILE_ELEMENTS * 16], after[TILE_ELEMENTS * 16];
    /* What repeats is converted once. */
    const int64_t own_rows = from->row_step ? rows : 1, own_columns = from->column_step ? columns : 1;
    dg_patch source = *from, result = dg_dense_patch(after, to->dtype, own_columns);
    if (!is_dense(from, own_rows, own_columns)) {
        source = dg_dense_patch(before, from->dtype, own_columns);
        move_tile(&source, from, own_rows, own_columns);
    }
    const int direct = own_rows == rows && own_columns == columns && is_dense(to, rows, columns);
    convert(direct ? to->data : after, to->dtype, source.data, from->dtype, own_rows * own_columns);
    if (direct) return;
    if (own_rows == 1) result.row_step = 0;
    if (own_columns == 1) result.column_step = 0;
    move_tile(to, &result, rows, columns);
}

static void copy_tile(const dg_patch *to, const dg_patch *from, int64_t rows, int64_t columns) {
    if (is_dense(to, rows, columns) && is_dense(from, rows, columns))
        return convert(to->data, to->dtype, from->data, from->dtype, rows * columns);
    if (to->dtype == from->dtype) return move_tile(to, from, rows, columns);
    if (columns >= 128 && from->row_step && is_dense(to, 1, columns) && is_dense(from, 1, columns)) {
        for (int64_t row = 0; row < rows; row++)
            convert(to->data + row * to->row_step, to->dtype, from->data + row * from->row_step, from->dtype,
                    columns);
        return;
    }
    if (rows * columns <= TILE_ELEMENTS) return cast_tile(to, from, rows, columns);
    const int64_t width = least(columns, TILE_ELEMENTS / least(rows, 32)), height = TILE_ELEMENTS / width;
    for (int64_t row = 0; row < rows; row += height)
        for (int64_t column = 0; column < columns; column += width) {
            const dg_patch target = dg_patch_from(*to, row, column);
            const dg_patch source = dg_patch_from(*from, row, column);
            cast_tile(&target, &source, least(height, rows - row), least(width, columns - column));
        }
}

#endif
