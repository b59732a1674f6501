/* Vectors at the width of DG_ISA. All that is specific to an ISA lives here.
 *
 * Arithmetic, comparisons and subscripts are the compiler's operators, and a comparison gives a mask:
 * an integer vector with all bits set where it holds. A cast between vector types keeps the bits.
 * The v_* macros choose by the type of an argument, so one template serves float and double:
 *
 *     VEC(T) total = v_splat(T, 0);
 *     for (; i + LANES(T) <= n; i += LANES(T)) total += v_load(x + i);
 *     total += v_load_partial(x + i, n - i, 0);
 */
#ifndef DG_SIMD_H
#define DG_SIMD_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "runtime/kernel.h"
#include "simd/half.h"

#define DG_INLINE static inline __attribute__((always_inline, unused))

#if defined(__x86_64__) && DG_ISA == DG_ISA_AVX512
#include <immintrin.h>
#define VEC_BYTES 64
#define VEC_REGISTERS 32
#define VEC_HAS_FMA 1
#define VEC_X86(name) _mm512_##name
#elif defined(__x86_64__) && DG_ISA == DG_ISA_AVX2
#include <immintrin.h>
#define VEC_BYTES 32
#define VEC_REGISTERS 16
#define VEC_HAS_FMA 1
#define VEC_X86(name) _mm256_##name
#elif defined(__x86_64__)
#include <emmintrin.h>
#define VEC_BYTES 16
#define VEC_REGISTERS 16
#define VEC_HAS_FMA 0
#define VEC_X86(name) _mm_##name
#elif defined(__aarch64__)
#include <arm_neon.h>
#define VEC_BYTES 16
#define VEC_REGISTERS 32
#define VEC_HAS_FMA 1
#else
#error "dygrad's CPU kernels need x86-64 or AArch64"
#endif

typedef float vf32 __attribute__((vector_size(VEC_BYTES)));
typedef double vf64 __attribute__((vector_size(VEC_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(VEC_BYTES)));
typedef int64_t vi64 __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(VEC_BYTES)));

#define LANES(T) ((int)(VEC_BYTES / sizeof(T)))
#define VEC(T) \
    __typeof__(_Generic((T)0, float: (vf32){0}, double: (vf64){0}, int32_t: (vi32){0}, int64_t: (vi64){0}))
#define MASK(T) \
    __typeof__(_Generic((T)0, float: (vi32){0}, double: (vi64){0}, int32_t: (vi32){0}, int64_t: (vi64){0}))

