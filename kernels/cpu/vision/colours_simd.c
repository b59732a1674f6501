/* Colour changes of byte images, and their conversion to planes of floats. The formulas are those of
 * python_api/vision/transforms/_colours.py. */
#include "vision/pixels.h"

enum { SATURATION, HUE, GREY };
enum { CHUNK = 256, SLACK = 16 }; /* pixels that are held as words, and bytes that a shuffle may run over */

static const float LUMA[3] = {0.299f, 0.587f, 0.114f};

static float mean_luma(const dg_array *x) {
    const uint8_t *bytes = (const uint8_t *)x->data;
    const int channels = channels_of(x), step = 3 * LANES(float);
    int64_t totals[3] = {0}, i = 0;
    while (i + step <= x->numel) {
        vi32 sums[3] = {{0}};
        for (const int64_t end = least(i + (step << 20), x->numel); i + step <= end; i += step)
            for (int k = 0; k < 3; k++) sums[k] += load_levels(bytes + i + k * LANES(float));
        for (int k = 0; k < step; k++) totals[k % 3] += sums[k / LANES(float)][k % LANES(float)];
    }
    for (; i < x->numel; i++) totals[i % 3] += bytes[i];
    double total = 0;
    for (int c = 0; c < 3; c++) total += (double)totals[c] * (channels == 1 ? 1 : LUMA[c]);
    return (float)(total * channels / (double)x->numel);
}

/* Scales the distance from black or, for contrast, from the mean. */
static dg_status scale_pixels(const dg_arg *args) {
    const dg_array *x = args[1].array;
    const float factor =
        (float)args[2].real, shift = args[3].integer ? mean_luma(x) * (float)(1 - args[2].real) : 0;
    const uint8_t *in = (const uint8_t *)x->data;
    uint8_t *out = (uint8_t *)args[0].array->data, rest[LANES(float)] = {0};
    const int64_t left = x->numel % LANES(float), whole = x->numel - left;
    for (int64_t i = 0; i < whole; i += LANES(float))
        store_bytes(out + i, load_bytes(in + i) * factor + shift + 0.5f);
    store_bytes(rest, load_bytes(memcpy(rest, in + whole, left)) * factor + shift + 0.5f);
    memcpy(out + whole, rest, left);
    return DG_SUCCESS;
}
DG_KERNEL("scale_pixels", "tcfi", DG_BIT(DG_UINT8), scale_pixels)

/* A word for each pixel of the chunk from `first`, with its channels from the low byte up. Gives their count. */
DG_INLINE int64_t read_words(int32_t *words, const dg_array *x, int64_t first, bytes16 order) {
    const int64_t channels = channels_of(x), left = x->numel - first * channels;
    const int64_t count = least(x->shape[0] * x->shape[1] - first, CHUNK);
    char last[4 * CHUNK + SLACK];
    const char *from = x->data + first * channels;
    if (left < CHUNK * channels + SLACK) from = memcpy(memset(last, 0, sizeof last), from, left);
    shuffle_along(words, 16, from, 4 * channels, CHUNK / 4, order);
    return count;
}

DG_INLINE vf32 channel_of(vi32 words, int c) { return __builtin_convertvector(words >> 8 * c & 255, vf32); }

DG_INLINE void turn_hue(vf32 *rgb, float turns) {
    const vf32 r = rgb[0], g = rgb[1], b = rgb[2], zero = v_splat(float, 0), one = v_splat(float, 1);
    const vf32 value = v_max_or_second(v_max_or_second(r, g), b);
    const vf32 chroma = value - v_min_or_second(v_min_or_second(r, g), b);
    const vf32 scaled = v_select(value == r, g - b, v_select(value == g, b - r + 2 * chroma, r - g + 4 * chroma));
    const vf32 sixths = scaled / v_max_or_second(chroma, one) + 6 * turns;
    for (int c = 0; c < 3; c++) {
        vf32 phase = sixths + (float)(5 - 2 * c);
        phase -= 6 * v_floor(phase * (1.0f / 6));
        rgb[c] = value - chroma * v_min_or_second(v_max_or_second(v_min_or_second(phase, 4 - phase), zero), one);
    }
}

DG_INLINE void recolour_words(int32_t *words, int kind, double amount) {
    for (int i = 0; i < CHUNK; i += LANES(float)) {
        const vi32 pixels = v_load(words + i);
        vf32 rgb[3] = {channel_of(pixels, 0), channel_of(pixels, 1), channel_of(pixels, 2)};
        const vf32 luma = LUMA[0] * rgb[0] + LUMA[1] * rgb[1] + LUMA[2] * rgb[2];
        if (kind == HUE) turn_hue(rgb, (float)amount);
        vi32 out = {0};
        for (int c = 0; c < 3; c++)
            out |= levels_of((kind == HUE ? rgb[c] : rgb[c] * (float)amount + luma * (float)(1 - amount)) + 0.5f) << 8 * c;
        v_store(words + i, kind == GREY ? __builtin_convertvector(luma + 0.5f, vi32) * 0x10101 : out);
    }
}

/* x has three channels, and `out` three or one. */
static dg_status recolour_pixels(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array;
    const int channels = channels_of(out), kind = (int)args[2].integer;
    const bytes16 spread = regrouping(4, 3, 0), pack = regrouping(channels, 4, 0);
    for (int64_t first = 0; first * 3 < x->numel; first += CHUNK) {
        _Alignas(64) int32_t words[CHUNK];
        const int64_t count = read_words(words, x, first, spread);
        if (kind == SATURATION) recolour_words(words, SATURATION, args[3].real);
        else if (kind == HUE) recolour_words(words, HUE, args[3].real);
        else recolour_words(words, GREY, 0);
        char last[3 * CHUNK + SLACK], *to = out->data + first * channels;
        const int is_last = out->numel - first * channels < CHUNK * channels + SLACK;
        shuffle_along(is_last ? last : to, 4 * channels, words, 16, CHUNK / 4, pack);
        if (is_last) memcpy(to, last, count * channels);
    }
    return DG_SUCCESS;
}
DG_KERNEL("recolour_pixels", "tcif", DG_BIT(DG_UINT8), recolour_pixels)

/* Plane c of the float32 `out` is (channel c - means[c]) / deviations[c]. Planes may lie in any order. */
static dg_status normalize_pixels(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array;
    const int channels = channels_of(x);
    const bytes16 spread = regrouping(4, channels, 0);
    for (int64_t first = 0; first * channels < x->numel; first += CHUNK) {
        _Alignas(64) int32_t words[CHUNK];
        const int64_t count = read_words(words, x, first, spread);
        for (int c = 0; c < channels; c++) {
            const float mean = (float)args[2].reals[c % args[2].count],
                    deviation = (float)args[3].reals[c % args[3].count];
            float *to = (float *)out->data + c * out->strides[0] + first;
            for (int64_t i = 0; i < count; i += LANES(float))
                v_store_partial(to + i, (channel_of(v_load(words + i), c) - mean) / deviation,
                                least(count - i, LANES(float)));
        }
    }
    return DG_SUCCESS;
}
DG_KERNEL("normalize_pixels", "tcFF", DG_BIT(DG_UINT8), normalize_pixels)
