/* The loops of the integer kernels, which are compiled once for each ISA. */
#ifndef DG_QUANTIZED_LOOPS_H
#define DG_QUANTIZED_LOOPS_H

#include "elementwise/activation.h"
#include "runtime/kernel.h"

#ifdef __x86_64__
#define DG_DOT_DTYPE DG_UINT8 /* of the bytes of x that the dot instruction takes */
#else
#define DG_DOT_DTYPE DG_INT8
#endif

/* A float x becomes the byte clip(round(x / scale) + zero). A NaN becomes the lowest. */
typedef struct {
    float scale;
    int zero, dtype;
} dg_rounding;

/* The results of a group are sums over `depth` bytes, which lie in runs that are padded to whole quads.
 *
 * A packed weight starts with a vector for each quad, with ones where it has bytes. Then come the panels of
 * each group: the sums of their columns, and their quads. The last panel of a group may be narrower. */
typedef struct {
    int64_t groups, columns; /* of a group. A depthwise convolution is one group with all channels. */
    int64_t depth, run, quads;
    int is_depthwise;
} dg_filters;

typedef struct {
    dg_filters filters;
    const char *packed;
    const int64_t *taps;       /* where each quad lies in a row of x */
    int64_t group_step;        /* between the groups in a row of x */
    const int64_t *pooled;     /* a result is the largest of the sums at these shifts of its row */
    int64_t pooled_count;
    int x_zero;                /* as a DG_DOT_DTYPE */
    /* These have an element for each column of all groups, or are NULL. */
    const int32_t *weight_zero, *offset;
    const float *scale, *bias; /* with no scale, the results are the int32 sums */
    float x_scale;
    const float *residual;
    const dg_activation *activation;
    const dg_rounding *rounding;
    char *out;
} dg_byte_product;

typedef struct {
    int64_t lanes, panel, rows; /* the columns of a vector and of a panel, and the rows of a block */
    /* `offsets` gives the place of each of the `depth` bytes of a column. Unsigned ones lose 128. */
    void (*pack)(const dg_filters *f, char *packed, const char *weight, int dtype, int64_t column_step,
                 const int64_t *offsets);
    /* One block of results. `rows` has valid pointers up to its full size. */
    void (*multiply)(const dg_byte_product *p, const uint8_t *const *rows, int64_t top, int64_t count,
                     int64_t group, int64_t column);
    void (*round)(uint8_t *out, const float *x, int64_t count, const dg_rounding *rounding);
    void (*widen)(float *out, const uint8_t *x, int64_t count, const dg_rounding *rounding);
    /* The least and the greatest of x and 0. */
    void (*range)(const float *x, int64_t count, float *bounds);
} dg_byte_loops;

extern const dg_byte_loops *dg_byte_loops_by_isa[DG_ISA_AVX512 + 1];
static inline const dg_byte_loops *dg_byte_loops_now(void) { return dg_byte_loops_by_isa[dg_selected_isa]; }

/* The columns of a group once packed, which are whole panels and then 1, 2 or 4 vectors. */
static inline int64_t dg_packed_columns(const dg_filters *f, int64_t lanes, int64_t panel) {
    const int64_t vectors = divide_up(f->columns, lanes);
    return (vectors + (!f->is_depthwise && vectors % (panel / lanes) == 3)) * lanes;
}

static inline int dg_byte_at(const dg_array *bytes, int64_t i) {
    return bytes->dtype == DG_INT8 ? ((const int8_t *)bytes->data)[i] : ((const uint8_t *)bytes->data)[i];
}

#endif
