/* What the convolution kernels share. Channels of the result run along vectors, in panels one register
 * tile wide. */
#ifndef DG_CONV_PROBLEM_H
#define DG_CONV_PROBLEM_H

#include <stdatomic.h>
#include <string.h>

#include "conv/packings.h"
#include "conv/window_loops.h"
#include "runtime/machine.h"
#include "runtime/pool.h"

enum {
    THREAD_WORK = 1 << 16, /* vector multiply-adds that are worth another thread */
    MOST_TERMS = 256,      /* in one chain of roundings */
    MOST_PANEL_ROW = 256,  /* bytes, on any ISA */
    MOST_LANES = 16,
};

typedef enum { CONV_DONE, CONV_NO_MEMORY, CONV_INACCURATE } conv_outcome;

/* The forms in which a constant weight is kept. */
enum { PACKED_DIRECT, PACKED_WIDE_LANES, PACKED_WINOGRAD };

/* For a weight's gradient, the result is the gradient that came in, and the weight is what is written. */
typedef struct {
    const dg_window_loops *loops;
    dg_windows source, result;
    char *source_data, *result_data, *weight, *bias;
    int is_transposed;
    int is_lanewise;                 /* depthwise: a panel's worth of groups then counts as one */
    int64_t groups, inputs, outputs; /* the last two are the channels of a group */
    int64_t all_outputs;
    int64_t panel_lanes, panel_row;  /* the channels of a panel, and their bytes */
    /* For inference, or else NULL. A residual is laid out as the result, whose channels then come last. */
    const char *residual;
    const dg_activation *activation;
    dg_packings *packings;
} conv_problem;

/* `settings` are stride, padding, dilation and groups. */
conv_problem dg_conv_problem(const dg_array *source, const dg_array *result, const dg_array *weight,
                             const dg_arg *settings, int is_transposed);

/* Writes a row of vectors for each tap of `inputs` input channels, in the weight's order of taps. */
void dg_conv_read_weights(const conv_problem *p, char *rows, int64_t row, int64_t group, int64_t input,
                          int64_t inputs, int64_t output, int64_t outputs);

static inline dg_ending ending_at(const conv_problem *p, char *to) {
    const int limits = p->activation && p->activation->is_clamp;
    return (dg_ending){to, p->residual ? p->residual + (to - p->result_data) : NULL,
                       limits ? p->activation->low : -INFINITY, limits ? p->activation->high : INFINITY,
                       limits ? NULL : p->activation};
}

/* Writes sums, with their bias, to some planes of the result: the residual is added, and the activation
 * applied. `rows` of them are staged, `row` bytes apart. */
void dg_conv_finish(const conv_problem *p, char *sums, int64_t row, int64_t rows, dg_planes result,
                    const dg_pieces *pieces);

/* Finds a form of the weights among the packings, or else gives new memory for it, and sets `is_new`. */
static inline char *packing_for(const conv_problem *p, int form, size_t bytes, int *is_new) {
    char *kept = p->packings->forms[form];
    *is_new = !kept;
    return kept ? kept : dg_host_block((int64_t)bytes + 64);
}

static inline int has_channels_last(const conv_problem *p, const dg_windows *windows) {
    return windows->plane == p->loops->item;
}

/* Only a lanewise problem's last group can have fewer. */
static inline int64_t outputs_of(const conv_problem *p, int64_t group) {
    return least(p->outputs, p->all_outputs - group * p->outputs);
}

static inline dg_planes source_planes(const conv_problem *p, int64_t group, int64_t first, int64_t count) {
    if (p->is_lanewise) first = group * p->outputs, count = outputs_of(p, group);
    else first += group * p->inputs;
    return (dg_planes){p->source_data + first * p->source.plane, p->source.plane, count};
}

static inline dg_planes result_planes(const conv_problem *p, int64_t group, int64_t first, int64_t count) {
    return (dg_planes){p->result_data + (group * p->outputs + first) * p->result.plane, p->result.plane,
                       count};
}

