// softmax, its logarithms and cross-entropy, each in one launch.
#include "norm/softmax.cuh"

template <class T> __global__ void softmax(const Lines lines, T *out, const T *x) {
    for_each_line<T>(lines, [&](Line<T> line) {
        Value<T> shift = line.largest(x), scale = 1 / line.exp_sum(x, shift);
        line.write(out, [&](Int i) { return exp(line.read(x, i) - shift) * scale; });
    });
}

// The maximum and the logarithm are taken off in turn: their sum would round the logarithm away.
template <class T> __global__ void log_softmax(const Lines lines, T *out, const T *x) {
    for_each_line<T>(lines, [&](Line<T> line) {
        Value<T> shift = line.largest(x), log_total = log(line.exp_sum(x, shift));
        line.write(out, [&](Int i) { return (line.read(x, i) - shift) - log_total; });
    });
}

template <class T> __global__ void logsumexp(const Lines lines, T *out, const T *x) {
    for_each_line<T>(lines, [&](Line<T> line) {
        Value<T> largest = line.largest(x), shift = fabs(largest) == INFINITY ? 0 : largest;
        Value<T> total = line.exp_sum(x, shift);
        if (line.is_leader()) out[line.number] = convert<T>(shift + log(total));
    });
}

// Writes `out`, or else `tally`, which is [2, lines]: the losses unrounded, and 1 for each that counts.
template <class T>
__global__ void cross_entropy(const Lines lines, T *out, Value<T> *tally, const T *x, const Indices labels,
                              Int ignored) {
    for_each_line<T>(lines, [&](Line<T> line) {
        Value<T> shift = line.largest(x), total = line.exp_sum(x, shift);
        if (!line.is_leader()) return;
        Int target = class_of(labels, line.number, ignored);
        Value<T> loss = target < 0 ? 0 : log(total) - (line.read(x, target) - shift);
        if (out) {
            out[line.number] = convert<T>(loss);
        } else {
            tally[line.number] = loss;
            tally[lines.count + line.number] = target >= 0;
        }
    });
}

// A batch whose labels are all ignored has a mean loss of zero, and an empty one has none.
template <class T> __global__ void total_loss(T *out, const Value<T> *sums, Int is_mean, Int lines) {
    FOR_EACH(i, 1) out[i] = convert<T>(is_mean && (sums[1] != 0 || lines == 0) ? sums[0] / sums[1] : sums[0]);
}
