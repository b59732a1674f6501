/* What the matrix product needs of an ISA, beyond simd.h. Shuffles act within each 16-byte piece of a
 * vector, where they are cheapest. */
#ifndef DG_GEMM_ISA_H
#define DG_GEMM_ISA_H

#include "simd/simd.h"

#define PIECE_LANES(T) ((int)(16 / sizeof(T)))

/* v[0 .. PIECE_LANES) holds a square in each piece. Transposes those squares in place. */
#define v_transpose_pieces(v) BY_FLOAT(v_transpose_pieces, *(v))(v)

/* Turns `pieces` pieces of each of LANES runs, `apart` bytes from each other, into vectors: v[i] gets element
 * i of every run. Runs a page apart share one set of the cache, which has fewer ways than AVX-512 has lanes.
 * So there it is best to take LINE_PIECES, a whole cache line of each. */
#define LINE_PIECES (VEC_BYTES == 64 ? 4 : 1)
#define v_load_across(v, from, apart, pieces)                                                             \
    do {                                                                                                  \
        enum { SIDE = PIECE_LANES((v)[0][0]) };                                                           \
        _Pragma("GCC unroll 4") for (int run = 0; run < SIDE; run++)                                      \
            _Pragma("GCC unroll 4") for (int piece = 0; piece < (pieces); piece++) {                      \
                const char *first = (const char *)(from) + run * (apart) + 16 * piece;                    \
                (v)[piece * SIDE + run] = (__typeof__(*(v)))v_load_pieces_at(first, SIDE * (apart));      \
            }                                                                                             \
        _Pragma("GCC unroll 4") for (int piece = 0; piece < (pieces); piece++)                            \
            v_transpose_pieces((v) + piece * SIDE);                                                       \
    } while (0)

/* The same, from runs `from_step` elements apart to vectors `to_step` apart. */
#define v_copy_transposed(to, to_step, from, from_step, pieces)                                \
    do {                                                                                       \
        VEC(__typeof__(*(to))) across[LANES(*(to))];                                           \
        v_load_across(across, from, (from_step) * (int64_t)sizeof *(to), pieces);              \
        _Pragma("GCC unroll 16") for (int at = 0; at < (pieces) * PIECE_LANES(*(to)); at++)    \
            v_store((to) + at * (to_step), across[at]);                                        \
    } while (0)

/* GCC slows a register tile down in two ways. On x86 it loads a vector again for each use of it. On Arm it
 * moves all loads to the top of the loop, and then has too few registers for the sums. */
#ifdef __x86_64__
#define IN_REGISTER(v) __asm__("" : "+v"(v))
#define KEEP_ORDER() (void)0
#else
#define IN_REGISTER(v) (void)(v)
#define KEEP_ORDER() __asm__ volatile("")
#endif

/* A vector whose pieces lie `bytes` apart. */
DG_INLINE vf32 v_load_pieces_at(const char *p, int64_t bytes) {
#if VEC_BYTES == 64
    __m512 v = _mm512_castps128_ps512(_mm_loadu_ps((const float *)p));
    v = _mm512_insertf32x4(v, _mm_loadu_ps((const float *)(p + bytes)), 1);
    v = _mm512_insertf32x4(v, _mm_loadu_ps((const float *)(p + 2 * bytes)), 2);
    return _mm512_insertf32x4(v, _mm_loadu_ps((const float *)(p + 3 * bytes)), 3);
#elif VEC_BYTES == 32
    __m256 v = _mm256_castps128_ps256(_mm_loadu_ps((const float *)p));
    return _mm256_insertf128_ps(v, _mm_loadu_ps((const float *)(p + bytes)), 1);
#else
    (void)bytes;
    vf32 v;
    memcpy(&v, p, sizeof v);
    return v;
#endif
}

#ifdef __x86_64__
#define VEC_ZIP(half, arm_half, S, suffix, N, a, b) VEC_X86(unpack##half##_##suffix)(a, b)
#else
#define VEC_ZIP(half, arm_half, S, suffix, N, a, b) (v##S) vzip##arm_half##q_##S((N)(a), (N)(b))
#endif

DG_INLINE void v_transpose_pieces_f32(vf32 *v) {
    for (int round = 0; round < 2; round++) {
        vf32 a = v[0], b = v[1], c = v[2], d = v[3];
        v[0] = VEC_ZIP(lo, 1, f32, ps, float32x4_t, a, c);
        v[1] = VEC_ZIP(hi, 2, f32, ps, float32x4_t, a, c);
        v[2] = VEC_ZIP(lo, 1, f32, ps, float32x4_t, b, d);
        v[3] = VEC_ZIP(hi, 2, f32, ps, float32x4_t, b, d);
    }
}

DG_INLINE void v_transpose_pieces_f64(vf64 *v) {
    vf64 a = v[0], b = v[1];
    v[0] = VEC_ZIP(lo, 1, f64, pd, float64x2_t, a, b);
    v[1] = VEC_ZIP(hi, 2, f64, pd, float64x2_t, a, b);
}

/* A bit for each lane of a mask. */
DG_INLINE unsigned v_lane_bits(vi32 mask) {
#if VEC_BYTES == 64
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif defined(__x86_64__)
    return (unsigned)VEC_X86(movemask_ps)((vf32)mask);
#else
    return vaddvq_u32((uint32x4_t)(mask & (vi32){1, 2, 4, 8}));
#endif
}

/* Adds to each sum the dot product of the two bfloat16 in its lane of a with those of b. It is assembly, so
 * that no other code is compiled for the extension: check dg_has_bfloat16_dots() first. */
#ifdef v_dot_pairs /* a test's model of the instruction */
#define VEC_DOTS_PAIRS 1
#elif VEC_BYTES == 64
#define VEC_DOTS_PAIRS 1
DG_INLINE vf32 v_dot_pairs(vi32 a, vi32 b, vf32 sums) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}
#elif defined(__aarch64__) && defined(__linux__)
#define VEC_DOTS_PAIRS 1
/* BFDOT, encoded here because Clang 14 refuses the name in a function that lacks the extension. */
__asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        ".set .Lnumber_v\\n, \\n\n.endr");
DG_INLINE vf32 v_dot_pairs(vi32 a, vi32 b, vf32 sums) {
    __asm__(".inst 0x6e40fc00 | .Lnumber_%0 | (.Lnumber_%1 << 5) | (.Lnumber_%2 << 16)"
            : "+w"(sums) : "w"(a), "w"(b));
    return sums;
}
#else
#define VEC_DOTS_PAIRS 0
#endif

#endif
