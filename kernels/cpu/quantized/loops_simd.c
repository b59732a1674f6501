/* See loops.h. No multiply-add is fused, so every ISA gives the bits of the separate ops. */
#include "quantized/loops.h"

#include <stdatomic.h>

#include "quantized/tiles.h"
#include "simd/rows.h"

#define T float
#define ROLLED _Pragma("GCC unroll 1")

static int has_dots(void) {
    static _Atomic int known = -1;
    if (known < 0) known = reports_byte_dots();
    return known;
}

static inline int vectors_at(const dg_filters *f, int64_t column) {
    return f->is_depthwise ? 1 : (int)least(WIDE, (dg_packed_columns(f, W, WIDE * W) - column) / W);
}

/* In words. */
static inline int64_t panel_at(const dg_filters *f, int64_t group, int64_t column) {
    return f->quads * W + (group * dg_packed_columns(f, W, WIDE * W) + column) * (f->quads + 1);
}

static void pack(const dg_filters *f, char *packed, const char *weight, int dtype, int64_t column_step,
                 const int64_t *offsets) {
    int32_t *const words = (int32_t *)packed;
    const int64_t columns = dg_packed_columns(f, W, WIDE * W), panel = f->is_depthwise ? W : WIDE * W;
    const uint32_t flip = dtype == DG_UINT8 ? ~127u : 0;
    for (int64_t group = 0; group < f->groups; group++)
        for (int64_t column = 0; column < columns; column += W) {
            const int64_t first = column / panel * panel, width = vectors_at(f, first) * W;
            const int64_t count = f->columns - column;
            const char *from = weight + (group * f->columns + least(column, f->columns - 1)) * column_step;
            int32_t *const to = words + panel_at(f, group, first) + column - first;
            vu32 total = {0};
            for (int64_t k = 0, quad = 0, left = f->run; quad < f->quads; quad++) {
                const int64_t taken = least(left, 4);
                vu32 bytes = {0};
                ROLLED for (int i = 0; i < taken; i++) {
                    const vu32 byte = (vu32)v_load_some_bytes(from + offsets[k++], column_step, count) ^ flip;
                    total += byte;
                    bytes |= (byte & 255) << 8 * i;
                }
                left = left > 4 ? left - 4 : f->run;
                v_store(to + (quad + 1) * width, (vi32)bytes);
                if (!group && !column)
                    v_store(words + quad * W, v_splat(int32_t, 0x01010101 >> 8 * (4 - taken)));
            }
            v_store(to, (vi32)total);
        }
}

typedef struct {
    vf32 scale, low, high;
    int32_t zero;
} rounder;

DG_INLINE rounder rounder_for(const dg_rounding *r) {
    const float low = (float)((r->dtype == DG_INT8 ? -128 : 0) - r->zero);
    return (rounder){v_splat(T, r->scale), v_splat(T, low), v_splat(T, low + 255), r->zero};
}

/* Next to 1.5 * 2^23 a float's last place is 1, so the addition rounds, and leaves the byte at the bottom. */
DG_INLINE vi32 rounded(vf32 x, rounder r) {
    return (vi32)(v_min_or_second(v_max_or_second(x / r.scale, r.low), r.high) + 0x1.8p23f) + r.zero;
}

static void round_all(uint8_t *out, const float *x, int64_t count, const dg_rounding *rounding) {
    const rounder r = rounder_for(rounding);
    ALONG_ROW(count, v_store_bytes(out + i, rounded(READ(x), r), lanes));
}

static void widen(float *out, const uint8_t *x, int64_t count, const dg_rounding *rounding) {
    const dg_rounding r = *rounding;
    const int32_t mask = r.dtype == DG_UINT8 ? 255 : -1;
    ALONG_ROW(count, {
        const vi32 steps = (v_load_some_bytes(x + i, 1, lanes) & mask) - r.zero;
        WRITE(out, __builtin_convertvector(steps, vf32) * r.scale);
    });
}

static void range(const float *x, int64_t count, float *bounds) {
    vf32 low = {0}, high = {0};
    vi32 is_nan = {0};
    int64_t i = 0;
    for (; i + 2 * W <= count; i += 2 * W) {
        const vf32 a = v_load(x + i), b = v_load(x + i + W);
        low = v_min_or_second(v_min_or_second(a, b), low);
        high = v_max_or_second(v_max_or_second(a, b), high);
        is_nan |= (a != a) | (b != b);
    }
    ROLLED for (; i < count; i += W) {
        const vf32 a = v_load_partial(x + i, least(W, count - i), 0);
        low = v_min(a, low), high = v_max(a, high);
    }
    bounds[0] = v_reduce_min(low);
    bounds[1] = v_any(is_nan) ? NAN : v_reduce_max(high);
}

