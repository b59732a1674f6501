/* What a YOLOv3 head should learn, as kernels/ops/_host.py describes it. */
#include "simd/rows.h"
#include "simd/vector_math.h"

#define T double
#define ARRAY(type, name) ((type *)args[name].array->data)

enum { WANTED, WEIGHTS, IMAGES, PLACES, TARGETS, FACTORS, FIELDS, TRUTH, LABELS, SCORES };
enum { SIZES = SCORES + 1, OWN, SCALE, LIMIT, SMOOTHING, IS_SINGLE };

/* Clears the weight of each prediction of one anchor that overlaps one of `boxes` too much. */
static void weigh(const dg_arg *args, int64_t plane, const T *size, const T (*boxes)[5], int64_t count) {
    const int64_t width = args[FIELDS].array->shape[4], cells = size_between(args[FIELDS].array, 3, 5);
    const T *fields = ARRAY(T, FIELDS) + 4 * plane * cells, scale = args[SCALE].real, limit = args[LIMIT].real;
    const vf64 zero = v_splat(T, 0);
    ALONG_ROW(cells, {
        const vf64 cell = v_iota(T) + (T)i, row = v_floor(cell / (T)width);
        vf64 near[2], far[2];
        for (int k = 0; k < 2; k++) {
            const vf64 centre = v_sigmoid(READ(fields + k * cells)) * scale - (scale - 1) / 2 + (k ? row : cell - row * (T)width);
            const vf64 half = v_exp(READ(fields + (2 + k) * cells)) * (size[k] / 2);
            near[k] = centre - half, far[k] = centre + half;
        }
        const vf64 area = (far[0] - near[0]) * (far[1] - near[1]);
        vi64 is_ignored = {0};
        for (int64_t b = 0; b < count; b++) {
            vf64 shared = v_splat(T, 1);
            for (int k = 0; k < 2; k++)
                shared *= v_max_or_second(v_min_or_second(far[k], v_splat(T, boxes[b][2 + k])) -
                                          v_max_or_second(near[k], v_splat(T, boxes[b][k])), zero);
            is_ignored |= shared > limit * (area + boxes[b][4] - shared);
        }
        WRITE(ARRAY(T, WEIGHTS) + plane * cells, v_select(is_ignored, zero, zero + 1));
        WRITE(ARRAY(T, WANTED) + plane * cells, zero);
    });
}

/* The place in the head of the anchor that is most like `extent`, or -1 if another head has it. */
static int64_t best_place(const dg_arg *args, const T *extent) {
    int64_t best = 0;
    T likeness = -1;
    for (int64_t anchor = 0; 2 * anchor < args[SIZES].count; anchor++) {
        const T *size = args[SIZES].reals + 2 * anchor,
                shared = fmin(extent[0], size[0]) * fmin(extent[1], size[1]);
        const T overlap = shared / (extent[0] * extent[1] + size[0] * size[1] - shared);
        if (overlap > likeness) likeness = overlap, best = anchor;
    }
    for (int64_t place = 0; place < args[OWN].count; place++)
        if (args[OWN].integers[place] == best) return place;
    return -1;
}

/* Gives whether the box is real, and its centre and size in cells. Rounding decides the cell of one on an edge. */
static int in_cells(const dg_arg *args, int64_t number, T *box) {
    const T *truth = ARRAY(T, TRUTH) + 4 * number, least_size = args[IS_SINGLE].integer ? 1e-6f : 1e-6;
    for (int k = 0; k < 4; k++) {
        box[k] = truth[k] * (T)args[FIELDS].array->shape[4 - k % 2];
        if (args[IS_SINGLE].integer) box[k] = (float)box[k];
    }
    return truth[2] >= least_size && truth[3] >= least_size;
}

static dg_status yolo_targets(const dg_arg *args) {
    const int64_t *shape = args[FIELDS].array->shape, kinds = shape[1], cells = shape[3] * shape[4];
    const int64_t room = args[TRUTH].array->shape[1], columns = args[TARGETS].array->shape[1];
    T(*boxes)[5] = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(room + 1) * sizeof *boxes), box[4];
    if (!boxes) return DG_OUT_OF_MEMORY;
    int64_t found = 0;
    for (int64_t image = 0; image < shape[0] && cells; image++) {
        int64_t count = 0;
        for (int64_t number = image * room; number < (image + 1) * room; number++) {
            if (!in_cells(args, number, box)) continue;
            for (int k = 0; k < 4; k++) boxes[count][k] = box[k % 2] + box[2 + k % 2] * (k < 2 ? -0.5 : 0.5);
            boxes[count++][4] = box[2] * box[3];
        }
        for (int64_t place = 0; place < kinds; place++)
            weigh(args, image * kinds + place, args[SIZES].reals + 2 * args[OWN].integers[place], boxes, count);
        for (int64_t number = image * room, place; number < (image + 1) * room; number++) {
            if (!in_cells(args, number, box) || (place = best_place(args, box + 2)) < 0) continue;
            const T *truth = ARRAY(T, TRUTH) + 4 * number,
                    *size = args[SIZES].reals + 2 * args[OWN].integers[place];
            const T score = args[SCORES].array ? ARRAY(T, SCORES)[number] : 1, smoothing = args[SMOOTHING].real;
            const T at[2] = {fmin(fmax(floor(box[0]), 0), (T)shape[4] - 1),
                             fmin(fmax(floor(box[1]), 0), (T)shape[3] - 1)};
            const int64_t plane = image * kinds + place, cell = (int64_t)at[1] * shape[4] + (int64_t)at[0];
            ARRAY(T, WANTED)[plane * cells + cell] = score > 1e-5;
            ARRAY(T, WEIGHTS)[plane * cells + cell] = score > 1e-5 ? score : 1;
            for (int64_t k = 0, to = found * columns; k < columns; k++, to++) {
                ARRAY(int64_t, PLACES)[to] = (plane * (columns + 1) + (k < 4 ? k ^ 2 : k + 1)) * cells + cell;
                ARRAY(T, FACTORS)[to] = k < 4 ? score * (2 - truth[2] * truth[3]) : score;
                ARRAY(T, TARGETS)[to] = k < 2   ? log(box[2 + k] / size[k])
                                        : k < 4 ? box[k - 2] - at[k - 2]
                                        : ARRAY(int64_t, LABELS)[number] == k - 4 ? 1 - smoothing : smoothing;
            }
            ARRAY(int64_t, IMAGES)[found++] = image;
        }
    }
    ARRAY(int64_t, IMAGES)[shape[0] * room] = found;
    return DG_SUCCESS;
}
DG_KERNEL("yolo_targets", "ttttttccccFIfffi_", DG_BIT(DG_FLOAT64), yolo_targets)
