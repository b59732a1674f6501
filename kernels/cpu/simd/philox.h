/* Words of Philox4x32-10, in the order that random_simd.c describes. They come in whole steps. */
#ifndef DG_PHILOX_H
#define DG_PHILOX_H

#include "simd/simd.h"

/* Independent chains hide the latency of the multiplications. More of them suit only long draws. */
#ifndef PHILOX_CHAINS
#define PHILOX_CHAINS 2
#endif
enum { CHAINS = PHILOX_CHAINS, STEP_WORDS = CHAINS * 4 * LANES(int64_t) };

typedef uint32_t __attribute__((may_alias)) word;

/* Transposes each 2x2 square of lanes, of `words` words each: (a0 a1), (b0 b1) to (a0 b0), (a1 b1). */
#define TRANSPOSE_PAIRS(a, b, words)                                                          \
    do {                                                                                      \
        vi32 is_odd = (v_iota(int32_t) & (words)) != 0, was_a = (vi32)(a), was_b = (vi32)(b); \
        a = (__typeof__(a))v_select_bits(is_odd, v_swap_words(was_b, words), was_a);          \
        b = (__typeof__(b))v_select_bits(is_odd, was_b, v_swap_words(was_a, words));          \
    } while (0)

/* A lane holds one word of one block in its low half. Its high half is never read. */
static void philox(vu64 *words, int64_t count, uint64_t block, uint64_t seed, uint64_t stream) {
    const vu64 zero = {0}, lane = (vu64)v_iota(int64_t);
    /* In this order of lanes, the final transposition leaves the blocks in sequence. */
    const vu64 order = (lane >> 1) + (lane & 1) * (LANES(int64_t) / 2);
    vu64 keys[10][2];
    for (uint64_t round = 0; round < 10; round++) {
        keys[round][0] = zero + (seed + round * 0x9e3779b9u);
        keys[round][1] = zero + ((seed >> 32) + round * 0xbb67ae85u);
    }
    for (; count > 0; count -= STEP_WORDS) {
        vu64 c[CHAINS][4];
        for (int k = 0; k < CHAINS; k++, block += LANES(int64_t)) {
            c[k][0] = order + block;
            c[k][1] = c[k][0] >> 32;
            c[k][2] = zero + stream;
            c[k][3] = zero + (stream >> 32);
        }
#pragma GCC unroll 10
        for (int round = 0; round < 10; round++) {
#pragma GCC unroll 4
            for (int k = 0; k < CHAINS; k++) {
                vu64 first = v_multiply_low_words(c[k][0], zero + 0xd2511f53u);
                vu64 second = v_multiply_low_words(c[k][2], zero + 0xcd9e8d57u);
                c[k][0] = (second >> 32) ^ (c[k][1] ^ keys[round][0]);
                c[k][2] = (first >> 32) ^ (c[k][3] ^ keys[round][1]);
                c[k][1] = second;
                c[k][3] = first;
            }
        }
        for (int k = 0; k < CHAINS; k++) {
            vu64 front = (c[k][0] & 0xffffffffu) | c[k][1] << 32;
            vu64 back = (c[k][2] & 0xffffffffu) | c[k][3] << 32;
            TRANSPOSE_PAIRS(front, back, 2);
            *words++ = front;
            *words++ = back;
        }
    }
}

#endif
