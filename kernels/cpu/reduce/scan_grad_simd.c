/* Training only. The scans of the gradients, which run from the end of a line. */
#include "reduce/scan.h"

FLOAT_SUMS("cumsum_grad", -1)

/* These gain little from wide vectors. */
#if DG_ISA == DG_ISA_BASELINE
#define GRADIENT_SCANS(S, T, dtype)                                                                          \
    SCANNER(tails_##S, T, double, 0, double, 0, -1, out[i] = (T)(a = a * b + x[i]); b = y[i])                \
    SCANNER(earlier_##S, T, double, 1, char, 0, 1, out[i] = (T)a; a *= x[i])                                 \
    SCANNER(later_##S, T, double, 1, char, 0, -1, out[i] = (T)(out[i] * a); a *= x[i])                       \
    static void others_##S(const scan *job, int64_t at, int64_t width) {                                     \
        const int64_t most_lines = job->inner == 1 ? TOGETHER + 4096 / job->length * TOGETHER : width;       \
        for (int64_t lines; (lines = least(width, most_lines)); width -= lines, at += lines * job->length) { \
            earlier_##S(job, at, lines);                                                                     \
            later_##S(job, at, lines);                                                                       \
        }                                                                                                    \
    }                                                                                                        \
    SCAN_KERNEL("other_factors", dtype, others_##S)

GRADIENT_SCANS(f32, float, DG_FLOAT32)
GRADIENT_SCANS(f64, double, DG_FLOAT64)

static dg_status weighted_tails(const dg_arg *args) {
    const scan job = {.out = args[0].array->data, .y = args[2].array->data,
                      .run = args[0].array->dtype == DG_FLOAT64 ? tails_f64 : tails_f32};
    return run_scan(job, args[1].array, args[3].integer);
}
DG_KERNEL("weighted_tails", "tcci", DG_WIDE_FLOATS, weighted_tails)
#endif
