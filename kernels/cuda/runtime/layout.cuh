// Where elements lie, and how threads walk over them. layouts.py fills these structures.
#pragma once
#include "runtime/types.cuh"

constexpr int MAX_RANK = 12, MAX_THREADS = 256;

// Grids are capped, so every kernel loops.
#define FOR_EACH(i, count) \
    for (Int i = (Int)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (Int)gridDim.x * blockDim.x)

template <int N> struct Offsets { Int of[N]; };

// One shape, the innermost axis first, with the strides of N operands. The rank is at least 1.
template <int N> struct Layout {
    Int rank, sizes[MAX_RANK], strides[MAX_RANK][N];

    // Of element `position` among the axes from `axis` outward. The outermost needs no division.
    DEVICE Offsets<N> offsets(Int position, int axis = 0) const {
        Offsets<N> found = {};
#pragma unroll 1
        for (; axis < rank; axis++) {
            Int outer = axis + 1 < rank ? (Int)((Unsigned)position / (Unsigned)sizes[axis]) : 0;
            for (int k = 0; k < N; k++) found.of[k] += (position - outer * sizes[axis]) * strides[axis][k];
            position = outer;
        }
        return found;
    }
};

// Four elements, which move as one vector where they are neighbours and aligned.
template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Quad { T at[4]; };

template <class T> DEVICE bool is_vector(const T *first, Int stride, int count) {
    return stride == 1 && count == 4 && (Unsigned)first % alignof(Quad<T>) == 0;
}

// Places past `count` repeat the first element.
template <class T> DEVICE Quad<Value<T>> load_quad(const T *first, Int stride, int count) {
    Quad<T> stored;
    if (is_vector(first, stride, count)) stored = *(const Quad<T> *)first;
    else for (int k = 0; k < 4; k++) stored.at[k] = first[k < count ? k * stride : 0];
    Quad<Value<T>> values;
    for (int k = 0; k < 4; k++) values.at[k] = widen(stored.at[k]);
    return values;
}

template <class T, class V> DEVICE void store_quad(T *first, Int stride, int count, Quad<V> values) {
    Quad<T> stored;
    for (int k = 0; k < 4; k++) stored.at[k] = convert<T>(values.at[k]);
    if (is_vector(first, stride, count)) {
        *(Quad<T> *)first = stored;
    } else {
        for (int k = 0; k < 4; k++)
            if (k < count) first[k * stride] = stored.at[k];
    }
}
