#include "linalg/distances.h"

enum { BAND = 256 }; /* rows of x that share one transposed copy of a few rows of y */

/* LEAST_EXACT is the sum of squares below which underflow may have lost some of them. */
#define DEFINE_DISTANCES(T, LEAST_EXACT)                                                                      \
    static __attribute__((noinline)) T rescaled_##T(T total, const T *x, const T *y, int64_t depth) {         \
        const double scale = sizeof(T) == 4 ? 1 : total == INFINITY ? 0x1p-600 : 0x1p600;                     \
        double squares = 0;                                                                                   \
        if (total == 0 && !memcmp(x, y, (size_t)depth * sizeof(T))) return 0;                                 \
        _Pragma("GCC unroll 1") for (int64_t k = 0; k < depth; k++) {                                         \
            const double gap = ((double)x[k] - y[k]) * scale;                                                 \
            squares = s_fma(gap, gap, squares);                                                               \
        }                                                                                                     \
        return (T)(sqrt(squares) / scale);                                                                    \
    }                                                                                                         \
    DG_INLINE void add_terms_##T(VEC(T) *totals, const T **x, const VEC(T) *y, int64_t first, int64_t end,    \
                                 int is_euclidean) {                                                          \
        VEC(T) sums[ROWS] = {0};                                                                              \
        for (int64_t k = first; k < end; k++) EACH_ROW {                                                      \
            const VEC(T) gap = y[k] - x[r][k];                                                                \
            sums[r] = is_euclidean ? v_fma(gap, gap, sums[r]) : sums[r] + v_abs(gap);                         \
        }                                                                                                     \
        EACH_ROW totals[r] = first ? totals[r] + sums[r] : sums[r];                                           \
    }                                                                                                         \
    static void distances_##T(void *context, int64_t begin, int64_t end) {                                    \
        pairs *job = context;                                                                                 \
        const int64_t m = rows_of(job->x), n = rows_of(job->y), depth = columns_of(job->x);                   \
        const int64_t across = part_count(n, LANES(T)), down = part_count(m, BAND), dtype = job->x->dtype;    \
        VEC(T) *packed = dg_scratch(DG_SCRATCH_TASK, (size_t)(depth + 1) * VEC_BYTES);                        \
        if (!packed) job->out_of_memory = 1;                                                                  \
        for (int64_t piece = begin; packed && piece < end; piece++) {                                         \
            const int64_t item = piece / across / down, top = piece / across % down * BAND;                   \
            const int64_t j = piece % across * LANES(T), lanes = least(n - j, LANES(T));                      \
            const T *x = (const T *)matrix_of(job, job->x, item).data;                                        \
            const T *y = (const T *)matrix_of(job, job->y, item).data + j * depth;                            \
            if (lanes < LANES(T)) memset(packed, 0, (size_t)depth * VEC_BYTES);                               \
            copy_matrix((dg_matrix){(char *)packed, LANES(T), 1}, dtype, (dg_matrix){(char *)y, 1, depth},    \
                        dtype, depth, lanes);                                                                 \
            for (int64_t i = top; i < least(top + BAND, m); i += ROWS) {                                      \
                const T *rows[ROWS];                                                                          \
                VEC(T) totals[ROWS];                                                                          \
                EACH_ROW rows[r] = x + least(i + r, m - 1) * depth;                                           \
                for (int64_t k = 0; k < most(depth, 1); k += RUN)                                             \
                    if (job->is_euclidean) add_terms_##T(totals, rows, packed, k, least(k + RUN, depth), 1);  \
                    else add_terms_##T(totals, rows, packed, k, least(k + RUN, depth), 0);                    \
                _Pragma("GCC unroll 1") for (int r = 0; r < least(m - i, ROWS); r++) {                        \
                    T *out = (T *)job->out->data + (item * m + i + r) * n + j;                                \
                    const MASK(T) is_lost = (totals[r] < LEAST_EXACT) | (totals[r] == INFINITY);              \
                    v_store_partial(out, job->is_euclidean ? v_sqrt(totals[r]) : totals[r], lanes);           \
                    if (job->is_euclidean && v_any(is_lost))                                                  \
                        _Pragma("GCC unroll 1") for (int lane = 0; lane < lanes; lane++)                      \
                            if (is_lost[lane])                                                                \
                                out[lane] = rescaled_##T(totals[r][lane], rows[r], y + lane * depth, depth);  \
                }                                                                                             \
            }                                                                                                 \
        }                                                                                                     \
    }

DEFINE_DISTANCES(float, 0x1p-100f)
DEFINE_DISTANCES(double, 0x1p-960)

static dg_status distances(const dg_arg *args) {
    pairs job = {args[0].array, args[1].array, args[2].array, NULL, args[3].real == 2, 0};
    if (!job.out->numel) return DG_SUCCESS;
    const int64_t m = rows_of(job.x), n = rows_of(job.y), lanes = VEC_BYTES / dg_itemsize(job.x->dtype);
    dg_parallel_for(job.out->numel / m / n * part_count(m, BAND) * part_count(n, lanes),
                    THREAD_WORK / (least(m, BAND) + 2 * ROWS) / (columns_of(job.x) + 8) + 1,
                    job.x->dtype == DG_FLOAT32 ? distances_float : distances_double, &job);
    return job.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}
DG_KERNEL("distances", "tccf_", DG_WIDE_FLOATS, distances)