/* Sets `count` rows to the bias of some outputs, or to zeros. */
static inline void fill_with_bias(const conv_problem *p, char *rows, int64_t count, int64_t vectors,
                                  int64_t group, int64_t output, int64_t outputs) {
    const char *bias = p->bias ? p->bias + (group * p->outputs + output) * p->loops->item : NULL;
    p->loops->fill(rows, count, vectors, bias, bias ? outputs : 0);
}

/* The source is staged plane by plane, or as a row of channels for each position, which lanes need. */
typedef struct {
    int has_rows;
    int64_t unit, apart, bytes; /* between positions, between channels, and in all */
} conv_staging;

static inline conv_staging staging_for(const conv_problem *p, int64_t positions, int64_t channels,
                                       int has_rows) {
    const int64_t item = p->loops->item, plane = odd_lines(positions * item);
    if (!has_rows && !p->is_lanewise) return (conv_staging){0, item, plane, channels * plane};
    const int64_t row = p->is_lanewise ? p->panel_row : odd_lines(channels * item);
    return (conv_staging){1, row, item, positions * row};
}

static inline void stage_source(const conv_problem *p, const conv_staging *staging, char *staged,
                                dg_planes planes, const dg_pieces *pieces) {
    if (staging->has_rows) p->loops->interleave(staged, staging->unit, planes, pieces);
    else p->loops->stage(staged, staging->apart, planes, pieces);
}

/* The pieces of the result that a box covers, when it is staged with no gaps. */
static inline dg_pieces result_pieces(const dg_windows *result, const dg_box *box, dg_piece *items) {
    dg_layout layout = dg_layout_for(result, box);
    return dg_find_pieces(result, &layout, box, items);
}

/* Extends the offsets of one channel's taps to `channels`. */
static inline void repeat_taps(int64_t *offsets, int64_t taps, int64_t channels, int64_t apart) {
    for (int64_t i = taps; i < taps * channels; i++) offsets[i] = offsets[i - taps] + apart;
}

static inline void count_up(int64_t *offsets, int64_t count, int64_t step) {
    for (int64_t i = 0; i < count; i++) offsets[i] = i * step;
}

static inline int64_t tiles_of(const conv_problem *p, int64_t rows) {
    return rows / (p->panel_lanes == p->loops->lanes ? 9 : 6);
}

/* Runs a product in chains of at most MOST_TERMS. */
static inline void multiply_in_chains(const dg_window_loops *loops, const dg_product *whole) {
    if (whole->term_count <= MOST_TERMS) {
        if (whole->term_count) loops->multiply(whole);
        return;
    }
    dg_product product = *whole;
    const dg_ending *ending = product.ending;
    const char *next_b = product.next_b;
    for (int64_t left = product.term_count, chain = even_part(left, MOST_TERMS); left > 0; left -= chain) {
        product.term_count = least(left, chain);
        product.ending = left > chain ? NULL : ending;
        product.next_b = left > chain && next_b ? product.b + chain * product.b_row : next_b;
        loops->multiply(&product);
        product.terms += product.term_count;
        product.b += product.term_count * product.b_row;
        product.adds = 1;
    }
}

/* Shares `count` items between threads, given the vector multiply-adds of them all. */
static inline void run_items(int64_t count, double work, dg_task task, void *job) {
    double grain = (double)count * THREAD_WORK / (work + 1);
    dg_parallel_for(count, grain < (double)count ? (int64_t)grain + 1 : count, task, job);
}

static inline double direct_work(const conv_problem *p) {
    double terms = (double)p->inputs * (double)p->source.taps;
    for (int axis = 0; axis < AXES; axis++) terms /= (double)p->source.axes[axis].spread;
    return (double)p->result.count * (double)(p->groups * divide_up(p->outputs, p->loops->lanes)) *
           (terms + 8);
}

#endif
