/* Rotations, affine maps and perspectives of byte images. */
#include "vision/pixels.h"

enum { SPAN = 128 }; /* pixels of a row that are warped at once */

/* As many lanes as a vf64. */
typedef int32_t short_vi32 __attribute__((vector_size(VEC_BYTES / 2), aligned(4), may_alias));
typedef float short_vf32 __attribute__((vector_size(VEC_BYTES / 2), aligned(4), may_alias));

/* The image within a frame of the fill, so that every point reads valid pixels. */
typedef struct {
    const char *bytes;
    int32_t height, width, channels, pitch;
} framed;

/* Where a span's pixels come from: the offset of a pixel, and how far past it the point lies. */
typedef struct {
    int32_t starts[SPAN];
    float right[SPAN], below[SPAN];
} points;

/* NaN becomes 0. */
DG_INLINE vf64 clamped(vf64 values, double high) {
    return v_min_or_second(v_max_or_second(values, v_splat(double, 0)), v_splat(double, high));
}

DG_INLINE short_vf32 fraction(vf64 values, short_vi32 whole) {
    return __builtin_convertvector(values - __builtin_convertvector(whole, vf64), short_vf32);
}

DG_INLINE void locate(points *at, framed x, const double *restrict matrix, double row, int32_t first, int32_t count,
                      int blends) {
    const int is_affine = matrix[6] == 0 && matrix[7] == 0 && matrix[8] == 1;
    const double shift = blends ? 0.5 : 1;
    vf64 column = v_iota(double) + (first + 0.5);
    for (int32_t i = 0; i < count; i += LANES(double), column += LANES(double)) {
        vf64 u = matrix[0] * column + matrix[1] * row + matrix[2];
        vf64 v = matrix[3] * column + matrix[4] * row + matrix[5];
        if (!is_affine) {
            const vf64 depth = matrix[6] * column + matrix[7] * row + matrix[8];
            u /= depth, v /= depth;
        }
        u = clamped(u + shift, x.width + 1), v = clamped(v + shift, x.height + 1);
        const short_vi32 left = __builtin_convertvector(u, short_vi32), top = __builtin_convertvector(v, short_vi32);
        *(short_vi32 *)(at->starts + i) = top * x.pitch + left * x.channels;
        if (!blends) continue;
        *(short_vf32 *)(at->right + i) = fraction(u, left);
        *(short_vf32 *)(at->below + i) = fraction(v, top);
    }
}

/* It copies `size` bytes to each `step`. The steps may overlap, since the later one wins. */
DG_INLINE void gather(void *out, int64_t step, const char *bytes, const int32_t *starts, int32_t count, size_t size) {
#pragma GCC unroll 4
    for (int32_t i = 0; i < count; i++) memcpy((char *)out + i * step, bytes + starts[i], size);
}

static void blend(char *restrict packed, framed x, const points *at, int32_t count) {
    uint64_t pairs[2][SPAN]; /* a pixel and the next, of two rows */
    uint32_t corners[4][SPAN], words[SPAN];
    for (int row = 0; row < 2; row++) {
        gather(pairs[row], 8, x.bytes + row * x.pitch, at->starts, count, 8);
        for (int32_t i = 0; i < count; i++)
            corners[2 * row][i] = pairs[row][i], corners[2 * row + 1][i] = pairs[row][i] >> 8 * x.channels;
    }
    for (int32_t bit = 0; bit < 8 * x.channels; bit += 8)
        for (int32_t i = 0; i < count; i++) {
            float level[4];
            for (int k = 0; k < 4; k++) level[k] = (int32_t)(corners[k][i] >> bit & 255);
            const float top = level[0] + (level[1] - level[0]) * at->right[i];
            const float low = level[2] + (level[3] - level[2]) * at->right[i];
            words[i] = (bit ? words[i] : 0) | (uint32_t)(int32_t)(top + (low - top) * at->below[i] + 0.5f) << bit;
        }
    static const bytes16 orders[] = {
        {0, 4, 8, 12},
        {0, 1, 4, 5, 8, 9, 12, 13},
        {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14},
        {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
    };
    shuffle_along(packed, 4 * x.channels, words, 16, count / 4, orders[x.channels - 1]);
}

static dg_status warp_pixels(const dg_arg *args) {
    const dg_array *out = args[0].array, *image = args[1].array;
    const int32_t height = image->shape[0], width = image->shape[1], channels = channels_of(image);
    const int32_t pitch = (width + 3) * channels, blends = args[4].integer != 0;
    char *bytes = dg_scratch(DG_SCRATCH_KERNEL, (size_t)pitch * (height + 3) + 8);
    if (!bytes) return DG_OUT_OF_MEMORY;
    fill_row(bytes, width + 3, args + 3);
    for (int64_t y = 1; y < height + 3; y++) {
        memcpy(bytes + y * pitch, bytes, pitch);
        if (y <= height)
            memcpy(bytes + y * pitch + channels, image->data + (y - 1) * width * channels, width * channels);
    }
    const framed x = {bytes, height, width, channels, pitch};
    for (int64_t y = 0; y < out->shape[0]; y++)
        for (int32_t first = 0; first < out->shape[1]; first += SPAN) {
            const int32_t count = least(out->shape[1] - first, SPAN), whole = (count + 15) & ~15;
            points at;
            char packed[4 * SPAN];
            locate(&at, x, args[2].reals, y + 0.5, first, whole, blends);
            if (blends) blend(packed, x, &at, whole);
            else gather(packed, channels, bytes, at.starts, count, 4);
            memcpy(out->data + (y * out->shape[1] + first) * channels, packed, count * channels);
        }
    return DG_SUCCESS;
}
DG_KERNEL("warp_pixels", "tcFIi", DG_BIT(DG_UINT8), warp_pixels)
