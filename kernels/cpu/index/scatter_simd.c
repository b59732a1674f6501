/* The kernels that read and write by index, and the movers for the common dtypes. */
#include "elementwise/map.h"
#include "index/walk.h"
#include "runtime/scratch.h"
#include "simd/simd.h"

/* Whether the offsets seem to come in long runs, as the gradient of cummax and sorted ids give. */
DG_INLINE bool has_runs(const dg_batch *work) {
    const int64_t *at = work->offsets, half = work->count / 2;
    return work->width == 1 && half > 8 && at[half] == at[half + 3] && at[2 * half - 1] == at[2 * half - 4];
}

/* `scalar` and `vector` combine the old `a` with the value `b`. Within a run, `a` stays in a register. */
#define VECTOR_MOVER(name, T, V, keeps_runs, scalar, vector)                                      \
    DG_INLINE T name##_one(__attribute__((unused)) T a, T b) { return scalar; }                   \
    DG_INLINE V name##_all(__attribute__((unused)) V a, V b) { return vector; }                   \
    static void name(const dg_batch *work) {                                                      \
        if (keeps_runs && has_runs(work)) {                                                       \
            for (int64_t k = 0; k < work->count;) {                                               \
                const int64_t at = work->offsets[k];                                              \
                T a = ((T *)work->table)[at];                                                     \
                for (; k < work->count && work->offsets[k] == at; k++)                            \
                    a = name##_one(a, ((T *)work->values)[k * work->step]);                       \
                ((T *)work->table)[at] = a;                                                       \
            }                                                                                     \
            return;                                                                               \
        }                                                                                         \
        const int rest = (int)(work->width % LANES(T) * (sizeof(T) / 4));                         \
        EACH_PAIR(T, *to = name##_one(*to, *from),                                                \
            V a, b = *from - (V){0};                                                              \
            for (int64_t n = width / LANES(T); n; n--, to += LANES(T), from += step * LANES(T)) { \
                memcpy(&a, to, sizeof a);                                                         \
                if (step) memcpy(&b, from, sizeof b);                                             \
                a = name##_all(a, b);                                                             \
                memcpy(to, &a, sizeof a);                                                         \
            }                                                                                     \
            if (!rest) continue;                                                                  \
            if (step) b = (V)v_load_words(from, rest, (vi32){0});                                 \
            v_store_words(to, (vi32)name##_all((V)v_load_words(to, rest, (vi32){0}), b), rest))   \
    }

#define COPIERS(bits)                                                                          \
    VECTOR_MOVER(put_##bits, uint##bits##_t, vu##bits, false, b, b)                            \
    static void take_##bits(const dg_batch *work) {                                            \
        const int rest = (int)(work->width % LANES(int##bits##_t) * (bits / 32));              \
        EACH_PAIR(int##bits##_t, *from = *to,                                                  \
            /* A masked move is slower. */                                                     \
            if (width * bits == 256) { memcpy(from, to, 32); continue; }                       \
            if (width * bits == 128) { memcpy(from, to, 16); continue; }                       \
            for (int64_t n = width / LANES(*to); n; n--, to += LANES(*to), from += LANES(*to)) \
                v_store(from, v_load(to));                                                     \
            if (rest) v_store_words(from, v_load_words(to, rest, (vi32){0}), rest))            \
    }
COPIERS(32)
COPIERS(64)

/* Unsigned, so that it wraps. */
VECTOR_MOVER(add_64, uint64_t, vu64, true, a + b, a + b)

/* A NaN wins either extreme. */
#define FLOAT_MOVERS(S, T)                                                                           \
    VECTOR_MOVER(add_##S, T, v##S, true, a + b, a + b)                                               \
    VECTOR_MOVER(min_##S, T, v##S, false, (a = b < a ? b : a, __builtin_expect(b != b, 0) ? b : a),  \
                 v_select(b != b, b, v_min_or_second(b, a)))                                         \
    VECTOR_MOVER(max_##S, T, v##S, false, (a = b > a ? b : a, __builtin_expect(b != b, 0) ? b : a),  \
                 v_select(b != b, b, v_max_or_second(b, a)))
FLOAT_MOVERS(f32, float)
FLOAT_MOVERS(f64, double)

static __attribute__((noinline)) dg_status walk(const dg_array *table, const dg_array *index,
                                                const dg_array *values, int64_t axis,
                                                bool names_rows, dg_move move) {
    static const dg_mover movers[DG_DTYPE_COUNT][DG_MOVE_COUNT] = {
        [DG_INT32] = {take_32, put_32},
        [DG_INT64] = {take_64, put_64, add_64},
        [DG_FLOAT32] = {take_32, put_32, add_f32, [DG_MIN] = min_f32, max_f32},
        [DG_FLOAT64] = {take_64, put_64, add_f64, [DG_MIN] = min_f64, max_f64},
        [DG_COMPLEX64] = {take_64, put_64},
    };
    const dg_mover mover = movers[table->dtype][move] ?: dg_rare_mover(move, table->dtype);
    const dg_access access = move == DG_TAKE ? DG_READS : mover == add_64 ? DG_ADDS_INT64 : DG_WRITES;
    return dg_run_walk(&(dg_walk){table, index, values, (int)axis, names_rows, access, locate, mover});
}

static dg_status take_rows(const dg_array *out, const dg_array *x, const dg_array *index, int64_t axis) {
    if (!out->numel) return dg_check_indices(index, -x->shape[axis], x->shape[axis]);
    /* Scattered rows that are each taken several times are gathered once. */
    dg_array dense;
    if (!x->contiguous && x->numel <= NEAR_BYTES / dg_itemsize(x->dtype) && out->numel >= 4 * x->numel) {
        dense = *x;
        dg_make_contiguous(&dense);
        if (!(dense.data = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(x->numel * dg_itemsize(x->dtype)))))
            return DG_OUT_OF_MEMORY;
        dg_copy(&dense, x);
        x = &dense;
    }
    return walk(x, index, out, axis, true, DG_TAKE);
}

static dg_status take(const dg_arg *args) {
    return take_rows(args[0].array, args[1].array, args[2].array, args[3].integer);
}

static dg_status embedding(const dg_arg *args) {
    const dg_array *out = args[0].array, *weight = args[1].array, *ids = args[2].array;
    const int64_t padding = args[3].integer, bytes = weight->shape[1] * dg_itemsize(out->dtype);
    /* take_rows checks the upper end, but would count a negative id from there. */
    int64_t signs = out->numel && ids->dtype == DG_INT64 ? 0 : -1;
    for (int64_t i = 0, count = signs ? 0 : ids->numel; i < count; i++)
        signs |= ((const int64_t *)ids->data)[i];
    dg_status status = signs < 0 ? dg_check_indices(ids, 0, weight->shape[0]) : DG_SUCCESS;
    if (!status.code) status = take_rows(out, weight, ids, 0);
    if (status.code || padding < 0 || !out->numel) return status;
    for (int64_t i = 0; i < ids->numel; i++)
        if (index_at(indices_of(ids), i) == padding) memset(out->data + i * bytes, 0, (size_t)bytes);
    return DG_SUCCESS;
}

static dg_status take_along(const dg_arg *args) {
    return walk(args[1].array, args[2].array, args[0].array, args[3].integer, false, DG_TAKE);
}

/* The arguments are out, x, index, values and axis. In place, a bad index must be found before any write. */
static __attribute__((noinline)) dg_status update(const dg_arg *args, bool names_rows, dg_move move) {
    const dg_array *out = args[0].array, *index = args[2].array, *values = args[3].array;
    const int64_t axis = args[4].integer;
    if (values->numel ? out->data == args[1].array->data : names_rows) {
        dg_status status = dg_check_indices(index, -out->shape[axis], out->shape[axis]);
        if (status.code) return status;
    }
    return walk(out, index, values, axis, names_rows, move);
}

static dg_status index_put(const dg_arg *args) { return update(args, true, DG_PUT); }
static dg_status index_add(const dg_arg *args) { return update(args, true, DG_ADD); }
static dg_status put_along(const dg_arg *args) { return update(args, false, DG_PUT); }
static dg_status add_along(const dg_arg *args) { return update(args, false, DG_ADD); }
static dg_status multiply_along(const dg_arg *args) { return update(args, false, DG_MULTIPLY); }

/* Without the old elements, any one of a place's values is a start that changes no extreme. */
static dg_status extreme_along(const dg_arg *args) {
    dg_status status = args[6].integer ? DG_SUCCESS : put_along(args);
    return status.code ? status : update(args, false, args[5].integer ? DG_MAX : DG_MIN);
}

#define COMBINED_DTYPES (DG_BIT(DG_INT32) | DG_BIT(DG_INT64) | DG_WIDE_FLOATS)
DG_KERNEL("take", "ttti", DG_ALL_DTYPES, take)
DG_KERNEL("embedding", "ttci_", DG_HALVES | DG_WIDE_FLOATS, embedding)
DG_KERNEL("take_along", "ttti", DG_ALL_DTYPES, take_along)
DG_KERNEL("index_put", "tttti", DG_ALL_DTYPES, index_put)
DG_KERNEL("index_add", "tttti", DG_ALL_DTYPES & ~DG_HALVES, index_add)
DG_KERNEL("put_along", "tttti", DG_ALL_DTYPES, put_along)
DG_KERNEL("add_along", "tttti", DG_ALL_DTYPES & ~DG_HALVES, add_along)
DG_KERNEL("multiply_along", "tttti", COMBINED_DTYPES, multiply_along)
DG_KERNEL("extreme_along", "ttttiii", COMBINED_DTYPES, extreme_along)
