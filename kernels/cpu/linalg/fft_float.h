/* The transforms of one floating type. A template: define T and TYPED(name). */

typedef struct {
    VEC(T) re, im;
} TYPED(point);
#define POINT TYPED(point)

DG_INLINE POINT TYPED(plus)(POINT a, POINT b) { return (POINT){a.re + b.re, a.im + b.im}; }
DG_INLINE POINT TYPED(minus)(POINT a, POINT b) { return (POINT){a.re - b.re, a.im - b.im}; }
DG_INLINE POINT TYPED(conjugate)(POINT a) { return (POINT){a.re, -a.im}; }
DG_INLINE POINT TYPED(quarter_turn)(POINT a) { return (POINT){a.im, -a.re}; } /* times -i */
DG_INLINE POINT TYPED(times)(POINT a, const T *root) {
    const VEC(T) re = v_splat(T, root[0]), im = v_splat(T, root[1]);
    return (POINT){v_fma(a.re, re, -(a.im * im)), v_fma(a.re, im, a.im * re)};
}
DG_INLINE POINT TYPED(plus_multiple)(POINT a, T factor, POINT b) {
    return (POINT){v_fma(v_splat(T, factor), b.re, a.re), v_fma(v_splat(T, factor), b.im, a.im)};
}

DG_INLINE void TYPED(four_points)(POINT *to, int64_t step, const POINT *x, int gap) {
    const POINT a = TYPED(plus)(x[0], x[2 * gap]), b = TYPED(minus)(x[0], x[2 * gap]);
    const POINT c = TYPED(plus)(x[gap], x[3 * gap]),
                d = TYPED(quarter_turn)(TYPED(minus)(x[gap], x[3 * gap]));
    to[0] = TYPED(plus)(a, c), to[step] = TYPED(plus)(b, d);
    to[2 * step] = TYPED(minus)(a, c), to[3 * step] = TYPED(minus)(b, d);
}

/* The transform of `radix` points, whose roots lie `root_step` numbers apart. It changes x. */
DG_INLINE void TYPED(butterfly)(POINT *to, int64_t step, POINT *x, int radix, const T *roots,
                                int64_t root_step) {
    if (radix == 2) {
        to[0] = TYPED(plus)(x[0], x[1]), to[step] = TYPED(minus)(x[0], x[1]);
    } else if (radix == 4) {
        TYPED(four_points)(to, step, x, 1);
    } else if (radix == 8) {
        POINT even[4], odd[4];
        TYPED(four_points)(even, 1, x, 2);
        TYPED(four_points)(odd, 1, x + 1, 2);
        UNROLLED for (int k = 0; k < 4; k++) {
            POINT turned = k < 2 ? odd[k] : TYPED(quarter_turn)(odd[k]);
            if (k % 2)
                turned =
                    (POINT){(turned.re + turned.im) * (T)M_SQRT1_2, (turned.im - turned.re) * (T)M_SQRT1_2};
            to[k * step] = TYPED(plus)(even[k], turned), to[(k + 4) * step] = TYPED(minus)(even[k], turned);
        }
    } else { /* Opposite points share their cosines, and their sines but for the sign. */
        POINT total = x[0];
        for (int j = 1; 2 * j < radix; j++) {
            const POINT sum = TYPED(plus)(x[j], x[radix - j]);
            x[radix - j] = TYPED(quarter_turn)(TYPED(minus)(x[j], x[radix - j]));
            total = TYPED(plus)(total, x[j] = sum);
        }
        to[0] = total;
        for (int k = 1; 2 * k < radix; k++) {
            POINT even = x[0], odd = {0};
            for (int j = 1, turns = k; 2 * j < radix; j++, turns += turns + k < radix ? k : k - radix) {
                even = TYPED(plus_multiple)(even, roots[turns * root_step], x[j]);
                odd = TYPED(plus_multiple)(odd, roots[turns * root_step + 1], x[radix - j]);
            }
            to[k * step] = TYPED(minus)(even, odd), to[(radix - k) * step] = TYPED(plus)(even, odd);
        }
    }
}

/* Butterflies in a row. Input j of number k is first turned by root j * k * `turns`. */
typedef struct {
    POINT *to;
    const POINT *from;
    int64_t to_step, to_next, from_step, from_next, count, turns;
} TYPED(pass);

