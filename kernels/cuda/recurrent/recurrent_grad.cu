// Training only.
// The gradients of one recurrent step, up to its product with the weight.
#include "recurrent/recurrent.cuh"

// An absent gradient is zero.
template <class T> DEVICE T given(const T *gradient, Int i) { return gradient ? gradient[i] : 0; }

// `total` is the whole gradient of this step's hidden state, and `g_out` that of the output before any
// projection. `passed` gets that of the state before, without the product's part. It may be `total`, and
// `passed_cell` may be `later_cell`. `earlier` is the cell before of an LSTM, and else the hidden state.
template <class T>
__global__ void recurrent_step_grad(const Step step, T *sums, T *terms, T *passed, T *passed_cell,
                                    const T *total, const T *g_out, const T *later_cell, const T *g_earlier,
                                    const T *g_cells, const T *g_gates, const T *cells, const T *gates,
                                    const T *earlier) {
    const Int n = step.units;
    step.for_each([&](Int row, Int j, bool is_padding) {
        const Int own = row * n + j, first = row * n * step.gates() + j, state = row * step.width + j;
        T direct = is_padding && j < step.width ? given(total, state) : 0;
        if (j < n) {
            auto gate = [&](int k) { return gates[first + k * n]; };
            auto through = [&](int k, T g) {
                return (g + given(g_gates, first + k * n)) *
                       (k == 2 ? 1 - gate(k) * gate(k) : gate(k) * (1 - gate(k)));
            };
            const T dh = given(g_out, own);
            T d[4] = {}, d_term = 0,
              dc = step.kind == LSTM ? given(later_cell, own) + given(g_cells, own) : 0;
            if (!is_padding && step.kind == LSTM) {
                const T squashed = tanh(cells[own]);
                dc += dh * gate(3) * (1 - squashed * squashed);
                d[0] = through(0, dc * gate(2)), d[1] = through(1, dc * earlier[own]);
                d[2] = through(2, dc * gate(0)), d[3] = through(3, dh * squashed);
                dc *= gate(1);
            } else if (!is_padding && step.kind == GRU) {
                d[2] = through(2, dh * (1 - gate(1)));
                d[0] = through(0, d[2] * cells[own]), d[1] = through(1, dh * (earlier[own] - gate(2)));
                d_term = d[2] * gate(0) + given(g_cells, own), direct = dh * gate(1);
            } else if (!is_padding) {  // The one gate is the output.
                d[0] = step.kind == RNN_TANH ? dh * (1 - gate(0) * gate(0)) : gate(0) > 0 ? dh : 0;
            }
            if (step.kind == LSTM) passed_cell[own] = dc;
#pragma unroll
            for (int k = 0; k < 4; k++) {
                if (k < step.gates()) sums[first + k * n] = d[k];
                if (k < 3 && step.kind == GRU) terms[first + k * n] = k == 2 ? d_term : d[k];
            }
        }
        if (j < step.width) passed[state] = direct + given(g_earlier, state);
    });
}
