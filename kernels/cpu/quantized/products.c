/* Products and convolutions of bytes. A matrix product is a convolution with no spatial axes.
 *
 * With its channels last and its padding in place, a window of x is a few runs of bytes. So the tiles find
 * any window from its address and one table of offsets, and nothing is unfolded. */
#include <stdlib.h>

#include "quantized/loops.h"
#include "runtime/pool.h"

enum {
    AXES = 3,
    BAND = 192,            /* rows that pass a panel of the weight while it is in the cache */
    OVERREAD = 64,         /* bytes after x that a tile may load, to multiply them by zero */
    THREAD_WORK = 1 << 14, /* dot instructions that repay a thread */
};

/* Missing spatial axes come first, and have size 1. */
typedef struct {
    int64_t channels, groups;
    int64_t window[AXES], stride[AXES], dilation[AXES], before[AXES], after[AXES], pool[AXES];
} geometry;

static void fill_axes(int64_t *to, const int64_t *from, int64_t rank, int64_t missing) {
    for (int64_t i = 0; i < AXES; i++) to[i] = from && i >= AXES - rank ? from[i - AXES + rank] : missing;
}

/* The weight's shape is [columns, channels of a group, *window]. `settings` are those of conv, or NULL. */
static geometry geometry_of(const int64_t *shape, const dg_arg *settings) {
    const int64_t rank = settings ? settings[0].count : 0;
    geometry g = {.groups = settings ? settings[3].integer : 1};
    g.channels = shape[1] * g.groups;
    fill_axes(g.window, shape + 2, rank, 1);
    fill_axes(g.stride, rank ? settings[0].integers : NULL, rank, 1);
    fill_axes(g.before, rank ? settings[1].integers : NULL, rank, 0);
    fill_axes(g.after, rank ? settings[1].integers + rank : NULL, rank, 0);
    fill_axes(g.dilation, rank ? settings[2].integers : NULL, rank, 1);
    fill_axes(g.pool, NULL, 0, 1);
    return g;
}

static inline int64_t volume(const int64_t *size) { return size[0] * size[1] * size[2]; }

static int64_t results_along(const geometry *g, int axis, int64_t size) {
    const int64_t span = (g->window[axis] - 1) * g->dilation[axis] + 1;
    return ((g->before[axis] + size + g->after[axis] - span) / g->stride[axis] + 1) / g->pool[axis];
}

static dg_filters filters_of(const geometry *g, int64_t columns) {
    const int64_t inputs = g->channels / g->groups;
    dg_filters f = {.is_depthwise = g->groups > 1 && inputs == 1 && columns == g->groups};
    f.groups = f.is_depthwise ? 1 : g->groups;
    f.columns = columns / f.groups;
    f.depth = inputs * volume(g->window);
    f.run = g->groups == 1 && g->dilation[2] == 1 ? inputs * g->window[2] : inputs;
    f.quads = f.depth / f.run * divide_up(f.run, 4);
    return f;
}

static int64_t packed_bytes(const dg_filters *f) {
    const dg_byte_loops *loops = dg_byte_loops_now();
    return 4 * (f->quads + 1) * (loops->lanes + f->groups * dg_packed_columns(f, loops->lanes, loops->panel));
}

/* The offset of the cell with this number, in a grid whose cells lie `steps` apart. */
static int64_t offset_in(int64_t number, const int64_t *size, const int64_t *steps) {
    return number / size[2] / size[1] * steps[0] + number / size[2] % size[1] * steps[1] +
           number % size[2] * steps[2];
}

static dg_status pack(const geometry *g, char *packed, const dg_array *weight) {
    const dg_filters f = filters_of(g, weight->shape[0]);
    const int64_t inputs = weight->shape[1];
    int64_t steps[AXES], *offsets = dg_scratch(DG_SCRATCH_TASK, (size_t)f.depth * sizeof *offsets);
    if (!offsets) return DG_OUT_OF_MEMORY;
    fill_axes(steps, weight->strides + 2, weight->rank - 2, 0);
    for (int64_t tap = 0; tap < volume(g->window); tap++)
        for (int64_t i = 0, at = offset_in(tap, g->window, steps); i < inputs; i++)
            offsets[tap * inputs + i] = at + i * weight->strides[1];
    dg_byte_loops_now()->pack(&f, packed, weight->data, weight->dtype, weight->strides[0], offsets);
    return DG_SUCCESS;
}

typedef struct {
    dg_byte_product product;
    const uint8_t *x;
    int64_t counts[AXES], steps[AXES], image; /* of the results' windows in x */
    int64_t rows, band, panel, panels;
} job;

