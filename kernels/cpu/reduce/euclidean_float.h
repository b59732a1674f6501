/* The Euclidean norm of one floating type. A template: define T, TYPED(name), DTYPE and LEAST_EXACT, the
 * sum of squares below which underflow may have lost some of them. */

/* Takes the root of a sum of squares. One that left the range of T is added up again, scaled. */
static inline T TYPED(root)(T total, const T *x, int64_t length, int64_t stride) {
    if (!(total < LEAST_EXACT || total == INFINITY)) return (T)sqrt(total);
    const double scale = sizeof(T) == 4 ? 1 : total == INFINITY ? 0x1p-600 : 0x1p600;
    double scaled = 0;
    for (int64_t first = 0; first < length; first += RUN) {
        double part = 0;
        for (int64_t i = first; i < length && i < first + RUN; i++)
            part += (x[i * stride] * scale) * (x[i * stride] * scale);
        scaled += part;
    }
    return (T)(sqrt(scaled) / scale);
}

static inline T TYPED(contiguous_squares)(const T *x, int64_t length) {
    VEC(T) total = v_splat(T, 0);
    int64_t i = 0;
    while (i + 4 * LANES(T) <= length) {
        VEC(T) parts[4] = {0};
        for (int step = 0; step < RUN && i + 4 * LANES(T) <= length; step++)
            for (int j = 0; j < 4; j++, i += LANES(T))
                parts[j] = v_fma(v_load(x + i), v_load(x + i), parts[j]);
        total += (parts[0] + parts[1]) + (parts[2] + parts[3]);
    }
    for (; i < length; i += LANES(T)) {
        VEC(T) rest = v_load_partial(x + i, length - i < LANES(T) ? length - i : LANES(T), 0);
        total = v_fma(rest, rest, total);
    }
    return v_reduce_sum(total);
}

static inline void TYPED(strided_squares)(double *restrict totals, const T *restrict x, dg_tile_axis reduced,
                                          dg_tile_axis lanes) {
    for (int64_t j = 0; j < lanes.size; j++) totals[j] = 0;
    for (int64_t i = 0; i < reduced.size; i++, x += reduced.stride)
        for (int64_t j = 0; j < lanes.size; j++)
            totals[j] += (double)x[j * lanes.stride] * x[j * lanes.stride];
}

/* The norm of norms is the norm, so this also combines partial results. */
static void TYPED(norm_tile)(const dg_tile *tile) {
    const dg_tile_axis reduced = tile->reduced, lanes = tile->lanes, sheets = tile->sheets;
    double totals[DG_TILE_LANES];
    for (int64_t sheet = 0; sheet < sheets.size; sheet++) {
        const T *x = (const T *)tile->x + sheet * sheets.stride;
        T *out = (T *)tile->out + sheet * sheets.out_stride;
        if (reduced.stride != 1) TYPED(strided_squares)(totals, x, reduced, lanes);
        for (int64_t j = 0; j < lanes.size; j++, x += lanes.stride) {
            T total = reduced.stride == 1 ? TYPED(contiguous_squares)(x, reduced.size) : (T)totals[j];
            out[j * lanes.out_stride] = TYPED(root)(total, x, reduced.size, reduced.stride);
        }
    }
}

DG_REDUCE_KERNEL("euclidean_norm", DG_BIT(DTYPE), TYPED(euclidean_norm), TYPED(norm_tile), TYPED(norm_tile))

#undef T
#undef TYPED
#undef DTYPE
#undef LEAST_EXACT
