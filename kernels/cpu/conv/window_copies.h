/* Copies to and from staging. A template: define T, and TYPED(name) to add its suffix.
 *
 * A stretch that is not a whole number of blocks ends with a block that overlaps the one before. */

/* Turns `count` rows of channels into `planes` of them, at most `pieces` pieces' worth. It reads LANES rows
 * at least. */
DG_INLINE void TYPED(rows_to_planes)(T *to, int64_t plane, int64_t planes, const char *from, int64_t row,
                                     int64_t count, int pieces) {
    const int64_t last = count - LANES(T);
    VEC(T) vectors[LANES(T)];
    if (last < 0) {
        v_load_across(vectors, from, row, pieces);
        UNROLLED for (int j = 0; j < pieces * PIECE_LANES(T); j++)
            if (j < planes) v_store_partial(AT(to, j * plane), vectors[j], count);
        return;
    }
    for (int64_t i = 0;; i = least(i + LANES(T), last)) {
        v_load_across(vectors, from + i * row, row, pieces);
        UNROLLED for (int j = 0; j < pieces * PIECE_LANES(T); j++)
            if (j < planes) v_store(AT(to + i, j * plane), vectors[j]);
        if (i == last) break;
    }
}

/* For channels that lie side by side, at least PIECE_LANES of them. */
static void TYPED(stage_across)(char *staged, int64_t apart, dg_planes from, const dg_pieces *pieces) {
    const int64_t pitch = pieces->pitch, last = from.count - PIECE_LANES(T);
    for (const dg_piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
        for (int64_t channel = 0;; channel = least(channel + PIECE_LANES(T), last)) {
            T *to = AT(staged, channel * apart) + piece->staged;
            const T *source = AT(from.data, piece->source) + channel;
            if (piece->count >= LANES(T))
                TYPED(rows_to_planes)(to, apart, PIECE_LANES(T), (const char *)source, pitch,
                                      piece->count, 1);
            else
                ROLLED for (int64_t i = 0; i < piece->count; i++)
                    UNROLLED for (int j = 0; j < PIECE_LANES(T); j++)
                        AT(to, j * apart)[i] = AT(source, i * pitch)[j];
            if (channel == last) break;
        }
    }
}

static void TYPED(stage)(char *staged, int64_t apart, dg_planes from, const dg_pieces *pieces) {
    const int64_t pitch = pieces->pitch;
    if (from.plane == sizeof(T) && from.count >= PIECE_LANES(T))
        return TYPED(stage_across)(staged, apart, from, pieces);
    for (int64_t channel = 0; channel < from.count; channel++, staged += apart, from.data += from.plane) {
        for (const dg_piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
            T *to = (T *)staged + piece->staged;
            const T *source = AT(from.data, piece->source);
            const int64_t count = piece->count, last = count - LANES(T);
            if (pitch != sizeof(T)) {
                ROLLED for (int64_t i = 0; i < count; i++) to[i] = *AT(source, i * pitch);
            } else if (last < 0) {
                v_store_partial(to, v_load_partial(source, count, 0), count);
            } else {
                for (int64_t i = 0; i < last; i += LANES(T)) {
                    VEC(T) value = v_load(source + i);
                    IN_REGISTER(value); /* or this becomes a call to memcpy */
                    v_store(to + i, value);
                }
                v_store(to + last, v_load(source + last));
            }
        }
    }
}

static void TYPED(add_planes)(const char *staged, int64_t apart, dg_planes to, const dg_pieces *pieces) {
    const int64_t pitch = pieces->pitch;
    for (int64_t channel = 0; channel < to.count; channel++, staged += apart, to.data += to.plane) {
        for (const dg_piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
            const T *restrict from = (const T *)staged + piece->staged;
            T *restrict target = AT(to.data, piece->source);
            const int64_t count = piece->count;
            if (pitch == sizeof(T))
                for (int64_t i = 0; i < count; i++) target[i] += from[i];
            else
                _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) *AT(target, i * pitch) += from[i];
        }
    }
}

/* For channels that lie side by side already. */
static void TYPED(copy_rows)(char *staged, int64_t row, dg_planes from, const dg_pieces *pieces) {
    const int64_t pitch = pieces->pitch, rest = from.count % LANES(T), whole = from.count - rest;
    for (const dg_piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
        T *to = AT(staged, piece->staged * row);
        const T *source = AT(from.data, piece->source);
        for (int64_t left = piece->count; left--; to = AT(to, row), source = AT(source, pitch)) {
            ROLLED for (int64_t j = 0; j < whole; j += LANES(T)) {
                VEC(T) value = v_load(source + j);
                IN_REGISTER(value);
                v_store(to + j, value);
            }
            if (rest) v_store(to + whole, v_load_partial(source + whole, rest, 0));
        }
    }
}

