/* One patch of a recurrent step. A template: define T, and TYPED(name) to add its suffix. */

/* The usual gate, on whole vectors and with no branches. Returns the unit at which it stopped.
 * The input is not cached, so the next step's, `ahead` elements on, is prefetched. */
DG_INLINE int64_t TYPED(squash)(T *gate, const T *bias, const T *x, int64_t ahead, patch p, int is_tanh) {
    int64_t j = p.first;
    for (; j + LANES(T) <= p.end; j += LANES(T)) {
        __builtin_prefetch(x + ahead + j, 0, 2);
        const VEC(T) sum = (bias ? v_load(gate + j) + v_load(bias + j) : v_load(gate + j)) + v_load(x + j);
        v_store(gate + j, is_tanh ? v_tanh(sum) : v_sigmoid(sum));
    }
    return j;
}

/* `kept_row` is the row of the cells and gates. The old cell may lie there too. */
static void TYPED(activate_row)(const sequence *s, patch p, int64_t row, int64_t kept_row, const T *previous,
                                const T *old_cell) {
    const int64_t n = s->units;
    const T *x = ROW(PROJECTED, row, s->gates * n), *bias = ROW(BIAS, 0, 0);
    T *hidden = ROW(HIDDENS, row, n), *cell = s->gates > 1 ? ROW(CELLS, kept_row, n) : NULL;
    T *gates = s->gates > 1 ? ROW(GATES, kept_row, s->gates * n) : hidden;
    if (IS_PADDING(VALID, row)) {
        EACH_VECTOR {
            for (int k = 0; k < s->gates; k++) STORE(gates + k * n, v_splat(T, 0));
            STORE(hidden, LOAD(previous));
            if (cell) STORE(cell, old_cell ? LOAD(old_cell) : v_splat(T, 0));
        }
        return;
    }
    /* A gate at a time: short loops let the processor overlap their long chains. */
    for (int k = 0; k < s->gates; k++) {
        T *gate = gates + k * n;
        const T *own_bias = bias ? bias + k * n : NULL;
        const int64_t ahead = (s->reverse ? -s->batch : s->batch) * s->gates * n;
        int64_t j = p.first;
        if (s->gates > 1 && k != 2) j = TYPED(squash)(gate, own_bias, x + k * n, ahead, p, 0);
        else if (s->kind == LSTM) j = TYPED(squash)(gate, own_bias, x + k * n, ahead, p, 1);
        for (; j < p.end; j += LANES(T)) {
            __builtin_prefetch(x + k * n + ahead + j, 0, 2);
            VEC(T) sum = bias ? LOAD(gate) + LOAD(own_bias) : LOAD(gate);
            if (s->kind == GRU && k == 2) {
                STORE(cell, sum);
                sum *= LOAD(gates);
            }
            sum += LOAD(x + k * n);
            if (s->kind == RNN_RELU) sum = v_max(sum, v_splat(T, 0));
            else sum = s->kind == RNN_TANH || k == 2 ? v_tanh(sum) : v_sigmoid(sum);
            STORE(gate, sum);
        }
    }
    if (s->kind == LSTM) {
        EACH_VECTOR {
            VEC(T) kept = v_fma(LOAD(gates + n), LOAD(old_cell), LOAD(gates) * LOAD(gates + 2 * n));
            VEC(T) out = LOAD(gates + 3 * n) * v_tanh(kept);
            STORE(cell, kept);
            STORE(hidden, out);
        }
    } else if (s->kind == GRU) {
        EACH_VECTOR {
            VEC(T) candidate = LOAD(gates + 2 * n);
            STORE(hidden, v_fma(LOAD(gates + n), LOAD(previous) - candidate, candidate));
        }
    }
}

static int TYPED(forward_patch)(const sequence *s, patch p) {
    const int64_t n = s->units, now = first_row(s, p.step), before = p.step ? first_row(s, p.step - 1) : 0;
    const T *previous = ROW(p.step ? HIDDENS : HIDDEN, before, n);
    const T *old_cells = s->kind == LSTM ? ROW(p.step ? CELLS : CELL, s->forgets ? 0 : before, n) : NULL;
    const int64_t kept = s->forgets ? 0 : now;
    T *sums = s->gates > 1 ? ROW(GATES, kept + p.top, s->gates * n) : ROW(HIDDENS, now + p.top, n);
    for (int i = 0; i < s->gates; i++) {
        const int k = p.step & 1 ? s->gates - 1 - i : i; /* as in run_units */
        if (!multiply_patch(s, p, k, previous + p.top * s->width, sums + k * n + p.first)) return 0;
    }
    for (int64_t i = p.top; i < p.bottom; i++)
        TYPED(activate_row)(s, p, now + i, kept + i, previous + i * s->width,
                            old_cells ? old_cells + i * n : NULL);
    return 1;
}

#undef T
#undef TYPED
