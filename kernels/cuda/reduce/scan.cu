// Running sums and products. A team scans one segment of a line, of which each member holds a short run.
#include "runtime/team.cuh"

constexpr int RUN = 8;

// Writes `out`, or else each segment's total. `carries` holds the running results of those totals. Both
// are [outer, segments, inner].
template <template <class> class Operation, class T, class State = typename Operation<T>::State>
__global__ void scan(const Lines lines, Int segments, const T *x, const State *carries, T *out,
                     State *totals) {
    using Op = Operation<T>;
    const Teams teams = lines.teams;
    teams.for_each_line(lines.count * segments, [&](Int piece, bool live) {
        Int inner = lines.inner, segment = piece / inner % segments;
        Int first = (segment * teams.size + teams.member()) * RUN;
        Int start = (piece / inner / segments * lines.length + first) * inner + piece % inner;
        Int count = live ? lines.length - first : 0;

        State running[RUN], total = Op::identity(), before = Op::identity();
        for (int k = 0; k < RUN; k++) {
            if (k < count) total = Op::combine(total, convert<State>(x[start + k * inner]));
            running[k] = total;
        }
        for (int offset = (int)teams.spacing; offset < teams.spacing * teams.size; offset *= 2) {
            State other = exchange(total, offset);
            if (threadIdx.x & offset) before = Op::combine(other, before);
            total = Op::combine(total, other);
        }
        if (!live) return;
        if (!out) {
            if (teams.member() == 0) totals[piece] = total;
            return;
        }
        if (segment > 0) before = Op::combine(carries[piece - inner], before);
        for (int k = 0; k < RUN; k++)
            if (k < count) out[start + k * inner] = convert<T>(Op::combine(before, running[k]));
    });
}
