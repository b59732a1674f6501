// Reading and reducing four neighbours in memory at a time. Which elements make a quad depends on the shape
// alone, never on an address, so equal lines give equal bits wherever they lie.
#pragma once
#include "runtime/team.cuh"

template <class Place> DEVICE auto quad_of(Place place) {
    return Quad<decltype(place(0))>{{place(0), place(1), place(2), place(3)}};
}

template <class V> DEVICE Quad<V> repeated(V value) { return {{value, value, value, value}}; }

#define ON_QUADS(sign)                                                                                   \
    template <class V> DEVICE Quad<V> operator sign(Quad<V> a, Quad<V> b) {                              \
        return quad_of([&](int k) { return a.at[k] sign b.at[k]; });                                     \
    }                                                                                                    \
    template <class V> DEVICE Quad<V> operator sign(Quad<V> a, V b) { return a sign repeated(b); }
ON_QUADS(+) ON_QUADS(-) ON_QUADS(*) ON_QUADS(/)

template <class V> DEVICE Quad<V> exp(Quad<V> x) { return quad_of([&](int k) { return exp(x.at[k]); }); }
template <class V> DEVICE Quad<V> log(Quad<V> x) { return quad_of([&](int k) { return log(x.at[k]); }); }

// Four of `size` elements, from number `first` on. Places past the end repeat the last element. A misaligned
// quad is cut out of the two vectors that it straddles, so only those at the two ends take single loads.
template <class T> DEVICE Quad<Value<T>> read_quad(const T *data, Int first, Int size, Int stride = 1) {
    const int shift = (Unsigned)(data + first) % alignof(Quad<T>) / sizeof(T);
    if (stride != 1 || first < shift || first - shift + (shift ? 8 : 4) > size)
        return quad_of([&](int k) { return widen(data[lesser(first + k, size - 1) * stride]); });
    const Quad<T> *vectors = (const Quad<T> *)(data + first - shift), low = vectors[0];
    if (!shift) return quad_of([&](int k) { return widen(low.at[k]); });
    const Quad<T> high = vectors[1];
    auto at = [&](int i) { return widen(i < 4 ? low.at[i & 3] : high.at[i & 3]); };
    return quad_of([&](int k) {
        const Value<T> by_one = at(k + 1), by_two = at(k + 2), by_three = at(k + 3);
        return shift == 1 ? by_one : shift == 2 ? by_two : by_three;
    });
}

// Op, in each of the four places.
template <class Op> struct Fourfold {
    using State = Quad<typename Op::State>;
    static DEVICE State identity() { return repeated(Op::identity()); }
    static DEVICE State combine(State a, State b) {
        return quad_of([&](int k) { return Op::combine(a.at[k], b.at[k]); });
    }
    static DEVICE State first(int count, State terms) {
        return quad_of([&](int k) {
            typename Op::State term = Op::identity();
            if (k < count) term = terms.at[k];
            return term;
        });
    }
};

// Combines term(i) for i below `count`. If the quads lie `across` four lines, each place gets the result of
// its own line. Otherwise they lie along one, whose result all places get.
template <class Op, class Term>
DEVICE Quad<typename Op::State> reduce_quads(Teams teams, bool across, Int count, Term term) {
    const auto parts = teams.fold<Fourfold<Op>, 1>(count, term);
    if (across) return quad_of([&](int k) { return teams.join<Op>(parts.at[k]); });
    const auto low = Op::combine(parts.at[0], parts.at[1]), high = Op::combine(parts.at[2], parts.at[3]);
    return repeated(teams.join<Op>(Op::combine(low, high)));
}
