// What a chain of ops is made of. chain.py writes each chain as a structure that holds its operands.
// `chain(first, count)` computes up to four elements in row-major order, stores them, and returns the last op's.
#include "elementwise/elementwise.cu"
#include "runtime/operands.cuh"

// The innermost axis first. Each operand has its own, since a chain's values may differ in shape.
template <int rank> struct Axes {
    Int stride;
    Divisor size;
    Axes<rank - 1> outer;

    DEVICE bool is_in_one_row(Int first) const { return size.divide(first).remainder + 4 <= size.value; }

    DEVICE Int offset(Int position) const {
        auto at = size.divide(position);
        return at.remainder * stride + outer.offset(at.quotient);
    }
};

template <> struct Axes<1> {
    Int stride;

    DEVICE bool is_in_one_row(Int) const { return true; }
    DEVICE Int offset(Int position) const { return position * stride; }
};

template <class T, int rank> struct Strided {
    T *data;
    Axes<rank> axes;

    DEVICE Quad<T> *vector(Int first, int count) const {
        T *start = data + axes.offset(first);
        return is_vector(start, axes.stride, count) && axes.is_in_one_row(first) ? (Quad<T> *)start : nullptr;
    }

    // Places past `count` repeat the first element.
    DEVICE Quad<T> load(Int first, int count) const {
        if (Quad<T> *whole = vector(first, count)) return *whole;
        Quad<T> values;
        for (int k = 0; k < 4; k++) values.at[k] = data[axes.offset(first + (k < count ? k : 0))];
        return values;
    }

    DEVICE void store(Int first, int count, Quad<T> values) const {
        if (Quad<T> *whole = vector(first, count)) {
            *whole = values;
        } else {
            for (int k = 0; k < 4; k++)
                if (k < count) data[axes.offset(first + k)] = values.at[k];
        }
    }
};

// One op. Its result is rounded to the type that it would be stored in.
template <class Op, class Out, class... In> DEVICE Quad<Out> step(Quad<In>... inputs) {
    Quad<Out> results;
    for (int k = 0; k < 4; k++) results.at[k] = convert<Out>(Op::apply(widen(inputs.at[k])...));
    return results;
}

// A chain that is too large to be a kernel's argument.
template <class Chain> struct Uploaded {
    const Chain *chain;

    DEVICE auto operator()(Int first, int count) const { return (*chain)(first, count); }
};

// Stands in for the pointer to a contiguous input, in a kernel that reads each element once.
template <class Chain> struct Computed {
    Chain chain;

    DEVICE explicit operator bool() const { return true; }
};

template <class Chain> __global__ void run_chain(const Chain chain, Int count) {
    FOR_EACH(quad, (count + 3) / 4) chain(4 * quad, (int)lesser(count - 4 * quad, 4LL));
}
