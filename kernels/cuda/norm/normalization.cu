// Layer, RMS and group norm in one launch, and batch norm in three: moments of parts, then of channels,
// then the result.
#include "norm/normalization.cuh"

template <class T>
__global__ void normalize_rows(const Groups groups, T *out, Value<T> *factors, const T *x,
                               const Mixed<T> weight, const Mixed<T> bias, double epsilon, Int centers) {
    for_each_bundle<true>(groups.rows, [&](const Bundle &row) {
        const auto standard = standardizer(moments_of(row, x, centers).at[0], epsilon);
        if (factors) row.once([&](int) { factors[row.number] = standard.factor; });
        row.write(out, [&](Spot spot) {
            return standardized(repeated(standard), spot.read(x)) * groups.read(weight, row.number, spot, 1) +
                   groups.read(bias, row.number, spot, 0);
        });
    });
}

template <class T> __global__ void part_moments(const Bundles channels, Moments<Value<T>> *out, const T *x) {
    for_each_bundle(channels, [&](const Bundle &parts) {
        const auto moments = moments_of(parts, x, true);
        parts.once([&](int k) { out[parts.number + k] = moments.at[k]; });
    });
}

// `rest` gets what rounding takes off the mean.
template <class V>
__global__ void channel_moments(const Bundles channels, const Teams teams, V *mean, V *rest, V *variance,
                                const Moments<V> *parts) {
    const Int count = channels.lines;
    const V size = (V)greater(channels.runs * channels.width, 1LL);
    teams.for_each_line(count, [&](Int channel, bool live) {
        const V base = live ? parts[channel].rough : 0;
        const Int length = live ? channels.parts : 0;
        auto part = [&](Int i) { return parts[i * count + channel]; };
        auto offset = [&](Int i) { return part(i).rough - base + part(i).rest; };
        const V shift = teams.reduce<Add<V>>(length, [&](Int i) {
            return (V)channels.part_length(i) * offset(i);
        }) / size;
        const V squares = teams.reduce<Add<V>>(length, [&](Int i) {
            return (V)channels.part_length(i) *
                   (part(i).variance + (offset(i) - shift) * (offset(i) - shift));
        });
        if (!live || teams.member() != 0) return;
        const V rounded = base + shift;
        mean[channel] = rounded, rest[channel] = base - rounded + shift, variance[channel] = squares / size;
    });
}

template <class T>
__global__ void normalize_channels(const Bundles channels, T *out, const T *x, const Mixed<T> mean,
                                   const Mixed<T> rest, const Mixed<T> variance, const Mixed<T> weight,
                                   const Mixed<T> bias, const Mixed<T> residual, double epsilon, Int relu) {
    using V = Value<T>;
    for_each_bundle(channels, [&](const Bundle &parts) {
        const auto scaled = parts.each([&](int k) {
            const Int c = parts.line + k;
            auto standard = standardizer<V>({mean.at(c), rest.at(c, 0), variance.at(c)}, epsilon);
            standard.factor *= weight.at(c, 1);
            return standard;
        });
        const auto shift = parts.each([&](int k) { return bias.at(parts.line + k, 0); });
        parts.write(out, [&](Spot spot) {
            const auto sum = standardized(scaled, spot.read(x)) + shift + spot.read(residual, 0);
            return quad_of([&](int k) { return relu && sum.at[k] < 0 ? 0 : sum.at[k]; });
        });
    });
}
