/* Flips, borders and resizing of byte images. */
#include "vision/pixels.h"

#define OUTSIDE DG_VALUE_ERROR("a position is out of range")

static int lies_within(const dg_array *positions, int64_t size) {
    int within = 1;
    for (int64_t i = 0; i < positions->numel; i++) within &= ((const uint32_t *)positions->data)[i] < size;
    return within;
}

static dg_status mirror_pixels(const dg_arg *args) {
    const dg_array *x = args[1].array;
    const int32_t channels = channels_of(x), bytes = x->shape[1] * channels, step = 16 / channels * channels;
    const int32_t steps = bytes < 16 ? 0 : (bytes - 16) / step + 1;
    const bytes16 order = regrouping(channels, -channels, 16 - channels);
    for (int64_t y = 0; y < x->shape[0]; y++) {
        char *restrict out = args[0].array->data + y * bytes;
        const char *end = x->data + (y + 1) * bytes;
        if (VEC_BYTES > 16 && channels == 1) { /* The compiler reverses whole vectors. */
            for (int32_t at = 0; at < bytes; at++) out[at] = end[-1 - at];
            continue;
        }
        shuffle_along(out, step, end - 16, -step, steps, order);
        for (int32_t at = steps * step; at < bytes; at += channels)
#pragma GCC unroll 4
            for (int32_t c = 0; c < 4; c++)
                if (c < channels) out[at + c] = end[c - at - channels];
    }
    return DG_SUCCESS;
}
DG_KERNEL("mirror_pixels", "tc", DG_BIT(DG_UINT8), mirror_pixels)

enum { CONSTANT, EDGE, REFLECT, SYMMETRIC };

static int32_t border_source(int32_t at, int32_t size, int mode) {
    if (mode == EDGE || size == 1) return least(most(at, 0), size - 1);
    const int32_t period = 2 * size - 2 * (mode == REFLECT);
    at = (at % period + period) % period;
    return at < size ? at : period - at - (mode == SYMMETRIC);
}

static dg_status frame_pixels(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array;
    const int32_t channels = channels_of(x), left = args[2].integer, top = args[3].integer, mode = args[4].integer;
    const int32_t height = x->shape[0], bytes = x->shape[1] * channels, pitch = out->shape[1] * channels;
    const int32_t before = left * channels, border = pitch - bytes;
    int32_t *sources = dg_scratch(DG_SCRATCH_KERNEL, (size_t)pitch * sizeof *sources);
    if (!sources) return DG_OUT_OF_MEMORY;
    if (mode == CONSTANT) fill_row((char *)sources, out->shape[1], args + 5);
    else
        for (int32_t i = 0; i < border; i++)
            sources[i] = border_source(i / channels - left + (i < before ? 0 : x->shape[1]), x->shape[1],
                                       mode) * channels + i % channels;
    for (int32_t y = -top; y < out->shape[0] - top; y++) {
        char *restrict to = out->data + (int64_t)(y + top) * pitch;
        const int is_inside = y >= 0 && y < height;
        if (mode == CONSTANT) {
            memcpy(to, sources, is_inside ? before : pitch);
            if (!is_inside) continue;
            memcpy(to + before + bytes, sources, border - before);
        }
        const char *from = x->data + (int64_t)(is_inside ? y : border_source(y, height, mode)) * bytes;
        memcpy(to + before, from, bytes);
        if (mode == CONSTANT) continue;
#pragma GCC unroll 4
        for (int32_t i = 0; i < before; i++) to[i] = from[sources[i]];
#pragma GCC unroll 4
        for (int32_t i = before; i < border; i++) to[bytes + i] = from[sources[i]];
    }
    return DG_SUCCESS;
}
DG_KERNEL("frame_pixels", "tciiiI", DG_BIT(DG_UINT8), frame_pixels)