DG_INLINE void TYPED(butterflies)(const transform *t, TYPED(pass) s, int radix, POINT *x) {
    const T *roots = t->roots;
    const int64_t root_step = 2 * t->size / radix;
    for (int64_t k = 0, turn = 0; k < s.count; k++, turn += 2 * s.turns, s.to += s.to_next) {
        const POINT *from = s.from + k * s.from_next;
        for (int j = 0; j < radix; j++)
            x[j].re = from[j * s.from_step].re, x[j].im = from[j * s.from_step].im;
        if (turn)
            for (int j = 1; j < radix; j++) x[j] = TYPED(times)(x[j], roots + j * turn);
        TYPED(butterfly)(s.to, s.to_step, x, radix, roots, root_step);
    }
}

static __attribute__((noinline)) void TYPED(run_pass)(const transform *t, TYPED(pass) s, int radix) {
#define WITH_RADIX(known)                      \
    case known: {                              \
        POINT x[8];                            \
        TYPED(butterflies)(t, s, known, x);    \
        break;                                 \
    }
    switch (radix) {
        WITH_RADIX(2) WITH_RADIX(3) WITH_RADIX(4) WITH_RADIX(5) WITH_RADIX(8)
    default: {
        POINT x[LARGEST_RADIX];
        if (radix % 2 == 0) __builtin_unreachable();
        TYPED(butterflies)(t, s, radix, x);
    }
    }
#undef WITH_RADIX
}

/* Decimation in time, depth first, so that the short transforms stay in the cache. */
static __attribute__((noinline)) void TYPED(decimate)(const transform *t, POINT *to, const POINT *from,
                                                      int64_t step, int64_t n, const int *radices) {
    const int radix = radices[0];
    const int64_t part = n / radix;
    if (part == 1) {
        TYPED(run_pass)(t, (TYPED(pass)){to, from, 1, 0, step, 0, 1, 0}, radix);
        return;
    }
    if (part == radices[1])
        TYPED(run_pass)(t, (TYPED(pass)){to, from, 1, part, step * radix, step, radix, 0}, radices[1]);
    else
        for (int j = 0; j < radix; j++)
            TYPED(decimate)(t, to + j * part, from + j * step, step * radix, part, radices + 1);
    TYPED(run_pass)(t, (TYPED(pass)){to, to, part, 1, part, 1, part, t->size / n}, radix);
}

/* Goes from the spectrum of a real line's pairs to its own, or back. The two ends are left to the caller. */
static __attribute__((noinline)) void TYPED(untangle)(const transform *t, POINT *x, T factor) {
    for (int64_t k = 1; 2 * k <= t->points; k++) {
        const POINT a = {x[k].re * factor, x[k].im * factor};
        const POINT b = {x[t->points - k].re * factor, x[t->points - k].im * -factor};
        const POINT odd = TYPED(quarter_turn)(TYPED(times)(TYPED(minus)(a, b), (const T *)t->roots + 2 * k));
        x[k] = TYPED(plus)(TYPED(plus)(a, b), odd);
        x[t->points - k] = TYPED(conjugate)(TYPED(minus)(TYPED(plus)(a, b), odd));
    }
}

static inline void TYPED(mirror)(POINT *x, int64_t size) {
    for (int64_t k = 1; 2 * k < size; k++) x[size - k] = TYPED(conjugate)(x[k]);
}

/* Number j of each line goes to to[j], times `odd_sign` if j is odd. It may write up to LANES more. */
static __attribute__((noinline)) void TYPED(load)(const transform *t, VEC(T) *restrict to, int64_t first,
                                                  T odd_sign) {
    int64_t starts[LANES(T)];
    find_lines(t, t->x, first, LANES(T), starts);
    const T *x = (const T *)t->x->data;
    const int64_t parts = parts_of(t->x), count = t->x->shape[t->axis] * parts,
                  stride = t->x->strides[t->axis];
    if (stride == 1) {
        for (int64_t run = 0; run < count; run += STAGED * LANES(T)) {
            VEC(T) staged[LANES(T)][STAGED + 1];
            const int64_t length = least(count - run, STAGED * LANES(T));
            ROLLED for (int lane = 0; lane < LANES(T); lane++)
                ALONG_ROW(length, staged[lane][i / LANES(T)] = READ(x + starts[lane] + run));
            for (int64_t k = 0; k * LANES(T) < length; k++, to += LANES(T)) {
                VEC(T) square[LANES(T)];
                UNROLLED for (int lane = 0; lane < LANES(T); lane++) square[lane] = staged[lane][k];
                v_transpose(square);
                UNROLLED for (int i = 0; i < LANES(T); i++) to[i] = i % 2 ? square[i] * odd_sign : square[i];
            }
        }
        return;
    }
    const int is_adjacent = are_adjacent(starts, LANES(T), (int)parts);
    for (int64_t j = 0; j < count; j += parts, x += stride * parts) {
        VEC(T) re = {0}, im = {0};
        if (is_adjacent && parts == 1) re = v_load(x + starts[0]);
        else if (is_adjacent) v_unzip(v_load(x + starts[0]), v_load(x + starts[0] + LANES(T)), &re, &im);
        else
            UNROLLED for (int lane = 0; lane < LANES(T); lane++) re[lane] = x[starts[lane]],
                                                                 im[lane] = x[starts[lane] + parts - 1];
        to[j] = re, to[j + 1] = im * odd_sign;
    }
}

