/* Training only. Weighted sums of the differences between rows, or of their signs. */
#include "linalg/distances.h"

#define DEFINE_GRADIENT(T)                                                                                    \
    DG_INLINE void add_terms_##T(VEC(T) *totals, const T **weights, const VEC(T) *x, const T *y,              \
                                 int64_t depth, int64_t lanes, int64_t first, int64_t end, int is_euclidean) { \
        VEC(T) sums[ROWS] = {0};                                                                              \
        for (int64_t j = first; j < end; j++) {                                                               \
            const VEC(T) other = v_load_partial(y + j * depth, lanes, 0), one = v_splat(T, 1);                \
            EACH_ROW {                                                                                        \
                VEC(T) gap = x[r] - other;                                                                    \
                if (!is_euclidean) gap = v_select(v_abs(gap) > 0, v_copysign(one, gap), gap);                 \
                sums[r] = v_fma(v_splat(T, weights[r][j]), gap, sums[r]);                                     \
            }                                                                                                 \
        }                                                                                                     \
        EACH_ROW totals[r] += sums[r];                                                                        \
    }                                                                                                         \
    static void gradient_##T(void *context, int64_t begin, int64_t end) {                                     \
        const pairs *job = context;                                                                           \
        const int64_t m = rows_of(job->x), n = rows_of(job->y), depth = columns_of(job->x);                   \
        const int64_t across = part_count(depth, LANES(T)), down = part_count(m, ROWS);                       \
        for (int64_t piece = begin; piece < end; piece++) {                                                   \
            const int64_t item = piece / across / down, i = piece / across % down * ROWS;                     \
            const int64_t k = piece % across * LANES(T), lanes = least(depth - k, LANES(T));                  \
            const T *x = (const T *)matrix_of(job, job->x, item).data + k, *weights[ROWS];                    \
            const T *y = (const T *)matrix_of(job, job->y, item).data + k;                                    \
            VEC(T) rows[ROWS], totals[ROWS] = {0};                                                            \
            _Pragma("GCC unroll 1") for (int r = 0; r < ROWS; r++) {                                          \
                rows[r] = v_load_partial(x + least(i + r, m - 1) * depth, lanes, 0);                          \
                weights[r] = (const T *)job->weights->data + (item * m + least(i + r, m - 1)) * n;            \
            }                                                                                                 \
            for (int64_t j = 0; j < n; j += RUN)                                                              \
                if (job->is_euclidean)                                                                        \
                    add_terms_##T(totals, weights, rows, y, depth, lanes, j, least(j + RUN, n), 1);           \
                else add_terms_##T(totals, weights, rows, y, depth, lanes, j, least(j + RUN, n), 0);          \
            _Pragma("GCC unroll 1") for (int r = 0; r < least(m - i, ROWS); r++)                              \
                v_store_partial((T *)job->out->data + (item * m + i + r) * depth + k, totals[r], lanes);      \
        }                                                                                                     \
    }

DEFINE_GRADIENT(float)
DEFINE_GRADIENT(double)

static dg_status distances_grad(const dg_arg *args) {
    pairs job = {args[0].array, args[2].array, args[3].array, args[1].array, args[4].real == 2, 0};
    if (!job.out->numel) return DG_SUCCESS;
    const int64_t m = rows_of(job.x), depth = columns_of(job.x),
                  lanes = VEC_BYTES / dg_itemsize(job.x->dtype);
    dg_parallel_for(job.out->numel / m / depth * part_count(m, ROWS) * part_count(depth, lanes),
                    THREAD_WORK / ROWS / (rows_of(job.y) + 8) + 1,
                    job.x->dtype == DG_FLOAT32 ? gradient_float : gradient_double, &job);
    return DG_SUCCESS;
}
DG_KERNEL("distances_grad", "tcccf_", DG_WIDE_FLOATS, distances_grad)
