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

/* Applies `line` down each column, and then along each row. All but `squares` are constants. */
DG_INLINE int TYPED(transform)(const dg_squares *squares, void line(VEC(T) *, const VEC(T) *), int inputs,
                               int outputs, int has_bias) {
    const dg_squares s = *squares;
    VEC(T) spoiled = v_splat(T, 0);
    for (int64_t square = 0; square < s.count; square++) {
        VEC(T) half[SQUARE_TAPS][SQUARE_TAPS], in[SQUARE_TAPS], out[SQUARE_TAPS];
        const char *from = s.from + s.from_squares[square];
        ROLLED for (int j = 0; j < inputs; j++, from += s.from_column) {
            UNROLLED for (int i = 0; i < inputs; i++) in[i] = v_load(AT(from, i * s.from_row));
            line(out, in);
            UNROLLED for (int i = 0; i < outputs; i++) half[i][j] = out[i];
        }
        char *to = s.to + s.to_squares[square];
        ROLLED for (int i = 0; i < outputs; i++, to += s.to_row) {
            line(out, half[i]);
            VEC(T) sum = out[0];
            UNROLLED for (int j = 1; j < outputs; j++) sum += out[j];
            if (outputs < inputs) spoiled += sum - sum;
            UNROLLED for (int j = 0; j < outputs; j++)
                v_store(AT(to, j * s.to_column), has_bias ? out[j] + v_load((const T *)s.bias) : out[j]);
        }
    }
    return !v_any(spoiled != spoiled);
}

#define TRANSFORM(name, inputs, outputs, has_bias)                                       \
    static int TYPED(name)(const dg_squares *squares) {                                  \
        return TYPED(transform)(squares, TYPED(name##_line), inputs, outputs, has_bias); \
    }
TRANSFORM(source, SQUARE_TAPS, SQUARE_TAPS, 0)
TRANSFORM(weight, 3, SQUARE_TAPS, 0)
TRANSFORM(result, SQUARE_TAPS, SQUARE_SIDE, 1)
TRANSFORM(weight_grad, SQUARE_TAPS, 3, 0)
TRANSFORM(result_grad, SQUARE_SIDE, SQUARE_TAPS, 0)

#undef P
#undef Q
#undef AT_0
#undef AT_P
#undef AT_Q
#undef TIMES
#undef PLUS
#undef TRANSFORM
