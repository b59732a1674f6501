// Training only.
// Gradients of the norms. Those of weight and bias are summed in parts, [part, channel], with no atomics.
#include "norm/normalization.cuh"

// Keeps each row's standardizer in `found`, if that is given.
template <class T>
__global__ void rows_grad(const Groups groups, T *out, Standardizer<Value<T>> *found, const T *g, const T *x,
                          const Mixed<T> weight, double epsilon, Int centers) {
    using V = Value<T>;
    for_each_bundle<true>(groups.rows, [&](const Bundle &row) {
        const auto standard = standardizer(moments_of(row, x, centers).at[0], epsilon);
        if (found) row.once([&](int) { found[row.number] = standard; });
        auto terms = [&](Spot spot) {
            return Pair<Quad<V>>{spot.read(g) * groups.read(weight, row.number, spot, 1),
                                 standardized(repeated(standard), spot.read(x))};
        };
        const auto sums = sum_and_dot<V>(row, terms);
        const V size = (V)groups.rows.width;
        const V slope = sums.second.at[0] / size, mean = centers ? sums.first.at[0] / size : 0;
        row.write(out, [&](Spot spot) {
            const auto given = terms(spot);
            return (given.first - given.second * slope - mean) * standard.factor;
        });
    });
}

// What a ReLU that gave `rectified` lets through of g.
template <class T> DEVICE Quad<Value<T>> passed_at(const T *g, const Mixed<T> rectified, Spot spot) {
    const auto grad = spot.read(g), out = spot.read(rectified, 1);
    return quad_of([&](int k) { return out.at[k] <= 0 ? 0 : grad.at[k]; });
}

template <class T>
DEVICE auto standardizers(const Bundle &parts, const Mixed<T> mean, const Mixed<T> variance, double epsilon) {
    return parts.each([&](int k) {
        return standardizer<Value<T>>({mean.at(parts.line + k, 0), 0, variance.at(parts.line + k, 1)},
                                      epsilon);
    });
}

// x is standardized by the `rows` that rows_grad found, of which an instance has `groups`, each with
// `per_group` channels. Without them, it is standardized by each channel's mean and variance.
template <class T>
__global__ void affine_grad(const Bundles channels, Value<T> *weight_grad, Value<T> *bias_grad, const T *g,
                            const T *x, const Mixed<T> rectified, const Standardizer<Value<T>> *rows,
                            Int groups, Int per_group, const Mixed<T> mean, const Mixed<T> variance,
                            double epsilon) {
    using V = Value<T>;
    for_each_bundle(channels, [&](const Bundle &parts) {
        const auto group = parts.each([&](int k) { return (parts.line + k) / per_group; });
        auto standard = standardizers(parts, mean, variance, epsilon);
        const auto sums = sum_and_dot<V>(parts, [&](Spot spot) {
            auto of_row = [&](int k) { return rows[spot.run * groups + group.at[k]]; };
            if (rows) standard = groups == 1 ? repeated(of_row(0)) : parts.each(of_row);
            return Pair<Quad<V>>{passed_at(g, rectified, spot), standardized(standard, spot.read(x))};
        });
        parts.once([&](int k) {
            weight_grad[parts.number + k] = sums.second.at[k], bias_grad[parts.number + k] = sums.first.at[k];
        });
    });
}

// The gradients of weight and bias are given unless the statistics are fixed.
template <class T>
__global__ void channels_grad(const Bundles channels, T *out, T *passed, const T *g, const T *x,
                              const Mixed<T> rectified, const Mixed<T> mean, const Mixed<T> variance,
                              const Mixed<T> weight, const Value<T> *weight_grad, const Value<T> *bias_grad,
                              double epsilon) {
    using V = Value<T>;
    for_each_bundle(channels, [&](const Bundle &parts) {
        const V size = (V)(channels.runs * channels.width);
        const auto standard = standardizers(parts, mean, variance, epsilon);
        const auto scale =
            parts.each([&](int k) { return standard.at[k].factor * weight.at(parts.line + k, 1); });
        const auto slope =
            parts.each([&](int k) { return weight_grad ? weight_grad[parts.line + k] / size : 0; });
        const auto shift =
            parts.each([&](int k) { return bias_grad ? bias_grad[parts.line + k] / size : 0; });
        parts.write(out, [&](Spot spot) {
            const auto grad = passed_at(g, rectified, spot);
            const auto own = weight_grad ? grad - shift - standardized(standard, spot.read(x)) * slope : grad;
            if (passed) spot.write(passed, grad);
            return own * scale;
        });
    });
}
