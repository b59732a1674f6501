/* Included first in each kernel of the sanitized build, since AddressSanitizer does not see masked accesses.
 * These touch the same words one by one. */
#if DG_ISA >= 1
#include <immintrin.h>
#include <string.h>

static __attribute__((noinline)) __m256 dg_checked_maskload(const void *p, __m256i mask) {
    __v8si words = {0};
    for (int i = 0; i < 8; i++)
        if (((__v8si)mask)[i] < 0) memcpy((char *)&words + 4 * i, (const char *)p + 4 * i, 4);
    return (__m256)words;
}
#define _mm256_maskload_ps dg_checked_maskload
#endif

#if DG_ISA >= 2
static __attribute__((noinline)) __m512i dg_checked_mask_load(__m512i words, __mmask16 mask, const void *p) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) memcpy((char *)&words + 4 * i, (const char *)p + 4 * i, 4);
    return words;
}

static __attribute__((noinline)) void dg_checked_mask_store(void *p, __mmask16 mask, __m512i words) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) memcpy((char *)p + 4 * i, (const char *)&words + 4 * i, 4);
}
#define _mm512_mask_loadu_epi32 dg_checked_mask_load
#define _mm512_mask_storeu_epi32 dg_checked_mask_store
#endif
