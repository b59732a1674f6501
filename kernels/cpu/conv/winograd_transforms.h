/* The transforms of Winograd's F(4 x 4, 3 x 3). A template, as window_copies.h is.
 *
 * Polynomials are evaluated at 0, P, -P, Q, -Q and infinity. These P and Q keep the constants of the data's
 * transforms exact, and round several times less than the usual 1 and 2. */

#define P 0.625
#define Q 1.5
/* Lagrange's denominators. */
#define AT_0 (P * P * Q * Q)
#define AT_P (2 * P * P * (P * P - Q * Q))
#define AT_Q (2 * Q * Q * (Q * Q - P * P))
/* AVX-512 has the registers for most of a square. */
#if VEC_BYTES == 64
#define ALL_LINES UNROLLED
#else
#define ALL_LINES ROLLED
#endif
#define TIMES(factor, v) ((T)(factor) * (v))
#define PLUS(base, factor, v) v_fma(v_splat(T, (T)(factor)), v, base)

DG_INLINE void TYPED(source_line)(VEC(T) *out, const VEC(T) *x) {
    VEC(T) even_p = PLUS(x[4], -Q * Q, x[2]), odd_p = PLUS(x[3], -Q * Q, x[1]);
    VEC(T) even_q = PLUS(x[4], -P * P, x[2]), odd_q = PLUS(x[3], -P * P, x[1]);
    out[0] = PLUS(PLUS(x[4], -P * P - Q * Q, x[2]), AT_0, x[0]);
    out[1] = PLUS(even_p, P, odd_p);
    out[2] = even_p - TIMES(P, odd_p);
    out[3] = PLUS(even_q, Q, odd_q);
    out[4] = even_q - TIMES(Q, odd_q);
    out[5] = PLUS(PLUS(x[5], -P * P - Q * Q, x[3]), AT_0, x[1]);
}

DG_INLINE void TYPED(weight_line)(VEC(T) *out, const VEC(T) *w) {
    VEC(T) even_p = PLUS(TIMES(1 / AT_P, w[0]), P * P / AT_P, w[2]), odd_p = TIMES(P / AT_P, w[1]);
    VEC(T) even_q = PLUS(TIMES(1 / AT_Q, w[0]), Q * Q / AT_Q, w[2]), odd_q = TIMES(Q / AT_Q, w[1]);
    out[0] = TIMES(1 / AT_0, w[0]);
    out[1] = even_p + odd_p;
    out[2] = even_p - odd_p;
    out[3] = even_q + odd_q;
    out[4] = even_q - odd_q;
    out[5] = w[2];
}

DG_INLINE void TYPED(result_line)(VEC(T) *out, const VEC(T) *m) {
    VEC(T) even_p = m[1] + m[2], odd_p = m[1] - m[2], even_q = m[3] + m[4], odd_q = m[3] - m[4];
    out[0] = m[0] + even_p + even_q;
    out[1] = PLUS(TIMES(P, odd_p), Q, odd_q);
    out[2] = PLUS(TIMES(P * P, even_p), Q * Q, even_q);
    out[3] = PLUS(PLUS(m[5], P * P * P, odd_p), Q * Q * Q, odd_q);
}

DG_INLINE void TYPED(weight_grad_line)(VEC(T) *out, const VEC(T) *m) {
    VEC(T) even_p = m[1] + m[2], even_q = m[3] + m[4];
    out[0] = PLUS(PLUS(TIMES(1 / AT_0, m[0]), 1 / AT_P, even_p), 1 / AT_Q, even_q);
    out[1] = PLUS(TIMES(P / AT_P, m[1] - m[2]), Q / AT_Q, m[3] - m[4]);
    out[2] = PLUS(PLUS(m[5], P * P / AT_P, even_p), Q * Q / AT_Q, even_q);
}

