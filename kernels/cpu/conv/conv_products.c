/* The convolutions that the matrix product does better than conv.c, with its vectors across positions. Their
 * source and result are contiguous. */
#include "conv/conv_products.h"

enum {
    FEWEST_MATMUL_TILES = 8,
    FEWEST_BOX_POSITIONS = 96,
    MOST_BOX_POSITIONS = 1024,
    MOST_SHARES = 2048, /* of one position */
    PATCH_BYTES = 2 << 20, /* of results at a time, unless one image has more */
};

static dg_array matrices(const conv_problem *p, char *data, int64_t batch, int64_t groups, int64_t rows,
                         int64_t columns) {
    const int dtype = p->loops->item == sizeof(float) ? DG_FLOAT32 : DG_FLOAT64;
    dg_array array = {.data = data, .dtype = dtype, .rank = 4, .shape = {batch, groups, rows, columns}};
    dg_make_contiguous(&array);
    return array;
}

static dg_status multiply(dg_kernel_function matmul, const dg_array *out, const dg_array *left, int flips,
                          const dg_array *right, const dg_array *bias) {
    const dg_arg args[] = {
        {.array = out},     {.array = left}, {.array = right}, {.array = bias},
        {.integer = flips}, {.integer = 0},  {.real = 1},      {.real = 1},
    };
    return matmul(args);
}

/* With one tap that moves by one, each image is a matrix already. Its product needs no staging, and is the
 * faster unless planes are too short to fill tiles by themselves. */
int dg_suits_matmul(const conv_problem *p) {
    for (const dg_axis *a = p->source.axes; a < p->source.axes + AXES; a++)
        if (a->taps != 1 || a->stride != 1 || a->spread != 1 || a->before || a->size != a->count) return 0;
    const int64_t fewest = FEWEST_MATMUL_TILES * p->loops->tile_vectors * p->loops->vector;
    return !p->is_lanewise && (p->source.axes[BATCH].size == 1 || p->source.plane >= fewest);
}

dg_status dg_multiply_images(const conv_problem *p) {
    const int64_t batch = p->source.axes[BATCH].size, groups = p->groups, size = p->source.count / batch;
    const int flips = p->is_transposed;
    const dg_array out = matrices(p, p->result_data, batch, groups, p->outputs, size);
    const dg_array x = matrices(p, p->source_data, batch, groups, p->inputs, size);
    const dg_array bias = matrices(p, p->bias, 1, groups, p->outputs, 1);
    const dg_array weight =
        matrices(p, p->weight, 1, groups, flips ? p->inputs : p->outputs, flips ? p->outputs : p->inputs);
    return multiply(dg_find_kernel("matmul", out.dtype), &out, &weight, flips, &x, p->bias ? &bias : NULL);
}

/* Where the stride is the window, as in the gradient of a patch embedding, each source position alone makes
 * one patch of the result. That is a product with a column for each output and tap, and then a copy. */
int dg_suits_patches(const conv_problem *p) {
    for (const dg_axis *a = p->source.axes; a < p->source.axes + AXES; a++)
        if (a->spread != a->taps || a->dilation != 1 || a->before != a->taps - 1 ||
            a->count != a->size * a->taps)
            return 0;
    return p->is_transposed && p->groups == 1 && !p->bias && !p->is_lanewise && p->inputs &&
           p->outputs < p->loops->lanes && p->source.axes[WIDTH].taps >= 4;
}