static void find_rows(const job *j, const uint8_t **rows, int64_t top, int64_t count, int64_t room) {
    const int64_t plane = volume(j->counts), line = j->counts[2], step = j->steps[2];
    for (int64_t i = 0; i < count;) {
        const int64_t number = (top + i) % plane;
        const int64_t end = plane == 1 ? count : least(count, i + line - number % line);
        const uint8_t *x = j->x + (top + i) / plane * j->image + offset_in(number, j->counts, j->steps);
        for (; i < end; i++, x += plane == 1 ? j->image : step) rows[i] = x;
    }
    for (int64_t i = count; i < room; i++) rows[i] = rows[0];
}

/* Units are numbered by band, then group, then panel. */
static void run_units(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    const dg_byte_loops *loops = dg_byte_loops_now();
    const int64_t units = j->panels * j->product.filters.groups, block = loops->rows;
    const uint8_t *rows[BAND];
    for (int64_t at = begin; at < end; at++) {
        const int64_t top = at / units * j->band, unit = at % units, count = least(j->band, j->rows - top);
        if (at == begin || !unit) find_rows(j, rows, top, count, divide_up(count, block) * block);
        for (int64_t i = 0; i < count; i += block)
            loops->multiply(&j->product, rows + i, top + i, least(block, count - i), unit / j->panels,
                            unit % j->panels * j->panel);
    }
}

static void run_job(job *j) {
    const dg_byte_loops *loops = dg_byte_loops_now();
    const dg_filters *f = &j->product.filters;
    const int64_t threads = dg_num_threads();
    int64_t bands = part_count(j->rows, BAND);
    if (j->rows > f->columns) bands = part_count(bands, threads) * threads;
    j->band = part_count(part_count(j->rows, loops->rows), bands) * loops->rows;
    j->panel = f->is_depthwise ? loops->lanes : loops->panel;
    j->panels = part_count(f->columns, j->panel);
    const int64_t count = part_count(j->rows, j->band) * f->groups * j->panels;
    const int64_t vectors = part_count(least(f->columns, j->panel), loops->lanes);
    const int64_t work = (least(j->rows, j->band) + 3) * vectors * (f->quads * j->product.pooled_count + 8);
    const int64_t grain = part_count(THREAD_WORK, work);
    if (count < 2 * grain) run_units(j, 0, count);
    else dg_parallel_for(count, grain, run_units, j);
}

/* x is [batch, channels, *size], with any strides. The results are rows of channels. */
static dg_status convolve(dg_byte_product product, const geometry *g, int64_t columns, const dg_array *x,
                          const dg_array *x_zero, const dg_array *weight_zero, int weight_dtype) {
    job j = {.product = product};
    const dg_filters *f = &j.product.filters;
    j.product.filters = filters_of(g, columns);
    const int rank = x->rank - 2, zero = x_zero ? dg_byte_at(x_zero, 0) : 0, flips = x->dtype != DG_DOT_DTYPE;
    int64_t size[AXES], pitch[AXES], tap_steps[AXES], pool_steps[AXES], corner = 0, bytes;
    int is_padded = 0;
    fill_axes(size, x->shape + 2, rank, 1);
    j.image = g->channels;
    for (int i = AXES - 1; i >= 0; i--) {
        const int64_t length = g->before[i] + size[i] + most(g->after[i], 0);
        pitch[i] = j.image;
        if (__builtin_mul_overflow(j.image, length, &j.image) || j.image >> 40) return DG_OUT_OF_MEMORY;
        j.counts[i] = results_along(g, i, size[i]);
        tap_steps[i] = g->window[i] > 1 ? pitch[i] * g->dilation[i] : 0;
        pool_steps[i] = j.counts[i] * g->pool[i] > 1 ? pitch[i] * g->stride[i] : 0;
        j.steps[i] = pool_steps[i] * g->pool[i];
        corner += pitch[i] * g->before[i];
        is_padded |= g->before[i] > 0 || g->after[i] > 0;
    }
    if (__builtin_mul_overflow(j.image, x->shape[0], &bytes)) return DG_OUT_OF_MEMORY;
    j.rows = x->shape[0] * volume(j.counts);

    dg_array inside = *x;
    inside.strides[0] = j.image, inside.strides[1] = 1;
    for (int i = 0; i < rank; i++) inside.strides[2 + i] = pitch[AXES - rank + i];
    dg_update_layout(&inside);
    const int is_ready = !is_padded && !flips && dg_same_elements(&inside, x) &&
                         (f->is_depthwise ? columns % dg_byte_loops_now()->lanes : f->run % 4) == 0;
    size_t total = 0;
    const size_t staged_at = reserve(&total, is_ready ? 0 : bytes + OVERREAD, 1);
    const size_t taps_at = reserve(&total, f->quads + volume(g->pool), sizeof(int64_t));
    const size_t zeros_at = reserve(&total, columns, sizeof(int32_t));
    char *scratch = dg_scratch(DG_SCRATCH_KERNEL, total);
    if (!scratch) return DG_OUT_OF_MEMORY;
    j.x = (const uint8_t *)x->data;
    if (!is_ready) {
        uint8_t *staged = (uint8_t *)scratch + staged_at;
        if (is_padded) memset(staged, zero, (size_t)bytes);
        inside.data = (char *)staged + corner;
        if (x->numel) dg_copy(&inside, x);
        for (int64_t i = 0; i < (flips ? bytes : 0); i++) staged[i] ^= 128;
        j.x = staged;
    }
    j.product.x_zero = zero + (!flips ? 0 : x->dtype == DG_INT8 ? 128 : -128);

    int64_t *taps = (int64_t *)(scratch + taps_at), *tap = taps;
    j.product.group_step = g->channels / g->groups;
    for (int64_t k = 0; k < f->depth; k += f->run) {
        const int64_t at = offset_in(k / j.product.group_step, g->window, tap_steps);
        for (int64_t i = 0; i < f->run; i += 4) *tap++ = at + i;
    }
    j.product.taps = taps, j.product.pooled = tap, j.product.pooled_count = volume(g->pool);
    for (int64_t i = 0; i < volume(g->pool); i++) tap[i] = offset_in(i, g->pool, pool_steps);

    int32_t *zeros = (int32_t *)(scratch + zeros_at);
    for (int64_t i = 0; i < (weight_zero || weight_dtype == DG_UINT8 ? columns : 0); i++) {
        zeros[i] = weight_zero ? dg_byte_at(weight_zero, weight_zero->numel > 1 ? i : 0) : 0;
        if ((zeros[i] -= weight_dtype == DG_UINT8 ? 128 : 0)) j.product.weight_zero = zeros;
    }
    run_job(&j);
    return DG_SUCCESS;
}

