/* The reduction kernels of one floating type. Included with T, DTYPE and NAME(name) defined. */

#define V VEC(T)
#define W LANES(T)

DG_INLINE T NAME(identity)(dg_reduction op) {
    return op == DG_REDUCE_SUM ? 0 : op == DG_REDUCE_PROD ? 1 : op == DG_REDUCE_MAX ? -INFINITY : INFINITY;
}

DG_INLINE V NAME(combine)(dg_reduction op, V a, V b) {
    return op == DG_REDUCE_SUM    ? a + b
           : op == DG_REDUCE_PROD ? a * b
           : op == DG_REDUCE_MAX  ? v_max(a, b)
                                  : v_min(a, b);
}

DG_INLINE T NAME(combine_lanes)(dg_reduction op, V v) {
    if (op == DG_REDUCE_SUM) return v_reduce_sum(v);
    if (op == DG_REDUCE_MAX) return v_reduce_max(v);
    if (op == DG_REDUCE_MIN) return v_reduce_min(v);
    T product = v[0];
    for (int i = 1; i < W; i++) product *= v[i];
    return product;
}

DG_INLINE V NAME(load)(dg_reduction op, const T *x, int64_t width) {
    return width == W ? v_load(x) : v_load_partial(x, width, NAME(identity)(op));
}

DG_INLINE V NAME(four_vectors)(dg_reduction op, const T *x, int64_t stride, int64_t width) {
    V low = NAME(combine)(op, NAME(load)(op, x, width), NAME(load)(op, x + stride, width));
    V high = NAME(combine)(op, NAME(load)(op, x + 2 * stride, width), NAME(load)(op, x + 3 * stride, width));
    return NAME(combine)(op, low, high);
}

/* Adds `count` vectors that lie `stride` apart, in trees of eight to keep the dependent chain short. */
DG_INLINE V NAME(more_vectors)(dg_reduction op, V total, const T *x, int64_t count, int64_t stride,
                               int64_t width) {
    for (; count >= 8; count -= 8, x += 8 * stride) {
        V low = NAME(four_vectors)(op, x, stride, width);
        V high = NAME(four_vectors)(op, x + 4 * stride, stride, width);
        total = NAME(combine)(op, total, NAME(combine)(op, low, high));
    }
    if (count & 4) {
        total = NAME(combine)(op, total, NAME(four_vectors)(op, x, stride, width));
        x += 4 * stride;
    }
    for (int i = 0; i < (count & 3); i++)
        total = NAME(combine)(op, total, NAME(load)(op, x + i * stride, width));
    return total;
}

DG_INLINE V NAME(vectors)(dg_reduction op, const T *x, int64_t count, int64_t stride, int64_t width) {
    return NAME(more_vectors)(op, v_splat(T, NAME(identity)(op)), x, count, stride, width);
}

DG_INLINE void NAME(rows)(dg_reduction op, T *out, const T *x, int64_t length, dg_tile_axis lanes) {
    const int64_t count = length / W, tail = length % W;
    if (length <= W) {
        for (int64_t j = 0; j < lanes.size; j++, x += lanes.stride, out += lanes.out_stride)
            *out = NAME(combine_lanes)(op, v_load_partial(x, length, NAME(identity)(op)));
        return;
    }
    for (int64_t j = 0; j < lanes.size; j++, x += lanes.stride, out += lanes.out_stride) {
        V total = v_splat(T, NAME(identity)(op));
        if (tail) total = v_load_partial(x + count * W, tail, NAME(identity)(op));
        for (int64_t i = 0; i < count; i += ROW_RUN)
            total = NAME(combine)(op, total, NAME(vectors)(op, x + i * W, least(count - i, ROW_RUN), W, W));
        *out = NAME(combine_lanes)(op, total);
    }
}

/* Reduces rows of `width` contiguous elements into a contiguous `out`. */
DG_INLINE void NAME(columns)(dg_reduction op, T *out, const T *x, int64_t length, int64_t stride,
                             int64_t width, int continues) {
    const int64_t tail = width % W, body = width - tail;
    const V identity = v_splat(T, NAME(identity)(op));
    /* A large tile is read a few rows at a time, which the prefetcher can follow. */
    const int is_cached = length * width * (int64_t)sizeof(T) <= CACHED_BYTES || width <= 2 * W;
    const int64_t band = is_cached ? length : DG_BAND_ROWS;
    for (int64_t i = 0; i < length; i += band)
        for (int64_t j = 0; j < body; j += W) {
            const V total = i || continues ? v_load(out + j) : identity;
            v_store(out + j,
                    NAME(more_vectors)(op, total, x + i * stride + j, least(length - i, band), stride, W));
        }
    if (!tail) return;
    const V total = continues ? NAME(load)(op, out + body, tail) : identity;
    v_store_partial(out + body, NAME(more_vectors)(op, total, x + body, length, stride, tail), tail);
}

