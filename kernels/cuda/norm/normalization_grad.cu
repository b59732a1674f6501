// Training only.
// Gradients of the norms. Those of weight and bias are summed in parts, [part, channel], with no atomics.
#include "norm/normalization.cuh"

// Keeps each row's standardizer in `found`, if that is given.
template <class T>
__global__ void rows_grad(const Groups rows, T *out, Standardizer<Value<T>> *found, const T *g, const T *x,
                          const Mixed<T> weight, double epsilon, Int centers) {
    using V = Value<T>;
    rows.teams.for_each_line(rows.count, [&](Int row, bool live) {
        const Int start = row * rows.length, length = live ? rows.length : 0;
        auto read = [&](Int i) { return widen(x[start + i]); };
        auto grad = [&](Int i) { return widen(g[start + i]) * weight.at(rows.channel(row, i), 1); };
        const auto standard = standardizer(moments_of<V>(rows.teams, length, centers, read), epsilon);
        if (found && live && rows.teams.member() == 0) found[row] = standard;
        const Pair<V> sums = rows.teams.reduce<AddPairs<V>>(
            length, [&](Int i) { return Pair<V>{grad(i) * standard(read(i)), grad(i)}; });
        const V slope = sums.first / (V)rows.length, mean = centers ? sums.second / (V)rows.length : 0;
        map_line(
            rows.teams, length,
            [&](Int i) { return (grad(i) - standard(read(i)) * slope - mean) * standard.factor; },
            [&](Int i, V result) { out[start + i] = convert<T>(result); });
    });
}

// What a ReLU that gave `rectified` lets through of g.
template <class T> DEVICE Value<T> passed_at(const T *g, const Mixed<T> rectified, Int offset) {
    const Value<T> grad = widen(g[offset]);
    return rectified.at(offset, 1) <= 0 ? 0 : grad;
}

// x is standardized by the `rows` that rows_grad found, of which an instance has `groups`, each with
// `per_group` channels. Without them, it is standardized by each channel's mean and variance.
template <class T>
__global__ void affine_grad(const Channels channels, Value<T> *weight_grad, Value<T> *bias_grad, const T *g,
                            const T *x, const Mixed<T> rectified, const Standardizer<Value<T>> *rows,
                            Int groups, Int per_group, const Mixed<T> mean, const Mixed<T> variance,
                            double epsilon) {
    using V = Value<T>;
    channels.for_each_part([&](Part part) {
        const Int c = part.channel, group = c / per_group;
        const auto own = standardizer<V>({mean.at(c, 0), 0, variance.at(c, 1)}, epsilon);
        const Pair<V> sums = channels.teams.reduce<AddPairs<V>>(part.length, [&](Int i) {
            const Int at = channels.offset(part, i);
            const V grad = passed_at(g, rectified, at);
            Standardizer<V> standard = own;
            if (rows) standard = rows[channels.outer(part, i) * groups + group];
            return Pair<V>{grad * standard(widen(x[at])), grad};
        });
        if (part.live && channels.teams.member() == 0)
            weight_grad[part.number] = sums.first, bias_grad[part.number] = sums.second;
    });
}

// The gradients of weight and bias are given unless the statistics are fixed.
template <class T>
__global__ void channels_grad(const Channels channels, T *out, T *passed, const T *g, const T *x,
                              const Mixed<T> rectified, const Mixed<T> mean, const Mixed<T> variance,
                              const Mixed<T> weight, const Value<T> *weight_grad, const Value<T> *bias_grad,
                              double epsilon) {
    using V = Value<T>;
    channels.for_each_part([&](Part part) {
        if (!part.live) return;
        const Int c = part.channel;
        const auto standard = standardizer<V>({mean.at(c), 0, variance.at(c)}, epsilon);
        const V scale = standard.factor * weight.at(c, 1), size = (V)channels.length;
        const V slope = weight_grad ? weight_grad[c] / size : 0, shift = bias_grad ? bias_grad[c] / size : 0;
        map_line(
            channels.teams, part.length,
            [&](Int i) {
                const Int at = channels.offset(part, i);
                const V grad = passed_at(g, rectified, at);
                return Pair<V>{weight_grad ? grad - shift - standard(widen(x[at])) * slope : grad, grad};
            },
            [&](Int i, Pair<V> grads) {
                const Int at = channels.offset(part, i);
                out[at] = convert<T>(grads.first * scale);
                if (passed) passed[at] = convert<T>(grads.second);
            });
    });
}
