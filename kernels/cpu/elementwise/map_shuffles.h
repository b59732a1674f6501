/* Copies that rearrange the lanes of vectors. Part of map_tile.h, which includes it for elements of BITS
 * and vectors of BYTES, with NAME(name) defined. Every index is a constant once the loops are unrolled.
 * A last, partial vector is moved back to overlap the one before it. */

#if BITS == 8
#define T uint8_t
#elif BITS == 16
#define T uint16_t
#elif BITS == 32
#define T uint32_t
#else
#define T uint64_t
#endif
#if BITS >= 32
#define UNROLLED_IF_FEW UNROLLED
#else
#define UNROLLED_IF_FEW _Pragma("GCC unroll 1")
#endif
#define V NAME(vector)
#define L ((int)(BYTES / sizeof(T)))
typedef T V __attribute__((vector_size(BYTES), aligned(1), may_alias));

/* Not loaded from a table, which Clang would not fold for the widest vectors. */
DG_INLINE V NAME(lane_numbers)(void) {
#if BYTES * 8 / BITS == 2
    return (V){0, 1};
#elif BYTES * 8 / BITS == 4
    return (V){FOUR_FROM(0)};
#elif BYTES * 8 / BITS == 8
    return (V){FOUR_FROM(0), FOUR_FROM(4)};
#elif BYTES * 8 / BITS == 16
    return (V){SIXTEEN_FROM(0)};
#elif BYTES * 8 / BITS == 32
    return (V){SIXTEEN_FROM(0), SIXTEEN_FROM(16)};
#else
    return (V){SIXTEEN_FROM(0), SIXTEEN_FROM(16), SIXTEEN_FROM(32), SIXTEEN_FROM(48)};
#endif
}

/* An index below L is a lane of a, and one from L on is a lane of b. */
DG_INLINE V NAME(pick)(V a, V b, V index) {
#ifdef __clang__
    V picked;
    UNROLLED for (int i = 0; i < L; i++) {
        const T of_a = a[index[i] % L], of_b = b[index[i] % L];
        picked[i] = index[i] < L ? of_a : of_b;
    }
    return picked;
#else
    return __builtin_shuffle(a, b, index);
#endif
}

/* Transposes the squares of `side` by `side` units that lie side by side in v[0 .. side). */
DG_INLINE void NAME(transpose_units)(V *v, int side, int unit) {
    const T span = (T)(side * unit);
    const V lane = NAME(lane_numbers)(), place = lane % span / (T)unit;
    const V low = lane / span * span + place / 2 * (T)unit + lane % (T)unit + place % 2 * L;
    UNROLLED for (int round = 0; round < __builtin_ctz(side); round++) {
        V zipped[16];
        UNROLLED for (int i = 0; i < side / 2; i++) {
            zipped[2 * i] = NAME(pick)(v[i], v[i + side / 2], low);
            zipped[2 * i + 1] = NAME(pick)(v[i], v[i + side / 2], low + (T)(span / 2));
        }
        UNROLLED for (int i = 0; i < side; i++) v[i] = zipped[i];
    }
}

/* L runs become L others: first within each 16 bytes, where shuffles are cheapest, and then across them. */
DG_INLINE void NAME(transpose_square)(char *to, int64_t to_step, const char *from, int64_t from_step) {
    enum { SIDE = 16 / sizeof(T), PIECES = BYTES / 16 };
    V held[PIECES][SIDE];
    UNROLLED_IF_FEW for (int piece = 0; piece < PIECES; piece++) {
        V v[SIDE];
        UNROLLED for (int i = 0; i < SIDE; i++, from += from_step) v[i] = *(const V *)from;
        NAME(transpose_units)(v, SIDE, 1);
        UNROLLED for (int i = 0; i < SIDE; i++) held[piece][i] = v[i];
    }
    UNROLLED_IF_FEW for (int i = 0; i < SIDE; i++, to += to_step) {
        V v[PIECES];
        UNROLLED for (int piece = 0; piece < PIECES; piece++) v[piece] = held[piece][i];
        NAME(transpose_units)(v, PIECES, SIDE);
        UNROLLED for (int piece = 0; piece < PIECES; piece++) *(V *)(to + piece * SIDE * to_step) = v[piece];
    }
}

