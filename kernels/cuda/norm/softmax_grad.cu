// Training only.
// Gradients of the softmax family. `g` is the gradient of the op's output, and `y` that output.
#include "norm/softmax.cuh"

// A fully masked line is all NaN, and must still give zeros where its gradient is zero.
template <class V> DEVICE Quad<V> unless_unused(Quad<V> p, Quad<V> grad) {
    return quad_of([&](int k) { return p.at[k] != p.at[k] && grad.at[k] == 0 ? 0 : p.at[k]; });
}

template <class T> __global__ void softmax_grad(const Bundles all, T *out, const T *g, const T *y) {
    for_each_bundle(all, [&](const Bundle &lines) {
        auto weighted = [&](Spot spot, Quad<Value<T>> shift) {
            const auto grad = spot.read(g);
            return unless_unused(spot.read(y), grad) * (grad - shift);
        };
        const auto mean = lines.reduce<Add<T>>([&](Spot spot) { return weighted(spot, {}); });
        lines.write(out, [&](Spot spot) { return weighted(spot, mean); });
    });
}

template <class T> __global__ void log_softmax_grad(const Bundles all, T *out, const T *g, const T *y) {
    for_each_bundle(all, [&](const Bundle &lines) {
        const auto total = lines.reduce<Add<T>>([&](Spot spot) { return spot.read(g); });
        lines.write(
            out, [&](Spot spot) { return spot.read(g) - unless_unused(exp(spot.read(y)), total) * total; });
    });
}

// grad * (softmax(x) - one_hot(target)). It starts from x: exp(x - logsumexp(x)) is inexact for large x.
template <class T>
DEVICE void write_scaled_softmax(const Bundle &lines, T *out, const T *x, Quad<Value<T>> grad,
                                 Quad<Int> target) {
    const auto shift = largest(lines, x), scale = grad / exp_sum(lines, x, shift);
    lines.write(out, [&](Spot spot) {
        const auto logit = spot.read(x), shares = exp(logit - shift) * scale;
        return quad_of([&](int k) {
            const Value<T> share = grad.at[k] == 0 || logit.at[k] == -INFINITY ? 0 : shares.at[k];
            return (lines.across ? spot.run : spot.column + k) == target.at[k] ? share - grad.at[k] : share;
        });
    });
}

template <class T> __global__ void logsumexp_grad(const Bundles all, T *out, const T *g, const T *x) {
    for_each_bundle(all, [&](const Bundle &lines) {
        const auto grad = lines.each([&](int k) { return widen(g[lines.number + k]); });
        write_scaled_softmax(lines, out, x, grad, repeated(-1LL));
    });
}

template <class Flag>
__global__ void mark_counted(Flag *counted, const Indices labels, Int lines, Int ignored) {
    FOR_EACH(line, lines) counted[line] = class_of(labels, line, ignored) >= 0;
}

// `g_stride` is 0 for a reduced loss, and `counted` is given for a mean.
template <class T>
__global__ void cross_entropy_grad(const Bundles all, T *out, const T *g, Int g_stride, const Int *counted,
                                   const T *x, const Indices labels, Int ignored) {
    for_each_bundle(all, [&](const Bundle &lines) {
        const Value<T> count = counted ? *counted : 1;
        const auto target = lines.each([&](int k) { return class_of(labels, lines.number + k, ignored); });
        const auto grad = lines.each(
            [&](int k) { return target.at[k] < 0 ? 0 : widen(g[(lines.number + k) * g_stride]) / count; });
        write_scaled_softmax(lines, out, x, grad, target);
    });
}
