// LU factorisation a column at a time, substitution, and the order that pivots give.
#include "reduce/reduction.cu"
#include "runtime/indices.cuh"

struct Matrices { Int count, rows, columns; };

// Exchanges row k with the best one below, and divides the rest of column k by the pivot.
template <class T>
__global__ void lu_pivot(const Matrices all, const Teams teams, Int k, T *packed, int *pivots) {
    teams.for_each_line(all.count, [&](Int matrix, bool live) {
        T *row = packed + (matrix * all.rows + k) * all.columns;
        const auto best = teams.reduce<ArgMax<T>>(live ? all.rows - k : 0, [&](Int i) {
            return ArgMax<T>::lift(fabs(row[i * all.columns + k]), i);
        });
        // One member reads the pivot for all, since it is about to be replaced.
        const T pivot = teams.reduce<Add<T>>(live, [&](Int) { return row[best.position * all.columns + k]; });
        if (!live) return;
        for (Int j = teams.member(); j < all.columns; j += teams.size) {
            if (j == k) continue;
            const T own = row[j];
            row[j] = row[best.position * all.columns + j], row[best.position * all.columns + j] = own;
        }
        for (Int i = teams.member() + 1; i < all.rows - k; i += teams.size) {
            row[i * all.columns + k] =
                row[(i == best.position ? 0 : i) * all.columns + k] / (pivot == 0 ? 1 : pivot);
            if (i == best.position) row[k] = pivot;
        }
        if (teams.member() == 0)
            pivots[matrix * lesser(all.rows, all.columns) + k] = (int)(k + best.position + 1);
    });
}

// Takes multiples of row k off the rows below it. `trailing` is the part of each matrix past row and column
// k.
template <class T> __global__ void lu_update(const Layout<3> trailing, Int count, Int columns, T *corner) {
    FOR_EACH(i, count) {
        const auto at = trailing.offsets(i);
        corner[at.of[0] + columns + 1] -= corner[at.of[1] + columns] * corner[at.of[2] + 1];
    }
}

// A team solves for one column of y. Each member reads only the unknowns that it wrote, so none has to wait.
template <class T>
__global__ void substitute(const Matrices all, const Teams teams, T *out, const T *x, const T *y, Int upper,
                           Int unit) {
    const Int n = all.rows;
    teams.for_each_line(all.count * all.columns, [&](Int line, bool live) {
        const Int matrix = line / all.columns, start = matrix * n * all.columns + line % all.columns;
        auto place = [&](Int step) { return upper ? n - 1 - step : step; };
        for (Int k = 0; k < n; k++) {
            const T *row = x + (matrix * n + place(k)) * n;
            const T known = teams.reduce<Add<T>>(
                live ? k : 0, [&](Int j) { return row[place(j)] * out[start + place(j) * all.columns]; });
            if (!live || (k & (teams.size - 1)) != teams.member()) continue;
            const Int own = start + place(k) * all.columns;
            out[own] = (y[own] - known) / (unit ? 1 : row[place(k)]);
        }
    });
}

// Each matrix has `columns` pivots.
template <class Row> __global__ void pivot_order(const Matrices all, Row *out, const Indices pivots) {
    FOR_EACH(matrix, all.count) {
        Row *order = out + matrix * all.rows;
        for (Int i = 0; i < all.rows; i++) order[i] = i;
        for (Int i = 0; i < all.columns; i++) {
            const Int other = pivots.position(pivots.given(matrix * all.columns + i) - 1);
            if (other < 0) continue;
            const Row own = order[i];
            order[i] = order[other], order[other] = own;
        }
    }
}
