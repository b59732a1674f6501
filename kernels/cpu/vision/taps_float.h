/* The kernels of taps_simd.c. A template: define T, I as the integer type of its width, DTYPE and TYPED. */

/* `vectors` of one output's row, the last of them `lanes` wide. Sums start at -0, which changes no term. */
DG_INLINE void TYPED(sum_vectors)(const summing *job, T *to, const T *from, int64_t tap, int64_t end, int vectors,
                                  int64_t lanes) {
    const T *weights = job->weights;
    const VEC(T) nothing = v_splat(T, -0.0);
    VEC(T) totals[4], sums[4];
    UNROLLED for (int j = 0; j < vectors; j++) totals[j] = tap < end ? nothing : v_splat(T, 0);
    while (tap < end) {
        UNROLLED for (int j = 0; j < vectors; j++) sums[j] = nothing;
        for (const int64_t stop = least(tap + SUM_BLOCK, end); tap < stop; tap++) {
            const T *at = from + job->offsets[tap];
            UNROLLED for (int j = 0; j < vectors; j++) {
                const VEC(T) values = lanes < LANES(T) ? v_load_partial(at, lanes, 0) : v_load(at + j * LANES(T));
                sums[j] = v_fma(v_splat(T, weights[tap]), values, sums[j]);
            }
        }
        UNROLLED for (int j = 0; j < vectors; j++) totals[j] += sums[j];
    }
    UNROLLED for (int j = 0; j < vectors; j++) {
        if (lanes < LANES(T)) v_store_partial(to, totals[j], lanes);
        else v_store(to + j * LANES(T), totals[j]);
    }
}

/* Rows `first` to `end` of one line. */
static void TYPED(sum_rows)(const summing *shared, T *line, const T *from, int64_t inner, int64_t first,
                            int64_t end) {
    const summing job = {.starts = shared->starts, .offsets = shared->offsets, .weights = shared->weights};
    if (inner == LANES(T))
        for (; first < end; first++)
            TYPED(sum_vectors)(&job, line + first * inner, from, job.starts[first], job.starts[first + 1], 1,
                               inner);
    for (; first < end; first++) {
        const int64_t tap = job.starts[first], stop = job.starts[first + 1];
        T *to = line + first * inner;
        int64_t j = 0;
        for (; j + 4 * LANES(T) <= inner; j += 4 * LANES(T))
            TYPED(sum_vectors)(&job, to + j, from + j, tap, stop, 4, LANES(T));
        if (j + 2 * LANES(T) <= inner)
            TYPED(sum_vectors)(&job, to + j, from + j, tap, stop, 2, LANES(T)), j += 2 * LANES(T);
        for (; j < inner; j += LANES(T))
            TYPED(sum_vectors)(&job, to + j, from + j, tap, stop, 1, least(inner - j, LANES(T)));
    }
}

static void TYPED(sum_in_place)(void *context, int64_t begin, int64_t end) {
    const summing *job = context;
    for (int64_t line = begin / job->count, top = line * job->count; top < end; line++, top += job->count)
        TYPED(sum_rows)(job, (T *)job->out->data + top * job->inner,
                        (T *)job->x->data + line * job->size * job->inner,
                        job->inner, most(begin - top, 0), least(end - top, job->count));
}

/* Where rows are much shorter than a vector, each lane takes a line. */
static void TYPED(sum_across)(void *context, int64_t begin, int64_t end) {
    summing *job = context;
    const dg_window_loops *loops = dg_window_loops_for(DTYPE);
    const int64_t size = job->size * job->inner, count = job->count * job->inner;
    T *staged = dg_scratch(DG_SCRATCH_TASK, (size_t)(size + count + LANES(T)) * VEC_BYTES);
    if (!staged) job->out_of_memory = 1;
    dg_piece items[2];
    const dg_pieces source = dg_one_piece(items, size, sizeof(T)),
            result = dg_one_piece(items + 1, count, sizeof(T));
    for (int64_t line = begin * LANES(T); staged && line < end * LANES(T); line += LANES(T)) {
        const int64_t lines = least(job->lines - line, LANES(T));
        T *sums = staged + size * LANES(T), *from = (T *)job->x->data + line * size,
                *to = (T *)job->out->data + line * count;
        loops->interleave((char *)staged, VEC_BYTES, (dg_planes){(char *)from, size * sizeof(T), lines}, &source);
        TYPED(sum_rows)(job, sums, staged, job->inner * LANES(T), 0, job->count);
        loops->deinterleave((char *)sums, VEC_BYTES, (dg_planes){(char *)to, count * sizeof(T), lines}, &result);
    }
}

