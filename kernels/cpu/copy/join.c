/* concat and split. The whole is a matrix whose rows hold the axes from `axis` on, and each piece is a band
 * of its columns. It is walked in blocks, so that narrow pieces meet in the cache, and small ones still use
 * the threads. */
#include "elementwise/map.h"
#include "elementwise/patch.h"
#include "runtime/pool.h"

enum { BLOCK = 1 << 13, THREADED = 12 * BLOCK, FEW_PIECES = 64, NARROW = 256, BUFFER_BYTES = 1 << 14 };

typedef struct {
    dg_patch patch; /* with no data, if it has been copied already */
    int64_t end;    /* the column of the whole at which the next piece starts */
} band;

typedef struct {
    dg_patch whole;
    const band *bands;
    int64_t count, rows, columns;
    int64_t height, width, across; /* of a block, and how many lie side by side */
    int splits, has_only_columns;
} join_job;

/* Whether the elements of the axes [first, end) lie evenly spaced, and if so how many bytes apart. */
static int even_step(const dg_array *array, int first, int end, int64_t *step) {
    int64_t stride = 1, count = 1;
    for (int axis = end - 1; axis >= first; axis--) {
        if (count == 1) stride = array->shape[axis] == 1 ? 1 : array->strides[axis];
        else if (array->shape[axis] != 1 && array->strides[axis] != stride * count) return 0;
        count *= array->shape[axis];
    }
    *step = stride * dg_itemsize(array->dtype);
    return 1;
}

/* It has no data unless the array is a matrix that is best read along its rows. */
static dg_patch as_matrix(const dg_array *array, int axis) {
    dg_patch patch = {.dtype = array->dtype};
    if (even_step(array, 0, axis, &patch.row_step) &&
        even_step(array, axis, array->rank, &patch.column_step) &&
        (patch.column_step == 0 || patch.column_step == dg_itemsize(array->dtype)))
        patch.data = array->data;
    return patch;
}

static inline void move(const join_job *job, dg_patch whole, dg_patch piece, int64_t rows, int64_t columns) {
    if (job->splits) dg_copy_patch(piece, whole, rows, columns);
    else dg_copy_patch(whole, piece, rows, columns);
}

/* Single columns are the rows of a buffer, which vectors can transpose. */
static void move_columns(const join_job *job, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    _Alignas(64) char buffer[BUFFER_BYTES];
    const int size = dg_itemsize(job->whole.dtype);
    const dg_patch held = {buffer, size, rows * size, job->whole.dtype};
    if (job->splits) dg_copy_patch(held, dg_patch_from(job->whole, row, column), rows, columns);
    for (int64_t i = 0; i < columns; i++)
        move(job, dg_patch_from(held, 0, i), dg_patch_from(job->bands[column + i].patch, row, 0), rows, 1);
    if (!job->splits) dg_copy_patch(dg_patch_from(job->whole, row, column), held, rows, columns);
}

static void move_bands(const join_job *job, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    int64_t index = 0;
    for (int64_t last = column ? job->count - 1 : 0; index < last;) {
        const int64_t middle = (index + last) / 2;
        if (job->bands[middle].end > column) last = middle;
        else index = middle + 1;
    }
    for (const int64_t end = column + columns; column < end; index++) {
        const band *piece = &job->bands[index];
        const int64_t start = index ? piece[-1].end : 0, stop = least(piece->end, end);
        if (piece->patch.data)
            move(job, dg_patch_from(job->whole, row, column),
                 dg_patch_from(piece->patch, row, column - start),
                 rows, stop - column);
        column = stop;
    }
}

static void move_blocks(void *context, int64_t begin, int64_t end) {
    const join_job *job = context;
    for (int64_t block = begin; block < end; block++) {
        const int64_t row = block / job->across * job->height, column = block % job->across * job->width;
        (job->has_only_columns ? move_columns : move_bands)(
            job, row, column, least(job->height, job->rows - row), least(job->width, job->columns - column));
    }
}

static dg_status join(const dg_array *whole, const dg_arg *pieces, int64_t axis, int splits) {
    if (whole->numel == 0) return DG_SUCCESS;
    if (axis < 0) axis += whole->rank;
    const int64_t count = pieces->count;
    band few[FEW_PIECES];
    band *bands = count <= FEW_PIECES ? few : dg_scratch(DG_SCRATCH_KERNEL, (size_t)count * sizeof(band));
    if (!bands) return DG_OUT_OF_MEMORY;
    join_job job = {as_matrix(whole, (int)axis), bands, count, .rows = 1, .splits = splits};
    int64_t inner = 1, start = 0;
    for (int i = 0; i < whole->rank; i++)
        if (i != axis) *(i < axis ? &job.rows : &inner) *= whole->shape[i];
    job.columns = whole->shape[axis] * inner;
    job.has_only_columns = job.rows >= 16;
    int64_t left = 0;
    for (int64_t i = 0; i < count; start += pieces->arrays[i++]->shape[axis]) {
        const dg_array *piece = pieces->arrays[i];
        bands[i] = (band){as_matrix(piece, (int)axis), (start + piece->shape[axis]) * inner};
        if (!job.whole.data || piece->numel == 0) bands[i].patch.data = NULL;
        job.has_only_columns &= bands[i].patch.data && piece->numel == job.rows;
        if (bands[i].patch.data) {
            left += piece->numel;
        } else if (piece->numel) {
            dg_array part = *whole;
            part.data += start * whole->strides[axis] * dg_itemsize(whole->dtype);
            part.shape[axis] = piece->shape[axis];
            dg_update_layout(&part);
            dg_copy(splits ? piece : &part, splits ? &part : piece);
        }
    }
    if (job.has_only_columns) {
        job.width = even_part(job.columns, 16);
        job.height = BUFFER_BYTES / (job.width * dg_itemsize(whole->dtype)) & -64;
    } else if (left <= BLOCK) {
        move_bands(&job, 0, 0, job.rows, job.columns);
        return DG_SUCCESS;
    } else {
        job.width = even_part(job.columns, BLOCK / (job.columns < NARROW * count ? least(job.rows, 16) : 1));
        job.height = BLOCK / job.width;
    }
    job.across = divide_up(job.columns, job.width);
    const int64_t blocks = divide_up(job.rows, job.height) * job.across;
    dg_parallel_for(blocks, left < THREADED ? blocks : 2, move_blocks, &job);
    return DG_SUCCESS;
}

static dg_status concat(const dg_arg *args) { return join(args[0].array, &args[1], args[2].integer, 0); }
DG_KERNEL("concat", "t*i", DG_ALL_DTYPES, concat)

static dg_status split(const dg_arg *args) { return join(args[1].array, &args[0], args[3].integer, 1); }
DG_KERNEL("split", "*t_i", DG_ALL_DTYPES, split)
