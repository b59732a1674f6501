/* Sliding windows, for convolution and pooling.
 *
 * Work is cut into boxes of windows. What a box reads is first staged: copied into scratch memory with
 * its padding. There, tap t of window o lies at rows[o] + taps[t], whatever the rank, stride and dilation,
 * so the loops that compute need two tables of offsets and no bounds. */
#ifndef DG_WINDOWS_H
#define DG_WINDOWS_H

#include "runtime/kernel.h"

enum { BATCH, DEPTH, HEIGHT, WIDTH, AXES };

/* Tap t of window o reads position (o * stride + t * dilation - before) / spread, if that is whole. A
 * transposed convolution has stride 1, and its own stride as the spread. */
typedef struct {
    int64_t size, count; /* positions in the source, and windows */
    int64_t taps, stride, dilation, before, spread;
    int64_t step; /* bytes between positions */
} dg_axis;

typedef struct {
    dg_axis axes[AXES];
    int64_t taps, count; /* products over the axes */
    int64_t plane;       /* bytes between channels */
} dg_windows;

/* The same elements as an array whose channels come last, with the channels as axis 1. */
dg_array dg_channels_second(const dg_array *array);

/* The settings have an entry for each spatial axis of `source`, which has any strides. */
dg_windows dg_sliding_windows(const dg_array *source, const dg_array *result, const int64_t *taps,
                              const int64_t *stride, const int64_t *padding, const int64_t *dilation);
/* The same settings for the adjoint. Its taps are in reverse order. */
dg_windows dg_transposed_windows(const dg_array *source, const dg_array *result, const int64_t *taps,
                                 const int64_t *stride, const int64_t *padding, const int64_t *dilation);
/* A window for each position. */
dg_windows dg_single_positions(const dg_array *array);
/* Sets the products over the axes. */
dg_windows dg_with_totals(dg_windows windows);

typedef struct {
    int64_t first[AXES], extent[AXES], count;
} dg_box;

typedef struct {
    dg_box largest;
    int64_t along[AXES], count;
} dg_boxes;

/* Boxes of nearly equal size, with at most `room` windows each. */
dg_boxes dg_cut_into_boxes(const dg_windows *windows, int64_t room);
dg_box dg_box_at(const dg_windows *windows, const dg_boxes *boxes, int64_t index);

/* Where a box's positions are staged. Along an axis that is all that the box spans or, if fewer, a run of
 * positions for each tap. */
typedef struct {
    int64_t runs[AXES], length[AXES], step[AXES];
    int is_by_tap[AXES];
    int64_t positions;   /* 0 if there are too many for any memory */
    int64_t most_pieces; /* that dg_find_pieces can give */
} dg_layout;

dg_layout dg_layout_for(const dg_windows *windows, const dg_box *largest);

/* Where no window reaches beyond the source, a box can be read where it lies. This layout counts in bytes,
 * from dg_box_start. */
int dg_stays_inside(const dg_windows *windows);
dg_layout dg_layout_in_place(const dg_windows *windows);
int64_t dg_box_start(const dg_windows *windows, const dg_box *box);

/* The stretches of a source plane that a box stages. */
typedef struct {
    int64_t staged, source, count; /* a position, a byte offset, and a number of positions */
} dg_piece;

typedef struct {
    dg_piece *items;
    int64_t count;
    int64_t pitch; /* bytes between the source positions of a piece */
    int has_padding;
} dg_pieces;

dg_pieces dg_find_pieces(const dg_windows *windows, const dg_layout *layout, const dg_box *box,
                         dg_piece *items);

/* Channels as they lie in a tensor. */
typedef struct {
    char *data;
    int64_t plane, count;
} dg_planes;

/* Memory that is needed soon: `stretches` of `span` bytes. A box's share of each plane is too short for the
 * hardware's prefetcher, so the loops that compute ask for a few of these cache lines at each step. */
typedef struct {
    const char *start;
    int64_t done, span, apart, stretches, per_step;
} dg_lookahead;

/* What a box covers in `planes`, to be fetched in `steps`. */
dg_lookahead dg_look_ahead(const dg_windows *windows, const dg_box *box, dg_planes planes, int64_t steps);

static inline void dg_fetch_ahead(dg_lookahead *ahead) {
    int64_t done = ahead->done;
    for (int64_t lines = ahead->per_step; lines; lines--) {
        __builtin_prefetch(ahead->start + done, 0, 2);
        if ((done += 64) < ahead->span) continue;
        done = 0;
        if (--ahead->stretches == 0) {
            ahead->per_step = 0;
            break;
        }
        ahead->start += ahead->apart;
    }
    ahead->done = done;
}

/* With a spread, each window uses only some taps. The windows that use the same ones are a phase. */
int64_t dg_phase_count(const dg_windows *windows);

/* These list a phase's staged offsets, at `unit` bytes a position, and return how many there are. */
int64_t dg_list_taps(const dg_windows *windows, const dg_layout *layout, int64_t phase, int64_t unit,
                     int64_t *offsets);
int64_t dg_list_windows(const dg_windows *windows, const dg_layout *layout, const dg_box *box, int64_t phase,
                        int64_t unit, int64_t *offsets);
/* These list the same taps and windows by their row-major numbers, times `unit`. */
void dg_number_taps(const dg_windows *windows, int64_t phase, int64_t unit, int64_t *numbers);
void dg_number_windows(const dg_windows *windows, const dg_box *box, int64_t phase, int64_t unit,
                       int64_t *numbers);
/* The same windows, by how many bytes their results lie after the box's first. */
void dg_place_windows(const dg_windows *windows, const dg_windows *result, const dg_box *box, int64_t phase,
                      int64_t *offsets);

#endif
