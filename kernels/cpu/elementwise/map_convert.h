/* Casts between dense buffers of any two dtypes. Part of map_simd.c.
 *
 * A cast has up to three stages: widen to int32, int64, float32 or float64, go from one of those to
 * another, and narrow. Floats become integers by truncation; they saturate at the ends of int64, or
 * of int32 for the other integer types, and NaN becomes 0. Integers wrap. A complex number loses its
 * imaginary part, except that it is true if either part is. */
#ifndef DG_MAP_CONVERT_H
#define DG_MAP_CONVERT_H

#include "runtime/machine.h"
#include "simd/simd.h"

enum { CONVERT_BLOCK = 512 };

static const uint8_t wide_dtype[DG_DTYPE_COUNT] = {
    [DG_BOOL] = DG_INT32,      [DG_UINT8] = DG_INT32,       [DG_INT8] = DG_INT32,
    [DG_INT16] = DG_INT32,     [DG_INT32] = DG_INT32,       [DG_INT64] = DG_INT64,
    [DG_FLOAT16] = DG_FLOAT32, [DG_BFLOAT16] = DG_FLOAT32,  [DG_FLOAT32] = DG_FLOAT32,
    [DG_FLOAT64] = DG_FLOAT64, [DG_COMPLEX64] = DG_FLOAT32, [DG_COMPLEX128] = DG_FLOAT64,
};

DG_INLINE int is_half(int dtype) { return dtype == DG_FLOAT16 || dtype == DG_BFLOAT16; }

DG_INLINE int32_t saturate_int32(double x) {
    return x != x ? 0 : x >= 0x1p31 ? INT32_MAX : x <= -0x1p31 ? INT32_MIN : (int32_t)x;
}

DG_INLINE int64_t saturate_int64(double x) {
    if (__builtin_expect(fabs(x) < 0x1p63, 1)) return (int64_t)x;
    return x != x ? 0 : x > 0 ? INT64_MAX : INT64_MIN;
}

DG_INLINE vi32 v_saturate_int32(vf32 x) {
    vi32 whole = __builtin_convertvector(v_select(v_abs(x) < 0x1p31f, x, (vf32){0}), vi32);
    return whole | ((x >= 0x1p31f) & INT32_MAX) | ((x <= -0x1p31f) & INT32_MIN);
}

/* Rounds to odd where a double cannot hold it, so that a later rounding is the only one that counts. */
DG_INLINE double int64_to_odd_double(int64_t x) {
    int exact = x >= -(1LL << 53) && x <= 1LL << 53;
    return (double)(exact || !(x & 0x7ff) ? x : (x & ~0x7ffLL) | 0x800);
}

DG_INLINE void truncate_to_int64(int64_t *target, const float *source) {
    typedef int64_t doubled __attribute__((vector_size(2 * VEC_BYTES), aligned(8)));
    const vf32 x = v_load(source);
    if (v_all(v_abs(x) < 0x1p31f))
        *(doubled *)target = __builtin_convertvector(__builtin_convertvector(x, vi32), doubled);
    else
        _Pragma("GCC unroll 1") for (int i = 0; i < LANES(float); i++) target[i] = saturate_int64(source[i]);
}

/* GCC widens a vector in halves, unless it is told the instruction. */
DG_INLINE vf32 widen_bytes(const uint8_t *p) {
#if VEC_BYTES == 64
    const vi32 whole = (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)p));
#elif VEC_BYTES == 32
    const vi32 whole = (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p));
#else
    const vi32 whole = {p[0], p[1], p[2], p[3]};
#endif
    return __builtin_convertvector(whole, vf32);
}

DG_INLINE vf32 widen_bfloat16(const uint16_t *p) {
#if VEC_BYTES == 64
    return (vf32)((vu32)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)p)) << 16);
#else
    return v_load_bfloat16(p);
#endif
}

