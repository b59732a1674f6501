/* LU factorisation with partial pivoting, and substitution in a triangle. Threads share out the batch. */
#include <math.h>
#include <string.h>

#include "runtime/kernel.h"
#include "runtime/pool.h"

#define PANEL 16 /* columns that are eliminated before the rest of the matrix is updated */

static dg_status for_each_matrix(const dg_arg *args, dg_task task) {
    const dg_array *out = args[0].array;
    int64_t count = 1, rows = out->shape[out->rank - 2], columns = out->shape[out->rank - 1];
    if (out->numel == 0) return DG_SUCCESS;
    for (int i = 0; i < out->rank - 2; i++) count *= out->shape[i];
    dg_parallel_for(count, 65536 / (rows * columns) / rows + 1, task, (void *)args);
    return DG_SUCCESS;
}

#define DEFINE_ELIMINATION(T, dtype)                                                                         \
    /* row -= factors @ others, which are `count` rows that lie `stride` apart. */                           \
    static inline void subtract_##T(T *restrict row, const T *factors, const T *others, int64_t count,       \
                                    int64_t stride, int64_t width) {                                         \
        int64_t k = 0;                                                                                       \
        for (; k + 8 <= count; k += 8) {                                                                     \
            const T *f = factors + k, *o = others + k * stride;                                              \
            for (int64_t j = 0; j < width; j++)                                                              \
                row[j] -= f[0] * o[j] + f[1] * o[j + stride] + f[2] * o[j + 2 * stride] +                    \
                          f[3] * o[j + 3 * stride] + f[4] * o[j + 4 * stride] + f[5] * o[j + 5 * stride] +   \
                          f[6] * o[j + 6 * stride] + f[7] * o[j + 7 * stride];                               \
        }                                                                                                    \
        for (; k < count; k++)                                                                               \
            for (int64_t j = 0; j < width; j++) row[j] -= factors[k] * others[k * stride + j];               \
    }                                                                                                        \
    static void factor_##T(T *a, int32_t *pivots, int64_t m, int64_t n) {                                    \
        for (int64_t first = 0, rank = least(m, n); first < rank; first += PANEL) {                          \
            int64_t last = least(first + PANEL, rank);                                                       \
            for (int64_t k = first; k < last; k++) {                                                         \
                int64_t best = k;                                                                            \
                for (int64_t i = k + 1; i < m; i++)                                                          \
                    if (fabs(a[i * n + k]) > fabs(a[best * n + k])) best = i;                                \
                pivots[k] = (int32_t)(best + 1);                                                             \
                for (int64_t j = 0; best != k && j < n; j++) {                                               \
                    T kept = a[k * n + j];                                                                   \
                    a[k * n + j] = a[best * n + j], a[best * n + j] = kept;                                  \
                }                                                                                            \
                const T *pivot = a + k * n + k;                                                              \
                for (int64_t i = k + 1; i < m && *pivot != 0; i++) {                                         \
                    T *row = a + i * n + k;                                                                  \
                    *row /= *pivot;                                                                          \
                    subtract_##T(row + 1, row, pivot + 1, 1, n, last - k - 1);                               \
                }                                                                                            \
            }                                                                                                \
            for (int64_t i = first + 1; i < m && last < n; i++)                                              \
                subtract_##T(a + i * n + last, a + i * n + first, a + first * n + last,                      \
                             least(i, last) - first, n, n - last);                                           \
        }                                                                                                    \
    }                                                                                                        \
    static void lu_task_##T(void *context, int64_t begin, int64_t end) {                                     \
        const dg_arg *args = context;                                                                        \
        const dg_array *x = args[2].array;                                                                   \
        int64_t m = x->shape[x->rank - 2], n = x->shape[x->rank - 1];                                        \
        for (int64_t item = begin; item < end; item++) {                                                     \
            T *a = (T *)args[0].array->data + item * m * n;                                                  \
            memcpy(a, (const T *)x->data + item * m * n, (size_t)(m * n) * sizeof(T));                       \
            factor_##T(a, (int32_t *)args[1].array->data + item * least(m, n), m, n);                        \
        }                                                                                                    \
    }                                                                                                        \
    static void substitute_task_##T(void *context, int64_t begin, int64_t end) {                             \
        const dg_arg *args = context;                                                                        \
        const dg_array *y = args[2].array;                                                                   \
        int64_t n = y->shape[y->rank - 2], width = y->shape[y->rank - 1], upper = args[3].integer;           \
        for (int64_t item = begin; item < end; item++) {                                                     \
            T *out = (T *)args[0].array->data + item * n * width;                                            \
            memcpy(out, (const T *)y->data + item * n * width, (size_t)(n * width) * sizeof(T));             \
            for (int64_t done = 0; done < n; done++) {                                                       \
                int64_t i = upper ? n - 1 - done : done, first = upper ? i + 1 : 0;                          \
                const T *factors = (const T *)args[1].array->data + (item * n + i) * n;                      \
                subtract_##T(out + i * width, factors + first, out + first * width, done, width, width);     \
                for (int64_t j = 0; !args[4].integer && j < width; j++) out[i * width + j] /= factors[i];    \
            }                                                                                                \
        }                                                                                                    \
    }                                                                                                        \
    static dg_status lu_##T(const dg_arg *args) { return for_each_matrix(args, lu_task_##T); }               \
    static dg_status substitute_##T(const dg_arg *args) { return for_each_matrix(args, substitute_task_##T); } \
    DG_KERNEL("lu", "ttc", DG_BIT(dtype), lu_##T)                                                            \
    DG_KERNEL("substitute", "tccii", DG_BIT(dtype), substitute_##T)

DEFINE_ELIMINATION(float, DG_FLOAT32)
DEFINE_ELIMINATION(double, DG_FLOAT64)

static dg_status pivot_order(const dg_arg *args) {
    const dg_array *out = args[0].array, *pivots = args[1].array;
    int64_t rows = out->shape[out->rank - 1], count = pivots->shape[pivots->rank - 1];
    const int32_t *pivot = (const int32_t *)pivots->data;
    for (int64_t start = 0; start < out->numel; start += rows) {
        int64_t *order = (int64_t *)out->data + start;
        for (int64_t i = 0; i < rows; i++) order[i] = i;
        for (int64_t i = 0; i < count; i++, pivot++) {
            if (*pivot < 1 || *pivot > rows) return DG_INDEX_ERROR((int64_t)*pivot - 1, rows);
            int64_t kept = order[i];
            order[i] = order[*pivot - 1], order[*pivot - 1] = kept;
        }
    }
    return DG_SUCCESS;
}
DG_KERNEL("pivot_order", "tc_", DG_BIT(DG_INT32), pivot_order)
