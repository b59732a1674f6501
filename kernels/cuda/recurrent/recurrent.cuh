// What the steps of a recurrent layer share. kernels/ops/recurrent.py defines the arithmetic.
#pragma once
#include "runtime/operands.cuh"

enum { RNN_TANH, RNN_RELU, GRU, LSTM };

// One time step. `width` is that of the hidden state, and `columns` is the larger of it and `units`.
struct Step {
    Int batch, units, width, kind;
    Divisor columns;
    const bool *valid;

    DEVICE int gates() const { return kind == LSTM ? 4 : kind == GRU ? 3 : 1; }

    // Calls work(row, column, is_padding).
    template <class Work> DEVICE void for_each(Work work) const {
        FOR_EACH(i, batch * columns.value) {
            const auto at = columns.divide(i);
            work(at.quotient, at.remainder, valid && !valid[at.quotient]);
        }
    }
};
