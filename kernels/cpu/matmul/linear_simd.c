/* activation(x @ weight + bias + residual) in float32, on a weight that was packed once.
 *
 * The weight is cut into blocks of rows, which dg_gemm_pack lays out one after the other. */
#include "matmul/gemm_panels.h"
#include "runtime/machine.h"
#include "simd/rows.h"
#include "simd/simd.h"

#define T float

enum {
    TILE_WIDTH = GEMM_TILE_BYTES / sizeof(T),
    WIDE_TILE = 8 * LANES(T), /* the columns that one or two rows take at a time */
    MOST_BAND_ROWS = 256,
    THREAD_WORK = 1 << 14,    /* vector multiply-adds that repay a thread */
};

static inline int64_t packed_bytes(int64_t depth, int64_t columns) {
    return dg_gemm_packed_bytes(DG_FLOAT32, depth, columns);
}

static inline int64_t all_packed_bytes(int64_t k, int64_t depth, int64_t columns) {
    return k / depth * packed_bytes(depth, columns) + (k % depth ? packed_bytes(k % depth, columns) : 0);
}

/* A stack of matrices, each in blocks of `depth` rows. */
static dg_status pack_matrices(const dg_arg *args) {
    const dg_array *out = args[0].array, *weight = args[1].array;
    const int64_t depth = args[2].integer, k = weight->shape[1], n = weight->shape[2];
    const int64_t *strides = weight->strides;
    if (weight->shape[0] * all_packed_bytes(k, depth, n) > out->numel)
        return DG_VALUE_ERROR("the packed weight does not fit.");
    char *packed = out->data;
    for (int64_t matrix = 0; matrix < weight->shape[0]; matrix++)
        for (int64_t top = 0; top < k; top += depth) {
            const int64_t rows = least(depth, k - top);
            T *first = (T *)weight->data + matrix * strides[0] + top * strides[1];
            dg_gemm_pack(DG_FLOAT32, packed, (dg_matrix){(char *)first, strides[1], strides[2]}, rows, n);
            packed += packed_bytes(rows, n);
        }
    return DG_SUCCESS;
}

typedef struct {
    T *out, *x, *bias;
    const T *residual;
    const char *packed;
    const dg_activation *activation;
    int64_t m, n, k, depth;
    int64_t bands, band; /* of rows */
    int64_t units, unit; /* of columns, in which threads share a band */
} linear;

static void run_block(const linear *job, int64_t top, int64_t first, int64_t end) {
    const int64_t n = job->n, at = top * n + first;
    dg_panels product = {
        .m = least(job->band, job->m - top), .n = end - first, .a_row = job->k, .c = job->out + at,
        .c_row = n, .addend = job->bias ? job->bias + first : NULL};
    const char *packed = job->packed;
    for (int64_t done = 0; done < job->k; done += product.k) {
        product.k = least(job->depth, job->k - done);
        product.a = job->x + top * job->k + done;
        product.packed = packed + packed_bytes(product.k, first);
        packed += packed_bytes(product.k, n);
        product.next = packed + packed_bytes(product.k, first);
        if (done + product.k == job->k) {
            product.next = job->packed + packed_bytes(job->depth, end % n);
            product.residual = job->residual ? job->residual + at : NULL;
            product.activation = job->activation;
        }
        dg_gemm_run_panels(&product);
        product.addend = product.c;
        product.addend_row = n;
    }
}

/* Units are numbered by band, then column. So threads split the columns of a single band, and each keeps its
 * part of the weight in its own cache; of many bands, each keeps its own rows from layer to layer. */
static void run_units(void *context, int64_t begin, int64_t end) {
    const linear *job = context;
    while (begin < end) {
        const int64_t top = begin / job->units * job->band, unit = begin % job->units;
        const int64_t count = least(end - begin, job->units - unit);
        run_block(job, top, unit * job->unit, least((unit + count) * job->unit, job->n));
        begin += count;
    }
}

