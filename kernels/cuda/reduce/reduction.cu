// Reductions over any axes. A long one is cut into parts, and a second launch combines those, so there
// are no atomics and the result is the same on every run.
#include "runtime/quads.cuh"

template <class T, class Op> struct Arithmetic : Op {
    using State = typename Op::State;
    using Out = Either<is_float<T>, T, Int>;
    static DEVICE State lift(Value<T> x, Int) { return convert<State>(x); }
    static DEVICE Out finish(State total, Int divisor) { return convert<Out>(total / (State)divisor); }
};

template <class T, bool largest> struct ExtremeValue : Extreme<Value<T>, largest> {
    using Out = T;
    static DEVICE Value<T> lift(Value<T> x, Int) { return x; }
    static DEVICE T finish(Value<T> value, Int) { return convert<T>(value); }
};

// The first position of the extreme, where NaN is more extreme than any number.
template <class T, bool largest> struct ExtremePosition {
    struct State { Value<T> value; Int position; };
    using Out = Int;
    static DEVICE State identity() { return {Extreme<Value<T>, largest>::identity(), LARGEST_INT}; }
    static DEVICE State lift(Value<T> x, Int position) { return {x, position}; }
    static DEVICE Int finish(State best, Int) { return best.position; }
    static DEVICE bool beats(Value<T> a, Value<T> b) {
        return (largest ? a > b : a < b) || (a != a && b == b);
    }
    static DEVICE State combine(State a, State b) {
        return beats(a.value, b.value) || (!beats(b.value, a.value) && a.position < b.position) ? a : b;
    }
};

template <class T> using Sum = Arithmetic<T, Add<T>>;
template <class T> using Prod = Arithmetic<T, Multiply<T>>;
template <class T> using Max = ExtremeValue<T, true>;
template <class T> using Min = ExtremeValue<T, false>;
template <class T> using ArgMax = ExtremePosition<T, true>;
template <class T> using ArgMin = ExtremePosition<T, false>;

// The axis that is read a quad at a time: the innermost kept one if that lies `across`, or else the innermost
// reduced one. Both layouts count it in quads, and have these three operands.
struct QuadAxis { Int across, size, stride; };
enum { ROW, COLUMN, NUMBER };  // the offset of that axis, the place in it, and the output or the position

template <class T> DEVICE auto quad_at(const T *x, Int row, Int column, int, QuadAxis axis) {
    return read_quad(x + row, column, axis.size, axis.stride);
}

// A chain's layout is contiguous.
template <class Chain> DEVICE auto quad_at(const Chain &x, Int row, Int column, int count, QuadAxis) {
    const auto computed = x.chain(row + column, count);
    return quad_of([&](int k) { return widen(computed.at[k]); });
}

// Reads `x`, or else the `earlier` parts. Writes `out`, or else `partials`, which is [parts, outputs].
template <template <class> class Reduction, class T, class Source = const T *>
__global__ void reduce(const Layout<3> kept, const Layout<3> reduced, const QuadAxis axis, const Teams teams,
                       Int lines, Int quads, Int outputs, Int parts, const Source x,
                       const typename Reduction<T>::State *earlier, typename Reduction<T>::Out *out,
                       typename Reduction<T>::State *partials, Int divisor) {
    using Op = Reduction<T>;
    const Int span = (quads + parts - 1) / parts;
    teams.for_each_line(parts * lines, [&](Int line, bool live) {
        const Int part = line / lines, first = part * span;
        const auto start = kept.offsets(line - part * lines);
        const auto totals =
            reduce_quads<Op>(teams, axis.across, live ? lesser(span, quads - first) : 0, [&](Int i) {
                const auto at = reduced.offsets(first + i);
                const Int row = start.of[ROW] + at.of[ROW], column = start.of[COLUMN] + at.of[COLUMN];
                const int count = (int)lesser(axis.size - column, 4LL);
                auto part_at = [&](int k) {
                    return earlier[row + (column + lesser(k, count - 1)) * axis.stride];
                };
                if (!x) return Fourfold<Op>::first(count, quad_of(part_at));
                const auto values = quad_at(x, row, column, count, axis);
                auto lifted = [&](int k) {
                    return Op::lift(values.at[k], at.of[NUMBER] + (axis.across ? 0 : k));
                };
                return Fourfold<Op>::first(count, quad_of(lifted));
            });
        if (!live || teams.member() != 0) return;
#pragma unroll
        for (int k = 0; k < 4; k++) {
            if (k >= (axis.across ? axis.size - start.of[COLUMN] : 1)) break;
            if (out) out[start.of[NUMBER] + k] = Op::finish(totals.at[k], divisor);
            else partials[part * outputs + start.of[NUMBER] + k] = totals.at[k];
        }
    });
}
