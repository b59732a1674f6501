// Teams of threads that each work on one line, and combine values by warp shuffles and shared memory.
#pragma once
#include "runtime/layout.cuh"

// The value of the thread whose index differs in the bit `offset`. The whole block must call this.
template <class T> DEVICE T exchange(T value, int offset) {
    if (offset < WARP) return shuffle(value, offset);
    struct alignas(T) Whole { int at[sizeof(T) / 4]; };  // so that padding is written too
    __shared__ Whole offered[MAX_THREADS];
    offered[threadIdx.x] = bit_cast<Whole>(value);
    __syncthreads();
    const Whole taken = offered[threadIdx.x ^ offset];
    __syncthreads();
    return bit_cast<T>(taken);
}

// Integers are unsigned here, so that they wrap.
template <class T> struct Add {
    using State = Either<is_float<T>, Value<T>, Unsigned>;
    static DEVICE State identity() { return 0; }
    static DEVICE State combine(State a, State b) { return a + b; }
};

// In double: the rounding errors of a tree of products near 1 all lean one way.
template <class T> struct Multiply {
    using State = Either<is_float<T>, double, Unsigned>;
    static DEVICE State identity() { return 1; }
    static DEVICE State combine(State a, State b) { return a * b; }
};

template <class T, bool largest> struct Extreme {
    using State = T;
    static DEVICE T identity() { return convert<T>(largest ? -INFINITY : INFINITY); }
    static DEVICE T combine(T a, T b) { return largest ? greater(a, b) : lesser(a, b); }
};

// A team's members are `spacing` threads apart: 1 where a line's own elements are neighbours in memory,
// and more where those of neighbouring lines are. Both numbers are powers of two.
struct Teams {
    Int size, spacing;

    DEVICE int member() const { return threadIdx.x / (int)spacing % (int)size; }

    // Calls work(line, live). Teams past the end are not live, but must still take part in exchanges.
    template <class Work> DEVICE void for_each_line(Int lines, Work work) const {
        int in_block = blockDim.x / (int)size;
        int own = threadIdx.x / (int)(spacing * size) * (int)spacing + threadIdx.x % (int)spacing;
        for (Int first = (Int)blockIdx.x * in_block; first < lines; first += (Int)gridDim.x * in_block)
            work(first + own, first + own < lines);
    }

    // This member's part of term(i) for i below `count`, with `in_flight` loads at a time. Sums are blocked.
    template <class Op, int in_flight, class Term>
    DEVICE typename Op::State fold(Int count, Term term) const {
        typename Op::State total = Op::identity();
        for (Int i = member(); i < count; i += 32 * size) {
            int terms = ((int)lesser(count - i, 32 * size) + (int)size - 1) / (int)size;
            typename Op::State block = Op::identity();
#pragma unroll in_flight
            for (int k = 0; k < terms; k++) block = Op::combine(block, term(i + k * size));
            total = Op::combine(total, block);
        }
        return total;
    }

    // Combines the members' parts, and gives each the result.
    template <class Op> DEVICE typename Op::State join(typename Op::State part) const {
#pragma unroll 1
        for (int offset = (int)spacing; offset < spacing * size; offset *= 2)
            part = Op::combine(part, exchange(part, offset));
        return part;
    }

    template <class Op, class Term> DEVICE typename Op::State reduce(Int count, Term term) const {
        return join<Op>(fold<Op, 4>(count, term));
    }
};

// The lines along the middle axis of a contiguous [outer, length, inner].
struct Lines {
    Int count, length, inner;
    Teams teams;

    DEVICE Int start(Int line) const { return line / inner * length * inner + line % inner; }
};