static void run_linear(linear *job) {
    const int64_t threads = dg_num_threads(), strips = part_count(job->m, GEMM_TILE_ROWS);
    /* A band of x stays in the level 2 cache while the weight passes. */
    const int64_t fitting = dg_cache_bytes(2) / 2 / (job->depth * (int64_t)sizeof(T));
    int64_t bands = part_count(job->m, most(least(fitting, MOST_BAND_ROWS), GEMM_TILE_ROWS));
    if (job->m > job->n) bands = part_count(bands, threads) * threads;
    job->band = part_count(strips, bands) * GEMM_TILE_ROWS;
    job->bands = part_count(job->m, job->band);
    job->unit = job->m <= 2 ? WIDE_TILE : TILE_WIDTH;
    job->units = part_count(job->n, job->unit);
    /* With few rows, the time goes into reading the weight. */
    const int64_t work = (least(job->m, job->band) + 3) * (job->unit / LANES(T)) * (job->k + 8);
    const int64_t count = job->bands * job->units, grain = part_count(THREAD_WORK, work);
    if (count < 2 * grain) run_units(job, 0, count);
    else dg_parallel_for(count, grain, run_units, job);
}

enum { OUT, X, PACKED, BIAS, RESIDUAL, COLUMNS, DEPTH, ACTIVATION };

/* Where one of the product and the residual broadcasts, they are added in a second pass. */
static dg_status run_and_broadcast(linear *job, const dg_arg *args) {
    const dg_array *out = args[OUT].array;
    const dg_activation *activation = job->activation;
    dg_array product = *args[X].array;
    product.shape[product.rank - 1] = job->n;
    dg_make_contiguous(&product);
    product.data = dg_scratch(DG_SCRATCH_KERNEL, (size_t)product.numel * sizeof(T));
    if (!product.data) return DG_OUT_OF_MEMORY;
    job->out = (T *)product.data;
    job->residual = NULL;
    job->activation = NULL;
    run_linear(job);
    dg_map(dg_find_map("add"), DG_FLOAT32, out, (const dg_array *[]){&product, args[RESIDUAL].array});
    dg_finish_row((T *)out->data, NULL, activation, out->numel);
    return DG_SUCCESS;
}

static inline int is_float32(const dg_array *array) { return !array || array->dtype == DG_FLOAT32; }

static dg_status packed_linear(const dg_arg *args) {
    const dg_array *out = args[OUT].array, *x = args[X].array, *packed = args[PACKED].array;
    const dg_array *bias = args[BIAS].array, *residual = args[RESIDUAL].array;
    linear job = {
        .out = (T *)out->data, .x = (T *)x->data, .packed = packed->data, .bias = data_or_null(args[BIAS]),
        .residual = data_or_null(args[RESIDUAL]), .n = args[COLUMNS].integer, .depth = args[DEPTH].integer,
        .k = x->rank ? x->shape[x->rank - 1] : 0,
        .activation = (const dg_activation *)(uintptr_t)args[ACTIVATION].integer};
    if (job.n < 1 || job.k < 1 || job.depth < 1 || job.depth > job.k || job.n > packed->numel / job.k ||
        all_packed_bytes(job.k, job.depth, job.n) > packed->numel)
        return DG_VALUE_ERROR("x does not match the packed weight.");
    if (!is_float32(bias) || !is_float32(residual) || (bias && bias->numel != job.n))
        return DG_VALUE_ERROR("bias must have a value for each column, and all must be float32.");
    if (!out->numel) return DG_SUCCESS;
    job.m = x->numel / job.k;
    if (residual && (residual->numel != out->numel || job.m * job.n != out->numel))
        return run_and_broadcast(&job, args);
    run_linear(&job);
    return DG_SUCCESS;
}

DG_KERNEL("pack_matrices", "tti", DG_BIT(DG_FLOAT32), pack_matrices)
DG_KERNEL("packed_linear", "tcccciii", DG_BIT(DG_FLOAT32), packed_linear)