static dg_array matrix(const dg_array *like, char *data, int64_t rows, int64_t columns, int64_t row_step,
                       int64_t column_step) {
    dg_array m = {data, .dtype = like->dtype, .rank = 2, .shape = {rows, columns}};
    m.strides[0] = row_step, m.strides[1] = column_step;
    dg_update_layout(&m);
    return m;
}

static dg_status clear(const dg_array *out) {
    if (out->numel) memset(out->data, 0, (size_t)out->numel * sizeof(int32_t));
    return DG_SUCCESS;
}

/* For a weight that is used once. `zeros` are the arguments x_zero and weight_zero. */
static dg_status pack_and_convolve(char *out, const dg_array *x, const dg_array *weight, const dg_arg *zeros,
                                   const dg_arg *settings) {
    const geometry g = geometry_of(weight->shape, settings);
    const dg_filters f = filters_of(&g, weight->shape[0]);
    char *packed = dg_scratch(DG_SCRATCH_GEMM, (size_t)packed_bytes(&f));
    const dg_status status = packed ? pack(&g, packed, weight) : DG_OUT_OF_MEMORY;
    if (status.code != DG_OK) return status;
    return convolve((dg_byte_product){.packed = packed, .out = out}, &g, weight->shape[0], x, zeros[0].array,
                    zeros[1].array, weight->dtype);
}

static dg_status integer_matmul(const dg_arg *args) {
    const dg_array *out = args[0].array, *x = args[1].array, *y = args[2].array;
    if (!out->numel || !x->numel) return clear(out);
    const int64_t k = y->shape[y->rank - 2], n = y->shape[y->rank - 1], count = y->numel / (k * n);
    const int64_t m = x->numel / k / count;
    dg_status status = DG_SUCCESS;
    for (int64_t i = 0; i < count && status.code == DG_OK; i++) {
        const dg_array rows = matrix(x, x->data + i * m * k, m, k, k, 1);
        const dg_array weight = matrix(y, y->data + i * k * n, n, k, 1, n);
        status = pack_and_convolve(out->data + i * m * n * 4, &rows, &weight, args + 3, NULL);
    }
    return status;
}

static dg_status integer_conv(const dg_arg *args) {
    const dg_array *out = args[0].array;
    if (!out->numel || !args[2].array->numel) return clear(out);
    dg_array rows = *out;
    rows.strides[1] = 1;
    for (int64_t axis = out->rank - 1, step = out->shape[1]; axis > 1; step *= out->shape[axis--])
        rows.strides[axis] = step;
    dg_update_layout(&rows);
    if (!(rows.data = malloc((size_t)out->numel * sizeof(int32_t)))) return DG_OUT_OF_MEMORY;
    const dg_status status = pack_and_convolve(rows.data, args[1].array, args[2].array, args + 3, args + 5);
    if (status.code == DG_OK) dg_copy(out, &rows);
    free(rows.data);
    return status;
}

