// The total of a lattice's paths, and the best sequence of tags.
#include "lattice/lattice.cuh"
#include "reduce/reduction.cu"

template <class T> __global__ void path_sum(const Lattice<T> lattice, T *out) {
    FOR_EACH_SEQUENCE(b, lattice.batch) {
        const double total = lattice.sum_forward(b);
        if (threadIdx.x == 0) out[b] = (T)total;
    }
}

// Only the `best` scores are kept on the way forward. The way back finds the one predecessor that it needs.
template <class T>
__global__ void viterbi(Int batch, Int count, Int tags, T *scores, Int *paths, T *all_best,
                        const T *potentials, const T *transitions, const Int *lengths, Int bounded) {
    const Teams block = {(Int)blockDim.x, 1};
    FOR_EACH_SEQUENCE(b, batch) {
        const Int length = clamped(lengths[b], count);
        const T *x = potentials + b * count * tags;
        T *best = all_best + b * count * tags;
        for (Int t = 0; t < length; t++) {
            in_one_step(tags, [&](Int j) {
                T peak = t ? -INFINITY : bounded ? transitions[(tags - 1) * tags + j] : 0;
                for (Int i = 0; t && i < tags; i++)
                    peak = greater(peak, best[(t - 1) * tags + i] + transitions[i * tags + j]);
                best[t * tags + j] = peak + x[t * tags + j];
            });
        }
        if (threadIdx.x == 0) scores[b] = 0;
        for (Int t = count - 1, tag = 0; t >= 0; t--) {
            if (t < length) {
                const auto found = block.reduce<ArgMax<T>>(tags, [&](Int i) {
                    const T onward = t + 1 < length ? transitions[i * tags + tag]
                                     : bounded      ? transitions[(tags - 2) * tags + i]
                                                    : 0;
                    return ArgMax<T>::lift(best[t * tags + i] + onward, i);
                });
                tag = found.position;
                if (threadIdx.x == 0 && t + 1 == length) scores[b] = found.value;
            }
            if (threadIdx.x == 0) paths[b * count + t] = tag;
        }
    }
}
