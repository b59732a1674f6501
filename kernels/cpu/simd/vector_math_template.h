/* The functions of vector_math.h, which includes this once for float and once for double. */

#define REAL VM_EITHER(float, double)
#define REALS VM_EITHER(vf32, vf64)
#define BITS VM_EITHER(vu32, vu64)
#define TYPED(name) VM_EITHER(name##_f32, name##_f64)
#define LIBM(name) VM_EITHER(name##f, name)
#define ALL(x) TYPED(v_splat)((REAL)(x))
#define MANTISSA VM_EITHER(23, 52)
#define BIAS VM_EITHER(127, 1023)
/* Adding this rounds to an integer, and leaves that integer in the low bits. */
#define SHIFTER VM_EITHER(0x1.8p23f, 0x1.8p52)
#define LN2_HIGH VM_EITHER(0x1.62e4p-1f, 0x1.62e42fefa4p-1)
#define LN2_LOW VM_EITHER(0x1.7f7d1cp-20f, -0x1.8432a1b0e2634p-43)
#define COUNT(table) ((int)(sizeof TYPED(table) / sizeof(REAL)))
#define POLYNOMIAL(table, x) TYPED(vm_horner)(TYPED(table), COUNT(table), x)
#define OUT_OF_LINE static __attribute__((noinline, unused))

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

/* Splits x into n ln 2 + r, and returns expm1(r). `shifted` becomes n + SHIFTER + BIAS. */
DG_INLINE REALS TYPED(vm_exp_reduced)(REALS x, REALS *shifted) {
    *shifted = v_fma(x, ALL(1.4426950408889634), ALL(SHIFTER + BIAS));
    REALS n = *shifted - (SHIFTER + BIAS);
    REALS r = v_fma(n, ALL(-LN2_LOW), v_fma(n, ALL(-LN2_HIGH), x));
    return v_fma(POLYNOMIAL(exp_terms, r), r * r, r);
}

DG_INLINE REALS TYPED(vm_power_of_two)(REALS shifted) { return (REALS)((BITS)shifted << MANTISSA); }

DG_INLINE REALS TYPED(v_exp)(REALS x) {
    REALS shifted, fraction = TYPED(vm_exp_reduced)(x, &shifted) + 1;
    if (__builtin_expect(!v_any(v_abs(x) > VM_EITHER(87.0f, 708.0)), 1))
        return fraction * TYPED(vm_power_of_two)(shifted);
    /* 2^n is out of range, so it is applied in two steps. Lanes that vanish are cleared first,
     * because arithmetic that underflows is slow on some CPUs. */
    BITS vanishes = (BITS)(x < VM_EITHER(-104.0f, -746.0));
    REALS step = v_copysign(ALL(64), x);
    REALS first = (REALS)((BITS)TYPED(vm_power_of_two)(shifted - step) & ~vanishes);
    REALS second = TYPED(vm_power_of_two)(step + (SHIFTER + BIAS));
    REALS result = (REALS)((BITS)(fraction * first * second) & ~vanishes);
    return v_select(x > VM_EITHER(89.0f, 710.0), ALL(INFINITY), result);
}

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
    REALS decay = TYPED(v_exp)(-v_abs(x));
    return v_select(x < 0, decay, ALL(1)) / (decay + 1);
}

/* log(x) + exponent ln 2 + small, for positive normal x. With x = 2^k (1 + f) and s = f / (2 + f),
 * log(1 + f) = 2 atanh(s) = f - f^2 / 2 + s (f^2 / 2 + the series' remainder). */
DG_INLINE REALS TYPED(vm_log_normal)(REALS x, REALS exponent, REALS small) {
    BITS lowest = (BITS)ALL(0.7071067811865476), moved = (BITS)x + ((BITS)ALL(1) - lowest);
    REALS k = (REALS)((moved >> MANTISSA) | (BITS)ALL(SHIFTER)) - ((SHIFTER + BIAS) - exponent);
    REALS f = (REALS)((moved & ~(BITS)ALL(-INFINITY)) + lowest) - 1;
    REALS s = f / (f + 2), z = s * s, half_square = f * f * (REAL)0.5;
    REALS tail = v_fma(s, v_fma(POLYNOMIAL(log_terms, z), z, half_square), v_fma(k, ALL(LN2_LOW), small));
    return v_fma(k, ALL(LN2_HIGH), f - (half_square - tail));
}

/* Fills in the lanes where x is subnormal, zero, negative, infinite or NaN. */
OUT_OF_LINE REALS TYPED(vm_log_special)(REALS x, REALS others) {
    REALS subnormal = TYPED(vm_log_normal)(x * (REAL)0x1p54, ALL(-54), ALL(0));
    REALS result = v_select(x < VM_EITHER(FLT_MIN, DBL_MIN), subnormal, others);
    result = v_select(x == 0, ALL(-INFINITY), v_select(x == INFINITY, x, result));
    return v_select(x >= 0, result, ALL(NAN));
}