/* A few long lines would not repay the sorting of the table. */
static void TYPED(sum_singly)(void *context, int64_t begin, int64_t end) {
    const summing *job = context;
    const int64_t taps = job->table->shape[1], outputs = job->table->shape[0];
    for (int64_t line = begin; line < end; line++) {
        const int64_t *at = (const int64_t *)job->table->data;
        const T *x = (const T *)job->x->data + line * job->size, *weight = job->weights;
        T *out = memset((T *)job->out->data + line * job->count, 0, (size_t)job->count * sizeof(T));
        for (int64_t i = 0; i < outputs; i++) {
            double sum = -0.0;
            for (const T *stop = weight + taps; weight < stop; weight++, at++) {
                if (*weight == 0) continue;
                if (job->is_adjoint) out[*at] += *weight * x[i];
                else sum += (double)*weight * x[*at];
            }
            if (!job->is_adjoint) out[i] = (T)sum;
        }
    }
}

/* The adjoint is a sum too, over the table sorted by position. */
static dg_status TYPED(sum_taps)(const dg_arg *args, int is_adjoint) {
    const dg_array *out = args[0].array, *x = args[1].array, *table = args[2].array;
    const int64_t axis = args[4].integer, *positions = (const int64_t *)table->data, taps = table->shape[1];
    const T *weights = (const T *)args[3].array->data;
    const dg_status status = check_positions(table, (is_adjoint ? out : x)->shape[axis]);
    if (status.code || !out->numel) return status;
    summing job = {out, x, table, is_adjoint, size_between(x, 0, axis), x->shape[axis], out->shape[axis],
                   .inner = size_between(x, axis + 1, x->rank), .weights = (void *)weights};
    if (job.inner == 1 && job.lines <= 4) {
        dg_parallel_for(job.lines, grain_for(table->numel), TYPED(sum_singly), &job);
        return DG_SUCCESS;
    }
    const int is_across = (job.inner == 1 || 4 * job.inner <= LANES(T)) && job.lines >= LANES(T) && job.size;
    const int64_t row = job.inner * (is_across ? LANES(T) : 1);
    int64_t *starts = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(job.count + 2 + 2 * table->numel) * 8);
    if (!starts) return DG_OUT_OF_MEMORY;
    job.starts = memset(starts, 0, (size_t)(job.count + 2) * 8);
    job.offsets = starts + job.count + 2, job.weights = job.offsets + table->numel;
    for (int64_t i = 0, at = 0; i < table->shape[0]; i++)
        for (int64_t t = 0; t < taps; t++, at++) starts[(is_adjoint ? positions[at] : i) + 2] += weights[at] != 0;
    for (int64_t i = 0; i < job.count; i++) starts[i + 2] += starts[i + 1];
    for (int64_t i = 0, at = 0; i < table->shape[0]; i++)
        for (int64_t t = 0; t < taps; t++, at++) {
            if (weights[at] == 0) continue;
            const int64_t tap = starts[(is_adjoint ? positions[at] : i) + 1]++;
            job.offsets[tap] = (is_adjoint ? i : positions[at]) * row;
            ((T *)job.weights)[tap] = weights[at];
        }
    const int64_t work = most(row, LANES(T)) * (starts[job.count] + job.count) / 4;
    if (is_across) dg_parallel_for(divide_up(job.lines, LANES(T)), grain_for(work), TYPED(sum_across), &job);
    else dg_parallel_for(job.lines * job.count, grain_for(work / job.count), TYPED(sum_in_place), &job);
    return job.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

static dg_status TYPED(tap_sums)(const dg_arg *args) { return TYPED(sum_taps)(args, 0); }
static dg_status TYPED(tap_spread)(const dg_arg *args) { return TYPED(sum_taps)(args, 1); }
DG_KERNEL("tap_sums", "tccci", DG_BIT(DTYPE), TYPED(tap_sums))
DG_KERNEL("tap_spread", "tccci_", DG_BIT(DTYPE), TYPED(tap_spread))

/* Lets the row at position `row` of some planes compete in the windows from `left` to `right`. */
static void TYPED(search_row)(const listed_axis *w, dg_planes from, int64_t row, int64_t left, int64_t right,
                              VEC(T) *staged, VEC(T) *bests, VEC(I) *winners) {
    int64_t low = 0, held = 0;
    for (int64_t window = left; window < right; window++, bests++, winners++) {
        VEC(T) best = *bests;
        VEC(I) winner = *winners;
        EACH_TAP(column, w, window) {
            if (__builtin_expect((uint64_t)(*column - low) >= (uint64_t)held, 0)) {
                low = *column, held = least(w->size - low, STAGED);
                dg_piece piece = {0, (row + low) * sizeof(T), held};
                dg_window_loops_for(DTYPE)->interleave((char *)staged, VEC_BYTES, from,
                                                       &(dg_pieces){&piece, 1, sizeof(T), 0});
            }
            const VEC(T) value = staged[*column - low];
            const MASK(T) stays = (value <= best) | (best != best);
            best = v_select(stays, best, value), winner = v_select(stays, winner, v_splat(I, (I)(row + *column)));
        }
        *bests = best, *winners = winner;
    }
}