#define BY_SCALAR(name, x) \
    _Generic((x), float: name##_f32, double: name##_f64, int32_t: name##_i32, int64_t: name##_i64)
#define BY_VECTOR(name, v) \
    _Generic((v), vf32: name##_f32, vf64: name##_f64, vi32: name##_i32, vi64: name##_i64)
#define BY_FLOAT(name, v) _Generic((v), vf32: name##_f32, vf64: name##_f64)

/* For float, double, int32_t and int64_t. No pointer needs more alignment than its element's. */
#define v_splat(T, x) BY_SCALAR(v_splat, (T)0)(x)
#define v_iota(T) BY_SCALAR(v_iota, (T)0)() /* 0, 1, 2, ... */
#define v_load(p) BY_SCALAR(v_load, *(p))(p)
#define v_store(p, v) BY_SCALAR(v_store, *(p))(p, v)
/* The first n lanes, for 0 <= n <= LANES. Memory beyond them is not touched. */
#define v_load_partial(p, n, fill) BY_SCALAR(v_load_partial, *(p))(p, n, fill)
#define v_store_partial(p, v, n) BY_SCALAR(v_store_partial, *(p))(p, v, n)
#define v_select(mask, a, b) BY_VECTOR(v_select, a)((vi32)(mask), a, b)
#define v_any(mask) v_any_bits((vi32)(mask))
#define v_all(mask) (!v_any_bits(~(vi32)(mask)))
/* v_min, v_max and their reductions give NaN if any operand is NaN. */
#define v_min(a, b) BY_VECTOR(v_min, a)(a, b)
#define v_max(a, b) BY_VECTOR(v_max, a)(a, b)
/* a < b ? a : b and a > b ? a : b, so b if either is NaN. One instruction on x86. */
#define v_min_or_second(a, b) BY_VECTOR(v_min_or_second, a)(a, b)
#define v_max_or_second(a, b) BY_VECTOR(v_max_or_second, a)(a, b)
#define v_reduce_sum(v) BY_VECTOR(v_reduce_sum, v)(v) /* pairwise */
#define v_reduce_min(v) BY_VECTOR(v_reduce_min, v)(v)
#define v_reduce_max(v) BY_VECTOR(v_reduce_max, v)(v)

/* For float and double. v_fma(a, b, c) is a * b + c, rounded once if VEC_HAS_FMA; s_fma is the same
 * on scalars. */
#define v_fma(a, b, c) BY_FLOAT(v_fma, a)(a, b, c)
#define s_fma(a, b, c) _Generic((a), float: s_fma_f32, double: s_fma_f64)(a, b, c)
#define v_sqrt(v) BY_FLOAT(v_sqrt, v)(v)
#define v_abs(v) BY_FLOAT(v_abs, v)(v)
#define v_copysign(v, sign) BY_FLOAT(v_copysign, v)(v, sign)
#define v_rint(v) BY_FLOAT(v_rint, v)(v) /* ties to even */
#define v_floor(v) BY_FLOAT(v_floor, v)(v)
#define v_ceil(v) BY_FLOAT(v_ceil, v)(v)
#define v_trunc(v) BY_FLOAT(v_trunc, v)(v)

DG_INLINE int v_any_bits(vi32 mask) {
#if VEC_BYTES == 64
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(__x86_64__)
    return VEC_X86(movemask_ps)((vf32)mask) != 0;
#else
    return vmaxvq_u32((uint32x4_t)mask) != 0;
#endif
}

DG_INLINE vi32 v_select_bits(vi32 mask, vi32 a, vi32 b) {
#if VEC_BYTES == 32
    return (vi32)_mm256_blendv_ps((__m256)b, (__m256)a, (__m256)mask);
#else
    return (mask & a) | (~mask & b);
#endif
}

/* The 64-bit products of the low 32 bits of each lane. */
DG_INLINE vu64 v_multiply_low_words(vu64 a, vu64 b) {
#if VEC_BYTES == 64
    return (vu64)_mm512_mul_epu32((__m512i)a, (__m512i)b);
#elif VEC_BYTES == 32
    return (vu64)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return (vu64)_mm_mul_epu32((__m128i)a, (__m128i)b);
#else
    return (vu64)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
#endif
}

/* The first `words` 32-bit words, with the rest from `fill`. */
DG_INLINE vi32 v_load_words(const void *p, int words, vi32 fill) {
#if VEC_BYTES == 64
    return (vi32)_mm512_mask_loadu_epi32((__m512i)fill, (__mmask16)((1u << words) - 1), p);
#elif VEC_BYTES == 32
    vi32 mask = (vi32){0, 1, 2, 3, 4, 5, 6, 7} < words;
    return (vi32)_mm256_maskload_ps(p, (__m256i)mask) | (fill & ~mask);
#else
    typedef int32_t __attribute__((may_alias)) word;
    const word *from = p;
    if (words > 0) fill[0] = from[0];
    if (words > 1) fill[1] = from[1];
    if (words > 2) fill[2] = from[2];
    if (words > 3) fill[3] = from[3];
    return fill;
#endif
}

DG_INLINE void v_store_words(void *p, vi32 v, int words) {
#if VEC_BYTES == 64
    _mm512_mask_storeu_epi32(p, (__mmask16)((1u << words) - 1), (__m512i)v);
#else
    /* In pieces, because AVX2's masked store is microcoded on AMD. */
    typedef int32_t quad __attribute__((vector_size(16)));
    char *to = p;
    if (words == LANES(int32_t)) {
        memcpy(to, &v, VEC_BYTES);
        return;
    }
    quad rest = {v[0], v[1], v[2], v[3]};
#if VEC_BYTES == 32
    if (words & 4) {
        memcpy(to, &rest, 16);
        to += 16;
        rest = (quad)_mm256_extracti128_si256((__m256i)v, 1);
    }
#endif
    if (words & 2) {
        memcpy(to, &rest, 8);
        to += 8;
        rest = (quad){rest[2], rest[3], rest[2], rest[3]};
    }
    if (words & 1) memcpy(to, &rest, 4);
#endif
}

/* Lane i becomes lane i ^ distance, counted in 32-bit words. */
#if VEC_BYTES == 64
#define VEC_XOR_INDICES(d)                                                                         \
    0 ^ d, 1 ^ d, 0x2 ^ d, 3 ^ d, 4 ^ d, 5 ^ d, 6 ^ d, 7 ^ d, 8 ^ d, 9 ^ d, 0xa ^ d, 11 ^ d, 12 ^ d, \
        13 ^ d, 14 ^ d, 15 ^ d
#elif VEC_BYTES == 32
#define VEC_XOR_INDICES(d) 0 ^ d, 1 ^ d, 0x2 ^ d, 3 ^ d, 4 ^ d, 5 ^ d, 6 ^ d, 7 ^ d
#else
#define VEC_XOR_INDICES(d) 0 ^ d, 1 ^ d, 0x2 ^ d, 3 ^ d
#endif
#ifdef __clang__
#define v_swap_words(v, distance) \
    __builtin_shufflevector((vi32)(v), (vi32)(v), VEC_XOR_INDICES((distance) % LANES(int32_t)))
#else
#define v_swap_words(v, distance) \
    __builtin_shuffle((vi32)(v), (vi32){VEC_XOR_INDICES((distance) % LANES(int32_t))})
#endif

#define VEC_REDUCTION(name, S, T, combine)                                  \
    DG_INLINE T name##_##S(v##S v) {                                        \
        if (VEC_BYTES == 64) v = combine(v, (v##S)v_swap_words(v, 8));      \
        if (VEC_BYTES >= 32) v = combine(v, (v##S)v_swap_words(v, 4));      \
        v = combine(v, (v##S)v_swap_words(v, 2));                           \
        if (sizeof(T) == 4) v = combine(v, (v##S)v_swap_words(v, 1));       \
        return v[0];                                                        \
    }

#define VEC_COMMON(S, T)                                                                           \
    DG_INLINE v##S v_splat_##S(T x) { return x - (v##S){0}; /* unlike + 0, keeps -0.0 */ }         \
    DG_INLINE v##S v_load_##S(const T *p) {                                                        \
        typedef T unaligned __attribute__((vector_size(VEC_BYTES), aligned(sizeof(T))));           \
        return *(const unaligned *)p;                                                              \
    }                                                                                              \
    DG_INLINE void v_store_##S(T *p, v##S v) {                                                     \
        typedef T unaligned __attribute__((vector_size(VEC_BYTES), aligned(sizeof(T))));           \
        *(unaligned *)p = v;                                                                       \
    }                                                                                              \
    DG_INLINE v##S v_iota_##S(void) {                                                              \
        static const T counting[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};      \
        return v_load_##S(counting);                                                               \
    }                                                                                              \
    DG_INLINE v##S v_load_partial_##S(const T *p, int64_t n, T fill) {                             \
        return (v##S)v_load_words(p, (int)n * (int)(sizeof(T) / 4), (vi32)v_splat_##S(fill));      \
    }                                                                                              \
    DG_INLINE void v_store_partial_##S(T *p, v##S v, int64_t n) {                                  \
        v_store_words(p, (vi32)v, (int)n * (int)(sizeof(T) / 4));                                  \
    }                                                                                              \
    DG_INLINE v##S v_select_##S(vi32 mask, v##S a, v##S b) {                                       \
        return (v##S)v_select_bits(mask, (vi32)a, (vi32)b);                                        \
    }

VEC_COMMON(f32, float)
VEC_COMMON(f64, double)
VEC_COMMON(i32, int32_t)
VEC_COMMON(i64, int64_t)

#define VEC_PORTABLE_ORDER(S)                                                                        \
    DG_INLINE v##S v_min_or_second_##S(v##S a, v##S b) { return v_select_##S((vi32)(a < b), a, b); } \
    DG_INLINE v##S v_max_or_second_##S(v##S a, v##S b) { return v_select_##S((vi32)(a > b), a, b); }

#define VEC_INTEGER(S, U)                                                           \
    VEC_PORTABLE_ORDER(S)                                                           \
    DG_INLINE v##S v_min_##S(v##S a, v##S b) { return v_min_or_second_##S(a, b); }  \
    DG_INLINE v##S v_max_##S(v##S a, v##S b) { return v_max_or_second_##S(a, b); }  \
    DG_INLINE v##S v_add_##S(v##S a, v##S b) { return (v##S)((v##U)a + (v##U)b); }

VEC_INTEGER(i32, u32)
VEC_INTEGER(i64, u64)

#define VEC_FLOAT(S, T, I, scalar_fma)                                                             \
    DG_INLINE v##S v_add_##S(v##S a, v##S b) { return a + b; }                                     \
    DG_INLINE v##S v_abs_##S(v##S v) { return (v##S)((v##I)v & ~(v##I)v_splat_##S(-0.0)); }        \
    DG_INLINE v##S v_copysign_##S(v##S v, v##S sign) {                                             \
        return (v##S)((v##I)v_abs_##S(v) | ((v##I)sign & (v##I)v_splat_##S(-0.0)));                \
    }                                                                                              \
    DG_INLINE T s_fma_##S(T a, T b, T c) { return VEC_HAS_FMA ? scalar_fma(a, b, c) : a * b + c; }

VEC_FLOAT(f32, float, i32, __builtin_fmaf)
VEC_FLOAT(f64, double, i64, __builtin_fma)

#ifdef __x86_64__

#if VEC_BYTES == 16
#define VEC_ROUNDING(S, suffix, integral)                                                    \
    DG_INLINE v##S v_fma_##S(v##S a, v##S b, v##S c) { return a * b + c; }                   \
    DG_INLINE v##S v_rint_##S(v##S v) {                                                      \
        v##S size = v_abs_##S(v), rounded = v_copysign_##S((size + integral) - integral, v); \
        return v_select_##S((vi32)(size < integral), rounded, v);                            \
    }                                                                                        \
    DG_INLINE v##S v_floor_##S(v##S v) {                                                     \
        v##S rounded = v_rint_##S(v);                                                        \
        return v_select_##S((vi32)(rounded > v), rounded - 1, rounded);                      \
    }                                                                                        \
    DG_INLINE v##S v_ceil_##S(v##S v) { return -v_floor_##S(-v); }                           \
    DG_INLINE v##S v_trunc_##S(v##S v) { return v_copysign_##S(v_floor_##S(v_abs_##S(v)), v); }
#else
#if VEC_BYTES == 64
#define VEC_ROUND(suffix, v, mode) _mm512_roundscale_##suffix(v, (mode | _MM_FROUND_NO_EXC))
#else
#define VEC_ROUND(suffix, v, mode) _mm256_round_##suffix(v, mode | _MM_FROUND_NO_EXC)
#endif
#define VEC_ROUNDING(S, suffix, integral)                                                         \
    DG_INLINE v##S v_fma_##S(v##S a, v##S b, v##S c) { return VEC_X86(fmadd_##suffix)(a, b, c); } \
    DG_INLINE v##S v_rint_##S(v##S v) { return VEC_ROUND(suffix, v, _MM_FROUND_TO_NEAREST_INT); } \
    DG_INLINE v##S v_floor_##S(v##S v) { return VEC_ROUND(suffix, v, _MM_FROUND_TO_NEG_INF); }    \
    DG_INLINE v##S v_ceil_##S(v##S v) { return VEC_ROUND(suffix, v, _MM_FROUND_TO_POS_INF); }     \
    DG_INLINE v##S v_trunc_##S(v##S v) { return VEC_ROUND(suffix, v, _MM_FROUND_TO_ZERO); }
#endif

/* x86's min and max give the second operand for a NaN. A mask of all ones is itself a NaN. */
#define VEC_NATIVE(S, I, suffix, integral)                                                                \
    VEC_ROUNDING(S, suffix, integral)                                                                     \
    DG_INLINE v##S v_sqrt_##S(v##S v) { return VEC_X86(sqrt_##suffix)(v); }                               \
    DG_INLINE v##S v_min_or_second_##S(v##S a, v##S b) { return VEC_X86(min_##suffix)(a, b); }            \
    DG_INLINE v##S v_max_or_second_##S(v##S a, v##S b) { return VEC_X86(max_##suffix)(a, b); }            \
    DG_INLINE v##S v_min_##S(v##S a, v##S b) { return (v##S)((v##I)v_min_or_second_##S(a, b) | (a != a)); } \
    DG_INLINE v##S v_max_##S(v##S a, v##S b) { return (v##S)((v##I)v_max_or_second_##S(a, b) | (a != a)); }

VEC_NATIVE(f32, i32, ps, 0x1p23f)
VEC_NATIVE(f64, i64, pd, 0x1p52)

#else

#define VEC_NATIVE(S, N)                                                                                 \
    VEC_PORTABLE_ORDER(S)                                                                                \
    DG_INLINE v##S v_fma_##S(v##S a, v##S b, v##S c) { return (v##S)vfmaq_##S((N)c, (N)a, (N)b); }       \
    DG_INLINE v##S v_sqrt_##S(v##S v) { return (v##S)vsqrtq_##S((N)v); }                                 \
    DG_INLINE v##S v_min_##S(v##S a, v##S b) { return (v##S)vminq_##S((N)a, (N)b); }                     \
    DG_INLINE v##S v_max_##S(v##S a, v##S b) { return (v##S)vmaxq_##S((N)a, (N)b); }                     \
    DG_INLINE v##S v_rint_##S(v##S v) { return (v##S)vrndnq_##S((N)v); }                                 \
    DG_INLINE v##S v_floor_##S(v##S v) { return (v##S)vrndmq_##S((N)v); }                                \
    DG_INLINE v##S v_ceil_##S(v##S v) { return (v##S)vrndpq_##S((N)v); }                                 \
    DG_INLINE v##S v_trunc_##S(v##S v) { return (v##S)vrndq_##S((N)v); }

VEC_NATIVE(f32, float32x4_t)
VEC_NATIVE(f64, float64x2_t)

#endif

#define VEC_REDUCTIONS(S, T)                     \
    VEC_REDUCTION(v_reduce_sum, S, T, v_add_##S) \
    VEC_REDUCTION(v_reduce_min, S, T, v_min_##S) \
    VEC_REDUCTION(v_reduce_max, S, T, v_max_##S)

VEC_REDUCTIONS(f32, float)
VEC_REDUCTIONS(f64, double)
VEC_REDUCTIONS(i32, int32_t)
VEC_REDUCTIONS(i64, int64_t)

/* Masks from and to bools, one byte a lane. */
DG_INLINE vi32 v_load_mask_i32(const uint8_t *p) {
#if VEC_BYTES == 64
    return (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)p)) > 0;
#elif VEC_BYTES == 32
    return (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p)) > 0;
#else
    uint32_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return (bytes & (vu32){0xff, 0xff00, 0xff0000, 0xff000000}) != 0;
#endif
}

DG_INLINE vi64 v_load_mask_i64(const uint8_t *p) {
#if VEC_BYTES == 64
    return (vi64)_mm512_cvtepu8_epi64(_mm_loadl_epi64((const __m128i *)p)) > 0;
#elif VEC_BYTES == 32
    int bytes;
    memcpy(&bytes, p, sizeof bytes);
    return (vi64)_mm256_cvtepu8_epi64(_mm_cvtsi32_si128(bytes)) > 0;
#else
    return (vi64){-(p[0] != 0), -(p[1] != 0)};
#endif
}

DG_INLINE void v_store_mask_i32(uint8_t *p, vi32 mask) {
#if VEC_BYTES == 64
    _mm_storeu_si128((__m128i *)p, _mm512_cvtepi32_epi8((__m512i)(mask & 1)));
#elif VEC_BYTES == 32
    __m256i ones = (__m256i)(mask & 1);
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(ones), _mm256_extracti128_si256(ones, 1));
    _mm_storel_epi64((__m128i *)p, _mm_packs_epi16(words, words));
#else
    uint32_t bytes = (uint32_t)v_reduce_sum_i32(mask & (vi32){1, 1 << 8, 1 << 16, 1 << 24});
    memcpy(p, &bytes, sizeof bytes);
#endif
}

DG_INLINE void v_store_mask_i64(uint8_t *p, vi64 mask) {
#if VEC_BYTES == 64
    _mm_storel_epi64((__m128i *)p, _mm512_cvtepi64_epi8((__m512i)(mask & 1)));
#elif VEC_BYTES == 32
    /* The product moves bit i to bit 8 i. */
    uint32_t bytes = ((uint32_t)_mm256_movemask_pd((__m256d)mask) * 0x204081) & 0x01010101;
    memcpy(p, &bytes, sizeof bytes);
#else
    p[0] = mask[0] & 1;
    p[1] = mask[1] & 1;
#endif
}

/* LANES(float) values of a half type, converted as half.h does. */
typedef uint16_t vhalf __attribute__((vector_size(VEC_BYTES / 2), aligned(2)));

DG_INLINE vf32 v_load_bfloat16(const uint16_t *p) {
#if VEC_BYTES == 32
    return (vf32)((vu32)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)p)) << 16);
