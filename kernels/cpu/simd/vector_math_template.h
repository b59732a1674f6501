/* The functions of vector_math.h, which includes this once for float and once for double. */

/* Long polynomials run as two chains, even and odd powers, to halve the latency. */
DG_INLINE REALS TYPED(vm_horner)(const REAL *terms, int count, REALS x) {
    REALS sum = ALL(terms[0]);
    int next = 1;
    if (count > 7) {
        REALS square = x * x, other = ALL(terms[1]);
#pragma GCC unroll 16
        for (next = 2; next + 3 < count; next += 2) {
            sum = v_fma(sum, square, ALL(terms[next]));
            other = v_fma(other, square, ALL(terms[next + 1]));
        }
        sum = v_fma(sum, x, other);
    }
#pragma GCC unroll 8
    for (; next < count; next++) sum = v_fma(sum, x, ALL(terms[next]));
    return sum;
}

/* a * b + c with an exact product, for a c that nearly cancels it. Without FMA, this is Dekker's method. */
DG_INLINE REALS TYPED(vm_residual)(REALS a, REALS b, REALS c) {
#if VEC_HAS_FMA
    return v_fma(a, b, c);
#else
    const int cut = VM_EITHER(12, 27);
    REALS a_high = (REALS)(((BITS)a + (1 << (cut - 1))) >> cut << cut), a_low = a - a_high;
    REALS b_high = (REALS)(((BITS)b + (1 << (cut - 1))) >> cut << cut), b_low = b - b_high;
    return (a * b + c) + (a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low);
#endif
}

/* n + SHIFTER + BIAS, where n ln 2 is the multiple nearest to x. */
DG_INLINE REALS TYPED(vm_exp_shifted)(REALS x) {
    return v_fma(x, ALL(1.4426950408889634), ALL(SHIFTER + BIAS));
}

DG_INLINE REALS TYPED(vm_expm1_small)(REALS r) { return v_fma(POLYNOMIAL(exp_terms, r), r * r, r); }

/* Splits x into n ln 2 + r, and returns expm1(r). */
DG_INLINE REALS TYPED(vm_exp_reduced)(REALS x, REALS *shifted) {
    *shifted = TYPED(vm_exp_shifted)(x);
    REALS n = *shifted - (SHIFTER + BIAS);
    return TYPED(vm_expm1_small)(v_fma(n, ALL(-LN2_LOW), v_fma(n, ALL(-LN2_HIGH), x)));
}

DG_INLINE REALS TYPED(vm_power_of_two)(REALS shifted) { return (REALS)((BITS)shifted << MANTISSA); }

/* The last step of exp(x), for x up to EXP_HIGHEST: fraction * 2^n. Lanes that vanish are never multiplied,
 * because arithmetic that underflows is slow on some CPUs. */
DG_INLINE REALS TYPED(vm_exp_scaled)(REALS fraction, REALS shifted, REALS x) {
#if VEC_BYTES == 64
    return VM_EITHER(_mm512_maskz_scalef_ps, _mm512_maskz_scalef_pd)(
        VM_EITHER(_mm512_cmp_ps_mask(x, ALL(EXP_LOWEST), _CMP_NLT_UQ),
                  _mm512_cmp_pd_mask(x, ALL(EXP_LOWEST), _CMP_NLT_UQ)),
        fraction, shifted - (SHIFTER + BIAS));
#else
    if (__builtin_expect(!v_any(v_abs(x) > VM_EITHER(87.0f, 708.0)), 1))
        return fraction * TYPED(vm_power_of_two)(shifted);
    /* 2^n is out of range, so it is applied in two steps. */
    BITS vanishes = (BITS)(x < EXP_LOWEST);
    REALS step = v_copysign(ALL(64), x);
    REALS first = (REALS)((BITS)TYPED(vm_power_of_two)(shifted - step) & ~vanishes);
    REALS second = TYPED(vm_power_of_two)(step + (SHIFTER + BIAS));
    return (REALS)((BITS)(fraction * first * second) & ~vanishes);
#endif
}

DG_INLINE REALS TYPED(vm_exp_bounded)(REALS x) {
    REALS shifted, fraction = TYPED(vm_exp_reduced)(x, &shifted) + 1;
    return TYPED(vm_exp_scaled)(fraction, shifted, x);
}

DG_INLINE REALS TYPED(v_exp)(REALS x) { return TYPED(vm_exp_bounded)(v_min_or_second(ALL(EXP_HIGHEST), x)); }

DG_INLINE REALS TYPED(v_exp_flushed)(REALS x) {
    REALS shifted, fraction = TYPED(vm_exp_reduced)(x, &shifted);
    BITS vanishes = (BITS)(x < VM_EITHER(-87.0f, -708.0));
    REALS power = (REALS)((BITS)TYPED(vm_power_of_two)(shifted) & ~vanishes);
    return (REALS)((BITS)v_fma(fraction, power, power) & ~vanishes);
}

OUT_OF_LINE REALS TYPED(vm_expm1_large)(REALS x, REALS others) {
    return v_select(x > 80, TYPED(v_exp)(x), others);
}

