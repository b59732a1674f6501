// softmax, its logarithms and cross-entropy, each in one launch.
#include "norm/softmax.cuh"

template <class T> __global__ void softmax(const Bundles all, T *out, const T *x) {
    for_each_bundle(all, [&](const Bundle &lines) {
        const auto shift = largest(lines, x), scale = repeated<Value<T>>(1) / exp_sum(lines, x, shift);
        lines.write(out, [&](Spot spot) { return exp(spot.read(x) - shift) * scale; });
    });
}

// The maximum and the logarithm are taken off in turn: their sum would round the logarithm away.
template <class T> __global__ void log_softmax(const Bundles all, T *out, const T *x) {
    for_each_bundle(all, [&](const Bundle &lines) {
        const auto shift = largest(lines, x), log_total = log(exp_sum(lines, x, shift));
        lines.write(out, [&](Spot spot) { return (spot.read(x) - shift) - log_total; });
    });
}

template <class T> __global__ void logsumexp(const Bundles all, T *out, const T *x) {
    for_each_bundle(all, [&](const Bundle &lines) {
        const auto top = largest(lines, x);
        const auto shift = quad_of([&](int k) { return fabs(top.at[k]) == INFINITY ? 0 : top.at[k]; });
        const auto total = exp_sum(lines, x, shift);
        lines.once([&](int k) { out[lines.number + k] = convert<T>(shift.at[k] + log(total.at[k])); });
    });
}

// Writes `out`, or else `tally`, which is [2, count]: the losses unrounded, and 1 for each that counts.
template <class T>
__global__ void cross_entropy(const Bundles all, T *out, Value<T> *tally, Int count, const T *x,
                              const Indices labels, Int ignored) {
    for_each_bundle(all, [&](const Bundle &lines) {
        const auto shift = largest(lines, x), total = exp_sum(lines, x, shift);
        lines.once([&](int k) {
            const Int line = lines.number + k, target = class_of(labels, line, ignored);
            const Int at = lines.start + k + target * (lines.across ? all.lines : 1);
            const Value<T> loss = target < 0 ? 0 : log(total.at[k]) - (widen(x[at]) - shift.at[k]);
            if (out) out[line] = convert<T>(loss);
            else tally[line] = loss, tally[count + line] = target >= 0;
        });
    });
}

// A batch whose labels are all ignored has a mean loss of zero, and an empty one has none.
template <class T> __global__ void total_loss(T *out, const Value<T> *sums, Int is_mean, Int lines) {
    FOR_EACH(i, 1) out[i] = convert<T>(is_mean && (sums[1] != 0 || lines == 0) ? sums[0] / sums[1] : sums[0]);
}
