// Training only.
// The share of a lattice's total that passes through each state.
#include "lattice/lattice.cuh"

// `out` starts as zeros. Each row of sums, once used, is replaced by the sums of the ways from it to the end.
template <class T> __global__ void path_sum_grad(const Lattice<T> lattice, T *out, const T *g) {
    FOR_EACH_SEQUENCE(b, lattice.batch) {
        const double total = lattice.sum_forward(b);
        const Int length = lattice.steps_of(b), states = lattice.states_of(b);
        in_one_step(0, [](Int) {});  // All must have read the total.
        for (Int step = total == -INFINITY ? 0 : length; step > 0; step--) {
            double *row = lattice.row(b, step);
            const double *later = lattice.row(b, step + 1);
            in_one_step(states, [&](Int s) {
                auto way = [&](int move) {
                    return s + move < states && lattice.may_enter(b, move, s + move) ? later[s + move]
                                                                                     : -INFINITY;
                };
                const double rest = step < length     ? log_sum(way(0), way(1), way(2))
                                    : s + 2 >= states ? 0
                                                      : -INFINITY;
                const Int own = lattice.score_at(b, step - 1, s);
                out[own] = (T)(g[b] * exp(row[s] + rest - total));
                row[s] = rest + lattice.scores[own];
            });
        }
    }
}