#else
    return (vf32)(__builtin_convertvector(*(const vhalf *)p, vu32) << 16);
#endif
}

DG_INLINE void v_store_bfloat16(uint16_t *p, vf32 v) {
    vu32 bits = (vu32)v, rounded = bits + 0x7fff + ((bits >> 16) & 1);
    bits = (vu32)v_select_bits(v != v, (vi32)(bits | 0x400000), (vi32)rounded);
    *(vhalf *)p = __builtin_convertvector(bits >> 16, vhalf);
}

DG_INLINE vf32 v_load_float16(const uint16_t *p) {
#if VEC_BYTES == 64
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)p));
#elif VEC_BYTES == 32
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)p));
#elif defined(__aarch64__)
    return (vf32)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
#else
    return (vf32){dg_float16_to_float(p[0]), dg_float16_to_float(p[1]), dg_float16_to_float(p[2]),
                  dg_float16_to_float(p[3])};
#endif
}

DG_INLINE void v_store_float16(uint16_t *p, vf32 v) {
#if VEC_BYTES == 64
    _mm256_storeu_si256((__m256i *)p, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif VEC_BYTES == 32
    _mm_storeu_si128((__m128i *)p, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)v)));
#else
    for (int i = 0; i < LANES(float); i++) p[i] = dg_float_to_float16(v[i]);
#endif
}

#endif
