// Reading and writing by index. A write follows a launch that checks every index, and does nothing if one
// is bad. The operands of each layout are the table, the indices and the values.
#include "runtime/indices.cuh"

// Also readies the entries of `winners` that index_put will use, if there is such a table.
template <class Winner> __global__ void check_indices(const Indices indices, Int count, Winner *winners) {
    FOR_EACH(i, count) {
        Int position = indices.at(i);
        if (winners && position >= 0) winners[position] = 0;
    }
}

// The row `padding` reads as zeros, and so does a bad one.
template <class Word>
__global__ void take(const Layout<2> layout, Int count, const Indices indices, Int padding, const Word *table,
                     Int stride, Word *out) {
    FOR_EACH(i, count) {
        auto offsets = layout.offsets(i);
        Int position = indices.at(offsets.of[1]);
        out[i] = position < 0 || position == padding ? Word{} : table[offsets.of[0] + position * stride];
    }
}

// Takes one more coordinate into row-major positions.
template <class Position>
__global__ void ravel(const Layout<1> layout, Int count, const Indices indices, Int is_first, Position *out) {
    FOR_EACH(i, count)
    out[i] =
        (is_first ? 0 : (Unsigned)out[i] * indices.size) + greater(indices.at(layout.offsets(i).of[0]), 0LL);
}

// `ranks` is the running count of the true elements.
template <class Mask>
__global__ void true_positions(const Mask *mask, const Int *ranks, Int count, Int *out) {
    FOR_EACH(i, count)
        if (mask[i]) out[ranks[i] - 1] = i;
}

// Of the indices that name one position, the last wins.
template <class Winner> __global__ void find_winners(const Indices indices, Int count, Winner *winners) {
    FOR_EACH(i, count) {
        Int position = indices.at(i);
        if (position >= 0) atomicMax(&winners[position], (Winner)i);
    }
}

template <class Word>
__global__ void put(const Layout<3> layout, Int count, const Indices indices, const Unsigned *winners,
                    Word *table, Int stride, const Word *values) {
    if (indices.failed()) return;
    FOR_EACH(i, count) {
        auto offsets = layout.offsets(i);
        Int position = indices.at(offsets.of[1]);
        if (position >= 0 && winners[position] == (Unsigned)offsets.of[1])
            table[offsets.of[0] + position * stride] = values[offsets.of[2]];
    }
}

template <class T>
__global__ void add_atomically(const Layout<3> layout, Int count, const Indices indices, T *table, Int stride,
                               const T *values, double scale) {
    using Atom = Either<is_same<T, Int>, Unsigned, T>;
    if (indices.failed()) return;
    FOR_EACH(i, count) {
        auto offsets = layout.offsets(i);
        Int position = indices.at(offsets.of[1]);
        T value = values[offsets.of[2]];
        if constexpr (is_float<T>) value *= (T)scale;
        if (position >= 0) atomicAdd((Atom *)&table[offsets.of[0] + position * stride], (Atom)value);
    }
}

// Keys for sort.cu, padded to a power of two. A bad index gets the largest, as the padding does.
template <class Key>
__global__ void index_keys(const Indices indices, Int count, Int padded, Key *keys, Int *order) {
    FOR_EACH(i, padded) {
        keys[i] = (Key)(i < count ? indices.at(i) : -1);
        order[i] = i;
    }
}

DEVICE Complex<double> operator+(Complex<double> a, Complex<double> b) {
    return {a.real + b.real, a.imaginary + b.imaginary};
}

// With the indices sorted, the first thread of each run of equal ones adds the run in order, and rounds once.
template <class T>
__global__ void add_in_order(const Layout<3> layout, Int count, const Indices indices, Int index_count,
                             const Int *positions, const Int *order, T *table, Int stride, const T *values,
                             Int value_stride, double scale) {
    using Wide = Either<is_complex<T>, Complex<double>, Either<is_float<T>, double, Unsigned>>;
    if (indices.failed()) return;
    FOR_EACH(i, count) {
        auto offsets = layout.offsets(i);
        Int k = offsets.of[1], position = positions[k];
        if (position < 0 || (k > 0 && positions[k - 1] == position)) continue;
        Wide total = {};
        for (; k < index_count && positions[k] == position; k++)
            total = total + convert<Wide>(values[offsets.of[2] + order[k] * value_stride]);
        if constexpr (is_float<T>) total *= scale;
        T *target = &table[offsets.of[0] + position * stride];
        *target = convert<T>(convert<Wide>(*target) + total);
    }
}
