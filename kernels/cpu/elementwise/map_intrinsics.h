/* What generated loops call, beyond simd.h and vector_math.h. */
#ifndef DG_MAP_INTRINSICS_H
#define DG_MAP_INTRINSICS_H

#include "elementwise/map.h"
#include "simd/vector_math.h"

typedef int8_t vi8 __attribute__((vector_size(VEC_BYTES), aligned(1)));

DG_INLINE vi8 v_load_mask_i8(const uint8_t *p) { return (vi8)(*(const vi8 *)p != 0); }
DG_INLINE void v_store_mask_i8(uint8_t *p, vi8 mask) { *(vi8 *)p = mask & 1; }

/* Defines a vector function from an expression in the lanes `a` and `b`. */
#define PER_LANE(name, S, T, expression, ...)                                             \
    static __attribute__((noinline, unused)) v##S name##_##S(v##S x, v##S y, ##__VA_ARGS__) { \
        T first[LANES(T)], second[LANES(T)];                                              \
        v_store_##S(first, x);                                                            \
        v_store_##S(second, y);                                                           \
        _Pragma("GCC unroll 1") for (int i = 0; i < LANES(T); i++) {                      \
            T a = first[i], b __attribute__((unused)) = second[i];                        \
            first[i] = expression;                                                        \
        }                                                                                 \
        return v_load_##S(first);                                                         \
    }

PER_LANE(v_each, f32, float, function(a), float (*function)(float))
PER_LANE(v_each, f64, double, function(a), double (*function)(double))
PER_LANE(v_each_pair, f32, float, function(a, b), float (*function)(float, float))
PER_LANE(v_each_pair, f64, double, function(a, b), double (*function)(double, double))
#define LIBM_FOR(name, x) _Generic((x), vf32: name##f, vf64: name)
#define V_LIBM(name, x) BY_FLOAT(v_each, x)(x, x, LIBM_FOR(name, x))
#define V_LIBM_PAIR(name, x, y) BY_FLOAT(v_each_pair, x)(x, y, LIBM_FOR(name, x))

/* Division rounds down and the remainder has the divisor's sign, with NumPy's values at the edges. */
static inline double float_remainder(double a, double b) {
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double float_floor_divide(double a, double b) {
    if (b == 0) return a / b;
    double rest = fmod(a, b), quotient = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign(0, a / b) : quotient;
}

static inline int64_t integer_remainder(int64_t a, int64_t b) {
    int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

static inline int64_t integer_floor_divide(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return b ? (int64_t)-(uint64_t)a : 0;
    return a / b - (a % b != 0 && (a ^ b) < 0);
}

/* A negative power is truncated toward zero. */
static inline int64_t integer_pow(int64_t a, int64_t b) {
    if (b < 0) return a == 1 || a == -1 ? (b & 1 ? a : 1) : 0;
    uint64_t result = 1;
    for (uint64_t square = (uint64_t)a; b; b >>= 1, square *= square)
        if (b & 1) result *= square;
    return (int64_t)result;
}

#define FLOAT_INTRINSICS(S, T)                             \
    PER_LANE(v_remainder, S, T, (T)float_remainder(a, b))  \
    PER_LANE(v_floor_divide, S, T, (T)float_floor_divide(a, b))

FLOAT_INTRINSICS(f32, float)
FLOAT_INTRINSICS(f64, double)

/* A shift by a negative count, or by the width or more, moves every bit out. */
#define INTEGER_INTRINSICS(S, U, T, width)                                                   \
    PER_LANE(v_remainder, S, T, (T)integer_remainder(a, b))                                  \
    PER_LANE(v_floor_divide, S, T, (T)integer_floor_divide(a, b))                            \
    PER_LANE(v_pow, S, T, (T)integer_pow(a, b))                                              \
    DG_INLINE v##S v_left_shift_##S(v##S x, v##S count) {                                    \
        return (v##S)((v##U)x << ((v##U)count & (width - 1))) & (v##S)((v##U)count < width); \
    }                                                                                        \
    DG_INLINE v##S v_right_shift_##S(v##S x, v##S count) {                                   \
        return x >> ((count | (v##S)((v##U)count >= width)) & (width - 1));                  \
    }

INTEGER_INTRINSICS(i32, u32, int32_t, 32)
INTEGER_INTRINSICS(i64, u64, int64_t, 64)

#endif
