// Reductions over any axes. A long one is cut into parts, and a second launch combines those, so there
// are no atomics and the result is the same on every run.
#include "runtime/team.cuh"

template <class T, class Op> struct Arithmetic : Op {
    using State = typename Op::State;
    using Out = Either<is_float<T>, T, Int>;
    static DEVICE State lift(T x, Int) { return convert<State>(x); }
    static DEVICE Out finish(State total, Int divisor) { return convert<Out>(total / (State)divisor); }
};

template <class T, bool largest> struct ExtremeValue : Extreme<Value<T>, largest> {
    using Out = T;
    static DEVICE Value<T> lift(T x, Int) { return widen(x); }
    static DEVICE T finish(Value<T> value, Int) { return convert<T>(value); }
};

// The first position of the extreme, where NaN is more extreme than any number.
template <class T, bool largest> struct ExtremePosition {
    struct State { Value<T> value; Int position; };
    using Out = Int;
    static DEVICE State identity() { return {Extreme<Value<T>, largest>::identity(), LARGEST_INT}; }
    static DEVICE State lift(T x, Int position) { return {widen(x), position}; }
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

// Reads `x`, or else the `earlier` parts. Writes `out`, or else `partials`, which is [parts, outputs].
template <template <class> class Reduction, class T, class Source = const T *>
__global__ void reduce(const Layout<1> kept, const Layout<1> reduced, const Teams teams, Int outputs,
                       Int length, Int parts, const Source x, const typename Reduction<T>::State *earlier,
                       typename Reduction<T>::Out *out, typename Reduction<T>::State *partials, Int divisor) {
    using Op = Reduction<T>;
    const Int span = (length + parts - 1) / parts;
    teams.for_each_line(parts * outputs, [&](Int line, bool live) {
        Int first = line / outputs * span, start = kept.offsets(line % outputs).of[0];
        Int count = live ? lesser(span, length - first) : 0, stride = reduced.strides[0][0];
        auto along_one_axis = [&](Int i) { return Op::lift(x[start + (first + i) * stride], first + i); };
        auto anywhere = [&](Int i) {
            Int offset = start + reduced.offsets(first + i).of[0];
            return x ? Op::lift(x[offset], first + i) : earlier[offset];
        };
        auto total = teams.join<Op>(x && reduced.rank == 1 ? teams.fold<Op, 4>(count, along_one_axis)
                                                           : teams.fold<Op, 1>(count, anywhere));
        if (!live || teams.member() != 0) return;
        if (out) out[line] = Op::finish(total, divisor);
        else partials[line] = total;
    });
}
