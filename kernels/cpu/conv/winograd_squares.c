/* See winograd_squares.h. */
#include "conv/winograd_squares.h"

staged_squares dg_find_squares(const conv_problem *p, const square_grid *grid, char *scratch, size_t staged,
                               const dg_box *box, int64_t depth_tap, int64_t unit, int pads) {
    const dg_windows windows = at_depth_tap(grid, depth_tap);
    const int64_t wide = p->source.axes[WIDTH].dilation, line = grid->layout.step[HEIGHT] * unit;
    const staged_squares s = {
        scratch + staged, (int64_t *)(scratch + grid->offsets), box->count * residues_of(p),
        p->source.axes[HEIGHT].dilation * line, wide * unit,
        dg_find_pieces(&windows, &grid->layout, box, (dg_piece *)(scratch + grid->pieces))};
    dg_list_windows(&windows, &grid->layout, box, 0, unit, s.offsets);
    for (int64_t residue = 1; residue < residues_of(p); residue++)
        for (int64_t i = 0; i < box->count; i++)
            s.offsets[residue * box->count + i] =
                s.offsets[i] + residue / wide * line + residue % wide * unit;
    if (pads && s.pieces.has_padding) memset(s.staged, 0, (size_t)(grid->layout.positions * unit));
    return s;
}

void dg_transform_planes(const conv_problem *p, int kind, const staged_squares *s, dg_planes planes,
                         int64_t point, dg_squares rest) {
    planes.count = least(planes.count, p->loops->lanes);
    p->loops->interleave(s->staged, p->loops->vector, planes, &s->pieces);
    rest.from = s->staged;
    rest.from_squares = s->offsets;
    rest.count = s->count;
    rest.from_row = s->row;
    rest.from_column = s->column;
    rest.to_row = SQUARE_TAPS * point;
    rest.to_column = point;
    p->loops->transform[kind](&rest);
}
