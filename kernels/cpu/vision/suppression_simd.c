/* Non-maximum suppression. Boxes come in runs of one group, each with its best box first. */
#include "runtime/scratch.h"
#include "simd/simd.h"

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

enum { LEFT, TOP, RIGHT, BOTTOM, AREA, WORST, FIELDS, BLOCK = 64 };

/* `earlier` has a row of `room` for each field, and a column for each box that can suppress later ones.
 * `border` is 1 where a box includes the pixels of its far edges. */
#define DEFINE(T, DTYPE)                                                                                  \
    DG_INLINE void add_box_##T(T *earlier, int64_t room, int64_t at, const T *box, T border) {            \
        const T width = box[RIGHT] - box[LEFT], height = box[BOTTOM] - box[TOP];                          \
        for (int side = 0; side < 4; side++) earlier[side * room + at] = box[side];                       \
        earlier[AREA * room + at] = width < 0 || height < 0 ? 0 : (width + border) * (height + border);   \
    }                                                                                                     \
    DG_INLINE T overlap_##T(const T *earlier, int64_t room, int64_t i, int64_t j, T border) {             \
        const T *a = earlier + i, *b = earlier + j;                                                       \
        const T width = SMALLER(a[RIGHT * room], b[RIGHT * room]) - LARGER(a[0], b[0]);                   \
        const T height = SMALLER(a[BOTTOM * room], b[BOTTOM * room]) - LARGER(a[room], b[room]);          \
        const T shared = (width + border) * (height + border);                                            \
        const T ratio = shared / (a[AREA * room] + b[AREA * room] - shared);                              \
        return (width >= 0) & (height >= 0) & (ratio > 0) ? ratio : 0;                                    \
    }                                                                                                     \
                                                                                                          \
    static dg_status greedy_##T(const dg_arg *args) {                                                     \
        const int64_t room = args[0].array->numel, *groups = (const int64_t *)args[2].array->data;        \
        const T border = (T)args[3].real, eta = (T)args[5].real;                                          \
        T *earlier = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(room + 1) * FIELDS * sizeof(T)), limit = 0;   \
        if (!earlier) return DG_OUT_OF_MEMORY;                                                            \
        for (int64_t i = 0, count = 0; i < room; i++) {                                                   \
            if (i == 0 || groups[i] != groups[i - 1]) count = 0, limit = (T)args[4].real;                 \
            add_box_##T(earlier, room, count, (const T *)args[1].array->data + 4 * i, border);            \
            int is_covered = 0;                                                                           \
            for (int64_t first = 0; first < count && !is_covered; first += BLOCK)                         \
                for (int64_t j = first, end = least(first + BLOCK, count); j < end; j++)                  \
                    is_covered |= overlap_##T(earlier, room, count, j, border) > limit;                   \
            args[0].array->data[i] = !is_covered;                                                         \
            count += !is_covered;                                                                         \
            if (!is_covered && eta < 1 && limit > 0.5) limit *= eta;                                      \
        }                                                                                                 \
        return DG_SUCCESS;                                                                                \
    }                                                                                                     \
    DG_KERNEL("surviving_boxes", "tccfff", DG_BIT(DTYPE), greedy_##T)                                     \
                                                                                                          \
    static dg_status decay_##T(const dg_arg *args) {                                                      \
        const int64_t room = args[0].array->numel, *groups = (const int64_t *)args[2].array->data;        \
        const T border = (T)args[3].real, sigma = (T)args[5].real;                                        \
        const int is_gaussian = args[4].integer != 0;                                                     \
        T *earlier = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(room + 1) * (FIELDS + 2) * sizeof(T));        \
        if (!earlier) return DG_OUT_OF_MEMORY;                                                            \
        T *worst = earlier + WORST * room, *overlaps = worst + room, *decays = overlaps + room;           \
        for (int64_t i = 0, count = 0; i < room; i++, count++) {                                          \
            if (i && groups[i] != groups[i - 1]) count = 0;                                               \
            add_box_##T(earlier, room, count, (const T *)args[1].array->data + 4 * i, border);            \
            T *restrict found = overlaps, largest = 0, decay = is_gaussian ? 0 : 1;                       \
            for (int64_t j = 0; j < count; j++)                                                           \
                found[j] = overlap_##T(earlier, room, count, j, border);                                  \
            for (int64_t j = 0; j < count; j++)                                                           \
                decays[j] = is_gaussian ? (worst[j] * worst[j] - found[j] * found[j]) * sigma             \
                                        : (1 - found[j]) / (1 - worst[j]);                                \
            for (int64_t j = 0; j < count; j++)                                                           \
                largest = LARGER(found[j], largest), decay = SMALLER(decays[j], decay);                   \
            worst[count] = largest;                                                                       \
            ((T *)args[0].array->data)[i] = is_gaussian ? (T)exp(decay) : decay;                          \
        }                                                                                                 \
        return DG_SUCCESS;                                                                                \
    }                                                                                                     \
    DG_KERNEL("box_decays", "tccfif", DG_BIT(DTYPE), decay_##T)

DEFINE(float, DG_FLOAT32)
DEFINE(double, DG_FLOAT64)