static dg_status pack_bytes(const dg_arg *args) {
    const dg_array *out = args[0].array, *weight = args[1].array;
    const geometry g = geometry_of(weight->shape, args + 2);
    const dg_filters f = filters_of(&g, weight->shape[0]);
    if (packed_bytes(&f) > out->numel) return DG_VALUE_ERROR("the packed weight does not fit.");
    return pack(&g, out->data, weight);
}

enum {
    OUT, X, PACKED, X_ZERO, WEIGHT_ZERO, OFFSET, X_SCALE, SCALE, BIAS, RESIDUAL,
    SHAPE, SETTINGS, POOL = SETTINGS + 4, ACTIVATION, OUT_SCALE, OUT_ZERO
};

static const void *data_of(dg_arg arg) { return arg.array ? arg.array->data : NULL; }

/* A uint8 weight always has its zero point here. */
static dg_status run_packed(dg_byte_product product, const geometry *g, const dg_arg *args) {
    const dg_array *x = args[X].array, *zero = args[WEIGHT_ZERO].array;
    const int64_t *shape = args[SHAPE].integers, k = shape[1];
    const dg_array rows = args[SETTINGS].count ? *x : matrix(x, x->data, x->numel / k, k, k, 1);
    return convolve(product, g, shape[0], &rows, args[X_ZERO].array, zero, zero ? zero->dtype : DG_INT8);
}

/* Where one of the product and the residual broadcasts, the rest is done in passes of its own. */
static dg_status run_and_broadcast(dg_byte_product product, const geometry *g, const dg_arg *args,
                                   dg_array own) {
    const dg_byte_loops *loops = dg_byte_loops_now();
    dg_array sum = *args[OUT].array;
    size_t total = 0;
    reserve(&total, sum.numel, sizeof(float));
    const size_t own_at = reserve(&total, own.numel, sizeof(float));
    if (!(sum.data = dg_scratch(DG_SCRATCH_GEMM, total))) return DG_OUT_OF_MEMORY;
    dg_byte_product plain = product;
    plain.out = own.data = sum.data + own_at;
    plain.residual = NULL, plain.activation = NULL, plain.rounding = NULL;
    const dg_status status = run_packed(plain, g, args);
    if (status.code != DG_OK) return status;
    sum.dtype = own.dtype = DG_FLOAT32;
    dg_map(dg_find_map("add"), DG_FLOAT32, &sum, (const dg_array *[]){&own, args[RESIDUAL].array});
    dg_activate(product.activation, sum.data, 4 * loops->lanes, divide_up(sum.numel, loops->lanes));
    if (!product.rounding) memcpy(product.out, sum.data, (size_t)sum.numel * sizeof(float));
    else loops->round((uint8_t *)product.out, (float *)sum.data, sum.numel, product.rounding);
    return DG_SUCCESS;
}

static dg_status packed_product(const dg_arg *args) {
    const dg_array *out = args[OUT].array, *x = args[X].array, *residual = args[RESIDUAL].array;
    if (!out->numel) return DG_SUCCESS;
    geometry g = geometry_of(args[SHAPE].integers, args + SETTINGS);
    const int rank = (int)args[SETTINGS].count;
    fill_axes(g.pool, args[POOL].integers, rank, 1);
    const dg_rounding rounding = {(float)args[OUT_SCALE].real, (int)args[OUT_ZERO].integer, out->dtype};
    const dg_byte_product product = {
        .packed = data_of(args[PACKED]), .offset = data_of(args[OFFSET]), .scale = data_of(args[SCALE]),
        .x_scale = args[X_SCALE].array ? *(const float *)data_of(args[X_SCALE]) : 1,
        .bias = data_of(args[BIAS]), .residual = data_of(args[RESIDUAL]), .out = out->data,
        .activation = (const dg_activation *)(intptr_t)args[ACTIVATION].integer,
        .rounding = dg_itemsize(out->dtype) == 1 ? &rounding : NULL};
    dg_array own = *x;
    for (int i = 0; i < rank; i++) own.shape[1 + i] = results_along(&g, AXES - rank + i, x->shape[2 + i]);
    own.shape[own.rank - 1] = args[SHAPE].integers[0];
    dg_make_contiguous(&own);
    if (residual && (residual->numel != out->numel || own.numel != out->numel))
        return run_and_broadcast(product, &g, args, own);
    return run_packed(product, &g, args);
}

#define BYTES (DG_BIT(DG_UINT8) | DG_BIT(DG_INT8))
DG_KERNEL("integer_matmul", "tcccc", BYTES, integer_matmul)
DG_KERNEL("integer_conv", "tttccIIIi", BYTES, integer_conv)
DG_KERNEL("pack_bytes", "ttIIIi", BYTES, pack_bytes)
DG_KERNEL("packed_integer_linear", "tcccccccccIIIIiIifi_", BYTES, packed_product)
DG_KERNEL("packed_integer_conv", "ttccccccccIIIIiIifi_", BYTES, packed_product)
