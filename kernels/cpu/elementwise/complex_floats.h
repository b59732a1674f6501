/* The arithmetic of complex_simd.c, which includes this for each width. */

typedef struct {
    REALS re, im;
} TYPED(pair);
#define PAIR TYPED(pair)

DG_INLINE PAIR TYPED(load_complex)(const void *p, int64_t i) {
    const REAL *at = (const REAL *)p + 2 * i;
    PAIR z;
    v_unzip(v_load(at), v_load(at + LANES(REAL)), &z.re, &z.im);
    return z;
}

DG_INLINE void TYPED(store_complex)(void *p, int64_t i, PAIR z) {
    REAL *at = (REAL *)p + 2 * i;
    REALS low, high;
    v_zip(z.re, z.im, &low, &high);
    v_store(at, low);
    v_store(at + LANES(REAL), high);
}

DG_INLINE REALS TYPED(load_real)(const void *p, int64_t i) { return v_load((const REAL *)p + i); }
DG_INLINE void TYPED(store_real)(void *p, int64_t i, REALS x) { v_store((REAL *)p + i, x); }
DG_INLINE int TYPED(load_nothing)(const void *p, int64_t i) { return (void)p, (void)i, 0; }

/* Smith's method, which divides through by the larger part of y, so that no square overflows. */
DG_INLINE PAIR TYPED(quotient)(PAIR x, PAIR y) {
    const BITS flips = (BITS)(v_abs(y.re) < v_abs(y.im));
    REALS large = v_select(flips, y.im, y.re), small = v_select(flips, y.re, y.im);
    REALS a = v_select(flips, x.im, x.re), b = v_select(flips, x.re, x.im);
    const BITS nonzero = (BITS)(large != 0) | (BITS)(small != 0); /* Over 0, each part stands alone. */
    REALS ratio = small / large, divisor = (REALS)((BITS)(large + small * ratio) & nonzero);
    REALS a_share = (REALS)((BITS)(a * ratio) & nonzero), b_share = (REALS)((BITS)(b * ratio) & nonzero);
    return (PAIR){(a + b_share) / divisor, v_select(flips, a_share - b, b - a_share) / divisor};
}

/* A large exponential is applied in halves, since it overflows before the products do. */
DG_INLINE PAIR TYPED(exponential)(PAIR x) {
    REALS size = v_exp(v_select(x.re > 80, x.re * (REAL)0.5, x.re)), again = v_select(x.re > 80, size, ALL(1));
    REALS re = size * v_cos(x.im) * again, im = v_select(x.im == 0, x.im, size * v_sin(x.im) * again);
    const BITS any_angle = (BITS)(v_abs(x.re) == INFINITY) & ~(BITS)(v_abs(x.im) < INFINITY);
    return (PAIR){v_select(any_angle, size, re), v_select(any_angle, size * 0, im)};
}

DG_INLINE PAIR TYPED(direction)(PAIR x, REALS size) {
    REALS radius = TYPED(v_hypot)(x.re, x.im);
    radius = v_select(radius == 0, ALL(INFINITY), radius);
    return (PAIR){size * (x.re / radius), size * (x.im / radius)};
}

/* Products use no FMA, so that x * conj(x) is exactly real. */
BINARY(complex_add, complex, complex, (PAIR){x.re + y.re, x.im + y.im})
BINARY(complex_subtract, complex, complex, (PAIR){x.re - y.re, x.im - y.im})
BINARY(complex_multiply, complex, complex, (PAIR){x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re})
BINARY(multiply_conjugate, complex, complex, (PAIR){x.re * y.re + x.im * y.im, x.im * y.re - x.re * y.im})
BINARY(complex_divide, complex, complex, TYPED(quotient)(x, y))
BINARY(complex_direction, complex, real, TYPED(direction)(x, y))
BINARY(from_parts, real, real, (PAIR){x, y})
UNARY(conjugate, complex, (PAIR){x.re, -x.im})
UNARY(complex_exp, complex, TYPED(exponential)(x))
UNARY(complex_imag, real, x.im)
UNARY(complex_abs, real, TYPED(v_hypot)(x.re, x.im))

#undef PAIR