/* An item is a row of windows, with a plane in each lane. */
static void TYPED(search_rows)(void *context, int64_t begin, int64_t end) {
    searching *job = context;
    const listed_axis *d = job->axes, *h = d + 1, *w = d + 2;
    const int64_t size = d->size * h->size * w->size, rows = d->count * h->count;
    VEC(T) *staged = dg_scratch(DG_SCRATCH_TASK, (STAGED + 2 * WINDOWS) * VEC_BYTES);
    if (!staged) job->out_of_memory = 1;
    for (int64_t item = begin; staged && item < end; item++) {
        VEC(T) *bests = staged + STAGED;
        VEC(I) *winners = (VEC(I) *)bests + WINDOWS;
        const int64_t plane = item / rows * LANES(T), row = item % rows, z = row / h->count, y = row % h->count;
        const dg_planes from = {job->x->data + plane * size * sizeof(T), size * sizeof(T),
                                least(job->planes - plane, LANES(T))};
        const int64_t top = (d->positions[z * d->taps] * h->size + h->positions[y * h->taps]) * w->size;
        for (int64_t left = 0; left < w->count; left += WINDOWS) {
            const int64_t count = least(w->count - left, WINDOWS);
            for (int64_t i = 0; i < count; i++)
                bests[i] = v_splat(T, -INFINITY),
                        winners[i] = v_splat(I, (I)(top + w->positions[(left + i) * w->taps]));
            EACH_TAP(layer, d, z) EACH_TAP(line, h, y)
                TYPED(search_row)(w, from, (*layer * h->size + *line) * w->size, left, left + count, staged,
                                  bests, winners);
            for (int64_t lane = 0; lane < from.count; lane++)
                for (int64_t i = 0, to = ((plane + lane) * rows + row) * w->count + left; i < count; i++, to++) {
                    ((T *)job->out->data)[to] = bests[i][lane];
                    ((int32_t *)job->winners->data)[to] = (int32_t)winners[i][lane];
                }
        }
    }
}

/* For too few planes to fill the lanes. An item is a row of windows in one plane: first each column finds its
 * best row, and then each window its best column. */
static void TYPED(search_columns)(void *context, int64_t begin, int64_t end) {
    searching *job = context;
    const listed_axis *d = job->axes, *h = d + 1, *w = d + 2;
    const int64_t room = WHOLE_VECTORS(w->size), rows = d->count * h->count;
    T *bests = dg_scratch(DG_SCRATCH_TASK, (size_t)(2 * room + d->taps * h->taps) * sizeof(T));
    if (!bests) job->out_of_memory = 1;
    for (int64_t item = begin; bests && item < end; item++) {
        I *turns = (I *)bests + room, *starts = turns + room, turn = 0;
        const T *plane = (const T *)job->x->data + item / rows * d->size * h->size * w->size;
        for (int64_t i = 0; i < room; i++) bests[i] = -INFINITY, turns[i] = 0;
        EACH_TAP(layer, d, item % rows / h->count) EACH_TAP(line, h, item % h->count) {
            const T *row = plane + (starts[turn] = (I)((*layer * h->size + *line) * w->size));
            ALONG_ROW(w->size, {
                const VEC(T) value = READ(row), best = v_load(bests + i);
                const MASK(T) stays = (value <= best) | (best != best);
                v_store(bests + i, v_select(stays, best, value));
                v_store(turns + i, v_select(stays, v_load(turns + i), v_splat(I, turn)));
            });
            turn++;
        }
        for (int64_t window = 0; window < w->count; window++) {
            const int64_t *column = w->positions + window * w->taps, *stop = column + w->taps;
            int64_t winner = *column;
            for (T best = bests[winner]; ++column < stop;) {
                const T value = bests[*column];
                if (value < best) continue;
                const int is_tie = value == best || (value != value && best != best);
                if (is_tie ? turns[*column] < turns[winner] : best == best) best = value, winner = *column;
            }
            ((T *)job->out->data)[item * w->count + window] = bests[winner];
            ((int32_t *)job->winners->data)[item * w->count + window] = (int32_t)(starts[turns[winner]] + winner);
        }
    }
}

