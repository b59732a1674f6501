// All of a recurrent step that follows its product with the weight, `terms`.
#include "recurrent/recurrent.cuh"

template <class T> DEVICE T logistic(T x) {
    const T e = exp(-fabs(x));
    return (x < 0 ? e : 1) / (e + 1);
}

// If `wide` is given, it gets the output, and its projection is later added to `hiddens`.
template <class T>
__global__ void recurrent_step(const Step step, T *hiddens, T *cells, T *gates, T *wide, const T *projected,
                               const T *terms, const T *bias, const T *hidden, const T *cell) {
    const Int n = step.units;
    step.for_each([&](Int row, Int j, bool is_padding) {
        const Int own = row * n + j, first = row * n * step.gates() + j, state = row * step.width + j;
        if (wide && j < step.width) hiddens[state] = is_padding ? hidden[state] : 0;
        if (j >= n) return;
        auto term = [&](int k) {
            return bias ? terms[first + k * n] + bias[j + k * n] : terms[first + k * n];
        };
        auto sum = [&](int k) { return projected[first + k * n] + term(k); };
        T out, kept = 0, gate[4] = {};
        if (is_padding) {
            out = wide ? 0 : hidden[state];
            if (step.kind == LSTM) kept = cell[own];
        } else if (step.kind == LSTM) {
            gate[0] = logistic(sum(0)), gate[1] = logistic(sum(1));
            gate[2] = tanh(sum(2)), gate[3] = logistic(sum(3));
            kept = gate[1] * cell[own] + gate[0] * gate[2];
            out = gate[3] * tanh(kept);
        } else if (step.kind == GRU) {
            gate[0] = logistic(sum(0)), gate[1] = logistic(sum(1)), kept = term(2);
            gate[2] = tanh(projected[first + 2 * n] + gate[0] * kept);
            out = gate[1] * (hidden[state] - gate[2]) + gate[2];
        } else {
            out = step.kind == RNN_TANH ? tanh(sum(0)) : greater(sum(0), (T)0);
        }
        (wide ? wide : hiddens)[own] = out;
        if (step.gates() == 1) return;
        cells[own] = kept;
#pragma unroll
        for (int k = 0; k < 4; k++)
            if (k < step.gates()) gates[first + k * n] = gate[k];
    });
}