DG_INLINE vi32 words_or_zeros(const void *vector, int64_t at, int lanes) {
    return vector ? v_load_words((const int32_t *)vector + at, lanes, (vi32){0}) : (vi32){0};
}

/* Turns a column of vectors, `step` apart, from sums of raw bytes into results before the activation. */
static __attribute__((noinline)) void finish_sums(
    const dg_byte_product *p, vi32 *sums, int step, int64_t count, const vi32 *row_sums, vi32 column_sums,
    int64_t column, int lanes, const float *residual) {
    const int64_t pitch = p->filters.groups * p->filters.columns;
    const uint32_t x_zero = (uint32_t)p->x_zero;
    const vu32 weight_zero = (vu32)words_or_zeros(p->weight_zero, column, lanes);
    const vu32 start = (vu32)words_or_zeros(p->offset, column, lanes) -
                       x_zero * ((vu32)column_sums - (uint32_t)p->filters.depth * weight_zero);
    const vf32 scale = (vf32)words_or_zeros(p->scale, column, lanes) * p->x_scale;
    const vf32 bias = (vf32)words_or_zeros(p->bias, column, lanes);
    const int has_zero = p->weight_zero != NULL, has_scale = p->scale != NULL;
    for (int64_t i = 0; i < count; i++, sums += step) {
        vu32 sum = (vu32)*sums + start;
        if (has_zero) sum -= weight_zero * (vu32)row_sums[i];
        vf32 value = has_scale ? __builtin_convertvector((vi32)sum, vf32) * scale + bias : (vf32)sum;
        if (residual) value += v_load_partial(residual + i * pitch, lanes, 0);
        *sums = (vi32)value;
    }
}

static void multiply(const dg_byte_product *p, const uint8_t *const *rows, int64_t top, int64_t count,
                     int64_t group, int64_t first) {
    const dg_filters *f = &p->filters;
    vi32 sums[TILE_ROWS * WIDE], row_sums[TILE_ROWS];
    const int vectors = vectors_at(f, first), dots = has_dots();
    const int32_t *const panel = (const int32_t *)p->packed + panel_at(f, group, first);
    const int64_t shift = f->is_depthwise ? first : group * p->group_step, pitch = f->groups * f->columns;
    const int32_t *const ones = (const int32_t *)p->packed;
    tiles t = {rows, count, shift, p->taps, f->quads, ones, 1, f->is_depthwise, 0, row_sums};
    if (p->weight_zero) run_tiles(&t, dots);
    t.panel = panel + vectors * W, t.vectors = vectors, t.sums = sums;
    for (int64_t i = 0; i < p->pooled_count; i++) {
        t.shift = shift + p->pooled[i], t.keeps_larger = i > 0;
        run_tiles(&t, dots);
    }
    const int64_t column = group * f->columns + first, at = top * pitch + column;
    const int64_t width = least(vectors * W, f->columns - first), whole = width / W, rest = width % W;
    ROLLED for (int j = 0; j < vectors; j++)
        finish_sums(p, sums + j, vectors, count, row_sums, v_load(panel + j * W), column + j * W,
                    (int)most(0, least(W, width - j * W)), p->residual ? p->residual + at + j * W : NULL);
    if (p->activation) dg_activate(p->activation, (char *)sums, VEC_BYTES, count * vectors);
    const vi32 *row = sums;
    if (p->rounding) {
        const rounder r = rounder_for(p->rounding);
        for (uint8_t *out = (uint8_t *)p->out + at; count--; out += pitch, row += vectors) {
            ROLLED for (int j = 0; j < whole; j++) v_store_bytes(out + j * W, rounded((vf32)row[j], r), W);
            if (rest) v_store_bytes(out + whole * W, rounded((vf32)row[whole], r), (int)rest);
        }
    } else {
        for (int32_t *out = (int32_t *)p->out + at; count--; out += pitch, row += vectors) {
            ROLLED for (int j = 0; j < whole; j++) {
                vi32 value = row[j];
                IN_REGISTER(value); /* or the loop becomes a call of memcpy */
                v_store(out + j * W, value);
            }
            if (rest) v_store_partial(out + whole * W, row[whole], rest);
        }
    }
}

__attribute__((constructor)) static void offer(void) {
    static const dg_byte_loops loops = {W, WIDE * W, TILE_ROWS, pack, multiply, round_all, widen, range};
    dg_byte_loops_by_isa[DG_ISA] = &loops;
}
