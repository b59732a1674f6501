// How the norms and the softmax family give teams their elements. lines.py fills these structures.
#pragma once
#include "runtime/operands.cuh"
#include "runtime/quads.cuh"

// `count` neighbours at `offset`, in tensors of `size` elements. The first is at `column` of its line's
// `run`.
struct Spot {
    Int offset, size, run, column;
    int count;

    template <class T> DEVICE Quad<Value<T>> read(const T *x) const { return read_quad(x, offset, size); }

    template <class T> DEVICE Quad<Value<T>> read(Mixed<T> x, Value<T> if_absent) const {
        if (!x.data) return repeated(if_absent);
        if (is_half<T> && x.is_wide) return read_quad((const Value<T> *)x.data, offset, size, x.stride);
        return read_quad((const T *)x.data, offset, size, x.stride);
    }

    template <class T> DEVICE void write(T *out, Quad<Value<T>> values) const {
        store_quad(out + offset, 1, count, values);
    }
};

// A contiguous [instances, runs, lines, width]: each line is `runs` runs of `width` elements. A team has one
// line or, if the quads lie `across` them, a bundle of four. In a single instance, it may have one of the
// `parts` of them, which is `span` quads.
struct Bundles {
    Int count, size, runs, lines, width, across, parts, span;
    Teams teams;
    Divisor in_instance, quads_in_run;

    // How many of a line's elements come before one of its parts.
    DEVICE Int before(Int part) const {
        const auto at = quads_in_run.divide(part * span);
        return lesser(at.quotient * width + 4 * at.remainder, runs * width);
    }

    DEVICE Int part_length(Int part) const { return before(part + 1) - before(part); }
};

// One team's share. Each value of a line is a quad, with a place for each line of the bundle.
struct Bundle {
    const Bundles &all;
    bool across;
    int lines;  // 0 for a team past the end
    Int number, line, part, start, quads;  // The first line is numbered as [instance or part, line].

    // With a `skew`, the first quad is that much shorter.
    DEVICE Spot spot(Int quad, int skew = 0) const {
        Division<Int> at = {0, part * all.span + quad};
        if (all.runs > 1) at = all.quads_in_run.divide(at.remainder);
        const Int column = greater(4 * at.remainder - skew, 0LL);
        const int count = across ? lines : (int)(lesser(4 * at.remainder + 4 - skew, all.width) - column);
        return {start + at.quotient * all.lines * all.width + column, all.size, at.quotient, column, count};
    }

    // value(k) for each line k of the bundle. The other places repeat the first.
    template <class Function> DEVICE auto each(Function value) const {
        auto values = repeated(value(0));
#pragma unroll
        for (int k = 1; k < 4; k++)
            if (across && k < lines) values.at[k] = value(k);
        return values;
    }

    // Calls work(k) for each line k, on one member of the team.
    template <class Work> DEVICE void once(Work work) const {
#pragma unroll
        for (int k = 0; k < 4; k++)
            if ((across || !k) && k < lines && all.teams.member() == 0) work(k);
    }

    // The whole block must call this.
    template <class Op, class Term> DEVICE Quad<typename Op::State> reduce(Term term) const {
        return reduce_quads<Op>(all.teams, across, quads, [&](Int quad) {
            const Spot at = spot(quad);
            return Fourfold<Op>::first(at.count, term(at));
        });
    }

    // No order matters here, so the quads of a whole line are cut where its output's vectors are.
    template <class T, class Result> DEVICE void write(T *out, Result result) const {
        const int skew = all.runs == 1 && all.parts == 1 && quads ? start % 4 : 0;
        const Int count = skew ? (all.width + skew + 3) / 4 : quads;
#pragma unroll 1
        for (Int quad = all.teams.member(); quad < count; quad += all.teams.size) {
            const Spot at = spot(quad, skew);
            at.write(out, result(at));
        }
    }
};

// A kernel whose lines are always rows says so, and then computes each line's values once.
template <bool has_rows = false, class Work> DEVICE void for_each_bundle(const Bundles &all, Work work) {
    const bool across = !has_rows && all.across;
    all.teams.for_each_line(all.count, [&](Int team, bool live) {
        const auto at = all.in_instance.divide(live ? team : 0);
        const Int line = across ? 4 * at.remainder : at.remainder, part = all.parts > 1 ? at.quotient : 0;
        const Int start = ((at.quotient - part) * all.runs * all.lines + line) * all.width;
        const Int quads =
            all.width ? lesser(all.span, all.runs * all.quads_in_run.value - part * all.span) : 0;
        const int lines = across ? (int)lesser(all.lines - line, 4LL) : 1;
        work(Bundle{all, across, live ? lines : 0, at.quotient * all.lines + line, line, part, start,
                    live ? quads : 0});
    });
}
