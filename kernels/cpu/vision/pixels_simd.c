/* Flips, resizing and warps of byte images, [height, width, channels] with one to four channels. They use one
 * thread, since a data loader runs many of them side by side. */
#include "runtime/scratch.h"
#include "simd/simd.h"

typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1)));
typedef float pixel __attribute__((vector_size(16), aligned(4)));

#define OUTSIDE DG_VALUE_ERROR("a position is out of range")

static int lies_within(const dg_array *positions, int64_t size) {
    int within = 1;
    for (int64_t i = 0; i < positions->numel; i++) within &= ((const uint32_t *)positions->data)[i] < size;
    return within;
}

DG_INLINE bytes16 shuffled(bytes16 source, bytes16 order) {
#if defined(__aarch64__)
    return (bytes16)vqtbl1q_u8((uint8x16_t)source, (uint8x16_t)order);
#elif DG_ISA >= DG_ISA_AVX2
    return (bytes16)_mm_shuffle_epi8((__m128i)source, (__m128i)order);
#else
    bytes16 out = {0};
    for (int i = 0; i < 16; i++) out[i] = source[order[i] & 15];
    return out;
#endif
}

/* Bytes of an output row that one shuffle makes, from 16 of the input's. */
typedef struct {
    bytes16 order;
    int32_t from, to;
} run;

static dg_status pick_pixels(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array;
    if (!lies_within(args[2].array, x->shape[0]) || !lies_within(args[3].array, x->shape[1])) return OUTSIDE;
    const int32_t *rows = (const int32_t *)args[2].array->data, *columns = (const int32_t *)args[3].array->data;
    const int32_t channels = x->shape[2], in_bytes = x->shape[1] * channels, bytes = out->shape[1] * channels;
    run *runs = dg_scratch(DG_SCRATCH_KERNEL, (size_t)bytes * (sizeof(run) + sizeof(int32_t)));
    if (!runs) return DG_OUT_OF_MEMORY;
    int32_t *sources = (int32_t *)(runs + bytes), count = 0, done = 0;
    for (int32_t i = 0, at = 0; at < bytes; i++)
        for (int32_t c = 0; c < channels; c++) sources[at++] = columns[i] * channels + c;
    while (in_bytes >= 16 && done + 16 <= bytes) {
        int32_t low = sources[done], high = low, length = 1;
        for (; length < 16; length++) {
            const int32_t next = sources[done + length];
            if (most(high, next) - least(low, next) > 15) break;
            low = least(low, next), high = most(high, next);
        }
        run *next = &runs[count++];
        next->from = least(low, in_bytes - 16), next->to = done;
        for (int i = 0; i < 16; i++) ((uint8_t *)&next->order)[i] = sources[done + i] - next->from;
        done += length;
    }
    for (int64_t y = 0; y < out->shape[0]; y++) {
        const char *in = x->data + (int64_t)rows[y] * in_bytes;
        char *restrict row = out->data + y * bytes;
#pragma GCC unroll 4
        for (int32_t i = 0; i < count; i++)
            *(bytes16 *)(row + runs[i].to) = shuffled(*(const bytes16 *)(in + runs[i].from), runs[i].order);
        for (int32_t i = done; i < bytes; i++) row[i] = in[sources[i]];
    }
    return DG_SUCCESS;
}
DG_KERNEL("pick_pixels", "tccc", DG_BIT(DG_UINT8), pick_pixels)

DG_INLINE void blend_rows(float *restrict line, const uint8_t *x, int64_t bytes, const int32_t *rows,
                          const float *weights, int64_t taps, int adds) {
    for (int64_t i = 0; i < bytes; i++) {
        float sum = weights[0] * x[rows[0] * bytes + i];
        for (int64_t t = 1; t < taps; t++) sum += weights[t] * x[rows[t] * bytes + i];
        line[i] = adds ? line[i] + sum : sum;
    }
}

/* Each pixel is four lanes, and the next one overwrites those that it does not need. */
DG_INLINE void blend_columns(float *restrict out, const float *line, int64_t width, int64_t channels,
                             const int32_t *starts, const float *weights, int64_t taps) {
    for (int64_t i = 0; i < width; i++, starts += taps, weights += taps) {
        pixel sum = weights[0] * *(const pixel *)(line + starts[0]);
        for (int64_t t = 1; t < taps; t++) sum += weights[t] * *(const pixel *)(line + starts[t]);
        *(pixel *)(out + i * channels) = sum;
    }
}