/* The means of squares of four pixels, in integers. */
static dg_status halve_pixels(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array;
    const int64_t channels = channels_of(x), bytes = out->shape[1] * channels,
            step = (16 / channels + 1) / 2 * channels;
    const bytes16 order = regrouping(channels, 2 * channels, 0);
    uint8_t *restrict means = dg_scratch(DG_SCRATCH_KERNEL, 2 * bytes + 32);
    if (!means) return DG_OUT_OF_MEMORY;
    for (int64_t y = 0; y < out->shape[0]; y++) {
        const uint8_t *a = (const uint8_t *)x->data + 4 * y * bytes, *b = a + 2 * bytes;
        uint8_t *restrict to = (uint8_t *)out->data + y * bytes;
        if (channels == 1) {
            for (int64_t i = 0; i < bytes; i++)
                to[i] = (a[2 * i] + a[2 * i + 1] + b[2 * i] + b[2 * i + 1] + 2) >> 2;
            continue;
        }
        /* All but the last row may run on into the next, which spares the loop a tail. */
        for (int64_t i = 0, end = 2 * bytes - (y + 1 == out->shape[0]) * channels; i < end; i++)
            means[i] = (a[i] + a[i + channels] + b[i] + b[i + channels] + 2) >> 2;
        const int spills = (out->shape[0] - 1 - y) * bytes < 16;
        uint8_t *row = spills ? dg_scratch(DG_SCRATCH_TASK, bytes + 16) : to;
        if (!row) return DG_OUT_OF_MEMORY;
        shuffle_along(row, step, means, 2 * step, divide_up(bytes, step), order);
        if (spills) memcpy(to, row, bytes);
    }
    return DG_SUCCESS;
}
DG_KERNEL("halve_pixels", "tc", DG_BIT(DG_UINT8), halve_pixels)

/* Bytes of an output row that one shuffle makes, from 16 of the input's. */
typedef struct {
    bytes16 order;
    int32_t from, to;
} run;

/* How to copy chosen pixels of a row. Runs make the first `done` bytes, and the rest go one by one. */
typedef struct {
    run *runs;
    int32_t *sources, count, done, bytes;
} picking;

static size_t picking_room(int64_t bytes) { return (size_t)(bytes + 1) / 2 * 2 * (sizeof(run) + sizeof(int32_t)); }

/* The pixels are `step` apart in `columns`. */
static picking plan(char *memory, const dg_array *x, const int32_t *columns, int64_t step, int32_t bytes) {
    const int32_t channels = channels_of(x), in_bytes = x->shape[1] * channels;
    run *runs = (run *)memory;
    int32_t *sources = (int32_t *)(runs + bytes), count = 0, done = 0;
    for (int32_t i = 0, at = 0; at < bytes; i++)
        for (int32_t c = 0; c < channels; c++) sources[at++] = columns[i * step] * channels + c;
    while (in_bytes >= 16 && bytes >= 16 && done < bytes) {
        /* The last run may start within the one before. */
        const int32_t to = least(done, bytes - 16);
        int32_t low = sources[to], high = low, length = 1;
        for (; length < 16; length++) {
            const int32_t next = sources[to + length];
            if (most(high, next) - least(low, next) > 15) break;
            low = least(low, next), high = most(high, next);
        }
        if (to < done && length < 16) break;
        run *next = &runs[count++];
        next->from = least(low, in_bytes - 16), next->to = to;
        for (int i = 0; i < 16; i++) ((uint8_t *)&next->order)[i] = sources[to + i] - next->from;
        done = to + length;
    }
    return (picking){runs, sources, count, done, bytes};
}

/* Several rows at once share the reading of the runs. */
DG_INLINE void pick(uint8_t *restrict out, const dg_array *x, const int32_t *rows, int count, picking how) {
    const char *in[4];
    for (int y = 0; y < count; y++) in[y] = x->data + rows[y] * x->shape[1] * channels_of(x);
#pragma GCC unroll 2
    for (const run *at = how.runs; at < how.runs + how.count; at++) {
        const run next = *at;
        for (int y = 0; y < count; y++)
            *(bytes16 *)(out + y * how.bytes + next.to) = shuffled(*(const bytes16 *)(in[y] + next.from), next.order);
    }
    for (int y = 0; y < count; y++)
        for (int32_t i = how.done; i < how.bytes; i++) out[y * how.bytes + i] = in[y][how.sources[i]];
}

static dg_status pick_pixels(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array, *rows = args[2].array, *columns = args[3].array;
    if (!lies_within(rows, x->shape[0]) || !lies_within(columns, x->shape[1])) return OUTSIDE;
    const int64_t bytes = out->shape[1] * channels_of(x);
    char *memory = dg_scratch(DG_SCRATCH_KERNEL, picking_room(bytes));
    if (!memory) return DG_OUT_OF_MEMORY;
    const picking how = plan(memory, x, (const int32_t *)columns->data, 1, bytes);
    const int32_t *tops = (const int32_t *)rows->data;
    int64_t y = 0;
    for (; y + 4 <= out->shape[0]; y += 4) pick((uint8_t *)out->data + y * bytes, x, tops + y, 4, how);
    for (; y < out->shape[0]; y++) pick((uint8_t *)out->data + y * bytes, x, tops + y, 1, how);
    return DG_SUCCESS;
}
DG_KERNEL("pick_pixels", "tccc", DG_BIT(DG_UINT8), pick_pixels)