dg_status dg_multiply_patches(const conv_problem *p) {
    const dg_axis *a = p->source.axes;
    const int64_t size = a[DEPTH].size * a[HEIGHT].size * a[WIDTH].size;
    const int64_t columns = p->outputs * p->source.taps;
    const int64_t bytes = size * columns * p->loops->item;
    const int64_t images = even_part(a[BATCH].size, PATCH_BYTES / bytes);
    char *patches = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(images * bytes));
    if (!patches) return DG_OUT_OF_MEMORY;
    const dg_array weight = matrices(p, p->weight, 1, 1, p->inputs, columns);
    for (int64_t first = 0; first < a[BATCH].size; first += images) {
        const int64_t count = least(images, a[BATCH].size - first);
        const dg_array x = matrices(p, p->source_data + first * a[BATCH].step, count, 1, p->inputs, size);
        const dg_array out = matrices(p, patches, count, 1, size, columns);
        const dg_status status = multiply(dg_find_kernel("matmul", out.dtype), &out, &x, 1, &weight, NULL);
        if (status.code != DG_OK) return status;
        dg_array to = {.data = p->result_data + first * bytes, .dtype = out.dtype, .rank = 2 * AXES,
                       .shape = {count, p->outputs}};
        dg_array from = {.data = patches, .dtype = out.dtype, .rank = to.rank,
                         .strides = {size * columns, p->source.taps}};
        for (int64_t axis = WIDTH, position = columns, tap = 1; axis > BATCH; axis--) {
            to.shape[2 * axis] = a[axis].size, from.strides[2 * axis] = position, position *= a[axis].size;
            to.shape[2 * axis + 1] = a[axis].taps, from.strides[2 * axis + 1] = tap, tap *= a[axis].taps;
        }
        memcpy(from.shape, to.shape, sizeof to.shape);
        dg_make_contiguous(&to);
        dg_update_layout(&from);
        dg_copy(&to, &from);
    }
    return DG_SUCCESS;
}

/* A few outputs, such as the colours of an image, would leave most lanes idle. So a product gives the share
 * of each source position in each output and tap, and the shares are added to the windows that they belong
 * to. An item of work is a slab of an image's result. Slabs do not affect rounding. */
typedef struct {
    const conv_problem *p;
    dg_kernel_function matmul;
    dg_array weight;      /* a row for each output and tap */
    dg_windows positions; /* of one image of the source */
    dg_boxes boxes;
    int axis; /* the outermost that is longer than 1 */
    int64_t slabs;
    size_t shares, pieces, task_bytes;
    atomic_int out_of_memory;
} sharing;

int dg_sharing_pays(const conv_problem *p) {
    const dg_axis *width = &p->source.axes[WIDTH];
    for (const dg_axis *a = p->source.axes; a <= width; a++)
        if (a->stride != 1) return 0;
    if (p->groups != 1 || p->is_lanewise || p->source.taps > MOST_SHARES / p->outputs ||
        p->source.plane < FEWEST_BOX_POSITIONS * p->loops->item)
        return 0;
    /* In vector multiply-adds, for each source position and tap. A tile of one vector waits for its loads. */
    const double lanes = (double)p->loops->lanes, inputs = (double)p->inputs;
    const double adding = (width->spread == 1 ? 1 : 2.5) + 40 / (double)width->size;
    const int64_t vectors = divide_up(p->outputs, p->loops->lanes);
    const double direct = inputs * (vectors == 1 ? 1.5 : (double)vectors);
    return (double)p->outputs * (inputs / lanes + adding) < 0.75 * direct;
}

/* The result's positions from `first` to `end` on the job's axis, as each source position's one tap. */
static dg_windows targets_of(const sharing *job, int64_t tap, int64_t first, int64_t end) {
    dg_windows targets = job->positions;
    for (int axis = WIDTH; axis > BATCH; axis--) {
        const dg_axis *a = &job->p->source.axes[axis];
        dg_axis *target = &targets.axes[axis];
        target->size = axis == job->axis ? end - first : a->count;
        target->before = tap % a->taps * a->dilation - a->before + (axis == job->axis ? first : 0);
        target->stride = a->spread;
        target->step = job->p->result.axes[axis].step;
        tap /= a->taps;
    }
    return targets;
}

static int reaches(const sharing *job, const dg_box *box, int64_t first, int64_t end) {
    const dg_axis *a = &job->p->source.axes[job->axis];
    const int64_t low = box->first[job->axis], high = low + box->extent[job->axis] - 1;
    return high * a->spread + a->before >= first &&
           low * a->spread + a->before - (a->taps - 1) * a->dilation < end;
}

