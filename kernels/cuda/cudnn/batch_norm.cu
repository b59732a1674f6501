// cuDNN's batch norm gives and takes 1 / sqrt(variance + epsilon), where dygrad's ops have the variance.
#include "runtime/layout.cuh"

template <bool from_variance>
__global__ void restate_variance(float *out, const float *x, Int count, double epsilon) {
    FOR_EACH(i, count) {
        const double given = x[i];
        out[i] =
            (float)(from_variance ? 1 / sqrt(given + epsilon) : greater(1 / (given * given) - epsilon, 0.0));
    }
}
