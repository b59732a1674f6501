/* The functions of floats that only elementwise ops need. map_intrinsics.h includes this for each width. */

DG_INLINE REALS TYPED(v_log2)(REALS x) {
    const REALS high = ALL(1.4426950408889634), low = ALL(VM_EITHER(1.92596299e-08, 2.0355273740931033e-17));
    TYPED(vm_split) parts = TYPED(vm_split_of)(x);
    return parts.k + v_fma(parts.f, high, v_fma(TYPED(vm_log_rest)(parts.f, ALL(0)), high, parts.f * low));
}

/* log10(2) is cut short, so that its multiples are exact. What that drops joins the natural logarithm. */
DG_INLINE REALS TYPED(v_log10)(REALS x) {
    const REALS high = ALL(0.4342944819032518), low = ALL(VM_EITHER(-1.01030501e-08, 1.098319650216765e-17));
    TYPED(vm_split) parts = TYPED(vm_split_of)(x);
    REALS rest = TYPED(vm_log_rest)(parts.f, parts.k * (REAL)1.0603494110756586e-05);
    return v_fma(parts.k, ALL(0x1.344p-2), v_fma(parts.f, high, v_fma(rest, high, parts.f * low)));
}

/* A polynomial over its first coefficient, so that its first step is an addition. */
DG_INLINE REALS TYPED(vm_monic)(const REAL *terms, int count, REALS x) {
    REALS sum = x + terms[1] / terms[0];
#pragma GCC unroll 8
    for (int i = 2; i < count; i++) sum = v_fma(sum, x, ALL(terms[i] / terms[0]));
    return sum;
}

/* max(x, 0) - |x| normal_cdf(-|x|). The multipliers limit its speed, so in float every constant factor is
 * moved into the coefficients of the exponential, whose argument is -r / 2. */
DG_INLINE REALS TYPED(v_gelu)(REALS x) {
    const REALS a = TYPED(vm_tail_distance)(x), positive = v_max_or_second(ALL(-0.0), x);
    if (sizeof(REAL) == 8) return v_fma(-(a * TYPED(vm_tail_ratio)(a)), TYPED(v_bell_curve)(x), positive);
    const REAL *p = TYPED(tail_terms), *q = TYPED(tail_divisor_terms), *e = TYPED(exp_terms), k = p[0] / q[0];
    const REAL terms[] = {k * e[0] / 64, k * e[1] / -32, k * e[2] / 16, k * e[3] / -8, k / 8, k / -2, k};
    REALS square = a * a, exponent = square * (REAL)-0.5, shifted = TYPED(vm_exp_shifted)(exponent);
    REALS n = shifted - (SHIFTER + BIAS), lost = TYPED(vm_residual)(a, a, -square);
    REALS r = v_fma(n, ALL(2 * LN2_HIGH), square) + v_fma(n, ALL(2 * LN2_LOW), lost);
    REALS bell = TYPED(vm_exp_scaled)(TYPED(vm_horner)(terms, 7, r), shifted, exponent);
    REALS ratio = TYPED(vm_monic)(p, COUNT(tail_terms), a) / TYPED(vm_monic)(q, COUNT(tail_divisor_terms), a);
    return v_fma(-(a * ratio), bell, positive);
}

/* Common exponents go by arithmetic. Returns 0 for any other. */
DG_INLINE int TYPED(vm_pow_common)(REALS x, REAL y, REALS *result) {
    if (y == 3) *result = x * x * x;
    else if (y == 2) *result = x * x;
    else if (y == 1) *result = x;
    else if (y == 0) *result = ALL(1);
    else if (y == 4) *result = (x * x) * (x * x);
    else if (y == -1) *result = 1 / x;
    else if (y == -2) *result = 1 / x / x;
    else if (y == -3) *result = 1 / x / x / x;
    else if (LIBM(fabs)(y) == (REAL)0.5 || LIBM(fabs)(y) == (REAL)1.5) {
        REALS root = v_select(x == -INFINITY, -x, v_sqrt(x + 0));
        if (LIBM(fabs)(y) < 1) *result = y > 0 ? root : 1 / root;
        else *result = y > 0 ? root * v_abs(x) : 1 / root / v_abs(x);
    } else return 0;
    return 1;
}

DG_INLINE BITS TYPED(vm_may_be_common)(REALS y) {
    return (BITS)(v_abs(y) <= 4) & (BITS)(v_rint(y + y) == y + y);
}