DG_INLINE REALS TYPED(v_expm1)(REALS x) {
    REALS shifted, fraction = TYPED(vm_exp_reduced)(v_max_or_second(ALL(-40), x), &shifted);
    REALS scale = TYPED(vm_power_of_two)(shifted), result = v_copysign(v_fma(fraction, scale, scale - 1), x);
    return __builtin_expect(v_any(x > 80), 0) ? TYPED(vm_expm1_large)(x, result) : result;
}

/* With |x| = n ln(2) / 2 + r, the addition formula joins t = tanh(r) and (2^n - 1) / (2^n + 1). One
 * word of ln 2 is enough, because tanh flattens faster than the error of r grows. */
DG_INLINE REALS TYPED(v_tanh)(REALS x) {
    REALS size = v_min_or_second(ALL(20), v_abs(x));
    REALS shifted = v_fma(size, ALL(2.8853900817779268), ALL(SHIFTER + BIAS));
    REALS r = v_fma(shifted - (SHIFTER + BIAS), ALL(-0.34657359027997264), size), z = r * r;
    REALS t = v_fma(POLYNOMIAL(tanh_terms, z), z * r, r), power = TYPED(vm_power_of_two)(shifted);
    REALS below = power - 1, above = power + 1;
    return (REALS)((BITS)(v_fma(above, t, below) / v_fma(below, t, above)) | ((BITS)x & (BITS)ALL(-0.0)));
}

DG_INLINE REALS TYPED(v_sigmoid)(REALS x) {
    REALS decay = TYPED(vm_exp_bounded)((REALS)((BITS)x | (BITS)ALL(-0.0)));
    return v_select(x < 0, decay, ALL(1)) / (decay + 1);
}

/* 2^k (1 + f), with 1 + f between the roots of 1/2 and 2. Where the logarithm is not finite, k is it, or f
 * is NaN. */
typedef struct {
    REALS k, f;
} TYPED(vm_split);

#if VEC_BYTES == 64
DG_INLINE TYPED(vm_split) TYPED(vm_split_of)(REALS x) {
    REALS k = VM_EITHER(_mm512_getexp_ps, _mm512_getexp_pd)(x);
    REALS m = VM_EITHER(_mm512_getmant_ps(x, 0, 3), _mm512_getmant_pd(x, 0, 3)); /* NaN if x < 0 */
    REALS factor = v_select(m >= (REAL)1.4142135623730951, ALL(0.5), ALL(1));
    return (TYPED(vm_split)){k + v_fma(factor, ALL(-2), ALL(2)), v_fma(m, factor, ALL(-1))};
}
#else
DG_INLINE TYPED(vm_split) TYPED(vm_split_normal)(REALS x) {
    BITS lowest = (BITS)ALL(0.7071067811865476), moved = (BITS)x + ((BITS)ALL(1) - lowest);
    REALS k = (REALS)((moved >> MANTISSA) | (BITS)ALL(SHIFTER)) - (SHIFTER + BIAS);
    return (TYPED(vm_split)){k, (REALS)((moved & ~(BITS)ALL(-INFINITY)) + lowest) - 1};
}

OUT_OF_LINE TYPED(vm_split) TYPED(vm_split_any)(REALS x) {
    TYPED(vm_split) parts = TYPED(vm_split_normal)(v_select(x < SMALLEST, x * (REAL)0x1p54, x));
    REALS k = v_select(x < SMALLEST, parts.k - 54, v_select(x == INFINITY, x, parts.k));
    parts.k = v_select(x > 0, k, v_select(x == 0, ALL(-INFINITY), ALL(NAN)));
    return parts;
}

DG_INLINE TYPED(vm_split) TYPED(vm_split_of)(REALS x) {
    BITS normal = (BITS)(x >= SMALLEST) & (BITS)(x < INFINITY);
    return __builtin_expect(v_all(normal), 1) ? TYPED(vm_split_normal)(x) : TYPED(vm_split_any)(x);
}
#endif

/* log(1 + f) - f + small. With s = f / (2 + f), the logarithm is 2 atanh(s), which is
 * f - f^2 / 2 + s (f^2 / 2 + the series' remainder). */
DG_INLINE REALS TYPED(vm_log_rest)(REALS f, REALS small) {
    REALS s = f / (f + 2), z = s * s, half_square = f * f * (REAL)0.5;
    return v_fma(s, v_fma(POLYNOMIAL(log_terms, z), z, half_square), small) - half_square;
}

DG_INLINE REALS TYPED(vm_log_plus)(REALS x, REALS small) {
    TYPED(vm_split) parts = TYPED(vm_split_of)(x);
    REALS rest = TYPED(vm_log_rest)(parts.f, v_fma(parts.k, ALL(LN2_LOW), small));
    return v_fma(parts.k, ALL(LN2_HIGH), parts.f + rest);
}

DG_INLINE REALS TYPED(v_log)(REALS x) { return TYPED(vm_log_plus)(x, ALL(0)); }