DG_INLINE void TYPED(result_grad_line)(VEC(T) *out, const VEC(T) *g) {
    VEC(T) even_p = PLUS(g[0], P * P, g[2]), odd_p = TIMES(P, PLUS(g[1], P * P, g[3]));
    VEC(T) even_q = PLUS(g[0], Q * Q, g[2]), odd_q = TIMES(Q, PLUS(g[1], Q * Q, g[3]));
    out[0] = g[0];
    out[1] = even_p + odd_p;
    out[2] = even_p - odd_p;
    out[3] = even_q + odd_q;
    out[4] = even_q - odd_q;
    out[5] = g[3];
}

/* Has the inaccurate results of a square repaired: those whose `sizes` are below `limit`, and those below
 * `doubt` whose terms are as small. */
static __attribute__((noinline)) int TYPED(repair)(const dg_squares *s, int64_t square, int outputs,
                                                   VEC(T) sizes[][SQUARE_TAPS], VEC(T) limit, VEC(T) doubt) {
    if (v_any(limit != limit)) return 0;
    for (int i = 0; i < outputs; i++) {
        for (int j = 0; j < outputs; j++) {
            const MASK(T) is_below = sizes[i][j] < doubt;
            if (!v_any(is_below)) continue;
            uint32_t lanes = 0;
            for (int lane = 0; lane < LANES(T); lane++) lanes |= (uint32_t)(is_below[lane] & 1) << lane;
            char *to = s->to + s->to_squares[square] + i * s->to_row + j * s->to_column;
            const VEC(T) enough = v_select(sizes[i][j] < limit, v_splat(T, INFINITY), 4 * doubt);
            if (!s->repair(s, square, i, j, lanes, &enough, to)) return 0;
        }
    }
    return 1;
}

/* Applies `line` down each column, and then along each row. All but `squares` are constants.
 *
 * With `share`, results are checked against the total size of the 36 points, to which their error is
 * relative. Huge terms may have cancelled within the points, so the factors' energies give the total a floor.
 * A result below that share of the total is small: about 1/50 of the usual. Chance makes a few results small,
 * and those count as inaccurate only if they are 512 times smaller again, near the error itself. But if a
 * lane has many, or the lanes average one each, then their terms are small too, and they all count.
 * A huge value misses many results of a square, but may miss just one tap of a filter. So unless the factors'
 * magnitudes show that dozens of terms matter, a small tap is kept only once its terms prove larger. */