static void narrow_to_bfloat16(uint16_t *restrict target, const float *restrict source, int64_t n) {
    int64_t i = 0;
#if VEC_BYTES == 64
    /* The instruction gives the same bits, except that it flushes subnormal numbers. It is assembly, so that
     * no other code is compiled for its extension. */
    enum { SUBNORMAL = 0x20 };
    for (const int64_t end = n >= 32 && dg_has_bfloat16_dots() ? n - 31 : 0; i < end; i += 32) {
        const vf32 low = v_load(source + i), high = v_load(source + i + 16);
        if (_kortestz_mask16_u8(_mm512_fpclass_ps_mask(low, SUBNORMAL),
                                _mm512_fpclass_ps_mask(high, SUBNORMAL))) {
            vi32 both;
            __asm__ volatile("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(low), "v"(high));
            memcpy(target + i, &both, sizeof both);
        } else {
            v_store_bfloat16(target + i, low);
            v_store_bfloat16(target + i + 16, high);
        }
    }
#endif
    for (; i < n; i++) target[i] = dg_float_to_bfloat16(source[i]);
}

#define CAST(from, to) ((from) * DG_DTYPE_COUNT + (to))
/* `whole` converts the vector at s + i into d + i, and `one` is the element for s[i]. */
#define VECTOR_CASE(from, From, to, To, whole, one)                 \
    case CAST(from, to): {                                          \
        const From *restrict s = source;                            \
        To *restrict d = target;                                    \
        int64_t i = 0;                                              \
        for (; i + LANES(float) <= n; i += LANES(float)) whole;     \
        _Pragma("GCC unroll 1") for (; i < n; i++) d[i] = one;      \
        return 1;                                                   \
    }
#define CASE(from, From, to, To, one)                   \
    case CAST(from, to): {                              \
        const From *restrict s = source;                \
        To *restrict d = target;                        \
        for (int64_t i = 0; i < n; i++) d[i] = one;     \
        return 1;                                       \
    }
#define PLAIN_CASE(from, From, to, To) CASE(from, From, to, To, (To)s[i])
#define COMPLEX_CASES(real, complex, T)                                     \
    CASE(complex, T, real, T, s[2 * i])                                     \
    CASE(complex, T, DG_BOOL, uint8_t, s[2 * i] != 0 || s[2 * i + 1] != 0)  \
    case CAST(real, complex):                                               \
        for (int64_t i = 0; i < n; i++) {                                   \
            ((T *)target)[2 * i] = ((const T *)source)[i];                  \
            ((T *)target)[2 * i + 1] = 0;                                   \
        }                                                                   \
        return 1;

/* Does the casts that have one stage, and returns 0 for the others. */
static __attribute__((noinline)) int convert_directly(void *target, int to, const void *source, int from,
                                                      int64_t n) {
    switch (CAST(from, to)) {
        CASE(DG_BOOL, uint8_t, DG_INT32, int32_t, s[i] != 0)
        PLAIN_CASE(DG_UINT8, uint8_t, DG_INT32, int32_t)
        PLAIN_CASE(DG_INT8, int8_t, DG_INT32, int32_t)
        PLAIN_CASE(DG_INT16, int16_t, DG_INT32, int32_t)
        VECTOR_CASE(DG_FLOAT16, uint16_t, DG_FLOAT32, float, v_store(d + i, v_load_float16(s + i)),
                    dg_float16_to_float(s[i]))
        VECTOR_CASE(DG_BFLOAT16, uint16_t, DG_FLOAT32, float, v_store(d + i, widen_bfloat16(s + i)),
                    dg_bfloat16_to_float(s[i]))
        VECTOR_CASE(DG_UINT8, uint8_t, DG_FLOAT32, float, v_store(d + i, widen_bytes(s + i)), s[i])
        VECTOR_CASE(DG_BOOL, uint8_t, DG_FLOAT32, float,
                    v_store(d + i, (vf32)(v_load_mask_i32(s + i) & (vi32)v_splat(float, 1))), s[i] != 0)

        PLAIN_CASE(DG_INT32, int32_t, DG_INT64, int64_t)
        PLAIN_CASE(DG_INT32, int32_t, DG_FLOAT32, float)
        PLAIN_CASE(DG_INT32, int32_t, DG_FLOAT64, double)
        PLAIN_CASE(DG_INT64, int64_t, DG_INT32, int32_t)
        PLAIN_CASE(DG_INT64, int64_t, DG_FLOAT32, float)
        PLAIN_CASE(DG_INT64, int64_t, DG_FLOAT64, double)
        VECTOR_CASE(DG_FLOAT32, float, DG_INT32, int32_t, v_store(d + i, v_saturate_int32(v_load(s + i))),
                    saturate_int32(s[i]))
        VECTOR_CASE(DG_FLOAT32, float, DG_INT64, int64_t, truncate_to_int64(d + i, s + i),
                    saturate_int64(s[i]))
        PLAIN_CASE(DG_FLOAT32, float, DG_FLOAT64, double)
        CASE(DG_FLOAT64, double, DG_INT32, int32_t, saturate_int32(s[i]))
        CASE(DG_FLOAT64, double, DG_INT64, int64_t, saturate_int64(s[i]))
        PLAIN_CASE(DG_FLOAT64, double, DG_FLOAT32, float)

        CASE(DG_INT32, int32_t, DG_BOOL, uint8_t, s[i] != 0)
        CASE(DG_INT64, int64_t, DG_BOOL, uint8_t, s[i] != 0)
        CASE(DG_FLOAT32, float, DG_BOOL, uint8_t, s[i] != 0)
        CASE(DG_FLOAT64, double, DG_BOOL, uint8_t, s[i] != 0)
    case CAST(DG_INT32, DG_INT8):
        PLAIN_CASE(DG_INT32, int32_t, DG_UINT8, uint8_t)
        PLAIN_CASE(DG_INT32, int32_t, DG_INT16, int16_t)
        VECTOR_CASE(DG_FLOAT32, float, DG_FLOAT16, uint16_t, v_store_float16(d + i, v_load(s + i)),
                    dg_float_to_float16(s[i]))
    case CAST(DG_FLOAT32, DG_BFLOAT16): return narrow_to_bfloat16(target, source, n), 1;

        COMPLEX_CASES(DG_FLOAT32, DG_COMPLEX64, float)
        COMPLEX_CASES(DG_FLOAT64, DG_COMPLEX128, double)
    case CAST(DG_COMPLEX64, DG_COMPLEX128):
        return convert_directly(target, DG_FLOAT64, source, DG_FLOAT32, 2 * n);
    case CAST(DG_COMPLEX128, DG_COMPLEX64):
        return convert_directly(target, DG_FLOAT32, source, DG_FLOAT64, 2 * n);
    }
    return 0;
}

/* The float32 that a half type is rounded from, so that the whole cast rounds once. */
static void convert_to_odd_float(float *target, const void *source, int from, int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        const double value = from == DG_FLOAT64 ? ((const double *)source)[i]
                             : from == DG_INT32 ? ((const int32_t *)source)[i]
                                                : int64_to_odd_double(((const int64_t *)source)[i]);
        target[i] = dg_double_to_odd_float(value);
    }
}

