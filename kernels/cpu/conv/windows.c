/* The geometry in windows.h. */
#include "conv/windows.h"

#define EACH_AXIS for (int axis = 0; axis < AXES; axis++)
#define EACH_AXIS_FROM_LAST for (int axis = AXES - 1; axis >= 0; axis--)

static const double MOST_POSITIONS = 0x1p40;

dg_windows dg_with_totals(dg_windows windows) {
    windows.taps = windows.count = 1;
    EACH_AXIS {
        /* A pooling window can have more taps than fit, which dg_layout_for refuses. */
        if (__builtin_mul_overflow(windows.taps, windows.axes[axis].taps, &windows.taps)) windows.taps = 1;
        windows.count *= windows.axes[axis].count;
    }
    return windows;
}

dg_array dg_channels_second(const dg_array *array) {
    dg_array view = *array;
    for (int axis = 1; axis < array->rank; axis++) {
        const int from = axis == 1 ? array->rank - 1 : axis - 1;
        view.shape[axis] = array->shape[from];
        view.strides[axis] = array->strides[from];
    }
    dg_update_layout(&view);
    return view;
}

dg_windows dg_single_positions(const dg_array *array) {
    dg_windows windows;
    int64_t step = dg_itemsize(array->dtype);
    for (int axis = WIDTH, own = array->rank - 1; axis > BATCH; axis--, own--) {
        int64_t size = own >= 2 ? array->shape[own] : 1;
        windows.axes[axis] = (dg_axis){size, size, 1, 1, 1, 0, 1, step};
        step *= size;
    }
    windows.plane = step;
    windows.axes[BATCH] = (dg_axis){array->shape[0], array->shape[0], 1, 1, 1, 0, 1, step * array->shape[1]};
    if (!array->contiguous) {
        const int64_t item = dg_itemsize(array->dtype);
        windows.axes[BATCH].step = array->strides[0] * item;
        windows.plane = array->strides[1] * item;
        for (int own = 2; own < array->rank; own++)
            windows.axes[AXES - array->rank + own].step = array->strides[own] * item;
    }
    return dg_with_totals(windows);
}

dg_windows dg_sliding_windows(const dg_array *source, const dg_array *result, const int64_t *taps,
                              const int64_t *stride, const int64_t *padding, const int64_t *dilation) {
    dg_windows windows = dg_single_positions(source);
    for (int rank = source->rank - 2, i = 0; i < rank; i++) {
        dg_axis *a = &windows.axes[AXES - rank + i];
        *a =
            (dg_axis){a->size, result->shape[2 + i], taps[i], stride[i], dilation[i], padding[i], 1, a->step};
    }
    return dg_with_totals(windows);
}

dg_windows dg_transposed_windows(const dg_array *source, const dg_array *result, const int64_t *taps,
                                 const int64_t *stride, const int64_t *padding, const int64_t *dilation) {
    dg_windows windows = dg_sliding_windows(source, result, taps, stride, padding, dilation);
    EACH_AXIS {
        dg_axis *a = &windows.axes[axis];
        a->before = (a->taps - 1) * a->dilation - a->before;
        a->spread = a->stride;
        a->stride = 1;
    }
    return windows;
}

dg_boxes dg_cut_into_boxes(const dg_windows *windows, int64_t room) {
    dg_boxes boxes = {.largest.count = 1, .count = 1};
    const dg_axis *height = &windows->axes[HEIGHT];
    /* A box a few rows high stages the rows that its windows share only once. */
    int64_t rows = height->taps > height->stride ? least(height->count, 4 / height->stride) : 1;
    EACH_AXIS_FROM_LAST {
        int64_t count = windows->axes[axis].count;
        int64_t extent = even_part(count, axis == WIDTH ? room / most(rows, 1) : room);
        boxes.largest.extent[axis] = extent;
        boxes.largest.count *= extent;
        boxes.count *= boxes.along[axis] = divide_up(count, extent);
        room /= extent;
    }
    return boxes;
}

dg_box dg_box_at(const dg_windows *windows, const dg_boxes *boxes, int64_t index) {
    dg_box box = {.count = 1};
    EACH_AXIS_FROM_LAST {
        int64_t extent = boxes->largest.extent[axis];
        box.first[axis] = index % boxes->along[axis] * extent;
        box.count *= box.extent[axis] = least(extent, windows->axes[axis].count - box.first[axis]);
        index /= boxes->along[axis];
    }
    return box;
}

static int64_t span(const dg_axis *a, int64_t extent) {
    return ((extent - 1) * a->stride + (a->taps - 1) * a->dilation) / a->spread + 1;
}

dg_layout dg_layout_for(const dg_windows *windows, const dg_box *largest) {
    dg_layout layout = {.positions = 1};
    EACH_AXIS_FROM_LAST {
        const dg_axis *a = &windows->axes[axis];
        int64_t extent = largest->extent[axis];
        int is_by_tap = layout.is_by_tap[axis] = a->spread == 1 && a->taps * extent < span(a, extent);
        layout.runs[axis] = is_by_tap ? a->taps : 1;
        layout.length[axis] = is_by_tap ? extent : span(a, extent);
        layout.step[axis] = layout.positions;
        int64_t along = layout.runs[axis] * layout.length[axis];
        layout.positions =
            (double)layout.positions * (double)along > MOST_POSITIONS ? 0 : layout.positions * along;
    }
    layout.most_pieces = layout.positions / layout.length[WIDTH];
    return layout;
}