DG_INLINE REALS TYPED(vm_log_plus)(REALS x, REALS small) {
    REALS result = TYPED(vm_log_normal)(x, ALL(0), small);
    BITS normal = (BITS)(x >= VM_EITHER(FLT_MIN, DBL_MIN)) & (BITS)(x < INFINITY);
    return __builtin_expect(v_all(normal), 1) ? result : TYPED(vm_log_special)(x, result);
}

DG_INLINE REALS TYPED(v_log)(REALS x) { return TYPED(vm_log_plus)(x, ALL(0)); }

DG_INLINE REALS TYPED(v_log1p)(REALS x) {
    REALS sum = x + 1, lost = x - (sum - 1);
    return v_select(x == 0, x, TYPED(vm_log_plus)(sum, lost / sum));
}

/* erfc(root * a), for a >= 0 or NaN, where `factor` is root^2 and a power of two. The exponent
 * -factor a^2 is kept to twice the precision, or its rounding would cost a^2 ULP. */
DG_INLINE REALS TYPED(vm_erfc_scaled)(REALS a, REAL root, REAL factor) {
    const REAL pivot = VM_EITHER(2, 4) / root;
    a = v_min_or_second(ALL(VM_EITHER(11, 28) / root), a);
    REALS square = a * a;
#if VEC_HAS_FMA
    REALS lost = v_fma(a, a, -square);
#else
    REALS high = (REALS)((BITS)a >> VM_EITHER(12, 27) << VM_EITHER(12, 27)), low = a - high;
    REALS lost = (high * high - square) + low * (a + high);
#endif
    REALS inverse = (1 / root) / (a + pivot), q = v_fma(a * (2 * root), inverse, ALL(-1));
    REALS ratio = POLYNOMIAL(erfc_terms, q) * inverse;
    return v_fma(ratio, lost * -factor, ratio) * TYPED(v_exp)(square * -factor);
}

DG_INLINE REALS TYPED(v_erfc)(REALS x) {
    REALS tail = v_select(x == 0, ALL(1), TYPED(vm_erfc_scaled)(v_abs(x), 1, 1));
    return v_select(x < 0, 2 - tail, tail);
}

DG_INLINE REALS TYPED(v_normal_cdf)(REALS x) {
    REALS tail = TYPED(vm_erfc_scaled)(v_abs(x), (REAL)0.7071067811865476, 0.5) * (REAL)0.5;
    return v_select(x > 0, 1 - tail, tail);
}

DG_INLINE REALS TYPED(v_erf)(REALS x) {
    REALS size = v_abs(x), near = v_fma(POLYNOMIAL(erf_terms, x * x), x, x);
    if (!v_any(size > 1)) return near;
    REALS tail = TYPED(vm_erfc_scaled)(v_min_or_second(ALL(6), size), 1, 1);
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

/* Common exponents go by arithmetic. Returns 0 for any other. */
DG_INLINE int TYPED(vm_pow_common)(REALS x, REAL y, REALS *result) {
    if (y == 3) *result = x * x * x;
    else if (y == 2) *result = x * x;
    else if (y == 1) *result = x;
    else if (y == 0) *result = ALL(1);
    else if (y == 4) *result = (x * x) * (x * x);
    else if (y == -1) *result = 1 / x;
    else if (y == -2) *result = 1 / x / x;
    else if (LIBM(fabs)(y) == (REAL)0.5) {
        REALS root = v_select(x == -INFINITY, -x, v_sqrt(x + 0));
        *result = y > 0 ? root : 1 / root;
    } else return 0;
    return 1;
}

OUT_OF_LINE REALS TYPED(vm_pow_general)(REALS x, REALS y) {
    REALS result = x, common;
    if (v_all(y == y[0]) && TYPED(vm_pow_common)(x, y[0], &result)) return result;
    REAL lanes[LANES(REAL)];
    for (int i = 0; i < LANES(REAL); i++)
        lanes[i] = TYPED(vm_pow_common)(x, y[i], &common) ? common[i] : LIBM(pow)(x[i], y[i]);
    return v_load(lanes);
}

DG_INLINE REALS TYPED(v_pow)(REALS x, REALS y) { return v_all(y == 2) ? x * x : TYPED(vm_pow_general)(x, y); }

#undef REAL
#undef REALS
#undef BITS
#undef TYPED
#undef LIBM
#undef ALL
#undef MANTISSA
#undef BIAS
#undef SHIFTER
#undef LN2_HIGH
#undef LN2_LOW
#undef COUNT
#undef POLYNOMIAL
#undef OUT_OF_LINE
