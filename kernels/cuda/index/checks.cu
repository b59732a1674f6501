// Checks on values. A failure is kept like a bad index, until the host next waits for the card.
#include "runtime/indices.cuh"

template <class Flag> __global__ void report_any(const Flag *faults, Int count, Fault *fault, Int reporter) {
    FOR_EACH(i, count)
        if (faults[i]) atomicCAS(&fault->op, 0ULL, (Unsigned)reporter);
}
