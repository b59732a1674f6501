/* The product of a sparse matrix and a dense one, and a dense product at chosen places only. */
#include "index/index.h"
#include "runtime/pool.h"
#include "simd/simd.h"

enum { TASK_WORK = 1 << 17, ENTRY_WORK = 8, AHEAD = 8, BATCH = 512, STRETCHES = 6, CACHED_BYTES = 512 << 10 };

typedef struct {
    void *out;
    const void *first, *second; /* values and dense, or x and y */
    const int64_t *rows, *columns;
    int64_t count, height, depth, heads, width;
    bool faulty, unsorted;
    bool far; /* the rows that are read out of order are worth prefetching */
} sparse_job;

static void check_task(void *context, int64_t begin, int64_t end) {
    sparse_job *job = context;
    const int64_t *rows = job->rows, *columns = job->columns, height = job->height, depth = job->depth;
    uint64_t faults = index_violation(rows[0], 0, height) | index_violation(columns[0], 0, depth);
    uint64_t descents = 0;
    for (int64_t e = most(begin, 1); e < end; e++) {
        faults |= index_violation(rows[e], 0, height) | index_violation(columns[e], 0, depth);
        descents |= (uint64_t)rows[e] - (uint64_t)rows[e - 1];
    }
    if (faults >> 63) __atomic_store_n(&job->faulty, true, __ATOMIC_RELAXED);
    if (descents >> 63) __atomic_store_n(&job->unsorted, true, __ATOMIC_RELAXED);
}

/* Checks every entry, and finds whether the rows ascend. `matrix` is the operand that the rows index. */
static dg_status prepare(sparse_job *job, const dg_arg *args, const dg_array *matrix) {
    const dg_array *second = args[2].array, *rows = args[3].array, *columns = args[4].array;
    *job = (sparse_job){
        .out = args[0].array->data, .first = args[1].array->data, .second = second->data,
        .rows = (const int64_t *)rows->data, .columns = (const int64_t *)columns->data, .count = rows->numel,
        .height = matrix->shape[0], .depth = second->shape[0], .heads = 1,
        .width = second->shape[second->rank - 1],
        .far = second->numel * dg_itemsize(second->dtype) > CACHED_BYTES};
    for (int axis = 1; axis < second->rank - 1; axis++) job->heads *= second->shape[axis];
    if (job->count) dg_parallel_for(job->count, TASK_WORK / 2, check_task, job);
    if (!job->faulty) return DG_SUCCESS;
    dg_status status = dg_check_indices(rows, 0, job->height);
    return status.code ? status : dg_check_indices(columns, 0, job->depth);
}

static int64_t first_entry(const sparse_job *job, int64_t row) {
    int64_t low = 0, high = job->count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (job->rows[middle] < row) low = middle + 1;
        else high = middle;
    }
    return low;
}

/* Cuts the entries of some rows about evenly, between rows. Returns the length of the shortest stretch. */
static int64_t cut_stretches(const sparse_job *job, int64_t *starts, int64_t row, int64_t last) {
    const int64_t first = starts[0] = first_entry(job, row), end = first_entry(job, last);
    int64_t shortest = end - first;
    for (int k = 1; k <= STRETCHES; k++) {
        int64_t e = most(first + (end - first) * k / STRETCHES, starts[k - 1]);
        while (first < e && e < end && job->rows[e] == job->rows[e - 1]) e++;
        starts[k] = e, shortest = least(shortest, e - starts[k - 1]);
    }
    return shortest;
}

#define ADD_ENTRY(e) out[rows[e]] = s_fma(values[e], dense[columns[e]], out[rows[e]])

