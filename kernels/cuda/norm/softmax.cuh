// One line of the softmax family, as the team that works on it sees it.
#pragma once
#include "runtime/indices.cuh"
#include "runtime/team.cuh"

template <class T> struct Line {
    using V = Value<T>;
    Teams teams;
    Int number, start, length, stride;
    bool live;

    DEVICE V read(const T *x, Int i) const { return widen(x[start + i * stride]); }
    DEVICE bool is_leader() const { return live && teams.member() == 0; }

    template <class Term> DEVICE V sum(Term term) const { return teams.reduce<Add<V>>(length, term); }

    DEVICE V largest(const T *x) const {
        return teams.reduce<Extreme<V, true>>(length, [&](Int i) { return read(x, i); });
    }

    DEVICE V exp_sum(const T *x, V shift) const {
        return sum([&](Int i) { return exp(read(x, i) - shift); });
    }

    template <class Result> DEVICE void write(T *out, Result result) const {
        for (Int i = teams.member(); i < length; i += teams.size)
            out[start + i * stride] = convert<T>(result(i));
    }
};

template <class T, class Work> DEVICE void for_each_line(const Lines lines, Work work) {
    lines.teams.for_each_line(lines.count, [&](Int number, bool live) {
        work(Line<T>{lines.teams, number, lines.start(number), live ? lines.length : 0, lines.inner, live});
    });
}

// The class of a line, or -1 if its label is ignored or bad.
DEVICE Int class_of(const Indices labels, Int line, Int ignored) {
    Int label = labels.given(line);
    return label == ignored ? -1 : labels.position(label);
}
