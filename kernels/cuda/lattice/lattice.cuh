// A block takes a sequence through all its steps. kernels/ops/lattice.py defines the sums.
#pragma once
#include "runtime/team.cuh"

#define FOR_EACH_SEQUENCE(b, count) for (Int b = blockIdx.x; b < (count); b += gridDim.x)

// Calls work(i) for i below `count`. The whole block must call this, and can then read what it wrote.
template <class Work> DEVICE void in_one_step(Int count, Work work) {
    for (Int i = threadIdx.x; i < count; i += blockDim.x) work(i);
    __syncthreads();
}

// A length that is out of range has been reported.
DEVICE Int clamped(Int length, Int most) { return lesser(greater(length, 0LL), most); }

DEVICE double log_sum(double a, double b, double c) {
    const double top = greater(greater(a, b), c), shift = fabs(top) == INFINITY ? 0 : top;
    return shift + log(exp(a - shift) + exp(b - shift) + exp(c - shift));
}

// `rows` is [batch, kept, width]: the sums at the start and after each step, of which the last `kept` stay.
template <class T> struct Lattice {
    Int count, batch, width, kept;
    double *rows;
    const T *scores;
    const bool *moves;
    const Int *steps, *last;

    DEVICE Int steps_of(Int b) const { return clamped(steps[b], count); }
    DEVICE Int states_of(Int b) const { return clamped(last[b], width - 1) + 1; }
    DEVICE double *row(Int b, Int step) const { return rows + (b * kept + step % kept) * width; }
    DEVICE Int score_at(Int b, Int step, Int state) const { return (step * batch + b) * width + state; }
    DEVICE bool may_enter(Int b, int move, Int state) const { return moves[(b * 3 + move) * width + state]; }

    // Returns the total.
    DEVICE double sum_forward(Int b) const {
        const Int length = steps_of(b), states = states_of(b);
        in_one_step(states, [&](Int s) { row(b, 0)[s] = s ? -INFINITY : 0; });
        for (Int step = 0; step < length; step++) {
            const double *before = row(b, step);
            double *after = row(b, step + 1);
            in_one_step(states, [&](Int s) {
                auto way = [&](int move) {
                    return s >= move && may_enter(b, move, s) ? before[s - move] : -INFINITY;
                };
                after[s] = log_sum(way(0), way(1), way(2)) + scores[score_at(b, step, s)];
            });
        }
        const double *end = row(b, length);
        return log_sum(states > 0 ? end[states - 1] : -INFINITY, states > 1 ? end[states - 2] : -INFINITY,
                       -INFINITY);
    }
};
