/* The gradients of one patch of a recurrent step. A template, as recurrent_float.h is. */

/* Gradients fade along a sequence, and products of subnormal numbers are very slow on many CPUs. */
DG_INLINE VEC(T) TYPED(flushed)(VEC(T) x) {
    return (VEC(T))((MASK(T))x & ~(v_abs(x) < (T)(sizeof(T) == 4 ? FLT_MIN : DBL_MIN)));
}

#define GRAD(x, offset) ((x) ? LOAD((x) + (offset)) : v_splat(T, 0))
#define STORE_GRADIENT(x, v) do { VEC(T) flushed = TYPED(flushed)(v); STORE(x, flushed); } while (0)

/* The initial states' gradients carry those of each step's states on the way back. */
static void TYPED(differentiate_row)(const sequence *s, patch p, int64_t i, int64_t row, const T *earlier) {
    const int64_t n = s->units, all = s->gates * n;
    const int has_gates = s->gates > 1;
    const T *g_hidden = ROW(G_HIDDENS, row, n), *g_cell = has_gates ? ROW(G_CELLS, row, n) : NULL;
    const T *g_gates = has_gates ? ROW(G_GATES, row, all) : NULL;
    const T *gates = ROW(has_gates ? GATES : HIDDENS, row, all);
    const T *cell = has_gates ? ROW(CELLS, row, n) : NULL;
    T *out = ROW(PROJECTED_GRAD, row, all);
    T *recurrent = s->kind == GRU ? ROW(RECURRENT_GRAD, row, all) : NULL;
    T *carried = s->width == n ? ROW(HIDDEN_GRAD, i, n) : NULL;
    T *carried_cell = s->kind == LSTM ? ROW(CELL_GRAD, i, n) : NULL;
    const int is_padding = IS_PADDING(VALID, row);
    EACH_VECTOR {
        VEC(T) dh = GRAD(carried, 0) + GRAD(g_hidden, 0), passed = v_splat(T, 0);
        if (is_padding) {
            for (int k = 0; k < s->gates; k++) {
                STORE(out + k * n, v_splat(T, 0));
                if (recurrent) STORE(recurrent + k * n, v_splat(T, 0));
            }
            if (carried_cell) STORE_GRADIENT(carried_cell, LOAD(carried_cell) + GRAD(g_cell, 0));
            passed = dh;
        } else if (s->kind == LSTM) {
            VEC(T) in = LOAD(gates), forget = LOAD(gates + n), cand = LOAD(gates + 2 * n);
            VEC(T) out_gate = LOAD(gates + 3 * n), squashed = v_tanh(LOAD(cell));
            VEC(T) dc = LOAD(carried_cell) + GRAD(g_cell, 0) + dh * out_gate * (1 - squashed * squashed);
            STORE_GRADIENT(out, (dc * cand + GRAD(g_gates, 0)) * in * (1 - in));
            STORE_GRADIENT(out + n, (dc * LOAD(earlier) + GRAD(g_gates, n)) * forget * (1 - forget));
            STORE_GRADIENT(out + 2 * n, (dc * in + GRAD(g_gates, 2 * n)) * (1 - cand * cand));
            STORE_GRADIENT(out + 3 * n, (dh * squashed + GRAD(g_gates, 3 * n)) * out_gate * (1 - out_gate));
            STORE_GRADIENT(carried_cell, dc * forget);
        } else if (s->kind == GRU) {
            VEC(T) reset = LOAD(gates), update = LOAD(gates + n), cand = LOAD(gates + 2 * n);
            VEC(T) d_cand = (dh * (1 - update) + GRAD(g_gates, 2 * n)) * (1 - cand * cand);
            STORE_GRADIENT(out, (d_cand * LOAD(cell) + GRAD(g_gates, 0)) * reset * (1 - reset));
            STORE_GRADIENT(out + n,
                           (dh * (LOAD(earlier) - cand) + GRAD(g_gates, n)) * update * (1 - update));
            STORE_GRADIENT(out + 2 * n, d_cand);
            for (int k = 0; k < 2; k++) STORE(recurrent + k * n, LOAD(out + k * n));
            STORE_GRADIENT(recurrent + 2 * n, d_cand * reset + GRAD(g_cell, 0));
            passed = dh * update;
        } else {
            VEC(T) h = LOAD(gates);
            STORE_GRADIENT(out, s->kind == RNN_TANH ? dh * (1 - h * h) : v_select(h > 0, dh, v_splat(T, 0)));
        }
        if (carried) STORE_GRADIENT(carried, passed);
    }
}

/* A pass takes the later step's gradient through the weight, then differentiates its own step. The first has
 * no later step, and the last, for the initial state, no step of its own. */
static int TYPED(backward_patch)(const sequence *s, patch p) {
    const int64_t n = s->units, step = s->steps - 1 - p.step;
    p.end = least(p.end, step < 0 ? s->width : n);
    if (p.first >= p.end) return 1;
    if (p.step) {
        const int64_t row = first_row(s, step + 1) + p.top;
        const T *later = ROW(s->kind == GRU ? RECURRENT_GRAD : PROJECTED_GRAD, row, s->gates * n);
        T *carried = ROW(HIDDEN_GRAD, p.top, s->width);
        for (int k = 0; k < s->gates; k++)
            if (!multiply_patch(s, p, k, later + k * n, carried + p.first)) return 0;
    }
    if (step < 0) return 1;
    const int state = s->kind == LSTM ? (step ? CELLS : CELL) : (step ? HIDDENS : HIDDEN);
    const T *earlier = ROW(state, step ? first_row(s, step - 1) : 0, n);
    for (int64_t i = p.top; i < p.bottom; i++)
        TYPED(differentiate_row)(s, p, i, first_row(s, step) + i, earlier + i * n);
    return 1;
}

#undef GRAD
#undef STORE_GRADIENT
#undef T
#undef TYPED