static dg_status blend_pixels(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array, *rows = args[2].array, *columns = args[4].array;
    if (!lies_within(rows, x->shape[0]) || !lies_within(columns, x->shape[1])) return OUTSIDE;
    const int64_t channels = x->shape[2], width = out->shape[1], down = rows->shape[1], across = columns->shape[1];
    const int64_t in_bytes = x->shape[1] * channels, bytes = width * channels;
    size_t total = 0;
    reserve(&total, in_bytes + 4, 4);
    const size_t sums_at = reserve(&total, bytes + 4, 4), starts_at = reserve(&total, columns->numel, 4);
    char *memory = dg_scratch(DG_SCRATCH_KERNEL, total);
    if (!memory) return DG_OUT_OF_MEMORY;
    float *line = (float *)memory, *sums = (float *)(memory + sums_at);
    int32_t *starts = (int32_t *)(memory + starts_at);
    for (int64_t i = 0; i < columns->numel; i++) starts[i] = ((const int32_t *)columns->data)[i] * channels;
    memset(line + in_bytes, 0, 16);
    const uint8_t *in = (const uint8_t *)x->data;
    const float *shares = (const float *)args[5].array->data;
    for (int64_t y = 0; y < out->shape[0]; y++) {
        const int32_t *at = (const int32_t *)rows->data + y * down;
        const float *weights = (const float *)args[3].array->data + y * down;
        /* Constant counts of taps let the compiler unroll them. */
        if (down >= 4) blend_rows(line, in, in_bytes, at, weights, 4, 0);
        else if (down >= 2) blend_rows(line, in, in_bytes, at, weights, 2, 0);
        else blend_rows(line, in, in_bytes, at, weights, 1, 0);
        for (int64_t t = down == 3 ? 2 : 4; t < down; t++) blend_rows(line, in, in_bytes, at + t, weights + t, 1, 1);
        if (across == 2) blend_columns(sums, line, width, channels, starts, shares, 2);
        else if (across == 4) blend_columns(sums, line, width, channels, starts, shares, 4);
        else blend_columns(sums, line, width, channels, starts, shares, across);
        uint8_t *restrict row = (uint8_t *)out->data + y * bytes;
        for (int64_t i = 0; i < bytes; i++) {
            const int32_t value = (int32_t)(sums[i] + 0.5f), capped = value < 255 ? value : 255;
            row[i] = capped > 0 ? capped : 0;
        }
    }
    return DG_SUCCESS;
}
DG_KERNEL("blend_pixels", "tccccc", DG_BIT(DG_UINT8), blend_pixels)

enum { SPAN = 128 }; /* pixels of a row that are warped at once */

DG_INLINE uint32_t word_at(const char *bytes) {
    uint32_t word;
    memcpy(&word, bytes, 4);
    return word;
}

/* NaN becomes 0. */
DG_INLINE double clamped(double value, double high) {
    value = value > 0 ? value : 0;
    return value < high ? value : high;
}

/* The image is copied into a frame of the fill, so that every point reads valid pixels. */
static dg_status warp_pixels(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array;
    const double *matrix = args[2].reals;
    const int32_t height = x->shape[0], width = x->shape[1], channels = x->shape[2], pitch = (width + 3) * channels;
    const int blends = args[5].integer != 0, is_affine = matrix[6] == 0 && matrix[7] == 0 && matrix[8] == 1;
    char *framed = dg_scratch(DG_SCRATCH_KERNEL, (size_t)pitch * (height + 3) + 4);
    if (!framed) return DG_OUT_OF_MEMORY;
    for (int32_t i = 0; i < pitch; i++) framed[i] = (char)args[3].integers[i % channels];
    for (int64_t y = 1; y < height + 3; y++) {
        memcpy(framed + y * pitch, framed, pitch);
        if (y <= height) memcpy(framed + y * pitch + channels, x->data + (y - 1) * width * channels, width * channels);
    }
    for (int64_t y = 0; y < out->shape[0]; y++)
        for (int32_t first = 0; first < out->shape[1]; first += SPAN) {
            const int32_t count = least(out->shape[1] - first, SPAN);
            const double row = y + 0.5, shift = blends ? 0.5 : 1;
            double us[SPAN], vs[SPAN];
            for (int32_t i = 0; i < SPAN; i++) {
                us[i] = matrix[0] * (first + i + 0.5) + matrix[1] * row + matrix[2];
                vs[i] = matrix[3] * (first + i + 0.5) + matrix[4] * row + matrix[5];
            }
            for (int32_t i = 0; i < (is_affine ? 0 : SPAN); i++) {
                const double depth = matrix[6] * (first + i + 0.5) + matrix[7] * row + matrix[8];
                us[i] /= depth, vs[i] /= depth;
            }
            int32_t starts[SPAN];
            float right[SPAN], below[SPAN];
            for (int32_t i = 0; i < SPAN; i++) {
                const double u = clamped(us[i] + shift, width + 1), v = clamped(vs[i] + shift, height + 1);
                starts[i] = (int32_t)v * pitch + (int32_t)u * channels;
                right[i] = u - (int32_t)u, below[i] = v - (int32_t)v;
            }
            uint32_t words[SPAN] = {0}, corners[4][SPAN];
            if (!blends)
                for (int32_t i = 0; i < count; i++) words[i] = word_at(framed + starts[i]);
            else {
                for (int32_t i = 0; i < count; i++)
                    for (int k = 0; k < 4; k++)
                        corners[k][i] = word_at(framed + starts[i] + k / 2 * pitch + k % 2 * channels);
                for (int32_t bit = 0; bit < 8 * channels; bit += 8)
                    for (int32_t i = 0; i < count; i++) {
                        float at[4];
                        for (int k = 0; k < 4; k++) at[k] = (int32_t)(corners[k][i] >> bit & 255);
                        const float top = at[0] + (at[1] - at[0]) * right[i], low = at[2] + (at[3] - at[2]) * right[i];
                        words[i] |= (uint32_t)(int32_t)(top + (low - top) * below[i] + 0.5f) << bit;
                    }
            }
            char packed[4 * SPAN];
            for (int32_t i = 0; i < count; i++) memcpy(packed + i * channels, &words[i], 4);
            memcpy(out->data + (y * out->shape[1] + first) * channels, packed, count * channels);
        }
    return DG_SUCCESS;
}
DG_KERNEL("warp_pixels", "tcFI_i", DG_BIT(DG_UINT8), warp_pixels)