static int64_t origin(const dg_axis *a, int64_t first) {
    return divide_up(first * a->stride - a->before, a->spread);
}

int dg_stays_inside(const dg_windows *windows) {
    EACH_AXIS {
        const dg_axis *a = &windows->axes[axis];
        if (a->before || a->spread != 1 || span(a, a->count) > a->size) return 0;
    }
    return 1;
}

dg_layout dg_layout_in_place(const dg_windows *windows) {
    dg_layout layout = {.positions = 1};
    EACH_AXIS layout.step[axis] = windows->axes[axis].step;
    return layout;
}

int64_t dg_box_start(const dg_windows *windows, const dg_box *box) {
    int64_t start = 0;
    EACH_AXIS start += origin(&windows->axes[axis], box->first[axis]) * windows->axes[axis].step;
    return start;
}

typedef struct {
    const dg_windows *windows;
    const dg_layout *layout;
    const dg_box *box;
    dg_pieces pieces;
} search;

static void add_piece(dg_pieces *pieces, dg_piece piece) {
    dg_piece *last = pieces->items + pieces->count - (pieces->count > 0);
    if (pieces->count && last->staged + last->count == piece.staged &&
        last->source + last->count * pieces->pitch == piece.source)
        last->count += piece.count;
    else
        pieces->items[pieces->count++] = piece;
}

static void search_axis(search *s, int axis, int64_t staged, int64_t source) {
    const dg_axis *a = &s->windows->axes[axis];
    const int is_by_tap = s->layout->is_by_tap[axis];
    const int64_t step = s->layout->step[axis], pitch = is_by_tap ? a->stride : 1;
    const int64_t length = is_by_tap ? s->box->extent[axis] : span(a, s->box->extent[axis]);
    for (int64_t run = 0; run < s->layout->runs[axis]; run++, staged += s->layout->length[axis] * step) {
        int64_t start = origin(a, s->box->first[axis]) + run * a->dilation;
        int64_t low = most(divide_up(-start, pitch), 0),
                high = least(divide_up(a->size - start, pitch), length);
        s->pieces.has_padding |= high - low < length;
        if (axis == WIDTH && low < high)
            add_piece(&s->pieces,
                      (dg_piece){staged + low, source + (start + low * pitch) * a->step, high - low});
        for (int64_t i = low; axis != WIDTH && i < high; i++)
            search_axis(s, axis + 1, staged + i * step, source + (start + i * pitch) * a->step);
    }
}

dg_pieces dg_find_pieces(const dg_windows *windows, const dg_layout *layout, const dg_box *box,
                         dg_piece *items) {
    const dg_axis *width = &windows->axes[WIDTH];
    search s = {
        windows, layout, box, {items, 0, (layout->is_by_tap[WIDTH] ? width->stride : 1) * width->step, 0}};
    search_axis(&s, BATCH, 0, 0);
    return s.pieces;
}

dg_lookahead dg_look_ahead(const dg_windows *windows, const dg_box *box, dg_planes planes, int64_t steps) {
    int64_t first = 0, last = 0, needed = windows->axes[WIDTH].step;
    for (int axis = DEPTH; axis < AXES; axis++) {
        const dg_axis *a = &windows->axes[axis];
        int64_t start = origin(a, box->first[axis]), low = most(start, 0);
        int64_t high = least(start + span(a, box->extent[axis]), a->size);
        if (low >= high) return (dg_lookahead){0};
        first += low * a->step;
        last += (high - 1) * a->step;
        needed *= least(high - low, a->taps * box->extent[axis]);
    }
    const int64_t image = windows->axes[BATCH].step, position = windows->axes[WIDTH].step;
    if (last - first > 4 * needed || last < first || least(least(planes.count, planes.plane), image) < 1)
        return (dg_lookahead){0};
    dg_lookahead ahead = {planes.data + box->first[BATCH] * image + first, 0, last - first + 64, planes.plane,
                          planes.count, 0};
    if (planes.plane < position) { /* channels last: a stretch for each position, unless they adjoin */
        const int64_t reach = last - first + (box->extent[BATCH] - 1) * image;
        ahead.span = planes.count * planes.plane;
        ahead.apart = position;
        ahead.stretches = ahead.span < position ? reach / position + 1 : 1;
        if (ahead.span >= position) ahead.span += reach;
    } else if (ahead.span >= planes.plane) { /* whole planes, which adjoin */
        ahead.span += (planes.count - 1) * planes.plane;
        ahead.apart = image;
        ahead.stretches = box->extent[BATCH];
    }
    ahead.per_step = divide_up(divide_up(ahead.span, 64) * ahead.stretches, most(steps, 1));
    return ahead;
}

