/* Copies of a two-dimensional tile between any strides. Part of map_simd.c. */
#ifndef DG_MAP_TILE_H
#define DG_MAP_TILE_H

#include "elementwise/map_convert.h"

/* The most elements in a tile that passes through a buffer. */
enum { TILE_ELEMENTS = 1024 };

typedef struct {
    char *data;
    int64_t row_step, column_step; /* in bytes */
    int dtype;
} tile;

DG_INLINE tile dense_tile(void *data, int dtype, int64_t columns) {
    return (tile){data, columns * dg_itemsize(dtype), dg_itemsize(dtype), dtype};
}

DG_INLINE int is_dense(const tile *t, int64_t rows, int64_t columns) {
    const int size = dg_itemsize(t->dtype);
    return (columns == 1 || t->column_step == size) && (rows == 1 || t->row_step == columns * size);
}

/* Short runs are two overlapping moves, or a few vectors, where calling memcpy would cost more. */
DG_INLINE void copy_bytes(char *to, const char *from, int64_t bytes) {
#define BOTH_ENDS(width) (memcpy(to, from, width), memcpy(to + bytes - width, from + bytes - width, width))
    if (bytes > 256) memcpy(to, from, (size_t)bytes);
    else if (bytes > 128) BOTH_ENDS(128);
    else if (bytes > 64) BOTH_ENDS(64);
    else if (bytes > 32) BOTH_ENDS(32);
    else if (bytes >= 16) BOTH_ENDS(16);
    else if (bytes >= 8) BOTH_ENDS(8);
    else if (bytes >= 4) BOTH_ENDS(4);
    else if (bytes >= 2) BOTH_ENDS(2);
    else if (bytes) *to = *from;
#undef BOTH_ENDS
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

/* Four runs of four elements, each `from_step` after the last, become four runs `to_step` apart. */
DG_INLINE void transpose_four(char *to, int64_t to_step, const char *from, int64_t from_step, int size) {
    if (size == 4) {
        typedef uint32_t quad __attribute__((vector_size(16), aligned(4), may_alias));
#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (quad){__VA_ARGS__})
#endif
        quad a = *(const quad *)from, b = *(const quad *)(from + from_step);
        quad c = *(const quad *)(from + 2 * from_step), d = *(const quad *)(from + 3 * from_step);
        quad ab_low = PICK(a, b, 0, 4, 1, 5), ab_high = PICK(a, b, 2, 6, 3, 7);
        quad cd_low = PICK(c, d, 0, 4, 1, 5), cd_high = PICK(c, d, 2, 6, 3, 7);
        *(quad *)to = PICK(ab_low, cd_low, 0, 1, 4, 5);
        *(quad *)(to + to_step) = PICK(ab_low, cd_low, 2, 3, 6, 7);
        *(quad *)(to + 2 * to_step) = PICK(ab_high, cd_high, 0, 1, 4, 5);
        *(quad *)(to + 3 * to_step) = PICK(ab_high, cd_high, 2, 3, 6, 7);
#undef PICK
        return;
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            memcpy(to + i * to_step + j * size, from + j * from_step + i * size, size);
}

DG_INLINE void move_each(tile to, tile from, int64_t rows, int64_t columns, int size) {
    if (columns < 8 && rows > columns) { /* the longer axis goes inside */
        to = (tile){to.data, to.column_step, to.row_step, 0};
        from = (tile){from.data, from.column_step, from.row_step, 0};
        const int64_t longer = rows;
        rows = columns;
        columns = longer;
    }
    for (int64_t row = 0; row < rows; row++) {
        char *target = to.data + row * to.row_step;
        const char *source = from.data + row * from.row_step;
#pragma GCC unroll 2
        for (int64_t i = 0; i < columns; i++, target += to.column_step, source += from.column_step)
            memcpy(target, source, size);
    }
}

DG_INLINE tile moved_by(tile t, int64_t rows, int64_t columns) {
    t.data += rows * t.row_step + columns * t.column_step;
    return t;
}

DG_INLINE void move_sized(tile to, tile from, int64_t rows, int64_t columns, int size) {
    if (to.column_step == size && from.column_step == 0) {
        for (int64_t row = 0; row < rows; row++)
            fill_bytes(to.data + row * to.row_step, repeated(from.data + row * from.row_step, size),
                       columns * size);
        return;
    }
    int64_t block_rows = 0, block_columns = 0;
    if (size <= 8 && to.column_step == size && from.row_step == size && rows >= 4 && columns >= 4) {
        block_rows = rows & ~3;
        block_columns = columns & ~3;
        /* Down the rows first, so that each line of the source is used up at once. */
        for (int64_t column = 0; column < block_columns; column += 4)
            for (int64_t row = 0; row < block_rows; row += 4)
                transpose_four(moved_by(to, row, column).data, to.row_step, moved_by(from, row, column).data,
                               from.column_step, size);
    }
    /* What is left: the strip beside the blocks, then the rows below them. */
#pragma GCC unroll 1
    for (int below = block_rows == 0; below < 2; below++) {
        const int64_t row = below ? block_rows : 0, column = below ? 0 : block_columns;
        move_each(moved_by(to, row, column), moved_by(from, row, column), below ? rows - row : block_rows,
                  columns - column, size);
    }
}

/* For tiles of one dtype, and any size. */
static __attribute__((noinline)) void move_tile(const tile *to, const tile *from, int64_t rows,
                                                int64_t columns) {
    const int size = dg_itemsize(to->dtype);
    if (to->column_step == size && from->column_step == size) {
        const tile target = *to, source = *from;
        for (int64_t row = 0; row < rows; row++)
            copy_bytes(moved_by(target, row, 0).data, moved_by(source, row, 0).data, columns * size);
        return;
    }
    switch (size) {
    case 1: move_sized(*to, *from, rows, columns, 1); break;
    case 2: move_sized(*to, *from, rows, columns, 2); break;
    case 4: move_sized(*to, *from, rows, columns, 4); break;
    case 8: move_sized(*to, *from, rows, columns, 8); break;
    default: move_sized(*to, *from, rows, columns, 16);
    }
}

/* For tiles of two dtypes, and at most TILE_ELEMENTS. */
static __attribute__((noinline)) void cast_tile(const tile *to, const tile *from, int64_t rows,
                                                int64_t columns) {
    _Alignas(64) char before[TILE_ELEMENTS * 16], after[TILE_ELEMENTS * 16];
    /* What repeats is converted once. */
    const int64_t own_rows = from->row_step ? rows : 1, own_columns = from->column_step ? columns : 1;
    tile source = *from, result = dense_tile(after, to->dtype, own_columns);
    if (!is_dense(from, own_rows, own_columns)) {
        source = dense_tile(before, from->dtype, own_columns);
        move_tile(&source, from, own_rows, own_columns);
    }
    const int direct = own_rows == rows && own_columns == columns && is_dense(to, rows, columns);
    convert(direct ? to->data : after, to->dtype, source.data, from->dtype, own_rows * own_columns);
    if (direct) return;
    if (own_rows == 1) result.row_step = 0;
    if (own_columns == 1) result.column_step = 0;
    move_tile(to, &result, rows, columns);
}

DG_INLINE void copy_tile(const tile *to, const tile *from, int64_t rows, int64_t columns) {
    (to->dtype == from->dtype ? move_tile : cast_tile)(to, from, rows, columns);
}

#endif
