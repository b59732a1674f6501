/* Vectors of bytes: dot products, widening and rounding. All that integer kernels need of an ISA. */
#ifndef DG_BYTES_H
#define DG_BYTES_H

#include "matmul/gemm_isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

enum { W = LANES(int32_t) };

typedef int16_t vi16 __attribute__((vector_size(VEC_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VEC_BYTES)));

/* The dot instructions are assembly, so that no other code is compiled for their extension. */
#if VEC_BYTES == 64
#define BYTE_DOT(sums, x, w) __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w))
#elif VEC_BYTES == 32 && (__GNUC__ >= 11 || __clang_major__ >= 14)
#define BYTE_DOT(sums, x, w) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w))
#elif defined(__ARM_FEATURE_DOTPROD)
#define BYTE_DOT(sums, x, w) sums = (vi32)vdotq_s32((int32x4_t)sums, (int8x16_t)x, (int8x16_t)w)
#elif defined(__aarch64__) && defined(__linux__) /* SDOT, encoded as gemm_isa.h encodes BFDOT */
#define BYTE_DOT(sums, x, w)                                                             \
    __asm__(".inst 0x4e809400 | .Lnumber_%0 | (.Lnumber_%1 << 5) | (.Lnumber_%2 << 16)" \
            : "+w"(sums) : "w"(x), "w"(w))
#endif

/* Whether the processor has the dot instruction of this ISA. Asking takes microseconds. */
DG_INLINE int reports_byte_dots(void) {
#if !defined(BYTE_DOT)
    return 0;
#elif defined(__x86_64__)
    unsigned a, b, c, d;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
    if (VEC_BYTES == 64) return c >> 11 & 1;
    return a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 4 & 1;
#elif defined(__ARM_FEATURE_DOTPROD)
    return 1;
#else
    return getauxval(AT_HWCAP) >> 20 & 1; /* HWCAP_ASIMDDP */
#endif
}

/* Adds to each sum the dot product of the four bytes in its lane of x with those of w, exactly. Those of w
 * are signed, and those of x are unsigned on x86 and signed on Arm. */
DG_INLINE vi32 v_dot_bytes(vi32 sums, vi32 x, vi32 w, int has_dots) {
#ifdef BYTE_DOT
    if (has_dots) {
        BYTE_DOT(sums, x, w);
        return sums;
    }
#endif
    (void)has_dots;
#ifdef __x86_64__
    /* pmaddubsw would saturate at 16 bits, so the even and the odd bytes are widened first. */
    typedef __typeof__(VEC_X86(set1_epi16)(0)) native;
    const vi32 even = (vi32)VEC_X86(madd_epi16)((native)((vu16)x & 255), (native)((vi16)((vu16)w << 8) >> 8));
    const vi32 odd = (vi32)VEC_X86(madd_epi16)((native)((vu16)x >> 8), (native)((vi16)w >> 8));
    return v_add_i32(sums, v_add_i32(even, odd));
#else
    const int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)x), vget_low_s8((int8x16_t)w));
    const int16x8_t high = vmull_high_s8((int8x16_t)x, (int8x16_t)w);
    return v_add_i32(sums, (vi32)vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)));
#endif
}

/* W signed bytes, each in a lane of its own. */
DG_INLINE vi32 v_load_bytes(const void *p) {
#if VEC_BYTES == 64
    return (vi32)_mm512_cvtepi8_epi32(_mm_loadu_si128(p));
#elif VEC_BYTES == 32
    return (vi32)_mm256_cvtepi8_epi32(_mm_loadl_epi64(p));
#else
    int32_t word;
    memcpy(&word, p, sizeof word);
#ifdef __x86_64__
    const __m128i bytes = _mm_cvtsi32_si128(word), pairs = _mm_unpacklo_epi8(bytes, bytes);
    return (vi32)_mm_unpacklo_epi16(pairs, pairs) >> 24;
#else
    return (vi32)vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)vdup_n_s32(word))));
#endif
#endif
}

/* The first `count` of the bytes that lie `step` apart, and then zeros. */
static __attribute__((noinline, unused)) vi32 v_gather_bytes(const void *p, int64_t step, int64_t count) {
    int32_t lanes[W] = {0};
    _Pragma("GCC unroll 1") for (int64_t i = 0; i < least(count, W); i++)
        lanes[i] = ((const int8_t *)p)[i * step];
    return v_load(lanes);
}

DG_INLINE vi32 v_load_some_bytes(const void *p, int64_t step, int64_t count) {
    return step == 1 && count >= W ? v_load_bytes(p) : v_gather_bytes(p, step, count);
}

/* The low bytes of the first `count` lanes. */
DG_INLINE void v_store_bytes(uint8_t *p, vi32 v, int count) {
#if VEC_BYTES == 64
    const __m128i bytes = _mm512_cvtepi32_epi8((__m512i)v);
#elif defined(__x86_64__)
    v &= 255;
#if VEC_BYTES == 32
    const __m128i low = _mm256_castsi256_si128((__m256i)v), high = _mm256_extracti128_si256((__m256i)v, 1);
#else
    const __m128i low = (__m128i)v, high = low;
#endif
    const __m128i words = _mm_packs_epi32(low, high), bytes = _mm_packus_epi16(words, words);
#else
    const int16x4_t words = vmovn_s32((int32x4_t)v);
    const int8x8_t bytes = vmovn_s16(vcombine_s16(words, words));
#endif
    if (count == W) memcpy(p, &bytes, W);
    else memcpy(p, &bytes, (size_t)count & (W - 1));
}

#endif