DG_INLINE REALS TYPED(v_log1p)(REALS x) {
    REALS sum = x + 1, lost = x - (sum - 1); /* The minimum drops the NaN of a sum that is 0 or infinite. */
    return v_select(x == 0, x, TYPED(vm_log_plus)(sum, v_min_or_second(lost / sum, ALL(1))));
}

/* |x|, limited to where the tail of the normal distribution has become 0. */
DG_INLINE REALS TYPED(vm_tail_distance)(REALS x) { return v_min_or_second(ALL(VM_EITHER(15, 40)), v_abs(x)); }

/* exp(-factor a^2), for a power of two. The square is kept exactly, or its rounding would cost a^2 ULP. */
DG_INLINE REALS TYPED(vm_bell)(REALS a, REAL factor) {
    REALS other = a * -factor, x = a * other, shifted = TYPED(vm_exp_shifted)(x);
    REALS n = shifted - (SHIFTER + BIAS);
    REALS r = v_fma(n, ALL(-LN2_LOW), TYPED(vm_residual)(a, other, n * -LN2_HIGH));
    return TYPED(vm_exp_scaled)(TYPED(vm_expm1_small)(r) + 1, shifted, x);
}

/* normal_cdf(-a) exp(a^2 / 2). The long polynomials of double would pile up roundings, so they give only
 * what its reciprocal has beyond a sqrt(2 pi). */
DG_INLINE REALS TYPED(vm_tail_ratio)(REALS a) {
    REALS p = POLYNOMIAL(tail_terms, a), q = POLYNOMIAL(tail_divisor_terms, a);
    return VM_EITHER(p / q, q / v_fma(a * 2.5066282746310007, q, p));
}

/* exp(-x^2 / 2). Beside v_normal_cdf of the same x, the compiler computes it once. */
DG_INLINE REALS TYPED(v_bell_curve)(REALS x) { return TYPED(vm_bell)(TYPED(vm_tail_distance)(x), 0.5); }

DG_INLINE REALS TYPED(v_normal_cdf)(REALS x) {
    REALS tail = TYPED(vm_tail_ratio)(TYPED(vm_tail_distance)(x)) * TYPED(v_bell_curve)(x);
    return v_select(x > 0, 1 - tail, tail);
}

DG_INLINE REALS TYPED(vm_erfc_positive)(REALS a) {
    REALS half = TYPED(vm_tail_ratio)(a * (REAL)1.4142135623730951);
    return (half + half) * TYPED(vm_bell)(a, 1);
}

DG_INLINE REALS TYPED(v_erfc)(REALS x) {
    REALS tail = TYPED(vm_erfc_positive)(TYPED(vm_tail_distance)(x));
    return v_select(x < 0, 2 - tail, tail);
}

DG_INLINE REALS TYPED(v_erf)(REALS x) {
    REALS size = v_abs(x), near = v_fma(POLYNOMIAL(erf_terms, x * x), x, x);
    if (!v_any(size > 1)) return near;
    REALS tail = TYPED(vm_erfc_positive)(v_min_or_second(ALL(6), size));
    return v_select(size > 1, v_copysign(1 - tail, x), near);
}

OUT_OF_LINE REALS TYPED(vm_sine_large)(REALS x, int quarter_turns, REALS others) {
    for (int i = 0; i < LANES(REAL); i++)
        if (LIBM(fabs)(x[i]) > VM_TRIG_LIMIT) others[i] = quarter_turns ? LIBM(cos)(x[i]) : LIBM(sin)(x[i]);
    return others;
}

/* sin(x + quarter_turns pi / 2), for quarter_turns of 0 or 1. */
DG_INLINE REALS TYPED(vm_sine)(REALS x, int quarter_turns) {
    REALS shifted = v_fma(x, ALL(0.6366197723675814), ALL(SHIFTER)), n = shifted - SHIFTER, r = x;
#pragma GCC unroll 4
    for (int i = 0; i < COUNT(half_pi); i++) r = v_fma(n, ALL(-TYPED(half_pi)[i]), r);
    REALS z = r * r, sine = v_fma(POLYNOMIAL(sin_terms, z), z * r, r);
    REALS cosine = v_fma(v_fma(POLYNOMIAL(cos_terms, z), z, ALL(-0.5)), z, ALL(1));
    BITS quadrant = (BITS)shifted + (unsigned)quarter_turns;
    BITS sign = quadrant >> 1 << VM_EITHER(31, 63);
    REALS result = (REALS)((BITS)v_select(-(quadrant & 1), cosine, sine) ^ sign);
    if (__builtin_expect(v_any(v_abs(x) > VM_TRIG_LIMIT), 0))
        return TYPED(vm_sine_large)(x, quarter_turns, result);
    return result;
}

DG_INLINE REALS TYPED(v_sin)(REALS x) { return v_select(x == 0, x, TYPED(vm_sine)(x, 0)); }
DG_INLINE REALS TYPED(v_cos)(REALS x) { return TYPED(vm_sine)(x, 1); }
