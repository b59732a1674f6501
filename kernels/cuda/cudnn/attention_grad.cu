// Training only.
// The log-sum-exp that cuDNN's backward takes. For a row that sees no key, it is so large that all weights
// are 0.
#include "cudnn/attention.cuh"

template <class V>
__global__ void log_sums(const Shifts shifts, Int lines, V *out, const Mixed<V> peak, const Mixed<V> total) {
    FOR_EACH(line, lines) {
        const V shift = shifts.at(line);
        out[line] = shift == -INFINITY ? (V)1e30 : peak.at(line) - shift + log(total.at(line));
    }
}
