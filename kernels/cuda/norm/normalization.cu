// Layer, RMS and group norm in one launch, and batch norm in three: moments of parts, then of channels,
// then the result.
#include "norm/normalization.cuh"

template <class T>
__global__ void normalize_rows(const Groups rows, T *out, Value<T> *factors, const T *x,
                               const Mixed<T> weight, const Mixed<T> bias, double epsilon, Int centers) {
    using V = Value<T>;
    rows.teams.for_each_line(rows.count, [&](Int row, bool live) {
        const Int start = row * rows.length, length = live ? rows.length : 0;
        auto read = [&](Int i) { return widen(x[start + i]); };
        const auto standard = standardizer(moments_of<V>(rows.teams, length, centers, read), epsilon);
        if (factors && live && rows.teams.member() == 0) factors[row] = standard.factor;
        map_line(
            rows.teams, length,
            [&](Int i) {
                const Int channel = rows.channel(row, i);
                return standard(read(i)) * weight.at(channel, 1) + bias.at(channel, 0);
            },
            [&](Int i, V result) { out[start + i] = convert<T>(result); });
    });
}

template <class T> __global__ void part_moments(const Channels channels, Moments<Value<T>> *out, const T *x) {
    channels.for_each_part([&](Part part) {
        const auto moments = moments_of<Value<T>>(channels.teams, part.length, true,
                                                  [&](Int i) { return widen(x[channels.offset(part, i)]); });
        if (part.live && channels.teams.member() == 0) out[part.number] = moments;
    });
}

// `rest` gets what rounding takes off the mean.
template <class V>
__global__ void channel_moments(const Channels channels, const Teams teams, V *mean, V *rest, V *variance,
                                const Moments<V> *parts) {
    const Int count = channels.count.value;
    const V size = (V)greater(channels.length, 1LL);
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
__global__ void normalize_channels(const Channels channels, T *out, const T *x, const Mixed<T> mean,
                                   const Mixed<T> rest, const Mixed<T> variance, const Mixed<T> weight,
                                   const Mixed<T> bias, const Mixed<T> residual, double epsilon, Int relu) {
    using V = Value<T>;
    channels.for_each_part([&](Part part) {
        if (!part.live) return;
        const Int c = part.channel;
        auto scaled = standardizer<V>({mean.at(c), rest.at(c, 0), variance.at(c)}, epsilon);
        scaled.factor *= weight.at(c, 1);
        const V shift = bias.at(c, 0);
        map_line(
            channels.teams, part.length,
            [&](Int i) {
                const Int at = channels.offset(part, i);
                return scaled(widen(x[at])) + shift + residual.at(at, 0);
            },
            [&](Int i, V sum) { out[channels.offset(part, i)] = convert<T>(relu && sum < 0 ? 0 : sum); });
    });
}