DG_INLINE void blend_columns(float *line, const uint8_t *picked, const float *weights, int64_t room, int64_t taps) {
    for (int64_t i = 0; i < room; i += LANES(float)) {
        vf32 sum = v_load(weights + i) * load_bytes(picked + i);
        for (int64_t at = room + i; at < taps * room; at += room)
            sum = v_fma(v_load(weights + at), load_bytes(picked + at), sum);
        v_store(line + i, sum);
    }
}

DG_INLINE void blend_rows(uint8_t *restrict out, const float *const *lines, const float *weights, int64_t room,
                          int64_t taps) {
    for (int64_t i = 0; i < room; i += LANES(float)) {
        vf32 sum = v_splat(float, 0.5f);
        for (int64_t t = 0; t < taps; t++) sum = v_fma(v_splat(float, weights[t]), v_load(lines[t] + i), sum);
        store_bytes(out + i, sum);
    }
}

/* A constant count of taps lets the compiler unroll them. */
#define WITH_TAPS(taps, function, ...) \
    ((taps) == 2 ? function(__VA_ARGS__, 2) : (taps) == 4 ? function(__VA_ARGS__, 4) : function(__VA_ARGS__, taps))

/* Each row that is needed is resized once, from a pick of its pixels for each tap, into a ring of lines. */
static dg_status blend_pixels(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array, *rows = args[2].array, *columns = args[4].array;
    if (!lies_within(rows, x->shape[0]) || !lies_within(columns, x->shape[1])) return OUTSIDE;
    const int64_t channels = channels_of(x), down = rows->shape[1], across = columns->shape[1];
    const int64_t bytes = out->shape[1] * channels, room = divide_up(bytes, 16) * 16;
    const int32_t *tops = (const int32_t *)rows->data;
    int64_t ring = 1;
    for (int64_t first = 0; first < rows->numel; first += down) {
        int64_t low = tops[first], high = low;
        for (int64_t t = 1; t < down; t++) low = least(low, tops[first + t]), high = most(high, tops[first + t]);
        while (ring <= high - low) ring *= 2;
    }
    size_t total = 0;
    const size_t at[] = {
        reserve(&total, across, sizeof(picking)), reserve(&total, across, picking_room(bytes)),
        reserve(&total, across * room, 4),        reserve(&total, across + 1, room),
        reserve(&total, ring * room, 4),          reserve(&total, ring, 4),
        reserve(&total, down, sizeof(float *)),
    };
    char *memory = dg_scratch(DG_SCRATCH_KERNEL, total);
    if (!memory) return DG_OUT_OF_MEMORY;
    picking *plans = (picking *)memory;
    float *shares = memset(memory + at[2], 0, across * room * 4), *lines = (float *)(memory + at[4]);
    uint8_t *picked = (uint8_t *)memory + at[3], *row = picked + across * room;
    int32_t *held = memset(memory + at[5], -1, ring * 4);
    const float **sources = (const float **)(memory + at[6]), *weights = (const float *)args[5].array->data;
    for (int64_t t = 0; t < across; t++) {
        plans[t] = plan(memory + at[1] + t * picking_room(bytes), x, (const int32_t *)columns->data + t,
                        across, bytes);
        for (int64_t i = 0; i < out->shape[1]; i++)
            for (int64_t c = 0; c < channels; c++) shares[t * room + i * channels + c] = weights[i * across + t];
    }
    for (int64_t y = 0; y < out->shape[0]; y++) {
        for (int64_t j = 0; j < down; j++) {
            const int64_t top = tops[y * down + j], slot = top & (ring - 1);
            sources[j] = lines + slot * room;
            if (held[slot] == top) continue;
            held[slot] = top;
            for (int64_t t = 0; t < across; t++)
                pick(picked + t * room, x, tops + y * down + j, 1, plans[t]);
            WITH_TAPS(across, blend_columns, lines + slot * room, picked, shares, room);
        }
        WITH_TAPS(down, blend_rows, row, sources, (const float *)args[3].array->data + y * down, room);
        memcpy(out->data + y * bytes, row, bytes);
    }
    return DG_SUCCESS;
}
DG_KERNEL("blend_pixels", "tccccc", DG_BIT(DG_UINT8), blend_pixels)
