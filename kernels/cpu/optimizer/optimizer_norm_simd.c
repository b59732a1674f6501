/* Training only.
 * The 2-norm of a list of tensors, for gradient clipping. Squares are summed in double, where those of
 * float32 numbers can neither overflow nor vanish. */
#include "optimizer/optimizer_halves.h"
#include "runtime/pool.h"
#include "simd/simd.h"

#define CHUNK 8192 /* elements with a partial sum of their own, wherever the threads divide the work */
#define GRAIN_CHUNKS 16
#define ACCUMULATORS 4
#define STRIDE (ACCUMULATORS * LANES(double))

typedef float narrow_floats __attribute__((vector_size(VEC_BYTES / 2), aligned(4)));

typedef struct {
    const char *data;
    int64_t count;
    double sum;
} chunk;

typedef struct {
    chunk *chunks;
    int dtype;
} work;

static double sum_squares(const float *x, int64_t count) {
    vf64 sums[ACCUMULATORS] = {{0}};
    int64_t i = 0;
    for (; i + STRIDE <= count; i += STRIDE)
        for (int k = 0; k < ACCUMULATORS; k++) {
            vf64 wide = __builtin_convertvector(*(const narrow_floats *)(x + i + k * LANES(double)), vf64);
            sums[k] = v_fma(wide, wide, sums[k]);
        }
    double sum = v_reduce_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < count; i++) sum += (double)x[i] * x[i];
    return sum;
}

static void sum_chunks(void *context, int64_t begin, int64_t end) {
    const work *work = context;
    _Alignas(64) float wide[CHUNK];
    for (chunk *chunk = work->chunks + begin; chunk < work->chunks + end; chunk++) {
        if (work->dtype != DG_FLOAT32) widen(wide, (const uint16_t *)chunk->data, work->dtype, chunk->count);
        chunk->sum = sum_squares(work->dtype == DG_FLOAT32 ? (const float *)chunk->data : wide, chunk->count);
    }
}

static dg_status l2_norm(const dg_arg *args) {
    const dg_array *const *tensors = args[0].arrays;
    const dg_array *out = args[1].array;
    int agree = args[0].count > 0 && out && out->rank == 0;
    for (int64_t i = 0; agree && i < args[0].count; i++)
        agree = tensors[i] && tensors[i]->dtype == tensors[0]->dtype;
    if (!agree) return DG_VALUE_ERROR("tensors must have one dtype, and out must be 0-d");
    if (out->dtype != DG_FLOAT32)
        return DG_VALUE_ERROR("out must be float32, or float64 for float64 tensors");

    int64_t count = 0;
    for (int64_t i = 0; i < args[0].count; i++) count += (tensors[i]->numel + CHUNK - 1) / CHUNK;
    work work = {dg_scratch(DG_SCRATCH_KERNEL, (count + 1) * sizeof(chunk)), tensors[0]->dtype};
    if (!work.chunks) return DG_OUT_OF_MEMORY;
    chunk *next = work.chunks;
    int64_t elements = 0;
    for (int64_t i = 0; i < args[0].count; i++) {
        for (int64_t start = 0; start < tensors[i]->numel; start += CHUNK) {
            int64_t left = tensors[i]->numel - start;
            const char *data = tensors[i]->data + start * dg_itemsize(work.dtype);
            *next++ = (chunk){data, left < CHUNK ? left : CHUNK, 0};
        }
        elements += tensors[i]->numel;
    }
    if (elements < GRAIN_CHUNKS * CHUNK) sum_chunks(&work, 0, count);
    else dg_parallel_for(count, GRAIN_CHUNKS, sum_chunks, &work);
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += work.chunks[i].sum;
    *(float *)out->data = (float)sqrt(sum);
    return DG_SUCCESS;
}

DG_KERNEL("l2_norm", "Cw", DG_HALVES | DG_BIT(DG_FLOAT32), l2_norm)
