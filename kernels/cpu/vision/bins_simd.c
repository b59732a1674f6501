/* Sums and maxima over bins of pixels. */
#include "vision/bins.h"

enum { BLOCK = 256 }; /* channels whose largest values are held at once */

#define DEFINE(T, DTYPE)                                                                               \
    static void sum_regions_##T(void *context, int64_t begin, int64_t end) {                           \
        bins *job = context;                                                                           \
        const int64_t channels = job->channels;                                                        \
        const T *x = DATA(T, job, 1), *row_weights = DATA(T, job, 3), *column_weights = DATA(T, job, 5); \
        FOR_EACH_BIN(job, begin, end) {                                                                \
            T *restrict out = DATA(T, job, 0) + bin;                                                   \
            memset(out, 0, (size_t)channels * sizeof(T));                                              \
            FOR_EACH_TAP(job, m, a, b, {                                                               \
                const T weight = row_weights[down] * column_weights[across];                           \
                for (int64_t c = 0; c < channels; c++) out[c] += weight * x[pixel * channels + c];     \
            });                                                                                        \
        }                                                                                              \
    }                                                                                                  \
    static dg_status sums_##T(const dg_arg *args) {                                                    \
        return run_bins(args, args[1].array, args[2].array, args[4].array, 0, sum_regions_##T);        \
    }                                                                                                  \
    DG_KERNEL("bin_sums", "tccccc", DG_BIT(DTYPE), sums_##T)                                           \
                                                                                                       \
    static void search_regions_##T(void *context, int64_t begin, int64_t end) {                        \
        bins *job = context;                                                                           \
        const int64_t channels = job->channels;                                                        \
        FOR_EACH_BIN(job, begin, end) for (int64_t first = 0; first < channels; first += BLOCK) {      \
            const int64_t count = least(channels - first, BLOCK);                                      \
            int64_t *restrict out = DATA(int64_t, job, 0) + bin + first;                               \
            T best[BLOCK];                                                                             \
            for (int64_t c = 0; c < count; c++) out[c] = -1, best[c] = 0;                              \
            FOR_EACH_TAP(job, m, a, b, {                                                               \
                const T *x = DATA(T, job, 1) + pixel * channels + first;                               \
                for (int64_t c = 0; c < count; c++) {                                                  \
                    const int wins = (out[c] < 0) | (!(x[c] <= best[c]) & (best[c] == best[c]));       \
                    out[c] = wins ? pixel : out[c];                                                    \
                    best[c] = wins ? x[c] : best[c];                                                   \
                }                                                                                      \
            });                                                                                        \
        }                                                                                              \
    }                                                                                                  \
    static dg_status argmax_##T(const dg_arg *args) {                                                  \
        return run_bins(args, args[1].array, args[2].array, args[3].array, 0, search_regions_##T);     \
    }                                                                                                  \
    DG_KERNEL("bin_argmax", "tccc", DG_BIT(DTYPE), argmax_##T)

DEFINE(float, DG_FLOAT32)
DEFINE(double, DG_FLOAT64)
