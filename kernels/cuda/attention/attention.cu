// Attention with an online softmax. A block takes 64 queries through the keys they see, a tile at a time.
#include "attention/attention.cuh"

// Combines the values of the 16 threads that share a row of the tile.
template <class V, class Combine> DEVICE V across_row(V value, Combine combine) {
#pragma unroll
    for (int offset = 1; offset < PATCHES; offset *= 2) value = combine(value, shuffle(value, offset));
    return value;
}

template <class V> DEVICE V shift_for(V peak) { return peak == -INFINITY ? 0 : peak; }

template <class T>
TILED(T) __global__ void attention(const Attention<T> a, const Tasks tasks, T *out, Value<T> *peaks,
                                   Value<T> *totals) {
    using V = Value<T>;
    for (Int number = blockIdx.x; number < tasks.count; number += gridDim.x) {
        const Task &task = tasks.start(number);
        const int first_query = tasks.first_query(task), width = (int)a.value.width;
        const int queries = extent(first_query, a.query.positions);
        const bool warp_has_rows = (int)(threadIdx.x / WARP * WARP / PATCHES * 4) < queries;
        Patch<V> sums[2] = {};
        V peak[4] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY}, total[4] = {};  // a total is of 4 columns
        for (int first_key = 0; first_key < a.keys_seen(first_query); first_key += TILE) {
            Patch<V> weights = a.scores(task, first_query, first_key);
            if (warp_has_rows) {
                const unsigned kept = a.kept(task, first_query, first_key);
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    V(&row)[4] = weights.at[i];
                    const V own = greater(greater(row[0], row[1]), greater(row[2], row[3])), before = peak[i];
                    peak[i] = across_row(greater(own, before), [](V x, V y) { return greater(x, y); });
                    const V shift = shift_for(peak[i]), decay = exp(before - shift);
                    total[i] *= decay;
#pragma unroll
                    for (int j = 0; j < 4; j++) {
                        const V term = exp(row[j] - shift);
                        total[i] += term;
                        row[j] = term * a.dropout_factor(kept, i, j);
                        sums[0].at[i][j] *= decay, sums[1].at[i][j] *= decay;
                    }
                }
            }
            const Rows<T> values = a.value.rows(task.batch, task.head, first_key);
            const Resident<V> shared = share(weights, queries, values.count, false);
#pragma unroll
            for (int slab = 0; slab < 2; slab++) {
                const int first = (task.first_slab + slab) * TILE, columns = extent(first, width);
                if (columns > 0)
                    sums[slab].add_product(queries, columns, values.count, shared,
                                           values.across_positions(first));
            }
        }
        if (!warp_has_rows) continue;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int row = 4 * patch_row() + i;
            V whole = across_row(total[i], [](V x, V y) { return x + y; });
            whole = whole == 0 ? 1 : whole;
            if (row < queries && patch_column() == 0 && task.first_slab == 0) {
                peaks[a.line(task, first_query + row)] = shift_for(peak[i]);
                totals[a.line(task, first_query + row)] = whole;
            }
            const V inverse = 1 / whole;
#pragma unroll
            for (int j = 0; j < 4; j++) sums[0].at[i][j] *= inverse, sums[1].at[i][j] *= inverse;
        }
        T *corner = out + ((task.batch * a.query.positions + first_query) * a.heads + task.head) * width;
#pragma unroll
        for (int slab = 0; slab < 2; slab++) {
            const int first = (task.first_slab + slab) * TILE;
            sums[slab].write(queries, extent(first, width), [&](int row, int column, V sum) {
                corner[row * a.heads * width + first + column] = convert<T>(sum);
            });
        }
    }
}