static dg_status TYPED(tap_maxima)(const dg_arg *args) {
    static const int64_t origin = 0;
    const dg_array *x = args[2].array;
    searching job = {args[0].array, args[1].array, x, .planes = x->shape[0] * x->shape[1]};
    if (job.winners->dtype != DG_INT32)
        return DG_VALUE_ERROR("a channel of x must have fewer than 2**31 elements.");
    for (int axis = 0; axis < 3; axis++) {
        const dg_array *table = args[3 + axis].array;
        job.axes[axis] = (listed_axis){&origin, 1, 1, 1};
        if (!table) continue;
        job.axes[axis] = (listed_axis){(int64_t *)table->data, x->shape[x->rank - 3 + axis], table->shape[0],
                                       table->shape[1]};
        const dg_status status = check_positions(table, job.axes[axis].size);
        if (status.code) return status;
    }
    if (!job.out->numel) return DG_SUCCESS;
    const int are_few = 2 * job.planes <= LANES(T);
    const int64_t items = divide_up(job.planes, are_few ? 1 : LANES(T)) * job.axes[0].count * job.axes[1].count;
    dg_parallel_for(items, grain_for(x->numel / items), are_few ? TYPED(search_columns) : TYPED(search_rows), &job);
    return job.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}
DG_KERNEL("tap_maxima", "ttcccc", DG_BIT(DTYPE), TYPED(tap_maxima))

/* The windows, from `first` to `end`, whose tap lies inside. That of window 0 lies at the result. */
DG_INLINE int64_t TYPED(inner_windows)(const dg_axis *a, int64_t tap, int64_t *first, int64_t *end) {
    const int64_t start = tap * a->dilation - a->before;
    *first = most(divide_up(-start, a->stride), 0), *end = least(divide_up(a->size - start, a->stride), a->count);
    return start;
}

static void TYPED(fold_planes)(void *context, int64_t begin, int64_t end) {
    const folding *job = context;
    const dg_axis h = job->h, w = job->w;
    T *taps = (T *)job->windows->data + begin * h.taps * w.taps * h.count * w.count;
    for (int64_t plane = begin; plane < end; plane++) {
        T *image = (T *)job->images->data + plane * h.size * w.size;
        if (job->folds) memset(image, 0, (size_t)(h.size * w.size) * sizeof(T));
        for (int64_t j = 0, top, bottom; j < h.taps; j++) {
            const int64_t down = TYPED(inner_windows)(&h, j, &top, &bottom);
            for (int64_t k = 0, left, right; k < w.taps; k++, taps += h.count * w.count) {
                const int64_t across = TYPED(inner_windows)(&w, k, &left, &right), count = right - left;
                if (!job->folds && (count < w.count || bottom - top < h.count))
                    memset(taps, 0, (size_t)(h.count * w.count) * sizeof(T));
                for (int64_t y = top; y < bottom && count > 0; y++) {
                    T *pixels = image + (down + y * h.stride) * w.size + across + left * w.stride;
                    T *row = taps + y * w.count + left;
                    if (w.stride == 1 && job->folds) ALONG_ROW(count, WRITE(pixels, READ(pixels) + READ(row)));
                    else if (w.stride == 1) ALONG_ROW(count, VEC(T) v = READ(pixels); OPAQUE(i); WRITE(row, v));
                    else if (job->folds)
                        UNROLLED for (int64_t i = 0; i < count; i++) pixels[i * w.stride] += row[i];
                    else UNROLLED for (int64_t i = 0; i < count; i++) row[i] = pixels[i * w.stride];
                }
            }
        }
    }
}

static dg_status TYPED(fold_or_unfold)(const dg_arg *args, int folds) {
    if (!args[0].array->numel) return DG_SUCCESS;
    folding job = {args[!folds].array, args[folds].array, .folds = folds};
    for (int i = 0; i < 2; i++)
        *(i ? &job.w : &job.h) = (dg_axis){job.images->shape[2 + i], job.windows->shape[4 + i], job.windows->shape[2 + i],
                                           args[3].integers[i], args[5].integers[i], .before = args[4].integers[i]};
    const int64_t planes = job.images->shape[0] * job.images->shape[1];
    dg_parallel_for(planes, grain_for(job.windows->numel / planes), TYPED(fold_planes), &job);
    return DG_SUCCESS;
}

static dg_status TYPED(fold)(const dg_arg *args) { return TYPED(fold_or_unfold)(args, 1); }
static dg_status TYPED(unfold)(const dg_arg *args) { return TYPED(fold_or_unfold)(args, 0); }
DG_KERNEL("fold", "tc_III", DG_BIT(DTYPE), TYPED(fold))
DG_KERNEL("unfold", "tc_III", DG_BIT(DTYPE), TYPED(unfold))
