// A stable bitonic sort of (key, order) pairs, in rows whose length is a power of two. Every comparator
// ascends: the first step of a level mirrors each run, and the later ones halve the distance.
#include "runtime/layout.cuh"

constexpr int TILE = 1024;

// Unsigned numbers in the order of the values, with both zeros equal and NaN last.
template <class T> DEVICE Unsigned key_of(T x) {
    constexpr Unsigned top = 1ULL << 63;
    if constexpr (is_float<T>) {
        double value = convert<double>(x);
        Unsigned bits = value == 0 ? 0 : bit_cast<Unsigned>(value);
        return value != value ? ~0ULL : bits & top ? ~bits : bits | top;
    } else {
        return (Unsigned)(Int)x ^ top;
    }
}

template <class T>
__global__ void sort_keys(const T *x, Int rows, Int length, Int padded, Unsigned *keys, Int *order) {
    FOR_EACH(i, rows * padded) {
        Int column = i & (padded - 1);
        keys[i] = column < length ? key_of(x[i / padded * length + column]) : ~0ULL;
        order[i] = column;
    }
}

// Comparator number `pair` of the step at `distance`, in the level that sorts runs of `run` pairs.
template <class Key> DEVICE void compare(Key *keys, Int *order, Int pair, Int run, Int distance) {
    Int low = 2 * pair - (pair & (distance - 1)), high = low ^ (2 * distance == run ? run - 1 : distance);
    Key a = keys[low], b = keys[high];
    Int first = order[low], second = order[high];
    if (a < b || (a == b && first < second)) return;
    keys[low] = b, keys[high] = a;
    order[low] = second, order[high] = first;
}

template <class Key> __global__ void sort_step(Key *keys, Int *order, Int count, Int run, Int distance) {
    FOR_EACH(pair, count / 2) compare(keys, order, pair, run, distance);
}

// The steps of the levels from `first_run` to `last_run` that stay within a tile, in shared memory.
template <class Key>
__global__ void sort_tiles(Key *keys, Int *order, Int count, Int first_run, Int last_run) {
    __shared__ Key tile_keys[TILE];
    __shared__ Int tile_order[TILE];
    for (Int start = (Int)blockIdx.x * TILE; start < count; start += (Int)gridDim.x * TILE) {
        int size = (int)lesser(count - start, (Int)TILE);
        for (int i = threadIdx.x; i < size; i += blockDim.x) {
            tile_keys[i] = keys[start + i];
            tile_order[i] = order[start + i];
        }
        __syncthreads();
        for (Int run = first_run; run <= last_run; run *= 2) {
            for (Int distance = lesser(run, (Int)TILE) / 2; distance > 0; distance /= 2) {
                for (int pair = threadIdx.x; pair < size / 2; pair += blockDim.x)
                    compare(tile_keys, tile_order, pair, run, distance);
                __syncthreads();
            }
        }
        for (int i = threadIdx.x; i < size; i += blockDim.x) {
            keys[start + i] = tile_keys[i];
            order[start + i] = tile_order[i];
        }
    }
}
