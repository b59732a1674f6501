// Training only.
// The gradient of attention. One launch takes tiles of queries through their keys, and another takes tiles of
// keys through their queries. Both find the weights again, so nothing needs atomics.
#include "attention/attention.cuh"
#include "runtime/team.cuh"

// For each row of weights: what gives them from the scores, and the mean of their gradients under them.
template <class V> struct Softmax { V peak, inverse_total, mean_slope; };

template <class T>
__global__ void attention_rows(const Teams teams, Int lines, Int queries, Int heads, Softmax<Value<T>> *rows,
                               const Heads<T> g, const Mixed<T> out, const Mixed<T> peaks,
                               const Mixed<T> totals) {
    teams.for_each_line(lines, [&](Int line, bool live) {
        const Int position = line % queries, head = line / queries % heads, batch = line / queries / heads;
        const Int start = ((batch * queries + position) * heads + head) * g.width;
        const Rows<T> grad = g.rows((int)batch, (int)head, (int)position);
        const Value<T> mean = teams.reduce<Add<T>>(
            live ? g.width : 0, [&](Int i) { return widen(grad.data[i * grad.stride]) * out.at(start + i); });
        if (live && teams.member() == 0) rows[line] = {peaks.at(line), 1 / totals.at(line), mean};
    });
}

// Slabs below `value_slab` are of `scored_grad`, the gradient of the key if `by_key` and else of the query.
// The others are of `value_grad`. With `is_wide`, both are unrounded.
template <class T>
__launch_bounds__(MAX_THREADS)
__global__ void attention_grad(const Attention<T> a, const Tasks tasks, Int by_key, const Heads<T> g,
                               const Softmax<Value<T>> *rows, void *scored_grad, void *value_grad,
                               Int value_slab, Int is_wide, Value<T> *scores_grad) {
    using V = Value<T>;
    for (Int number = blockIdx.x; number < tasks.count; number += gridDim.x) {
        const Task &task = tasks.start(number);
        const int own = by_key ? task.tile * TILE : tasks.first_query(task);
        const int positions = by_key ? a.key.positions : a.query.positions;
        const int end = by_key ? a.query.positions : scores_grad ? a.key.positions : a.keys_seen(own);
        const int count = extent(own, positions);
        auto is_value = [&](int slab) { return task.first_slab + slab >= value_slab; };
        auto width = [&](int slab) { return !is_value(slab) ? a.key.width : by_key ? a.value.width : 0; };
        auto first_column = [&](int slab) {
            return (int)(task.first_slab + slab - (is_value(slab) ? value_slab : 0)) * TILE;
        };
        Patch<V> sums[2] = {};
        for (int other = by_key && a.causal ? own : 0; other < end; other += TILE) {
            const int first_query = by_key ? other : own, first_key = by_key ? own : other;
            Patch<V> weights = a.scores(task, first_query, first_key), slopes = {};
            const Rows<T> grads = g.rows(task.batch, task.head, first_query);
            const Rows<T> values = a.value.rows(task.batch, task.head, first_key);
            const int queries = grads.count, keys = values.count;
            if (!is_value(0))
                slopes.add_product(queries, keys, grads.width, grads.across_width(), values.across_width());
            if (patch_is_within(queries, keys)) {
                const unsigned kept = a.kept(task, first_query, first_key);
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    const auto row =
                        rows[a.line(task, first_query + lesser(4 * patch_row() + i, queries - 1))];
#pragma unroll
                    for (int j = 0; j < 4; j++) {
                        const V weight = exp(weights.at[i][j] - row.peak) * row.inverse_total;
                        const V factor = a.dropout_factor(kept, i, j);
                        slopes.at[i][j] = weight * (slopes.at[i][j] * factor - row.mean_slope);
                        weights.at[i][j] = weight * factor;
                    }
                }
            }
            if (scores_grad && task.first_slab == 0) {
                V *corner = scores_grad + a.line(task, first_query) * a.key.positions + first_key;
                slopes.write(queries, keys, [&](int row, int column, V slope) {
                    corner[row * a.key.positions + column] = slope;
                });
            }
#pragma unroll
            for (int slab = 0; slab < 2; slab++) {
                const int columns = extent(first_column(slab), width(slab));
                if (columns <= 0) continue;
                if (is_value(slab)) slopes = weights;
                const Rows<T> factor = is_value(slab) ? grads
                                       : by_key       ? a.query.rows(task.batch, task.head, other)
                                                      : a.key.rows(task.batch, task.head, other);
                sums[slab].add_product(count, columns, factor.count, share(slopes, queries, keys, by_key),
                                       factor.across_positions(first_column(slab)));
            }
        }
#pragma unroll
        for (int slab = 0; slab < 2; slab++) {
            void *out = is_value(slab) ? value_grad : scored_grad;
            const V scale = is_value(slab) ? 1 : (V)a.scale;
            const Int corner = (((Int)task.batch * positions + own) * a.heads + task.head) * width(slab) +
                               first_column(slab);
            sums[slab].write(count, extent(first_column(slab), width(slab)), [&](int row, int column, V sum) {
                const Int offset = corner + row * a.heads * width(slab) + column;
                if (is_half<T> && is_wide) ((V *)out)[offset] = sum * scale;
                else ((T *)out)[offset] = convert<T>(sum * scale);
            });
        }
    }
}