static void TYPED(interleave)(char *staged, int64_t row, dg_planes from, const dg_pieces *pieces) {
    const int64_t pitch = pieces->pitch, plane = from.plane;
    if (plane == sizeof(T)) return TYPED(copy_rows)(staged, row, from, pieces);
    for (; from.count > 0; from.count -= LANES(T), from.data += LANES(T) * plane, staged += VEC_BYTES) {
        const int64_t lanes = least(from.count, LANES(T));
        for (const dg_piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
            char *to = staged + piece->staged * row;
            const T *source = AT(from.data, piece->source);
            const int64_t count = piece->count, last = count - PIECE_LANES(T);
            if (lanes < LANES(T) || last < 0 || pitch != sizeof(T)) {
                for (int64_t i = 0; i < count; i++) v_store(AT(to, i * row), v_splat(T, 0));
                for (int64_t lane = 0; lane < lanes; lane++)
                    ROLLED for (int64_t i = 0; i < count; i++)
                        AT(to, i * row)[lane] = *AT(source, lane * plane + i * pitch);
            } else {
                for (int64_t i = 0;; i = least(i + PIECE_LANES(T), last)) {
                    VEC(T) vectors[PIECE_LANES(T)];
                    v_load_across(vectors, source + i, plane, 1);
                    UNROLLED for (int j = 0; j < PIECE_LANES(T); j++)
                        v_store(AT(to, (i + j) * row), vectors[j]);
                    if (i == last) break;
                }
            }
        }
    }
}

/* The pieces must be contiguous, and LANES rows after each piece's start readable. */
static void TYPED(deinterleave)(const char *staged, int64_t row, dg_planes to, const dg_pieces *pieces) {
    const int64_t plane = to.plane;
    for (int64_t done = 0; done < to.count;) {
        const int is_line = LINE_PIECES > 1 && done + LANES(T) <= to.count;
        for (const dg_piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
            T *target = AT(to.data, done * plane + piece->source);
            const char *from = staged + piece->staged * row + done * (int64_t)sizeof(T);
            if (is_line) TYPED(rows_to_planes)(target, plane, LANES(T), from, row, piece->count, LINE_PIECES);
            else TYPED(rows_to_planes)(target, plane, to.count - done, from, row, piece->count, 1);
        }
        done += is_line ? LANES(T) : PIECE_LANES(T);
    }
}

/* A NaN stays. */
DG_INLINE VEC(T) TYPED(limited)(VEC(T) value, VEC(T) low, VEC(T) high) {
    return v_min_or_second(high, v_max_or_second(low, value));
}

static void TYPED(end_rows)(char *staged, int64_t row, int64_t channels, const dg_ending *ending,
                            const dg_pieces *pieces, int stays) {
    const VEC(T) low = v_splat(T, (T)ending->low), high = v_splat(T, (T)ending->high);
    const int64_t pitch = pieces->pitch, rest = channels % LANES(T), whole = channels - rest;
    char *const target = ending->to;
    const char *const addend = ending->addend;
    for (const dg_piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
        T *from = AT(staged, piece->staged * row);
        for (int64_t left = piece->count, at = piece->source; left--; from = AT(from, row), at += pitch) {
            T *to = stays ? from : AT(target, at);
            ROLLED for (int64_t j = 0; j < whole; j += LANES(T)) {
                VEC(T) value = v_load(from + j);
                if (addend) value += v_load(AT(addend, at) + j);
                v_store(to + j, TYPED(limited)(value, low, high));
            }
            if (!rest) continue;
            VEC(T) value = v_load(from + whole);
            if (addend) value += v_load_partial(AT(addend, at) + whole, rest, 0);
            v_store_partial(to + whole, TYPED(limited)(value, low, high), rest);
        }
    }
}

static void TYPED(fill)(char *rows, int64_t count, int64_t vectors, const char *values, int64_t items) {
    for (int64_t j = 0; j < vectors; j++, items -= LANES(T)) {
        VEC(T) value = v_splat(T, 0);
        if (items > 0) value = v_load_partial(AT(values, j * VEC_BYTES), least(items, LANES(T)), 0);
        for (int64_t i = 0; i < count; i++) v_store(AT(rows, (i * vectors + j) * VEC_BYTES), value);
    }
}
