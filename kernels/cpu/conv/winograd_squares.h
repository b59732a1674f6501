/* Where the squares of Winograd's method lie.
 *
 * With a dilation, a square takes every so-many-th position, and those between belong to other squares. So a
 * window holds a square for each residue, and a box's squares go by residue and then by window. Each tap
 * along the depth reads squares of its own, and counts as a further set of input channels. */
#ifndef DG_WINOGRAD_SQUARES_H
#define DG_WINOGRAD_SQUARES_H

#include "conv/conv_problem.h"

enum { FILTER_TAPS = 9, MOST_DEPTH_TAPS = 8, MOST_DILATION = 8 };

static inline int64_t residues_of(const conv_problem *p) {
    return p->source.axes[HEIGHT].dilation * p->source.axes[WIDTH].dilation;
}

/* The 3 x 3 filters of one output. */
static inline int64_t filters_of(const conv_problem *p) { return p->inputs * p->source.axes[DEPTH].taps; }

/* The squares of the source, or of the result. The last two are places in a task's scratch memory. */
typedef struct {
    dg_windows windows;
    dg_layout layout;
    size_t offsets, pieces;
} square_grid;

static inline square_grid grid_of(const conv_problem *p, dg_windows windows, int64_t taps) {
    windows.axes[DEPTH].taps = 1;
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        const int64_t dilation = p->source.axes[axis].dilation, side = SQUARE_SIDE * dilation;
        dg_axis *a = &windows.axes[axis];
        *a = (dg_axis){a->size, divide_up(a->count, side), taps * dilation, side, 1, a->before, 1, a->step};
    }
    return (square_grid){.windows = dg_with_totals(windows)};
}

static inline dg_windows at_depth_tap(const square_grid *grid, int64_t tap) {
    dg_windows windows = grid->windows;
    windows.axes[DEPTH].before -= tap * windows.axes[DEPTH].dilation;
    return windows;
}

static inline void lay_out_grid(const conv_problem *p, square_grid *grid, const dg_box *largest,
                                size_t *bytes) {
    grid->layout = dg_layout_for(&grid->windows, largest);
    grid->offsets = reserve(bytes, largest->count * residues_of(p), sizeof(int64_t));
    grid->pieces = reserve(bytes, grid->layout.most_pieces, sizeof(dg_piece));
}

/* A box's squares where they are staged. Distances are in bytes. */
typedef struct {
    char *staged;
    int64_t *offsets, count, row, column;
    dg_pieces pieces;
} staged_squares;

/* A position takes `unit` bytes. With `pads`, what lies beyond the image is set to zero. */
staged_squares dg_find_squares(const conv_problem *p, const square_grid *grid, char *scratch, size_t staged,
                               const dg_box *box, int64_t depth_tap, int64_t unit, int pads);

/* Stages a vector's worth of planes, and transforms their squares. `rest` says where to. */
void dg_transform_planes(const conv_problem *p, int kind, const staged_squares *s, dg_planes planes,
                         int64_t point, dg_squares rest);

#endif
