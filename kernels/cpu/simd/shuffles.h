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

#ifdef __clang__
#define VEC_PICK(T, out, a, b, from) \
    SHUFFLE_EACH(i, LANES(T)) out[i] = (from[i] < LANES(T) ? a : b)[from[i] % LANES(T)]
#else
#define VEC_PICK(T, out, a, b, from) out = __builtin_shuffle(a, b, from)
#endif

#define VEC_SHUFFLES(S, T, I)                                                                     \
    DG_INLINE v##S v_pick_##S(v##S a, v##S b, v##I from) {                                        \
        v##S out = a;                                                                             \
        VEC_PICK(T, out, a, b, from);                                                             \
        return out;                                                                               \
    }                                                                                             \
    DG_INLINE void v_zip_##S(v##S a, v##S b, v##S *first, v##S *second) {                         \
        const v##I from = (v_iota_##I() >> 1) + (v_iota_##I() & 1) * LANES(T);                    \
        *first = v_pick_##S(a, b, from), *second = v_pick_##S(a, b, from + LANES(T) / 2);         \
    }                                                                                             \
    DG_INLINE void v_unzip_##S(v##S a, v##S b, v##S *evens, v##S *odds) {                         \
        *evens = v_pick_##S(a, b, 2 * v_iota_##I()), *odds = v_pick_##S(a, b, 2 * v_iota_##I() + 1); \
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
