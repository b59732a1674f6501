/* Moves lanes between vectors of float or double. */
#ifndef DG_SHUFFLES_H
#define DG_SHUFFLES_H

#include "simd/simd.h"

/* (a0 b0 a1 b1 ...) across two vectors, and the way back. */
#define v_zip(a, b, first, second) BY_FLOAT(v_zip, a)(a, b, first, second)
#define v_unzip(a, b, evens, odds) BY_FLOAT(v_unzip, a)(a, b, evens, odds)
/* Transposes the square v[0 .. LANES) in place. */
#define v_transpose(v) BY_FLOAT(v_transpose, *(v))(v)

#define SHUFFLE_EACH(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)

/* f(0, x), f(1, x), ... for each lane of a double. */
#if VEC_BYTES == 64
#define EACH_DOUBLE(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x)
#elif VEC_BYTES == 32
#define EACH_DOUBLE(f, x) f(0, x), f(1, x), f(2, x), f(3, x)
#else
#define EACH_DOUBLE(f, x) f(0, x), f(1, x)
#endif

/* Where the lanes of half 0 or 1 of a result come from, for each lane of a double. */
#define ZIPPED_f32(i, half) i + half * LANES(double), i + (half + 2) * LANES(double)
#define ZIPPED_f64(i, half) i / 2 + (2 * (i % 2) + half) * LANES(double) / 2
#define UNZIPPED_f32(i, half) 4 * i + half, 4 * i + 2 + half
#define UNZIPPED_f64(i, half) 2 * i + half

#ifdef __clang__
#define VEC_PICK(I, a, b, lanes, half) __builtin_shufflevector(a, b, EACH_DOUBLE(lanes, half))
#else
#define VEC_PICK(I, a, b, lanes, half) __builtin_shuffle(a, b, (v##I){EACH_DOUBLE(lanes, half)})
#endif

#define VEC_SHUFFLES(S, T, I)                                                                     \
    DG_INLINE void v_zip_##S(v##S a, v##S b, v##S *first, v##S *second) {                         \
        *first = VEC_PICK(I, a, b, ZIPPED_##S, 0), *second = VEC_PICK(I, a, b, ZIPPED_##S, 1);    \
    }                                                                                             \
    DG_INLINE void v_unzip_##S(v##S a, v##S b, v##S *evens, v##S *odds) {                         \
        *evens = VEC_PICK(I, a, b, UNZIPPED_##S, 0), *odds = VEC_PICK(I, a, b, UNZIPPED_##S, 1);  \
    }                                                                                             \
    DG_INLINE void v_transpose_##S(v##S *v) {                                                     \
        SHUFFLE_EACH(round, __builtin_ctz(LANES(T))) {                                            \
            v##S zipped[LANES(T)];                                                                \
            SHUFFLE_EACH(i, LANES(T) / 2)                                                         \
                v_zip_##S(v[i], v[i + LANES(T) / 2], zipped + 2 * i, zipped + 2 * i + 1);         \
            SHUFFLE_EACH(i, LANES(T)) v[i] = zipped[i];                                           \
        }                                                                                         \
    }

VEC_SHUFFLES(f32, float, i32)
VEC_SHUFFLES(f64, double, i64)

#endif