/* Lane i is lane `place[i]` of `v[source[i]]`. */
DG_INLINE V NAME(collect)(const V *v, int count, V source, V place) {
    V result = NAME(pick)(v[0], v[count > 1], place + ((V)(source == 1) & L));
    UNROLLED for (int i = 2; i < count; i++) {
        const V is_next = (V)(source == (T)i);
        result = NAME(pick)(result, v[i], (is_next & (place + L)) | (~is_next & NAME(lane_numbers)()));
    }
    return result;
}

DG_INLINE void NAME(interleave)(dg_patch to, dg_patch from, int64_t rows, int columns) {
    EACH_START(row, rows, L) {
        V v[4];
        UNROLLED for (int i = 0; i < columns; i++)
            v[i] = *(const V *)(from.data + i * from.column_step + row * (int)sizeof(T));
        UNROLLED for (int i = 0; i < columns; i++) {
            const V position = NAME(lane_numbers)() + (T)(i * L);
            ((V *)((T *)to.data + row * columns))[i] =
                NAME(collect)(v, columns, position % (T)columns, position / (T)columns);
        }
    }
}

/* The loads overlap by one lane, so that the last ends at the last element that is wanted. */
DG_INLINE void NAME(take_every)(dg_patch to, dg_patch from, int64_t rows, int64_t columns, int stride) {
    const V lane = NAME(lane_numbers)(), position = stride < 0 ? L - 1 - lane : lane * (T)stride;
    const V source = (position + (V)(position > 0)) / (L - 1);
    for (; rows; rows--, to.data += to.row_step, from.data += from.row_step)
        EACH_START(column, columns, L) {
            const T *first = (const T *)from.data + column * stride - (stride < 0 ? L - 1 : 0);
            V v[4];
            UNROLLED for (int i = 0; i < abs(stride); i++) v[i] = *(const V *)(first + i * (L - 1));
            *(V *)((T *)to.data + column) =
                NAME(collect)(v, abs(stride), source, position - source * (L - 1));
        }
}

/* For a target whose rows are dense. Returns 0 if no shuffle suits the source. */
static int NAME(shuffle)(char *target, int64_t target_step, char *source, int64_t row_step,
                         int64_t column_step, int64_t rows, int64_t columns) {
    const dg_patch to = {target, target_step, sizeof(T), 0}, from = {source, row_step, column_step, 0};
    enum { SIZE = sizeof(T), PICKS_FREELY = SIZE >= 4 || VEC_HAS_FMA }; /* SSE2 cannot shuffle bytes */
    if (PICKS_FREELY && columns >= L) {
        switch (from.column_step) {
        case -SIZE: return NAME(take_every)(to, from, rows, columns, -1), 1;
        case 2 * SIZE: return NAME(take_every)(to, from, rows, columns, 2), 1;
        case 3 * SIZE: return NAME(take_every)(to, from, rows, columns, 3), 1;
        case 4 * SIZE: return NAME(take_every)(to, from, rows, columns, 4), 1;
        }
    }
    if (from.row_step != SIZE || rows < L) return 0;
    if (PICKS_FREELY && to.row_step == columns * SIZE) {
        switch (columns) {
        case 2: return NAME(interleave)(to, from, rows, 2), 1;
        case 3: return NAME(interleave)(to, from, rows, 3), 1;
        case 4: return NAME(interleave)(to, from, rows, 4), 1;
        }
    }
    if (columns < L || from.column_step == 0) return 0;
    EACH_START(row, rows, L)
        EACH_START(column, columns, L)
            NAME(transpose_square)(to.data + row * to.row_step + column * SIZE, to.row_step,
                                   from.data + row * SIZE + column * from.column_step, from.column_step);
    return 1;
}

#undef T
#undef UNROLLED_IF_FEW
#undef V
#undef L
#undef BITS