/* Taps this far apart belong to one phase. */
static int64_t period(const dg_axis *a) {
    int64_t divisor = a->spread;
    for (int64_t other = a->dilation, rest; other; divisor = other, other = rest) rest = divisor % other;
    return a->spread / divisor;
}

int64_t dg_phase_count(const dg_windows *windows) {
    int64_t count = 1;
    EACH_AXIS count *= least(windows->axes[axis].taps, period(&windows->axes[axis]));
    return count;
}

/* Takes the first tap along an axis off a phase's number. Call it for each axis from the last. */
static int64_t first_tap(const dg_axis *a, int64_t *phase) {
    if (a->spread == 1) return 0;
    int64_t phases = least(a->taps, period(a)), tap = *phase % phases;
    *phase /= phases;
    return tap;
}

/* Repeats the `done` offsets so far, `count` times in all, `step` apart. Returns the new number. */
static int64_t repeat(int64_t *offsets, int64_t done, int64_t count, int64_t step) {
    if (done == 1)
        for (int64_t i = 1; i < count; i++) offsets[i] = offsets[0] + i * step;
    else
        for (int64_t i = 1; i < count; i++)
            for (int64_t j = 0; j < done; j++) offsets[i * done + j] = offsets[j] + i * step;
    return done * count;
}

typedef struct {
    int64_t start, counts[AXES], steps[AXES];
} grid;

static int64_t list(const grid *g, int64_t unit, int64_t *offsets) {
    EACH_AXIS if (g->counts[axis] < 1) return 0;
    int64_t done = 1;
    offsets[0] = g->start * unit;
    EACH_AXIS_FROM_LAST {
        if (g->counts[axis] > 1) done = repeat(offsets, done, g->counts[axis], g->steps[axis] * unit);
    }
    return done;
}

int64_t dg_list_taps(const dg_windows *windows, const dg_layout *layout, int64_t phase, int64_t unit,
                     int64_t *offsets) {
    grid g = {0};
    EACH_AXIS_FROM_LAST {
        const dg_axis *a = &windows->axes[axis];
        int64_t apart = layout->is_by_tap[axis] ? layout->length[axis] : period(a) * a->dilation / a->spread;
        g.counts[axis] = divide_up(a->taps - first_tap(a, &phase), period(a));
        g.steps[axis] = g.counts[axis] > 1 ? apart * layout->step[axis] : 0;
    }
    return list(&g, unit, offsets);
}

void dg_number_taps(const dg_windows *windows, int64_t phase, int64_t unit, int64_t *numbers) {
    grid g = {0};
    int64_t step = 1;
    EACH_AXIS_FROM_LAST {
        const dg_axis *a = &windows->axes[axis];
        int64_t tap = first_tap(a, &phase);
        g.start += tap * step;
        g.counts[axis] = divide_up(a->taps - tap, period(a));
        g.steps[axis] = period(a) * step;
        step *= a->taps;
    }
    list(&g, unit, numbers);
}

/* The first source position that `tap` reads from window `first` on, and how many windows are skipped. */
static int64_t first_read(const dg_axis *a, int64_t first, int64_t tap, int64_t *skipped) {
    int64_t spread_position = first * a->stride + tap * a->dilation - a->before;
    int64_t position = divide_up(spread_position, a->spread);
    *skipped = position * a->spread - spread_position;
    return position;
}

int64_t dg_list_windows(const dg_windows *windows, const dg_layout *layout, const dg_box *box, int64_t phase,
                        int64_t unit, int64_t *offsets) {
    grid g = {0};
    EACH_AXIS_FROM_LAST {
        const dg_axis *a = &windows->axes[axis];
        int64_t skipped, position = first_read(a, box->first[axis], first_tap(a, &phase), &skipped);
        g.start += (position - origin(a, box->first[axis])) * layout->step[axis];
        g.counts[axis] = divide_up(box->extent[axis] - skipped, a->spread);
        g.steps[axis] = (layout->is_by_tap[axis] || g.counts[axis] < 2 ? 1 : a->stride) * layout->step[axis];
    }
    return list(&g, unit, offsets);
}

static void list_results(const dg_windows *windows, const dg_box *box, int64_t phase, const int64_t *steps,
                         int64_t *offsets) {
    grid g = {0};
    int64_t skipped;
    EACH_AXIS_FROM_LAST {
        const dg_axis *a = &windows->axes[axis];
        first_read(a, box->first[axis], first_tap(a, &phase), &skipped);
        g.start += skipped * steps[axis];
        g.counts[axis] = divide_up(box->extent[axis] - skipped, a->spread);
        g.steps[axis] = a->spread * steps[axis];
    }
    list(&g, 1, offsets);
}

void dg_number_windows(const dg_windows *windows, const dg_box *box, int64_t phase, int64_t unit,
                       int64_t *numbers) {
    int64_t steps[AXES];
    EACH_AXIS_FROM_LAST steps[axis] = unit, unit *= box->extent[axis];
    list_results(windows, box, phase, steps, numbers);
}

void dg_place_windows(const dg_windows *windows, const dg_windows *result, const dg_box *box, int64_t phase,
                      int64_t *offsets) {
    list_results(windows, box, phase, dg_layout_in_place(result).step, offsets);
}