DG_INLINE int TYPED(transform)(const dg_squares *squares, void line(VEC(T) *, const VEC(T) *), int inputs,
                               int outputs, int has_bias, T share) {
    const dg_squares s = *squares;
    T *square_energies = (T *)s.square_energies, *lane_energies = (T *)s.lane_energies;
    VEC(T) lanes = lane_energies ? v_load(lane_energies) : v_splat(T, 0);
    if (share) lanes = v_sqrt(lanes / (T)s.terms);
    VEC(T) magnitudes = s.to_magnitudes ? v_load(AT(s.lane_energies, s.to_magnitudes)) : v_splat(T, 0);
    if (share) magnitudes /= (T)(s.terms * SQUARE_SIDE * SQUARE_SIDE);
    const int edge = (inputs - SQUARE_SIDE) / 2; /* that a square shares with its neighbours */
    for (int64_t square = 0; square < s.count; square++) {
        VEC(T) half[SQUARE_TAPS][SQUARE_TAPS], in[SQUARE_TAPS], out[SQUARE_TAPS], total = v_splat(T, 0);
        const char *from = s.from + s.from_squares[square];
        ALL_LINES for (int j = 0; j < inputs; j++, from += s.from_column) {
            __asm__("" : "+r"(from)); /* or every address is worked out beforehand, and kept on the stack */
            UNROLLED for (int i = 0; i < inputs; i++) in[i] = v_load(AT(from, i * s.from_row));
            line(out, in);
            UNROLLED for (int i = 0; i < outputs; i++) half[i][j] = out[i];
            VEC(T) column = share ? v_abs(in[0]) : in[0] * in[0];
            UNROLLED for (int i = 1; i < inputs; i++)
                column = share ? column + v_abs(in[i]) : v_fma(in[i], in[i], column);
            total += column;
            if (!share && inputs >= SQUARE_SIDE && s.to_magnitudes && j >= edge && j < inputs - edge)
                magnitudes +=
                    (v_abs(in[edge]) + v_abs(in[edge + 1])) + (v_abs(in[edge + 2]) + v_abs(in[edge + 3]));
        }
        if (share) total = v_max_or_second(lanes * (T)sqrt(square_energies[square]), total);
        else if (square_energies) square_energies[square] += v_reduce_sum(total);
        else lanes += total;
        /* No result is 16 times the total. So this is NaN wherever one could be infinite. */
        const VEC(T) small = total * share + total * 16 * 0;
        VEC(T) smallest = v_splat(T, INFINITY);
        VEC(I) small_count = v_splat(I, 0);
        unsigned unused = share && s.unused ? s.unused[square] : 0;
        char *to = s.to + s.to_squares[square];
        VEC(T) sizes[SQUARE_SIDE][SQUARE_TAPS];
        ALL_LINES for (int i = 0; i < outputs; i++, to += s.to_row, unused >>= outputs) {
            __asm__("" : "+r"(to));
            line(out, half[i]);
            UNROLLED for (int j = 0; j < outputs; j++)
                v_store(AT(to, j * s.to_column), has_bias ? out[j] + v_load((const T *)s.bias) : out[j]);
            if (!share) continue;
            UNROLLED for (int j = 0; j < outputs; j++) out[j] = v_abs(out[j]);
            if (unused % (1u << outputs))
                UNROLLED for (int j = 0; j < outputs; j++)
                    if (unused >> j & 1) out[j] = v_splat(T, INFINITY);
            UNROLLED for (int j = 0; j < outputs; j++) {
                sizes[i][j] = out[j];
                smallest = v_min_or_second(out[j], smallest);
                small_count -= out[j] < small;
            }
        }
        if (!share) continue;
        /* The mask takes 1 off for each lane in use. */
        const int is_common = v_reduce_sum(small_count + (total > 0)) >= 0;
        const VEC(T) limit = is_common ? small : v_select(small_count >= outputs, small, small * (T)0x1p-9);
        VEC(T) doubt = limit;
        if (outputs < SQUARE_SIDE) {
            const VEC(T) expected = magnitudes * *AT((char *)(square_energies + square), s.to_magnitudes);
            doubt = v_select(expected >= total / 32, limit, v_select(expected >= total / 64, small, 8 * small));
        }
        if (!v_all(smallest >= doubt) && !TYPED(repair)(squares, square, outputs, sizes, limit, doubt))
            return 0;
    }
    if (!share && lane_energies) v_store(lane_energies, lanes);
    if (!share && s.to_magnitudes) v_store(AT(s.lane_energies, s.to_magnitudes), magnitudes);
    return 1;
}

#define TRANSFORM(name, inputs, outputs, has_bias, share)                                       \
    static int TYPED(name)(const dg_squares *squares) {                                         \
        return TYPED(transform)(squares, TYPED(name##_line), inputs, outputs, has_bias, share); \
    }
TRANSFORM(source, SQUARE_TAPS, SQUARE_TAPS, 0, 0)
TRANSFORM(weight, 3, SQUARE_TAPS, 0, 0)
TRANSFORM(result, SQUARE_TAPS, SQUARE_SIDE, 1, 0x1p-11)
TRANSFORM(weight_grad, SQUARE_TAPS, 3, 0, 0x1p-13)
TRANSFORM(result_grad, SQUARE_SIDE, SQUARE_TAPS, 0, 0)

#undef P
#undef Q
#undef AT_0
#undef AT_P
#undef AT_Q
#undef ALL_LINES
#undef TIMES
#undef PLUS
#undef TRANSFORM
