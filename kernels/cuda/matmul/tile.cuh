// The matrix product that attention and convolution share. A block of 256 threads computes a tile of 64 x 64,
// and each thread keeps a patch of 4 x 4 in registers. The operands pass through shared memory a stage at a
// time, and the next stage is fetched while this one is multiplied.
#pragma once
#include "runtime/operands.cuh"

constexpr int TILE = 64, PATCHES = TILE / 4;
template <class V> constexpr int STAGE = 64 / sizeof(V);  // steps of the sum

// Registers are capped so that two blocks fit on a multiprocessor, unless sums are doubles.
#define TILED(T) __launch_bounds__(MAX_THREADS, sizeof(T) == 8 ? 1 : 2)

// An operand's 64 values at one step of the sum. The extra quad spreads the steps over the banks.
template <class V> struct Strip { Quad<V> quads[PATCHES + 1]; };

DEVICE int patch_row() { return threadIdx.x / PATCHES; }
DEVICE int patch_column() { return threadIdx.x % PATCHES; }

// How much of a tile that starts at `first` lies below `size`.
DEVICE int extent(Int first, Int size) { return (int)lesser(size - first, (Int)TILE); }

template <class T> DEVICE T load_if(bool exists, const T *data, Int offset) {
    return exists ? data[offset] : T{};
}

// An operand in global memory. read(index, step) gives an element, or zero where there is none. Neighbouring
// threads read neighbouring steps if `along_sum`, and else neighbouring indices.
template <class T, bool along_sum, class Read> struct Fetched {
    using V = Value<T>;
    static constexpr int SHARE = STAGE<V> * TILE / MAX_THREADS, FASTEST = along_sum ? STAGE<V> : TILE;
    Read read;
    T held[SHARE];

    static DEVICE int fast() { return threadIdx.x % FASTEST; }
    static DEVICE int slow(int k) { return threadIdx.x / FASTEST + k * (MAX_THREADS / FASTEST); }
    static DEVICE int index(int k) { return along_sum ? slow(k) : fast(); }
    static DEVICE int step(int k) { return along_sum ? fast() : slow(k); }

    DEVICE void fetch(int first) {
#pragma unroll
        for (int k = 0; k < SHARE; k++) held[k] = read(index(k), first + step(k));
    }

    DEVICE const Strip<V> *stage(Strip<V> *room, int) const {
#pragma unroll
        for (int k = 0; k < SHARE; k++) room[step(k)].quads[index(k) / 4].at[index(k) % 4] = widen(held[k]);
        return room;
    }
};

template <class T, bool along_sum, class Read> DEVICE Fetched<T, along_sum, Read> fetched(Read read) {
    return {read};
}

// An operand that the block has written to shared memory. It needs no barrier of its own.
template <class V> struct Resident {
    const Strip<V> *strips;

    DEVICE void fetch(int) {}
    DEVICE const Strip<V> *stage(Strip<V> *, int first) const { return strips + first; }
};

template <class V> DEVICE Strip<V> *staging_room() {
    __shared__ Strip<V> strips[2 * STAGE<V>];
    return strips;
}

DEVICE bool patch_is_within(int rows, int columns) {
    return 4 * patch_row() < rows && 4 * patch_column() < columns;
}

template <class V> struct Patch {
    V at[4][4];

    // Calls visit(element, i, j) for the element in row i and column j of the patch.
    template <class Visit> DEVICE void for_each(Visit visit) {
#pragma unroll
        for (int i = 0; i < 4; i++)
#pragma unroll
            for (int j = 0; j < 4; j++) visit(at[i][j], i, j);
    }

    // Adds the first `rows` x `columns` of a product with sums of `steps` terms. The whole block must call.
    template <class Left, class Right>
    DEVICE void add_product(int rows, int columns, int steps, Left left, Right right) {
        const int row = patch_row(), column = patch_column();
        const bool is_wanted = patch_is_within(rows, columns);
        left.fetch(0), right.fetch(0);
#pragma unroll 1
        for (int first = 0; first < steps; first += STAGE<V>) {
            const Strip<V> *lefts = left.stage(staging_room<V>(), first);
            const Strip<V> *rights = right.stage(staging_room<V>() + STAGE<V>, first);
            __syncthreads();
            if (first + STAGE<V> < steps) left.fetch(first + STAGE<V>), right.fetch(first + STAGE<V>);
            const int count = is_wanted ? lesser(steps - first, STAGE<V>) : 0;
#pragma unroll(sizeof(V) == 8 ? 2 : 4)
            for (int step = 0; step < count; step++) {
                const Quad<V> a = lefts[step].quads[row], b = rights[step].quads[column];
                for_each([&](V &sum, int i, int j) { sum = fma(a.at[i], b.at[j], sum); });
            }
            __syncthreads();
        }
    }

    // Calls write(row, column, element) for this thread's part of the tile's first `rows` x `columns`.
    template <class Write> DEVICE void write(int rows, int columns, Write write) {
        const int row = 4 * patch_row(), column = 4 * patch_column();
        if (row < rows && column < columns)
            for_each([&](V &element, int i, int j) {
                if (row + i < rows && column + j < columns) write(row + i, column + j, element);
            });
    }
};