static __attribute__((noinline)) void convert_in_stages(char *target, int to, const char *source, int from,
                                                        int64_t n) {
    _Alignas(64) char widened[CONVERT_BLOCK * 8], changed[CONVERT_BLOCK * 8];
    const int first = wide_dtype[from], second = to == DG_BOOL ? first : wide_dtype[to];
    const int may_round_twice = is_half(to) && first != DG_FLOAT32 && dg_itemsize(from) >= 4;
    for (int64_t done = 0; done < n; done += CONVERT_BLOCK) {
        const int64_t count = n - done < CONVERT_BLOCK ? n - done : CONVERT_BLOCK;
        const char *current = source + done * dg_itemsize(from);
        char *end = target + done * dg_itemsize(to);
        if (from != first) {
            convert_directly(widened, first, current, from, count);
            current = widened;
        }
        if (first != second) {
            char *next = second == to ? end : changed;
            if (may_round_twice) convert_to_odd_float((float *)next, current, first, count);
            else convert_directly(next, second, current, first, count);
            current = next;
        }
        if (second != to) convert_directly(end, to, current, second, count);
    }
}

static void convert(void *target, int to, const void *source, int from, int64_t n) {
    if (to == from) memcpy(target, source, (size_t)n * (size_t)dg_itemsize(to));
    else if (!convert_directly(target, to, source, from, n)) convert_in_stages(target, to, source, from, n);
}

#endif
