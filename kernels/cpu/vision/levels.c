/* Dealing boxes to the levels of a pyramid, as kernels/ops/_host.py describes it. */
#include <math.h>
#include <string.h>

#include "runtime/kernel.h"

enum { MOST_LEVELS = 100 };

/* The arithmetic is in the boxes' own type, whose rounding decides the level of one on an edge. */
#define LEVEL(T, suffix)                                                                              \
    static double level_##T(const T *box, const dg_arg *settings) {                                   \
        const T width = box[2] - box[0], height = box[3] - box[1], border = (T)settings[0].real;      \
        const T area = width >= 0 && height >= 0 ? (width + border) * (height + border) : 0;          \
        return log2##suffix(sqrt##suffix(area) / (T)settings[1].real + (T)1e-6) + (T)settings[2].real; \
    }
LEVEL(float, f)
LEVEL(double, )

static dg_status box_levels(const dg_arg *args) {
    const dg_array *boxes = args[3].array, *images = args[4].array;
    const int64_t count = args[9].integer, batch = args[10].integer;
    int64_t *order = (int64_t *)args[0].array->data, starts[MOST_LEVELS + 1] = {0};
    int32_t *places = (int32_t *)args[1].array->data, *counts = (int32_t *)args[2].array->data;
    if (batch) memset(counts, 0, (size_t)(count * batch) * sizeof *counts);
    for (int64_t i = 0; i < boxes->shape[0]; i++) {
        const double level = (boxes->dtype == DG_FLOAT32 ? level_float((const float *)boxes->data + 4 * i, args + 5)
                                                         : level_double((const double *)boxes->data + 4 * i,
                                                                 args + 5)) -
                             (double)args[8].integer;
        places[i] = (int32_t)(level >= count ? count - 1 : level > 0 ? level : 0);
        starts[places[i] + 1]++, counts[places[i] * batch + (images ? ((const int64_t *)images->data)[i] : 0)]++;
    }
    for (int64_t level = 1; level < count; level++) starts[level] += starts[level - 1];
    for (int64_t i = 0; i < boxes->shape[0]; i++) order[places[i] = (int32_t)starts[places[i]]++] = i;
    return DG_SUCCESS;
}
DG_KERNEL("box_levels", "tttccfffiii", DG_WIDE_FLOATS, box_levels)
