#include "conv/conv_problem.h"

conv_problem dg_conv_problem(const dg_array *source, const dg_array *result, const dg_array *weight,
                             const dg_arg *settings, int is_transposed) {
    const dg_window_loops *loops = dg_window_loops_for(source->dtype);
    const int64_t groups = settings[3].integer;
    conv_problem p = {
        .loops = loops,
        .source = (is_transposed ? dg_transposed_windows : dg_sliding_windows)(
            source, result, weight->shape + 2, settings[0].integers, settings[1].integers,
            settings[2].integers),
        .result = dg_single_positions(result),
        .source_data = source->data,
        .result_data = result->data,
        .weight = weight->data,
        .is_transposed = is_transposed,
        .groups = groups,
        .inputs = source->shape[1] / groups,
        .outputs = result->shape[1] / groups,
        .all_outputs = result->shape[1],
    };
    if ((p.is_lanewise = p.inputs == 1 && p.outputs == 1)) {
        /* With channels last, two vectors use more of each cache line. */
        p.outputs = loops->lanes * (has_channels_last(&p, &p.result) && !result->contiguous ? 2 : 1);
        p.groups = divide_up(groups, p.outputs);
    }
    p.panel_lanes = least(divide_up(p.outputs, loops->lanes), loops->tile_vectors) * loops->lanes;
    p.panel_row = p.panel_lanes * loops->item;
    return p;
}

void dg_conv_read_weights(const conv_problem *p, char *rows, int64_t row, int64_t group, int64_t input,
                          int64_t inputs, int64_t output, int64_t outputs) {
    const int64_t taps = p->source.taps, item = p->loops->item, filter = taps * item;
    char *weight = p->weight + group * p->inputs * p->outputs * filter;
    dg_piece piece;
    if (!p->is_transposed) {
        dg_planes planes = {weight + (output * p->inputs + input) * filter, p->inputs * filter, outputs};
        dg_pieces pieces = dg_one_piece(&piece, inputs * taps, item);
        p->loops->interleave(rows, row, planes, &pieces);
        return;
    }
    /* With one tap, one piece runs over all the inputs. */
    dg_pieces pieces =
        taps == 1 ? dg_one_piece(&piece, inputs, p->outputs * item) : dg_one_piece(&piece, taps, item);
    for (int64_t i = 0; i < (taps == 1 ? 1 : inputs); i++) {
        dg_planes planes = {weight + ((input + i) * p->outputs + output) * filter, filter, outputs};
        p->loops->interleave(rows + i * taps * row, row, planes, &pieces);
    }
}

void dg_conv_finish(const conv_problem *p, char *sums, int64_t row, int64_t rows, dg_planes result,
                    const dg_pieces *pieces) {
    const dg_window_loops *loops = p->loops;
    const int is_last = has_channels_last(p, &p->result);
    dg_ending ending = ending_at(p, result.data);
    if (p->activation && !(is_last && p->activation->is_clamp)) {
        if (ending.addend) loops->end_rows(sums, row, result.count, &ending, pieces, 1);
        ending.addend = NULL;
        for (int64_t j = 0; j * loops->lanes < result.count; j++)
            dg_activate(p->activation, sums + j * loops->vector, row, rows);
    }
    if (is_last) loops->end_rows(sums, row, result.count, &ending, pieces, 0);
    else loops->deinterleave(sums, row, result, pieces);
}