/* Corrects exp(t), where t = y log|x|, at the edges, for a negative x, and for the common exponents. */
OUT_OF_LINE REALS TYPED(vm_pow_special)(REALS x, REALS y, REALS t, REALS result) {
    result = v_select(v_abs(x) == 1, ALL(1), v_select(t > EXP_HIGHEST, ALL(INFINITY), result));
    BITS whole = (BITS)(v_rint(y) == y), odd = whole & (BITS)(v_rint(y * (REAL)0.5) != y * (REAL)0.5);
    result = (REALS)((BITS)result | (odd & (BITS)x & (BITS)ALL(-0.0)));
    result = v_select((BITS)(x < 0) & (BITS)(x > -INFINITY) & ~whole, ALL(NAN), result);
    if (!v_any(TYPED(vm_may_be_common)(y))) return result;
    REALS common = x;
#pragma GCC unroll 1
    for (REAL exponent = -3; exponent <= 4; exponent += (REAL)0.5)
        if (v_any(y == exponent) && TYPED(vm_pow_common)(x, exponent, &common))
            result = v_select(y == exponent, common, result);
    return result;
}

/* log(x) as a sum of two floats. With s = 2 f / (2 + f), log(1 + f) is s + s^3 (1 / 12 + s^2 pow_terms). */
DG_INLINE REALS TYPED(vm_log_wide)(REALS x, REALS *low) {
    const REALS twelfth = ALL(1.0 / 12), twelfth_low = ALL(VM_EITHER(-2.48352687e-09, 4.625929269271485e-18));
    TYPED(vm_split) parts = TYPED(vm_split_of)(x);
    REALS f = parts.f, inverse = 1 / v_fma(f, ALL(0.5), ALL(1)), s = f * inverse;
    REALS s_low = TYPED(vm_residual)(s, f * (REAL)-0.5, f - s) * inverse;
    REALS z = s * s, cube = z * s, series = v_fma(POLYNOMIAL(pow_terms, z), z, twelfth_low);
    REALS factor = twelfth + series, rest = cube * factor, small = v_fma(s_low, z * (REAL)0.25, s_low);
    if (sizeof(REAL) == 8) { /* whose larger range magnifies the roundings of `rest` too much */
        REALS cube_low = v_fma(TYPED(vm_residual)(s, s, -z), s, TYPED(vm_residual)(z, s, -cube));
        REALS rest_low = v_fma(cube_low, factor, TYPED(vm_residual)(cube, factor, -rest));
        small += v_fma(cube, twelfth - factor + series, rest_low);
    }
    REALS whole = parts.k * LN2_HIGH, fraction = s + rest, high = whole + fraction;
    *low = (whole - high + fraction) + ((s - fraction + rest) + v_fma(parts.k, ALL(LN2_LOW), small));
    return high;
}

/* exp(y log|x|). The last sum is rounded once, so that a power that the type can hold comes out exactly. */
OUT_OF_LINE REALS TYPED(vm_pow_general)(REALS x, REALS y) {
    REALS low, high = TYPED(vm_log_wide)(v_abs(x), &low);
    REALS t = y * high, t_low = v_fma(y, low, TYPED(vm_residual)(y, high, -t));
    REALS shifted = TYPED(vm_exp_shifted)(t), n = shifted - (SHIFTER + BIAS);
    REALS r_high = v_fma(n, ALL(-LN2_HIGH), t), r_low = v_fma(n, ALL(-LN2_LOW), t_low);
    REALS r = r_high + r_low, linear = 1 + r, lost = v_fma(r_high - r + r_low, linear, 1 - linear + r);
    REALS result = TYPED(vm_exp_scaled)(linear + v_fma(POLYNOMIAL(exp_terms, r), r * r, lost), shifted, t);
    BITS plain = (BITS)(x > 0) & (BITS)(t + t_low < EXP_HIGHEST - 1) & ~TYPED(vm_may_be_common)(y);
    return v_all(plain) ? result : TYPED(vm_pow_special)(x, y, t, result);
}

OUT_OF_LINE REALS TYPED(v_pow)(REALS x, REALS y) {
    REALS result = x;
    return v_all(y == y[0]) && TYPED(vm_pow_common)(x, y[0], &result) ? result : TYPED(vm_pow_general)(x, y);
}

DG_INLINE int TYPED(pow_loop_for)(REAL y, char *const *data, const int64_t *steps, int64_t vectors) {
    char *out = data[0], *x = data[1];
    const int64_t out_step = steps[0], x_step = steps[1];
    if (!v_all(v_load((const REAL *)data[2]) == y)) return 0; /* The vector may repeat a short row. */
    for (REALS result = {0}; vectors > 0; vectors--, out += out_step, x += x_step) {
        TYPED(vm_pow_common)(v_load((const REAL *)x), y, &result);
        v_store((REAL *)out, v_select(result != result, ALL(NAN), result)); /* as the general loop does */
    }
    return 1;
}

/* The whole loop of pow, if it has one exponent and that is among the commonest. Otherwise it returns 0. */
DG_INLINE int TYPED(pow_shortcut)(char *const *data, const int64_t *steps, int64_t vectors) {
#define FOR(y) TYPED(pow_loop_for)(y, data, steps, vectors)
    return steps[2] == 0 && vectors > 0 &&
           (FOR(2) || FOR(3) || FOR(0.5) || FOR(-0.5) || FOR(-1) || FOR(-2) || FOR(1) || FOR(4));
#undef FOR
}

