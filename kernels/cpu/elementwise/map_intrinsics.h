/* What generated loops call, beyond simd.h and vector_math.h. */
#ifndef DG_MAP_INTRINSICS_H
#define DG_MAP_INTRINSICS_H

#include "elementwise/map.h"
#include "simd/vector_math.h"

typedef int8_t vi8 __attribute__((vector_size(VEC_BYTES), aligned(1)));

DG_INLINE vi8 v_load_mask_i8(const uint8_t *p) { return (vi8)(*(const vi8 *)p != 0); }
DG_INLINE void v_store_mask_i8(uint8_t *p, vi8 mask) { *(vi8 *)p = mask & 1; }

#include "simd/vector_math_names.h"
#define VM_EITHER(single, double_) single
#include "elementwise/map_floats.h"
#undef VM_EITHER
#define VM_EITHER(single, double_) double_
#include "elementwise/map_floats.h"
#undef VM_EITHER
#include "simd/vector_math_names.h"

/* Integers are divided as doubles, whose quotient is never rounded up to the next whole number. A divisor of
 * 0 gives 0, and the lowest integer over -1 wraps. */
DG_INLINE vi32 v_floor_divide_i32(vi32 x, vi32 y) {
    typedef double wide __attribute__((vector_size(2 * VEC_BYTES)));
    const vi32 is_trivial = (vu32)y + 1 < 2, divisor = y + (is_trivial & 4);
    const wide ratio = __builtin_convertvector(x, wide) / __builtin_convertvector(divisor, wide);
    const vi32 quotient = __builtin_convertvector(ratio, vi32);
    const vi32 wraps = ((vu32)x != (vu32)quotient * (vu32)y) & ((x ^ y) < 0);
    return v_select(is_trivial, (vi32)-(vu32)x & y, quotient + wraps);
}

DG_INLINE vi64 are_beyond_doubles(vi64 x) { return (vi64)(((vu64)x + (1ull << 50)) >> 51 != 0); }

/* An integer of up to 51 bits is the low bits of its sum with the shifter, which converts it both ways. */
DG_INLINE vi64 floor_divide_as_doubles(vi64 x, vi64 y) {
    const vf64 shifter = v_splat(double, 0x1.8p52);
    const vf64 a = (vf64)(x + (vi64)shifter) - shifter, b = (vf64)(y + (vi64)shifter) - shifter;
    return (vi64)(v_floor(a / b) + shifter) - (vi64)shifter;
}

static __attribute__((noinline, unused)) vi64 floor_divide_large(vi64 x, vi64 y) {
    if (!v_any(are_beyond_doubles(y) | ((vu64)y + 1 < 3))) { /* A rounded quotient leaves a small rest. */
        const vf64 ratio = __builtin_convertvector(x, vf64) / __builtin_convertvector(y, vf64);
        const vi64 guess = __builtin_convertvector(ratio, vi64);
        return guess + floor_divide_as_doubles((vi64)((vu64)x - (vu64)guess * (vu64)y), y);
    }
    const vi64 is_trivial = (vu64)y + 1 < 2, quotient = x / (y + (is_trivial & 4));
    const vi64 wraps = ((vu64)x != (vu64)quotient * (vu64)y) & ((x ^ y) < 0);
    return v_select(is_trivial, (vi64)-(vu64)x & y, quotient + wraps);
}

DG_INLINE vi64 v_floor_divide_i64(vi64 x, vi64 y) {
    const int is_large = v_any(are_beyond_doubles(x) | are_beyond_doubles(y) | (y == 0));
    return __builtin_expect(is_large, 0) ? floor_divide_large(x, y) : floor_divide_as_doubles(x, y);
}

/* A negative power is truncated toward zero. A shift by a negative count, or by the width or more, moves
 * every bit out. */
#define INTEGER_INTRINSICS(S, U, width)                                                      \
    DG_INLINE v##S v_remainder_##S(v##S x, v##S y) {                                         \
        return (v##S)((v##U)x - (v##U)v_floor_divide_##S(x, y) * (v##U)y) & (v##S)(y != 0);  \
    }                                                                                        \
    DG_INLINE v##S v_pow_##S(v##S x, v##S y) {                                               \
        v##S result = (v##S)((y >= 0) | (x == 1) | (x == -1)) & 1;                           \
        v##U square = (v##U)x;                                                               \
        for (y = v_select(y < 0, y & 1, y); v_any(y != 0); y >>= 1, square *= square)        \
            result = v_select(-(y & 1), (v##S)((v##U)result * square), result);              \
        return result;                                                                       \
    }                                                                                        \
    DG_INLINE v##S v_left_shift_##S(v##S x, v##S count) {                                    \
        return (v##S)((v##U)x << ((v##U)count & (width - 1))) & (v##S)((v##U)count < width); \
    }                                                                                        \
    DG_INLINE v##S v_right_shift_##S(v##S x, v##S count) {                                   \
        return x >> ((count | (v##S)((v##U)count >= width)) & (width - 1));                  \
    }

INTEGER_INTRINSICS(i32, u32, 32)
INTEGER_INTRINSICS(i64, u64, 64)

#endif