static int share_slab(const sharing *job, char *scratch, int64_t image, int64_t first, int64_t end) {
    const conv_problem *p = job->p;
    const int64_t taps = p->source.taps, item = p->loops->item;
    const dg_planes result = {
        p->result_data + image * p->result.axes[BATCH].step + first * p->result.axes[job->axis].step,
        p->result.plane, p->outputs};
    for (int64_t index = 0; index < job->boxes.count; index++) {
        const dg_box box = dg_box_at(&job->positions, &job->boxes, index);
        if (!reaches(job, &box, first, end)) continue;
        char *source = p->source_data + image * p->source.axes[BATCH].step;
        dg_array x = matrices(p, source + dg_box_start(&job->positions, &box), 1, 1, p->inputs, box.count);
        x.strides[2] = p->source.plane / item;
        dg_update_layout(&x);
        const dg_array shares = matrices(p, scratch + job->shares, 1, 1, p->outputs * taps, box.count);
        if (multiply(job->matmul, &shares, &job->weight, 0, &x, NULL).code != DG_OK) return 0;
        const int64_t row = box.count * item;
        for (int64_t tap = 0; tap < taps; tap++) {
            const dg_windows targets = targets_of(job, tap, first, end);
            const dg_pieces pieces = result_pieces(&targets, &box, (dg_piece *)(scratch + job->pieces));
            p->loops->add_planes(shares.data + (p->is_transposed ? taps - 1 - tap : tap) * row, taps * row,
                                 result, &pieces);
        }
    }
    return 1;
}

static void share_slabs(void *context, int64_t begin, int64_t end) {
    sharing *job = context;
    const int64_t length = job->p->result.axes[job->axis].size;
    char *scratch = dg_scratch(DG_SCRATCH_TASK, job->task_bytes);
    for (int64_t count; begin < end; begin += count) {
        const int64_t slab = begin % job->slabs;
        count = least(end - begin, job->slabs - slab);
        if (!scratch || !share_slab(job, scratch, begin / job->slabs, length * slab / job->slabs,
                                    length * (slab + count) / job->slabs))
            job->out_of_memory = 1;
    }
}

/* Copies the weight to rows, and starts the result as the bias. */
static int prepare(sharing *job) {
    const conv_problem *p = job->p;
    const int64_t taps = p->source.taps, outputs = p->outputs, inputs = p->inputs;
    char *rows = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(outputs * taps * inputs * p->loops->item));
    if (!rows) return 0;
    const dg_array to = matrices(p, rows, 1, outputs, taps, inputs);
    dg_array from = matrices(p, p->weight, 1, outputs, taps, inputs);
    from.strides[1] = p->is_transposed ? taps : inputs * taps;
    from.strides[2] = 1;
    from.strides[3] = p->is_transposed ? outputs * taps : taps;
    dg_update_layout(&from);
    dg_copy(&to, &from);
    job->weight = matrices(p, rows, 1, 1, outputs * taps, inputs);
    job->matmul = dg_find_kernel("matmul", to.dtype);

    double zero = 0;
    const int64_t batch = p->result.axes[BATCH].size;
    const dg_array result = matrices(p, p->result_data, batch, 1, outputs, p->result.count / batch);
    const dg_array bias = matrices(p, p->bias ? p->bias : (char *)&zero, 1, 1, p->bias ? outputs : 1, 1);
    dg_copy(&result, &bias);
    return 1;
}

dg_status dg_share_out(const conv_problem *p) {
    sharing job = {p, .positions = p->source, .axis = DEPTH};
    if (!prepare(&job)) return DG_OUT_OF_MEMORY;
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t size = axis == BATCH ? 1 : p->source.axes[axis].size;
        job.positions.axes[axis] = (dg_axis){size, size, 1, 1, 1, 0, 1, p->source.axes[axis].step};
    }
    while (job.axis < WIDTH && p->result.axes[job.axis].size == 1) job.axis++;
    const int64_t batch = p->source.axes[BATCH].size, shares = p->outputs * p->source.taps * p->loops->item;
    const int64_t room = dg_cache_bytes(2) / 2 / (shares + p->inputs * p->loops->item);
    job.boxes =
        dg_cut_into_boxes(&job.positions, least(most(room, 2 * FEWEST_BOX_POSITIONS), MOST_BOX_POSITIONS));
    job.slabs = least(divide_up(dg_num_threads(), batch), divide_up(job.boxes.count, 2));
    job.shares = reserve(&job.task_bytes, job.boxes.largest.count, shares);
    job.pieces = reserve(&job.task_bytes, job.boxes.largest.count, sizeof(dg_piece));
    run_items(batch * job.slabs, direct_work(p) / 2, share_slabs, &job);
    return job.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}
