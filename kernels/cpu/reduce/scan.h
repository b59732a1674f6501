/* Scans along one axis of contiguous tensors, seen as [outer, length, inner]. Floats accumulate in double. */
#ifndef DG_SCAN_H
#define DG_SCAN_H

#include <stdbool.h>

#include "runtime/pool.h"
#include "simd/simd.h"

enum {
    STRIP = 256,   /* columns that advance together */
    RESTART = 512, /* a sum of doubles restarts this often and adds what came before, to keep errors small */
    TOGETHER = 4,  /* lines of the last axis that do so, to hide the latency of each one's chain */
    TASK_ELEMENTS = 16384,
};

typedef struct scan scan;

/* Scans `width` neighbouring lines, of which the first starts at the element `at`. */
typedef void (*scanner)(const scan *job, int64_t at, int64_t width);

struct scan {
    void *out, *positions;
    const void *x, *y;
    bool descends, wide;
    scanner run;
    int64_t length, inner, strips, strip;
};

static void scan_task(void *context, int64_t begin, int64_t end) {
    const scan *job = context;
    if (job->inner == 1) {
        job->run(job, begin * job->length, end - begin);
        return;
    }
    for (int64_t item = begin; item < end; item++) {
        const int64_t outer = job->strips == 1 ? item : item / job->strips;
        const int64_t first = (item - outer * job->strips) * job->strip;
        job->run(job, outer * job->length * job->inner + first, least(job->inner - first, job->strip));
    }
}

static __attribute__((noinline)) dg_status run_scan(scan job, const dg_array *x, int64_t axis) {
    if (x->numel == 0) return DG_SUCCESS;
    axis += axis < 0 ? x->rank : 0;
    job.wide = x->dtype == DG_FLOAT64;
    job.x = x->data, job.length = x->rank ? x->shape[axis] : 1, job.inner = 1;
    for (int64_t d = axis + 1; d < x->rank; d++) job.inner *= x->shape[d];
    const int64_t outer = x->numel / (job.length * job.inner);
    const int64_t share = divide_up(job.inner, divide_up(dg_num_threads(), outer));
    job.strip = least(divide_up(share, 32) * 32, STRIP);
    job.strips = divide_up(job.inner, job.strip);
    int64_t grain = TASK_ELEMENTS / (job.length * least(job.inner, job.strip)) + 1;
    if (job.inner == 1 && outer >= TOGETHER * dg_num_threads()) grain = divide_up(grain, TOGETHER) * TOGETHER;
    dg_parallel_for(outer * job.strips, grain, scan_task, &job);
    return DG_SUCCESS;
}

/* Runs its last argument for each element `i`, the k-th of its line, with the line's state in `a` and `b`. */
#define ADVANCE(lines, apart, loop, A, a_start, B, b_start, period, restart, ...)                 \
    {                                                                                             \
        A as[STRIP];                                                                              \
        B bs[STRIP];                                                                              \
        for (int64_t j = 0; j < lines; j++) as[j] = a_start, bs[j] = b_start;                     \
        for (int64_t k = 0, first = at; k < length;) {                                            \
            for (int64_t stop = k + least(length - k, period); k < stop; k++, first += step)      \
                loop for (int64_t j = 0; j < lines; j++) {                                        \
                    const int64_t i = first + j * apart;                                          \
                    A a = as[j];                                                                  \
                    B b = bs[j];                                                                  \
                    __VA_ARGS__;                                                                  \
                    as[j] = a, bs[j] = b;                                                         \
                }                                                                                 \
            for (int64_t j = 0; j < lines; j++) { restart; }                                      \
        }                                                                                         \
    }

