/* The sums that the norms take. Included with T and NAME(name) defined. */

/* The terms are x - shift. With g, they are g, times the weight, and zero where the gate is not above 0. */
typedef struct {
    const T *x, *g, *weight, *gate;
} NAME(terms);

DG_INLINE VEC(T) NAME(term)(NAME(terms) t, int64_t i, int lanes, VEC(T) deviation) {
    if (!t.g) return deviation;
    VEC(T) g = READ(t.g);
    if (t.weight) g *= READ(t.weight);
    return t.gate ? v_select(READ(t.gate) <= 0, v_splat(T, 0), g) : g;
}

DG_INLINE void NAME(add_terms)(NAME(terms) t, int64_t i, int lanes, T shift, VEC(T) *plain,
                               VEC(T) *weighted) {
    VEC(T) deviation = READ_OR(t.x, shift) - shift, term = NAME(term)(t, i, lanes, deviation);
    *plain += term;
    *weighted = v_fma(term, deviation, *weighted);
}

/* Over `runs` runs of `length` elements, `stride` apart. Blocks are summed in T, and their sums in double. */
DG_INLINE sum_pair NAME(sum_runs)(NAME(terms) t, int64_t runs, int64_t length, int64_t stride, T shift) {
    enum { CHAINS = 4, STEP = CHAINS * LANES(T), BLOCK = 32 * STEP };
    sum_pair sums = {0, 0};
    for (int64_t run = 0, done = 0; run < runs;) {
        VEC(T) plain[CHAINS] = {0}, weighted[CHAINS] = {0};
        for (int64_t room = BLOCK; room > 0 && run < runs; room -= STEP) {
            const int64_t count = least(length - done, BLOCK), end = run * stride + done + count;
            int64_t i = end - count;
            for (; i + STEP <= end; i += STEP)
                for (int k = 0; k < CHAINS; k++)
                    NAME(add_terms)(t, i + k * LANES(T), LANES(T), shift, &plain[k], &weighted[k]);
            for (; i + LANES(T) <= end; i += LANES(T))
                NAME(add_terms)(t, i, LANES(T), shift, &plain[0], &weighted[0]);
            if (i < end)
                NAME(add_terms)(t, i, (int)(end - i) & (LANES(T) - 1), shift, &plain[1], &weighted[1]);
            room -= count;
            if ((done += count) == length) run++, done = 0;
        }
        sums.plain += v_reduce_sum((plain[0] + plain[1]) + (plain[2] + plain[3]));
        sums.weighted += v_reduce_sum((weighted[0] + weighted[1]) + (weighted[2] + weighted[3]));
    }
    return sums;
}

/* Adds `count` rows into the first, pairwise. The width is a whole number of vectors. */
static __attribute__((unused)) void NAME(fold_rows)(T *rows, int64_t count, int64_t width) {
    if (count < 2) return;
    T *later = rows + count / 2 * width;
    NAME(fold_rows)(rows, count / 2, width);
    NAME(fold_rows)(later, count - count / 2, width);
    for (int64_t i = 0; i < width; i += LANES(T)) v_store(rows + i, v_load(rows + i) + v_load(later + i));
}

/* A normalized element is (x - shift - rest) * factor. */
typedef struct {
    T shift, rest;
    double factor;
} NAME(row_norm);

DG_INLINE NAME(row_norm) NAME(measure_row)(const T *x, int64_t width, double epsilon, int centers) {
    const double inverse_count = 1 / (double)most(width, 1);
    moments m;
    T shift = 0;
    for (int pass = 0;; pass++) { /* Note [Shifted moments] */
        sum_pair sums = NAME(sum_runs)((NAME(terms)){.x = x}, 1, width, 0, shift);
        m = moments_of((sum_pair){centers ? sums.plain : 0, sums.weighted}, inverse_count);
        if (pass || !centers || !needs_shift(m)) break;
        shift = (T)m.rest;
    }
    return (NAME(row_norm)){shift, (T)m.rest, 1 / sqrt(m.variance + epsilon)};
}