/* All ways to a product add a row's terms in the order of the entries, so they give the same bits. */
#define SPARSE_KERNELS(T)                                                                                    \
    /* `vectors` vectors of one output row, of which the last has `lanes` lanes, kept in registers. */       \
    DG_INLINE void strip_##T(const sparse_job *job, T *out, const T *values, const T *dense, int64_t e,      \
                             int64_t end, const int vectors, int64_t lanes) {                                \
        const int64_t *columns = job->columns, heads = job->heads, step = heads * job->width;                \
        const int64_t prefetch_end = job->far ? job->count - AHEAD : 0;                                      \
        VEC(T) sums[8];                                                                                      \
        for (int i = 0; i < vectors; i++) sums[i] = v_splat(T, 0);                                           \
        for (; e < end; e++) {                                                                               \
            const T *row = dense + columns[e] * step;                                                        \
            VEC(T) value = v_splat(T, values[e * heads]);                                                    \
            if (e < prefetch_end)                                                                            \
                for (int at = 0; at < vectors * VEC_BYTES; at += CACHE_LINE)                                 \
                    __builtin_prefetch((const char *)(dense + columns[e + AHEAD] * step) + at);              \
            for (int i = 0; i < vectors; i++)                                                                \
                sums[i] = v_fma(                                                                             \
                    value, lanes == LANES(T) ? v_load(row + i * LANES(T)) : v_load_partial(row, lanes, 0),   \
                    sums[i]);                                                                                \
        }                                                                                                    \
        if (lanes < LANES(T)) v_store_partial(out, sums[0], lanes);                                          \
        else                                                                                                 \
            for (int i = 0; i < vectors; i++) v_store(out + i * LANES(T), sums[i]);                          \
    }                                                                                                        \
                                                                                                             \
    /* Times a vector. Stretches of whole rows advance together, since a row's sum is one chain. */          \
    static void vector_task_##T(void *context, int64_t row, int64_t last) {                                  \
        const sparse_job job = *(const sparse_job *)context;                                                 \
        const T *values = job.first, *dense = job.second;                                                    \
        const int64_t *rows = job.rows, *columns = job.columns;                                              \
        T *out = job.out;                                                                                    \
        int64_t starts[STRETCHES + 1], common = cut_stretches(&job, starts, row, last);                      \
        memset(out + row, 0, (size_t)(last - row) * sizeof(T));                                              \
        for (int64_t i = 0; i < common; i++)                                                                 \
            for (int k = 0; k < STRETCHES; k++) ADD_ENTRY(starts[k] + i);                                    \
        for (int k = 0; k < STRETCHES; k++)                                                                  \
            for (int64_t e = starts[k] + common; e < starts[k + 1]; e++) ADD_ENTRY(e);                       \
    }                                                                                                        \
                                                                                                             \
    static void sorted_task_##T(void *context, int64_t row, int64_t last) {                                  \
        const sparse_job job = *(const sparse_job *)context;                                                 \
        const int64_t width = job.width, lanes = LANES(T);                                                   \
        const T *first = job.first, *second = job.second;                                                    \
        T *out = (T *)job.out + row * job.heads * width;                                                     \
        for (int64_t e = first_entry(&job, row), end = e; row < last; row++, e = end) {                      \
            while (end < job.count && job.rows[end] == row) end++;                                           \
            for (int64_t head = 0; head < job.heads; head++, out += width) {                                 \
                const T *values = first + head, *dense = second + head * width;                              \
                int64_t at = 0;                                                                              \
                for (; at + 8 * lanes <= width; at += 8 * lanes)                                             \
                    strip_##T(&job, out + at, values, dense + at, e, end, 8, lanes);                         \
                for (; at + 4 * lanes <= width; at += 4 * lanes)                                             \
                    strip_##T(&job, out + at, values, dense + at, e, end, 4, lanes);                         \
                for (; at + 2 * lanes <= width; at += 2 * lanes)                                             \
                    strip_##T(&job, out + at, values, dense + at, e, end, 2, lanes);                         \
                for (; at + lanes <= width; at += lanes)                                                     \
                    strip_##T(&job, out + at, values, dense + at, e, end, 1, lanes);                         \
                if (at < width) strip_##T(&job, out + at, values, dense + at, e, end, 1, width - at);        \
            }                                                                                                \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    DG_INLINE void add_scaled_##T(T *out, T value, const T *row, int64_t width) {                            \
        int64_t at = 0;                                                                                      \
        for (; at + LANES(T) <= width; at += LANES(T))                                                       \
            v_store(out + at, v_fma(v_splat(T, value), v_load(row + at), v_load(out + at)));                 \
        int64_t rest = width - at;                                                                           \
        if (rest == 1) out[at] = s_fma(value, row[at], out[at]);                                             \
        else if (rest) {                                                                                     \
            VEC(T) before = v_load_partial(out + at, rest, 0), term = v_load_partial(row + at, rest, 0);     \
            v_store_partial(out + at, v_fma(v_splat(T, value), term, before), rest);                         \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    /* Each task picks the entries of its own rows out of all of them, which is cheaper than a sort. */      \
    static void unsorted_task_##T(void *context, int64_t row, int64_t last) {                                \
        const sparse_job job = *(const sparse_job *)context;                                                 \
        const int64_t step = job.heads * job.width, bytes = step * (int64_t)sizeof(T);                       \
        const T *values = job.first, *dense = job.second;                                                    \
        T *out = job.out;                                                                                    \
        memset(out + row * step, 0, (size_t)((last - row) * bytes));                                         \
        for (int64_t start = 0, own[BATCH]; start < job.count; start += BATCH) {                             \
            int64_t found = 0;                                                                               \
            for (int64_t e = start; e < least(start + BATCH, job.count); e++) {                              \
                own[found] = e;                                                                              \
                found += (uint64_t)(job.rows[e] - row) < (uint64_t)(last - row);                             \
            }                                                                                                \
            for (int64_t i = 0; i < found; i++) {                                                            \
                if (job.far && i + AHEAD < found) {                                                          \
                    prefetch_row((const char *)(out + job.rows[own[i + AHEAD]] * step), bytes);              \
                    prefetch_row((const char *)(dense + job.columns[own[i + AHEAD]] * step), bytes);         \
                }                                                                                            \
                int64_t e = own[i], to = job.rows[e] * step, from = job.columns[e] * step;                   \
                for (int64_t head = 0; head < job.heads; head++, to += job.width, from += job.width)         \
                    add_scaled_##T(out + to, values[e * job.heads + head], dense + from, job.width);         \
            }                                                                                                \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    static void sampled_task_##T(void *context, int64_t e, int64_t end) {                                    \
        const sparse_job job = *(const sparse_job *)context;                                                 \
        const int64_t width = job.width, step = job.heads * width;                                           \
        for (T *out = (T *)job.out + e * job.heads; e < end; e++) {                                          \
            const T *x = (const T *)job.first + job.rows[e] * step;                                          \
            const T *y = (const T *)job.second + job.columns[e] * step;                                      \
            if (job.far && e + AHEAD < end)                                                                  \
                prefetch_row((const char *)((const T *)job.second + job.columns[e + AHEAD] * step),          \
                             step * (int64_t)sizeof(T));                                                     \
            for (int64_t head = 0; head < job.heads; head++, x += width, y += width) {                       \
                VEC(T) even = v_splat(T, 0), odd = even;                                                     \
                int64_t at = 0;                                                                              \
                for (; at + 2 * LANES(T) <= width; at += 2 * LANES(T)) {                                     \
                    even = v_fma(v_load(x + at), v_load(y + at), even);                                      \
                    odd = v_fma(v_load(x + at + LANES(T)), v_load(y + at + LANES(T)), odd);                  \
                }                                                                                            \
                for (; at < width; at += LANES(T)) {                                                         \
                    int64_t lanes = least(width - at, LANES(T));                                             \
                    even = v_fma(v_load_partial(x + at, lanes, 0), v_load_partial(y + at, lanes, 0), even);  \
                }                                                                                            \
                *out++ = v_reduce_sum(even + odd);                                                           \
            }                                                                                                \
        }                                                                                                    \
    }

SPARSE_KERNELS(float)
SPARSE_KERNELS(double)

static dg_status sparse_matmul(const dg_arg *args) {
    sparse_job job;
    bool wide = args[0].array->dtype == DG_FLOAT64;
    dg_status status = prepare(&job, args, args[0].array);
    if (status.code || !args[0].array->numel) return status;
    double work = (double)(job.count + job.height) * (double)(job.heads * job.width + ENTRY_WORK);
    int64_t grain = work <= TASK_WORK ? job.height : 1 + (int64_t)((double)job.height * TASK_WORK / work);
    if (!job.unsorted && job.heads * job.width == 1)
        dg_parallel_for(job.height, grain, wide ? vector_task_double : vector_task_float, &job);
    else if (!job.unsorted)
        dg_parallel_for(job.height, grain, wide ? sorted_task_double : sorted_task_float, &job);
    else
        dg_parallel_for(job.height, most(grain, divide_up(job.height, dg_num_threads())),
                        wide ? unsorted_task_double : unsorted_task_float, &job);
    return DG_SUCCESS;
}

static dg_status sampled_matmul(const dg_arg *args) {
    sparse_job job;
    dg_status status = prepare(&job, args, args[1].array);
    if (status.code || !args[0].array->numel) return status;
    dg_parallel_for(job.count, 1 + TASK_WORK / (job.heads * job.width + ENTRY_WORK),
                    args[0].array->dtype == DG_FLOAT64 ? sampled_task_double : sampled_task_float, &job);
    return DG_SUCCESS;
}

DG_KERNEL("sparse_matmul", "tcccc_", DG_WIDE_FLOATS, sparse_matmul)
DG_KERNEL("sampled_matmul", "tcccc", DG_WIDE_FLOATS, sampled_matmul)