/* `direction` is 1 or -1. The other arguments are those of ADVANCE. */
#define RESTARTING_SCANNER(name, T, direction, ...)                                               \
    static void name(const scan *job, int64_t at, int64_t width) {                                \
        __attribute__((unused)) const T *restrict x = job->x, *restrict y = job->y;               \
        T *restrict out = job->out;                                                               \
        const int64_t length = job->length, step = direction * job->inner;                        \
        if (direction < 0) at -= (length - 1) * step;                                             \
        if (job->inner > 1) {                                                                     \
            ADVANCE(width, 1, INDEPENDENT, __VA_ARGS__)                                           \
            return;                                                                               \
        }                                                                                         \
        for (; width >= TOGETHER; width -= TOGETHER, at += TOGETHER * length)                     \
            ADVANCE(TOGETHER, length, _Pragma("GCC unroll 4"), __VA_ARGS__)                       \
        for (; width > 0; width--, at += length) ADVANCE(1, length, , __VA_ARGS__)                \
    }
#define SCANNER(name, T, A, a_start, B, b_start, direction, ...) \
    RESTARTING_SCANNER(name, T, direction, A, a_start, B, b_start, INT64_MAX, , __VA_ARGS__)

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* The kernel of an op that takes x and an axis. */
#define SCAN_KERNEL(op, dtype, name)                                                                      \
    static dg_status name##_kernel(const dg_arg *args) {                                                  \
        return run_scan((scan){.out = args[0].array->data, .run = name}, args[1].array, args[2].integer); \
    }                                                                                                     \
    DG_KERNEL(op, "tci", DG_BIT(dtype), name##_kernel)

/* Each round joins the sums of neighbouring groups of lanes. */
#define JOIN_LANES(words)                                                                   \
    if (words < LANES(int32_t)) {                                                           \
        const vf64 other = (vf64)v_swap_words(total, words);                                \
        const vi32 is_later = (v_iota(int32_t) & words) == (direction > 0 ? words : 0);     \
        sums += (vf64)((vi32)other & is_later), total += other;                             \
    }

/* The running sums of a line of floats, a vector at a time. */
DG_INLINE void sum_line(float *out, const float *x, int64_t length, const int direction) {
    typedef float narrow __attribute__((vector_size(VEC_BYTES / 2), aligned(4)));
    vf64 before = {0};
    int64_t k = 0;
    for (; k + LANES(double) <= length; k += LANES(double)) {
        const int64_t i = direction > 0 ? k : length - k - LANES(double);
#if VEC_BYTES == 64 /* GCC would convert it in halves */
        vf64 sums = _mm512_cvtps_pd(*(const narrow *)(x + i)), total = sums;
#else
        vf64 sums = __builtin_convertvector(*(const narrow *)(x + i), vf64), total = sums;
#endif
        JOIN_LANES(2) JOIN_LANES(4) JOIN_LANES(8)
        *(narrow *)(out + i) = __builtin_convertvector(before + sums, narrow);
        before += total;
    }
    for (double sum = before[0]; k < length; k++) {
        const int64_t i = direction > 0 ? k : length - k - 1;
        out[i] = (float)(sum += x[i]);
    }
}

#define FLOAT_SUMS(op, direction)                                                                       \
    SCANNER(plain_sum, float, double, 0, char, 0, direction, out[i] = (float)(a += x[i]))               \
    static void sum_f32(const scan *job, int64_t at, int64_t width) {                                   \
        if (job->inner > 1 || job->length < LANES(float)) plain_sum(job, at, width);                    \
        else                                                                                            \
            for (; width > 0; width--, at += job->length)                                               \
                sum_line((float *)job->out + at, (const float *)job->x + at, job->length, direction);   \
    }                                                                                                   \
    RESTARTING_SCANNER(sum_f64, double, direction, double, 0, double, 0, RESTART,                       \
                       (bs[j] += as[j], as[j] = 0), out[i] = b + (a += x[i]))                           \
    SCAN_KERNEL(op, DG_FLOAT32, sum_f32)                                                                \
    SCAN_KERNEL(op, DG_FLOAT64, sum_f64)

#endif
