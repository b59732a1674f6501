// What the norms and their gradients share: moments, and the weights of a row.
#pragma once
#include "norm/lines.cuh"

template <class V> struct Pair { V first, second; };

template <class V> struct AddPairs {
    using State = Pair<V>;
    static DEVICE State identity() { return {0, 0}; }
    static DEVICE State combine(State a, State b) { return {a.first + b.first, a.second + b.second}; }
};

// The sums of a and of a * b over each line, where terms(spot) gives the pair of a and b.
template <class V, class Terms> DEVICE Pair<Quad<V>> sum_and_dot(const Bundle &lines, Terms terms) {
    const auto sums = lines.reduce<AddPairs<V>>([&](Spot spot) {
        const Pair<Quad<V>> given = terms(spot);
        const Quad<V> products = given.first * given.second;
        return quad_of([&](int k) { return Pair<V>{given.first.at[k], products.at[k]}; });
    });
    return {quad_of([&](int k) { return sums.at[k].first; }),
            quad_of([&](int k) { return sums.at[k].second; })};
}

// The mean is `rough + rest`. The two stay apart, since rounding a large mean would show in every deviation.
template <class V> struct Moments { V rough, rest, variance; };
template <class V> struct Standardizer { V rough, rest, factor; };

template <class V> DEVICE Standardizer<V> standardizer(Moments<V> moments, double epsilon) {
    return {moments.rough, moments.rest, 1 / sqrt(moments.variance + (V)epsilon)};
}

template <class V> DEVICE Quad<V> standardized(Quad<Standardizer<V>> by, Quad<V> x) {
    return quad_of([&](int k) { return (x.at[k] - by.at[k].rough - by.at[k].rest) * by.at[k].factor; });
}

// About zero unless it `centers`. The second pass reads from the cache.
template <class T> DEVICE auto moments_of(const Bundle &lines, const T *x, bool centers) {
    using V = Value<T>;
    const V size = (V)greater(lines.all.part_length(lines.part), 1LL);
    Quad<V> rough = {};
    if (centers) {
        // So that the mean of equal elements is exact.
        const auto first =
            lines.each([&](int k) { return lines.quads ? widen(x[lines.spot(0).offset + k]) : 0; });
        rough = first + lines.reduce<Add<V>>([&](Spot spot) { return spot.read(x) - first; }) / size;
    }
    const auto sums = sum_and_dot<V>(lines, [&](Spot spot) {
        const auto deviation = spot.read(x) - rough;
        return Pair<Quad<V>>{deviation, deviation};
    });
    return lines.each([&](int k) {
        const V rest = centers ? sums.first.at[k] / size : 0;
        return Moments<V>{rough.at[k], rest, greater(sums.second.at[k] / size - rest * rest, (V)0)};
    });
}

// The contiguous rows of a layer, RMS or group norm. An instance is `groups` rows of `channels` channels, and
// each channel is `inner` elements with one weight and bias.
struct Groups {
    Bundles rows;
    Int channels;
    Divisor groups, inner;

    template <class T>
    DEVICE Quad<Value<T>> read(Mixed<T> by_channel, Int row, Spot spot, Value<T> if_absent) const {
        const Int first = groups.divide(row).remainder * channels;
        if (inner.value == 1)
            return Spot{first + spot.column, groups.value * channels}.read(by_channel, if_absent);
        return quad_of([&](int k) {
            return by_channel.at(first + inner.divide(spot.column + lesser(k, spot.count - 1)).quotient,
                                 if_absent);
        });
    }
};