DG_INLINE T NAME(strided)(dg_reduction op, const T *x, int64_t length, int64_t stride) {
    V total = v_splat(T, NAME(identity)(op)), next = total;
    for (; length >= W; length -= W) {
        for (int i = 0; i < W; i++, x += stride) next[i] = *x;
        total = NAME(combine)(op, total, next);
    }
    for (int i = 0; i < W; i++) next[i] = i < length ? x[i * stride] : NAME(identity)(op);
    return NAME(combine_lanes)(op, NAME(combine)(op, total, next));
}

DG_INLINE void NAME(tile)(dg_reduction op, const dg_tile *tile) {
    const int64_t length = tile->reduced.size, stride = tile->reduced.stride;
    const dg_tile_axis lanes = tile->lanes, sheets = tile->sheets;
    T *out = tile->out, buffer[DG_TILE_LANES];
    const T *x = tile->x;
    for (int64_t sheet = 0; sheet < sheets.size; sheet++, x += sheets.stride, out += sheets.out_stride) {
        if (stride == 1) {
            NAME(rows)(op, out, x, length, lanes);
        } else if (lanes.stride == 1) {
            T *to = lanes.out_stride == 1 ? out : buffer;
            if (tile->has_all_lanes && stride == lanes.size && stride < W && length >= 8 * W) {
                /* Narrow rows with no gaps fill whole vectors when taken W at a time. */
                T folded[2 * W * W];
                const int64_t left = length % W;
                for (int64_t j = 0; j < stride * W; j += W)
                    v_store(folded + j, NAME(vectors)(op, x + j, length / W, stride * W, W));
                memcpy(folded + stride * W, x + (length - left) * stride, left * stride * sizeof(T));
                v_store_partial(to, NAME(vectors)(op, folded, W + left, stride, stride), stride);
            } else {
                NAME(columns)(op, to, x, length, stride, lanes.size, tile->continues);
            }
            if (to == buffer)
                for (int64_t j = 0; j < lanes.size; j++) out[j * lanes.out_stride] = buffer[j];
        } else {
            for (int64_t j = 0; j < lanes.size; j++)
                out[j * lanes.out_stride] = NAME(strided)(op, x + j * lanes.stride, length, stride);
        }
    }
}

static void NAME(sum_tile)(const dg_tile *tile) { NAME(tile)(DG_REDUCE_SUM, tile); }
static void NAME(prod_tile)(const dg_tile *tile) { NAME(tile)(DG_REDUCE_PROD, tile); }
static void NAME(max_tile)(const dg_tile *tile) { NAME(tile)(DG_REDUCE_MAX, tile); }
static void NAME(min_tile)(const dg_tile *tile) { NAME(tile)(DG_REDUCE_MIN, tile); }
DG_DEFINE_SEARCH(NAME(search_tile), T, EQUAL_OR_NAN)

DG_REDUCE_KERNEL("sum", DG_BIT(DTYPE), NAME(sum), NAME(sum_tile), NAME(sum_tile))
DG_REDUCE_KERNEL("prod", DG_BIT(DTYPE), NAME(prod), NAME(prod_tile), NAME(prod_tile))
DG_REDUCE_KERNEL("max", DG_BIT(DTYPE), NAME(max), NAME(max_tile), NAME(max_tile))
DG_REDUCE_KERNEL("min", DG_BIT(DTYPE), NAME(min), NAME(min_tile), NAME(min_tile))
DG_LOCATE_KERNEL("argmax", DG_BIT(DTYPE), NAME(argmax), NAME(max_tile), NAME(search_tile))
DG_LOCATE_KERNEL("argmin", DG_BIT(DTYPE), NAME(argmin), NAME(min_tile), NAME(search_tile))

static dg_status NAME(mean)(const dg_arg *args) {
    const dg_array *out = args[0].array;
    if (out->numel == 0) return DG_SUCCESS;
    dg_status status = NAME(sum)(args);
    T *totals = (T *)out->data, count = (T)(args[1].array->numel / out->numel);
    for (int64_t i = 0; i < out->numel; i++) totals[i] /= count;
    return status;
}
DG_KERNEL("mean", "tea_", DG_BIT(DTYPE), NAME(mean))

#undef V
#undef W
#undef T
#undef DTYPE
#undef NAME