/* Adding 0 keeps a zero that was conjugated from coming out negative. */
static __attribute__((noinline)) void TYPED(store)(const transform *t, const VEC(T) *from, int64_t first,
                                                   T odd_sign) {
    int64_t starts[LANES(T)];
    find_lines(t, t->out, first, LANES(T), starts);
    T *out = (T *)t->out->data;
    const int64_t parts = parts_of(t->out), count = t->out->shape[t->axis] * parts,
                  stride = t->out->strides[t->axis];
    const VEC(T) scales[2] = {v_splat(T, (T)t->scale), v_splat(T, (T)t->scale * odd_sign)}, zero = {0};
    if (stride == 1) {
        for (int64_t run = 0; run < count; run += STAGED * LANES(T)) {
            VEC(T) staged[LANES(T)][STAGED + 1];
            const int64_t length = least(count - run, STAGED * LANES(T));
            for (int64_t k = 0; k * LANES(T) < length; k++, from += LANES(T)) {
                VEC(T) square[LANES(T)];
                UNROLLED for (int i = 0; i < LANES(T); i++) square[i] = v_fma(from[i], scales[i % 2], zero);
                v_transpose(square);
                UNROLLED for (int lane = 0; lane < LANES(T); lane++) staged[lane][k] = square[lane];
            }
            ROLLED for (int lane = 0; lane < least(t->lines - first, LANES(T)); lane++)
                ALONG_ROW(length, WRITE(out + starts[lane] + run, staged[lane][i / LANES(T)]));
        }
        return;
    }
    const int is_adjacent = are_adjacent(starts, LANES(T), (int)parts);
    for (int64_t j = 0; j < count; j += parts, out += stride * parts) {
        VEC(T) re = v_fma(from[j], scales[j % 2], zero),
               im = parts == 1 ? re : v_fma(from[j + 1], scales[1], zero);
        if (is_adjacent && parts == 2) v_zip(re, im, &re, &im);
        if (is_adjacent) v_store(out + starts[0], re), v_store(out + starts[0] + (parts - 1) * LANES(T), im);
        else
            UNROLLED for (int lane = 0; lane < LANES(T); lane++) out[starts[lane]] = re[lane],
                                                                 out[starts[lane] + parts - 1] = im[lane];
    }
}

/* An inverse transform is the forward one between two conjugations. */
static void TYPED(run)(void *context, int64_t begin, int64_t end) {
    transform *t = context;
    const int64_t n = t->size, points = t->points, room = n + LANES(T);
    const int from_real = parts_of(t->x) == 1, to_real = parts_of(t->out) == 1, is_paired = points < n;
    const T sign = t->inverse ? -1 : 1;
    const VEC(T) zero = {0};
    POINT *a = dg_scratch(DG_SCRATCH_TASK, (size_t)(2 * room) * sizeof(POINT));
    if (!a) t->out_of_memory = 1;
    for (int64_t first = begin * LANES(T); a && first < end * LANES(T); first += LANES(T)) {
        POINT *b = a + room;
        TYPED(load)(t, &(from_real && !is_paired ? b : a)->re, first, from_real ? 1 : sign);
        if (from_real && !is_paired) {
            for (int64_t k = 0; k < n; k++) a[k] = (POINT){((VEC(T) *)b)[k], zero};
        } else if (to_real && is_paired) {
            a[0] = (POINT){a[0].re + a[points].re, a[points].re - a[0].re};
            TYPED(untangle)(t, a, 1);
        } else if (to_real) {
            a[0].im = zero;
            TYPED(mirror)(a, n);
        }
        TYPED(decimate)(t, b, a, 1, points, t->radices);
        if (from_real && is_paired) {
            b[points] = (POINT){b[0].re - b[0].im, zero};
            b[0] = (POINT){b[0].re + b[0].im, zero};
            TYPED(untangle)(t, b, 0.5);
            if (t->out->shape[t->axis] == n) TYPED(mirror)(b, n);
        } else if (to_real && !is_paired) {
            for (int64_t k = 0; k < n; k++) ((VEC(T) *)b)[k] = b[k].re;
        }
        TYPED(store)(t, &b->re, first, to_real && !is_paired ? 1 : sign);
    }
}

#undef POINT
#undef T
#undef TYPED
