/* What the kernels of byte images share. An image is [height, width], or has one to four channels after
 * that, and its sides are below 2^14. The caller makes `out`. They use one thread, since a data loader runs
 * many of them side by side. */
#ifndef DG_PIXELS_H
#define DG_PIXELS_H

#include "runtime/scratch.h"
#include "simd/simd.h"

typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1)));

static inline int32_t channels_of(const dg_array *image) { return image->rank == 3 ? (int32_t)image->shape[2] : 1; }

static inline void fill_row(char *row, int64_t width, const dg_arg *colour) {
    const int64_t bytes = width * colour->count;
    for (int64_t c = 0; c < colour->count; c++) row[c] = (char)colour->integers[c];
    for (int64_t done = colour->count; done < bytes; done *= 2) memcpy(row + done, row, least(done, bytes - done));
}

DG_INLINE bytes16 shuffled(bytes16 source, bytes16 order) {
#if defined(__aarch64__)
    return (bytes16)vqtbl1q_u8((uint8x16_t)source, (uint8x16_t)order);
#elif DG_ISA >= DG_ISA_AVX2
    return (bytes16)_mm_shuffle_epi8((__m128i)source, (__m128i)order);
#else
    bytes16 out = {0};
    for (int i = 0; i < 16; i++) out[i] = source[order[i] & 15];
    return out;
#endif
}

/* Each of `count` steps reads and writes 16 bytes. */
DG_INLINE void shuffle_along(void *out, int64_t out_step, const void *in, int64_t in_step, int64_t count,
                             bytes16 order) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        *(bytes16 *)((char *)out + i * out_step) = shuffled(*(const bytes16 *)((const char *)in + i * in_step), order);
}

/* The order that takes `size` bytes from each `pitch`, starting at `first`. */
static inline bytes16 regrouping(int size, int pitch, int first) {
    bytes16 order;
    for (int i = 0; i < 16; i++) ((uint8_t *)&order)[i] = (first + i / size * pitch + i % size) & 15;
    return order;
}

DG_INLINE vi32 load_levels(const uint8_t *bytes) {
    vi32 values;
#if VEC_BYTES == 64
    values = (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)bytes));
#elif VEC_BYTES == 32
    values = (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes));
#else
    values = (vi32){bytes[0], bytes[1], bytes[2], bytes[3]};
#endif
    return values;
}

DG_INLINE vf32 load_bytes(const uint8_t *bytes) { return __builtin_convertvector(load_levels(bytes), vf32); }

/* Rounds down, within 0 and 255. */
DG_INLINE vi32 levels_of(vf32 sums) {
    sums = v_min_or_second(v_max_or_second(sums, v_splat(float, 0)), v_splat(float, 255));
    return __builtin_convertvector(sums, vi32);
}

DG_INLINE void store_bytes(uint8_t *bytes, vf32 sums) {
    const vi32 values = levels_of(sums);
#if VEC_BYTES == 64
    _mm_storeu_si128((__m128i *)bytes, _mm512_cvtepi32_epi8((__m512i)values));
#elif VEC_BYTES == 32
    const __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)values),
                                            _mm256_extracti128_si256((__m256i)values, 1));
    _mm_storel_epi64((__m128i *)bytes, _mm_packus_epi16(halves, halves));
#else
    for (int i = 0; i < 4; i++) bytes[i] = values[i];
#endif
}

#endif
