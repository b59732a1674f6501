/* Depthwise convolution with the channels last, for windows that move along a row one pixel at a time.
 * Neighbours share most of their pixels, so each is loaded once for a run of windows, from where it lies.
 * An item of work is a part of a band of rows of one image. */
#include "conv/depthwise.h"

#include "simd/simd.h"

#define UNROLLED _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")

enum { RUN = 8, BAND = 3, MOST_RUNS = 8 /* along a part */ };

typedef struct {
    const conv_problem *p;
    const float *weights; /* by vector of channels, and then by tap */
    int64_t bands, parts;
} depthwise;

/* All channels of the windows from column x on, before their activation. `width` is a constant. */
DG_INLINE void add_run(const depthwise *job, const char *image, int64_t y, int64_t x, float *to, int width) {
    static const VEC(float) zero;
    const conv_problem *p = job->p;
    const dg_axis *down = &p->source.axes[HEIGHT], *across = &p->source.axes[WIDTH];
    const int64_t channels = p->all_outputs, left = x - across->before, step = across->step;
    const int is_inside = left >= 0 && left + RUN + width - 1 <= across->size;
    const int64_t ahead = down->stride * down->step, below = p->result.axes[HEIGHT].step;
    for (int64_t c = 0; c < channels; c += LANES(float)) {
        const float *weights = job->weights + c * p->source.taps;
        VEC(float) sums[RUN];
        UNROLLED for (int i = 0; i < RUN; i++) sums[i] = p->bias ? v_load((float *)p->bias + c) : zero;
        ROLLED for (int64_t tap = 0; tap < down->taps; tap++, weights += width * LANES(float)) {
            const int64_t row = y * down->stride + tap * down->dilation - down->before;
            if (row < 0 || row >= down->size) continue;
            const char *from = image + row * down->step + c * 4;
            VEC(float) pixels[RUN + 4];
            if (is_inside) {
                UNROLLED for (int j = 0; j < RUN + width - 1; j++)
                    pixels[j] = v_load((const float *)(from + (left + j) * step));
            } else {
                UNROLLED for (int j = 0; j < RUN + width - 1; j++) {
                    const int has_pixel = (uint64_t)(left + j) < (uint64_t)across->size;
                    pixels[j] = has_pixel ? v_load((const float *)(from + (left + j) * step)) : zero;
                }
            }
            if (tap + down->stride >= down->taps) /* what the next row of windows reads first */
                UNROLLED for (int j = 0; j < RUN; j++) __builtin_prefetch(from + ahead + (x + j) * step);
            UNROLLED for (int k = 0; k < width; k++) {
                const VEC(float) weight = v_load(weights + k * LANES(float));
                UNROLLED for (int i = 0; i < RUN; i++) sums[i] = v_fma(pixels[i + k], weight, sums[i]);
            }
        }
        UNROLLED for (int i = 0; i < RUN; i++) {
            v_store(to + i * channels + c, sums[i]);
            if (width == 3) __builtin_prefetch((char *)(to + i * channels + c) + below, 1);
        }
    }
}

static void convolve_bands(void *context, int64_t begin, int64_t end) {
    const depthwise *job = context;
    const conv_problem *p = job->p;
    const dg_axis *in = p->source.axes, *out = p->result.axes;
    for (int64_t index = begin; index < end; index++) {
        const int64_t part = index % job->parts, band = index / job->parts, runs = in[WIDTH].count / RUN;
        const int64_t image = band / job->bands, top = band % job->bands * BAND;
        const int64_t stop = part + 1 < job->parts ? runs * (part + 1) / job->parts * RUN : in[WIDTH].count;
        const char *source = p->source_data + image * in[BATCH].step;
        char *result = p->result_data + image * out[BATCH].step;
        for (int64_t start = runs * part / job->parts * RUN; start < stop; start += RUN)
            for (int64_t y = top; y < least(top + BAND, in[HEIGHT].count); y++) {
                const int64_t x = least(start, stop - RUN); /* The last run may repeat some. */
                char *to = result + y * out[HEIGHT].step + x * out[WIDTH].step;
                if (in[WIDTH].taps == 3) add_run(job, source, y, x, (float *)to, 3);
                else add_run(job, source, y, x, (float *)to, 5);
                if (p->activation)
                    dg_activate(p->activation, to, VEC_BYTES, RUN * p->all_outputs / LANES(float));
            }
    }
}

static int convolve(const conv_problem *p) {
    const dg_axis *axes = p->source.axes, *across = &axes[WIDTH], *deep = &axes[DEPTH];
    const int64_t channels = p->all_outputs, taps = p->source.taps;
    if (!p->is_lanewise || p->is_transposed || p->residual || p->loops->item != 4 ||
        channels % LANES(float) || p->source.plane != 4 || p->result.plane != 4 ||
        p->result.axes[WIDTH].step != 4 * channels ||
        deep->size * deep->count * deep->taps != 1 || deep->before || across->count < RUN ||
        across->stride != 1 || across->dilation != 1 || (across->taps != 3 && across->taps != 5))
        return 0;
    float *weights = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(channels * taps * 4));
    if (!weights) return 0;
    for (int64_t c = 0; c < channels; c += LANES(float))
        dg_conv_read_weights(p, (char *)(weights + c * taps), VEC_BYTES, 0, 0, 1, c, LANES(float));
    depthwise job = {p, weights, divide_up(axes[HEIGHT].count, BAND),
                     divide_up(across->count / RUN, MOST_RUNS)};
    run_items(axes[BATCH].count * job.bands * job.parts, direct_work(p), convolve_bands, &job);
    return 1;
}

#if DG_ISA == DG_ISA_BASELINE
int (*dg_depthwise_rows[DG_ISA_AVX512 + 1])(const conv_problem *p);
#endif

__attribute__((constructor)) static void register_depthwise(void) { dg_depthwise_rows[DG_ISA] = convolve; }
