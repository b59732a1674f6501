// Training only.
// Gradients of the softmax family. `g` is the gradient of the op's output, and `y` that output.
#include "norm/softmax.cuh"

// A fully masked line is all NaN, and must still give zeros where its gradient is zero.
template <class V> DEVICE V unless_unused(V probability, V grad) {
    return probability != probability && grad == 0 ? 0 : probability;
}

template <class T> __global__ void softmax_grad(const Lines lines, T *out, const T *g, const T *y) {
    for_each_line<T>(lines, [&](Line<T> line) {
        auto probability = [&](Int i) { return unless_unused(line.read(y, i), line.read(g, i)); };
        Value<T> mean = line.sum([&](Int i) { return line.read(g, i) * probability(i); });
        line.write(out, [&](Int i) { return probability(i) * (line.read(g, i) - mean); });
    });
}

template <class T> __global__ void log_softmax_grad(const Lines lines, T *out, const T *g, const T *y) {
    for_each_line<T>(lines, [&](Line<T> line) {
        Value<T> total = line.sum([&](Int i) { return line.read(g, i); });
        line.write(
            out, [&](Int i) { return line.read(g, i) - unless_unused(exp(line.read(y, i)), total) * total; });
    });
}

// grad * (softmax(x) - one_hot(target)). It starts from x: exp(x - logsumexp(x)) is inexact for large x.
template <class T>
DEVICE void write_scaled_softmax(Line<T> line, T *out, const T *x, Value<T> grad, Int target) {
    Value<T> shift = line.largest(x), scale = grad / line.exp_sum(x, shift);
    line.write(out, [&](Int i) {
        Value<T> logit = line.read(x, i),
                 share = grad == 0 || logit == -INFINITY ? 0 : exp(logit - shift) * scale;
        return i == target ? share - grad : share;
    });
}

template <class T> __global__ void logsumexp_grad(const Lines lines, T *out, const T *g, const T *x) {
    for_each_line<T>(lines, [&](Line<T> line) {
        write_scaled_softmax(line, out, x, line.live ? widen(g[line.number]) : 0, -1);
    });
}

template <class Flag>
__global__ void mark_counted(Flag *counted, const Indices labels, Int lines, Int ignored) {
    FOR_EACH(line, lines) counted[line] = class_of(labels, line, ignored) >= 0;
}

// `g_stride` is 0 for a reduced loss, and `counted` is given for a mean.
template <class T>
__global__ void cross_entropy_grad(const Lines lines, T *out, const T *g, Int g_stride, const Int *counted,
                                   const T *x, const Indices labels, Int ignored) {
    for_each_line<T>(lines, [&](Line<T> line) {
        Int target = line.live ? class_of(labels, line.number, ignored) : -1;
        Value<T> grad =
            target < 0 ? 0 : widen(g[line.number * g_stride]) / (Value<T>)(counted ? *counted : 1);
        write_scaled_softmax(line, out, x, grad, target);
    });
}
