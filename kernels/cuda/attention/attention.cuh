// What attention and its gradient share: a tile of scores, which never leaves the multiprocessor.
// Each size is 32-bit, and offsets are 64-bit.
#pragma once
#include "elementwise/random.cuh"
#include "matmul/tile.cuh"

// The positions of one head from some position on, as far as a tile reaches.
template <class T> struct Rows {
    const T *data;
    Int row_stride, stride;
    int count, width;

    // As an operand whose sum runs along the width.
    DEVICE auto across_width() const {
        return fetched<T, true>([*this](int row, int column) { return read(row, column); });
    }

    // The columns from `first` on, as an operand whose sum runs along the positions.
    DEVICE auto across_positions(int first) const {
        return fetched<T, false>([*this, first](int column, int row) { return read(row, first + column); });
    }

    DEVICE T read(int row, int column) const {
        return load_if(row < count && column < width, data, row * row_stride + column * stride);
    }
};

// [batch, position, head, width], with any strides. A head serves `group` heads of the query.
template <class T> struct Heads {
    const T *data;
    Int positions, width, strides[4];
    Divisor group;

    DEVICE Rows<T> rows(int batch, int head, int first) const {
        Int start = batch * strides[0] + first * strides[1] + group.divide(head).quotient * strides[2];
        return {data + start, strides[1], strides[3], extent(first, positions), (int)width};
    }
};

// A block's work: a tile of one head's positions, and two slabs of 64 columns of what it gives for them.
struct Task { int batch, head, tile, first_slab; };

struct Tasks {
    Int count;
    Divisor tiles, slab_pairs, heads;

    // The whole block must call this. The task is in shared memory, since in registers it makes others spill.
    DEVICE const Task &start(Int number) const {
        __shared__ Task task;
        __syncthreads();
        if (threadIdx.x == 0) {
            auto tile = tiles.divide(number), pair = slab_pairs.divide(tile.quotient);
            auto head = heads.divide(pair.quotient);
            task = {(int)head.quotient, (int)head.remainder, (int)tile.remainder, 2 * (int)pair.remainder};
        }
        __syncthreads();
        return task;
    }

    // With `causal`, later queries see more keys, so they start first.
    DEVICE int first_query(Task task) const { return ((int)tiles.value - 1 - task.tile) * TILE; }
};

template <class T> struct Attention {
    using V = Value<T>;
    Heads<T> query, key, value;
    Mixed<T> mask;
    Int mask_is_bool, mask_strides[4], heads, causal, threshold;
    double scale, boost;
    Draw draw;

    // The number of a row of scores among all.
    DEVICE Int line(Task task, int position) const {
        return (task.batch * heads + task.head) * query.positions + position;
    }

    DEVICE int keys_seen(int first_query) const {
        return causal ? lesser((int)key.positions, first_query + TILE) : (int)key.positions;
    }

    // Queries are rows and keys are columns. What is hidden, or past the end of either, is -inf.
    DEVICE Patch<V> scores(Task task, int first_query, int first_key) const {
        const Rows<T> queries = query.rows(task.batch, task.head, first_query);
        const Rows<T> keys = key.rows(task.batch, task.head, first_key);
        Patch<V> found = {};
        found.add_product(queries.count, keys.count, keys.width, queries.across_width(), keys.across_width());
        const int row = 4 * patch_row(), column = 4 * patch_column();
        const int lead = causal ? lesser(first_query - first_key, TILE) : TILE;
        const Int corner = task.batch * mask_strides[0] + task.head * mask_strides[1] +
                           (first_query + row) * mask_strides[2] + (first_key + column) * mask_strides[3];
        found.for_each([&](V &score, int i, int j) {
            bool is_seen = row + i < queries.count && column + j < keys.count && column + j <= row + i + lead;
            score *= (V)scale;
            if (mask.data && is_seen) {
                Int offset = corner + i * mask_strides[2] + j * mask_strides[3];
                if (mask_is_bool) is_seen = ((const bool *)mask.data)[offset];
                else score += mask.at(offset);
            }
            if (!is_seen) score = -INFINITY;
        });
        return found;
    }

    // Bit 4 * i + j is set if dropout keeps that weight of the patch. A row may straddle two blocks of words.
    DEVICE unsigned kept(Task task, int first_query, int first_key) const {
        if (!threshold) return ~0u;
        unsigned bits = 0;
#pragma unroll 1
        for (int i = 0; i < 4; i++) {
            Unsigned first = (Unsigned)line(task, first_query + 4 * patch_row() + i) * key.positions +
                             first_key + 4 * patch_column();
            unsigned row = 0;
#pragma unroll 1
            for (int block = 0; block <= (first % 4 != 0); block++) {
                Quad<unsigned> words = draw.words(first / 4 + block);
                for (int k = 0; k < 4; k++) row |= (words.at[k] >= (unsigned)threshold) << (4 * block + k);
            }
            bits |= (row >> first % 4 & 15) << 4 * i;
        }
        return bits;
    }

    DEVICE V dropout_factor(unsigned kept, int i, int j) const {
        return kept >> (4 * i + j) & 1 ? (V)boost : 0;
    }
};

// Makes a tile of `queries` x `keys` the left operand of a product that sums over one of the two.
template <class V> DEVICE Resident<V> share(const Patch<V> &patch, int queries, int keys, bool sums_queries) {
    __shared__ Strip<V> strips[TILE];
    const int row = patch_row(), column = patch_column();
    const auto &at = patch.at;
    if (patch_is_within(queries, keys)) {
#pragma unroll
        for (int k = 0; k < 4; k++) {
            if (sums_queries) strips[4 * row + k].quads[column] = {{at[k][0], at[k][1], at[k][2], at[k][3]}};
            else strips[4 * column + k].quads[row] = {{at[0][k], at[1][k], at[2][k], at[3][k]}};
        }
    }
    return {strips};
}
