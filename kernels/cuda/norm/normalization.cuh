// What the norms and their gradients share: moments, and two ways to give teams their elements.
#pragma once
#include "runtime/operands.cuh"
#include "runtime/team.cuh"

template <class V> struct AddPairs {
    struct State { V first, second; };
    static DEVICE State identity() { return {0, 0}; }
    static DEVICE State combine(State a, State b) { return {a.first + b.first, a.second + b.second}; }
};
template <class V> using Pair = typename AddPairs<V>::State;

// The mean is `rough + rest`. The two stay apart, since rounding a large mean would show in every deviation.
template <class V> struct Moments { V rough, rest, variance; };

template <class V> struct Standardizer {
    V rough, rest, factor;

    DEVICE V operator()(V x) const { return (x - rough - rest) * factor; }
};

template <class V> DEVICE Standardizer<V> standardizer(Moments<V> moments, double epsilon) {
    return {moments.rough, moments.rest, 1 / sqrt(moments.variance + (V)epsilon)};
}

// Of read(i) for i below `count`, about zero unless it `centers`. The second pass reads from the cache.
template <class V, class Read> DEVICE Moments<V> moments_of(Teams teams, Int count, bool centers, Read read) {
    const V size = (V)greater(count, 1LL);
    V rough = 0;
    if (centers) {
        const V first = count ? read(0) : 0;  // so that the mean of equal elements is exact
        rough = first + teams.reduce<Add<V>>(count, [&](Int i) { return read(i) - first; }) / size;
    }
    const Pair<V> sums = teams.reduce<AddPairs<V>>(count, [&](Int i) {
        const V deviation = read(i) - rough;
        return Pair<V>{deviation, deviation * deviation};
    });
    const V rest = centers ? sums.first / size : 0;
    return {rough, rest, greater(sums.second / size - rest * rest, (V)0)};
}

// The contiguous rows of a layer, RMS or group norm. An instance is `groups` rows of `channels` channels, and
// each channel is `inner` elements with one weight and bias.
struct Groups {
    Int count, length, channels;
    Teams teams;
    Divisor groups, inner;

    DEVICE Int channel(Int row, Int i) const {
        return groups.divide(row).remainder * channels + (inner.value == 1 ? i : inner.divide(i).quotient);
    }
};

// A stretch of one channel's elements, which one team has. Parts are numbered as [part, channel].
struct Part {
    Int number, channel, first, length;
    bool live;
};

// A contiguous [outer, channels, inner], whose channels of `length` elements are cut into parts of `span`.
struct Channels {
    Int length, parts, span;
    Teams teams;
    Divisor count, inner;

    DEVICE Int part_length(Int part) const { return lesser(span, length - part * span); }

    template <class Work> DEVICE void for_each_part(Work work) const {
        teams.for_each_line(parts * count.value, [&](Int number, bool live) {
            auto part = count.divide(number);
            work(Part{number, part.remainder, part.quotient * span, live ? part_length(part.quotient) : 0,
                      live});
        });
    }

    DEVICE Int outer(Part part, Int i) const { return inner.divide(part.first + i).quotient; }

    DEVICE Int offset(Part part, Int i) const {
        return (outer(part, i) * (count.value - 1) + part.channel) * inner.value + part.first + i;
    }
};

// Calls store(i, compute(i)) for a member's elements. Four are computed before any is stored, because a load
// cannot be moved ahead of a store that might overlap it.
template <class Compute, class Store>
DEVICE void map_line(Teams teams, Int length, Compute compute, Store store) {
#pragma unroll 1
    for (Int i = teams.member(); i < length; i += 4 * teams.size) {
        decltype(compute(i)) results[4];
#pragma unroll
        for (int k = 0; k < 4; k++) results[k] = compute(lesser(i + k * teams.size, length - 1));
#pragma unroll
        for (int k = 0; k < 4; k++)
            if (i + k * teams.size < length) store(i + k * teams.size, results[k]);
    }
}