OUT_OF_LINE REALS TYPED(vm_hypot_scaled)(REALS x, REALS y, REALS sum, BITS plain) {
    const REAL large = VM_EITHER(0x1p100f, 0x1p600);
    REALS scale = v_select(plain, ALL(1), v_select(sum > 1, ALL(1 / large), ALL(large)));
    REALS a = x * scale, b = y * scale, result = v_sqrt(a * a + b * b) / scale;
    return v_select((BITS)(v_abs(x) == INFINITY) | (BITS)(v_abs(y) == INFINITY), ALL(INFINITY), result);
}

/* Without FMA, which would make it depend on the order of x and y. */
DG_INLINE REALS TYPED(v_hypot)(REALS x, REALS y) {
    REALS sum = x * x + y * y;
    BITS plain = (BITS)(sum > VM_EITHER(0x1p-100f, 0x1p-968)) & (BITS)(sum < INFINITY);
    return __builtin_expect(v_all(plain), 1) ? v_sqrt(sum) : TYPED(vm_hypot_scaled)(x, y, sum, plain);
}

/* For quotients too large to be exact, and NumPy's values at the edges. */
OUT_OF_LINE REALS TYPED(vm_divide_lanes)(REALS x, REALS y, int wants_rest) {
#pragma GCC unroll 1
    for (int i = 0; i < LANES(REAL); i++) {
        const double a = x[i], b = y[i], rest = fmod(a, b);
        const int wraps = rest != 0 && (rest < 0) != (b < 0);
        const double quotient = b == 0 ? a / b : rint((a - rest) / b) - wraps;
        x[i] = (REAL)(wants_rest ? copysign(wraps ? rest + b : rest, b) : copysign(quotient, a / b));
    }
    return x;
}

/* Division rounds down, and the remainder has the divisor's sign. */
DG_INLINE REALS TYPED(vm_divide)(REALS x, REALS y, int wants_rest) {
    REALS a = v_abs(x), b = v_abs(y), ratio = a / b;
    BITS plain = (BITS)(ratio < VM_EITHER(0x1p23f, 0x1p49)) & (BITS)(a + b < VM_EITHER(0x1p126f, 0x1p1022));
    if (__builtin_expect(!v_all(plain), 0)) return TYPED(vm_divide_lanes)(x, y, wants_rest);
    REALS quotient = v_trunc(ratio), rest = TYPED(vm_residual)(-quotient, b, a);
    quotient = v_select(rest < 0, quotient - 1, quotient); /* The ratio was rounded up to a whole number. */
    rest = v_select(rest < 0, rest + b, rest);
    REALS sign = (REALS)((BITS)x ^ (BITS)y);
    BITS wraps = (BITS)(v_copysign(rest, sign) < 0);
    if (wants_rest) return v_copysign(v_select(wraps, b - rest, rest), y);
    return v_copysign(v_select(wraps, quotient + 1, quotient), sign);
}

DG_INLINE REALS TYPED(v_floor_divide)(REALS x, REALS y) { return TYPED(vm_divide)(x, y, 0); }
DG_INLINE REALS TYPED(v_remainder)(REALS x, REALS y) { return TYPED(vm_divide)(x, y, 1); }

/* x 2^n for a whole n, in three steps of which only the last can round. */
DG_INLINE REALS TYPED(v_ldexp)(REALS x, REALS n) {
    REALS factors[3], rest = n;
    for (int i = 0; i < 3; i++) {
        REALS step = v_max_or_second(v_min_or_second(rest, ALL(BIAS)), ALL(1 - BIAS));
        factors[i] = TYPED(vm_power_of_two)(step + (SHIFTER + BIAS));
        rest -= step;
    }
    return v_select(n == n, x * factors[2] * factors[1] * factors[0], n);
}

DG_INLINE REALS TYPED(v_frexp_exponent)(REALS x) {
    TYPED(vm_split) parts = TYPED(vm_split_of)(v_abs(x));
    return v_select(v_abs(parts.k) < INFINITY, v_select(parts.f < 0, parts.k, parts.k + 1), ALL(0));
}

/* The bits of floats of one sign count up with their size. */
DG_INLINE REALS TYPED(v_nextafter)(REALS x, REALS y) {
    BITS step = ((BITS)(x < y) ^ (BITS)(x > 0)) | 1;
    REALS moved = v_select(x == 0, v_copysign((REALS)((BITS){0} + 1), y), (REALS)((BITS)x + step));
    return v_select((BITS)(x < y) | (BITS)(x > y), moved, v_select(x == y, y, x + y));
}
