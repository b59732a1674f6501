#include "fusion/chain.h"

#include "elementwise/patch.h"
#include "runtime/grains.h"
#include "runtime/pool.h"

static inline char **slots_of(const dg_chain *chain, char *room) {
    return (char **)(room + (size_t)chain->stream_count * sizeof(dg_stream_cursor));
}

static inline void seek(const dg_stream *stream, dg_stream_cursor *cursor, int64_t index) {
    const int64_t ahead = index - cursor->index, column = cursor->column + ahead;
    cursor->index = index;
    if (column >= 0 && column < stream->shape[0]) {
        cursor->column = column;
        cursor->at += ahead * stream->steps[0];
        return;
    }
    if (column == stream->shape[0] && cursor->row + 1 < stream->shape[1]) {
        cursor->at += stream->steps[1] - cursor->column * stream->steps[0];
        cursor->column = 0, cursor->row++;
        return;
    }
    cursor->at = stream->data;
    for (int axis = 0; axis < stream->rank; axis++) {
        const int64_t outer = axis + 1 < stream->rank ? index / stream->shape[axis] : 0;
        const int64_t position = index - outer * stream->shape[axis];
        if (axis < 2) *(axis ? &cursor->row : &cursor->column) = position;
        cursor->at += position * stream->steps[axis];
        index = outer;
    }
}

/* Moves `count` elements between the stream and its buffer, in as few blocks of rows as it can. */
static void transfer(const dg_stream *stream, dg_stream_cursor *cursor, char *buffer, int64_t count) {
    const int64_t size = stream->change == DG_VARYING_VALUE ? dg_itemsize(stream->dtype) : 0;
    for (int64_t done = 0; done < count;) {
        const int64_t left = count - done, columns = least(left, stream->shape[0] - cursor->column);
        const int64_t rows = cursor->column ? 1 : least(left / columns, stream->shape[1] - cursor->row);
        const dg_patch own = {buffer + done * size, columns * size, size, stream->dtype};
        const dg_patch memory = {cursor->at, stream->steps[1], stream->steps[0], stream->dtype};
        if (stream->is_output) {
            dg_copy_patch(memory, own, rows, columns);
        } else if (done || cursor->held != cursor->at || cursor->held_rows < rows ||
                   cursor->held_columns != columns) {
            dg_copy_patch(own, memory, rows, columns);
            cursor->held = done ? NULL : cursor->at, cursor->held_rows = rows, cursor->held_columns = columns;
        }
        done += rows * columns;
        if (done < count) seek(stream, cursor, cursor->index + rows * columns);
    }
}

static void repeat(const dg_chain *chain, const dg_stream *stream, char *buffer, char *element) {
    const dg_patch to = {buffer, 0, dg_itemsize(stream->dtype), stream->dtype};
    dg_copy_patch(to, (dg_patch){element, 0, 0, stream->dtype}, 1, chain->padding);
}

static inline void run_steps(const dg_chain *chain, char *const *slots, dg_change change, int64_t count) {
    for (const dg_chain_step *step = chain->steps; step < chain->steps + chain->step_count; step++) {
        if (step->change != change) continue;
        char *data[DG_MAX_STEP_OPERANDS];
        _Pragma("GCC unroll 1") for (int i = 0; i < step->count; i++) data[i] = slots[step->slots[i]];
        const int64_t columns = step->by_rows ? least(count, chain->row) : count;
        if (step->emitted)
            step->emitted(data, step->strides, columns >> step->shift, columns < count ? count / columns : 1);
        else if (step->loop) step->loop(data, step->strides, count >> step->shift);
        else
            dg_copy_patch(dg_dense_patch(data[0], step->to, count),
                          dg_dense_patch(data[1], step->from, count), 1, count);
    }
}

void dg_prepare_room(const dg_chain *chain, char *room) {
    char **slots = slots_of(chain, room);
    for (int i = 0; i < chain->slot_count; i++) slots[i] = room + chain->buffers[i];
    for (int i = 0; i < chain->stream_count; i++) {
        const dg_stream *stream = &chain->streams[i];
        ((dg_stream_cursor *)room)[i] = (dg_stream_cursor){.at = stream->data};
        if (stream->change == DG_CONSTANT_VALUE && !stream->is_output)
            repeat(chain, stream, slots[stream->slot], stream->data);
    }
    run_steps(chain, slots, DG_CONSTANT_VALUE, chain->padding);
}

void dg_compute_range(const dg_chain *chain, char *room, int64_t begin, int64_t total, char *result) {
    dg_stream_cursor *cursors = (dg_stream_cursor *)room;
    char **slots = slots_of(chain, room);
    const dg_stream *streams = chain->streams;
    const int stream_count = chain->stream_count;
    if (result) cursors[stream_count - 1] = (dg_stream_cursor){.at = result, .index = begin, .column = begin};
    for (int64_t end = begin + total, count; begin < end; begin += count) {
        count = least(end - begin, chain->piece);
        for (int i = 0; i < stream_count; i++) {
            seek(&streams[i], &cursors[i], begin);
            if (streams[i].is_long) count = least(count, streams[i].shape[0] - cursors[i].column);
            if (streams[i].goes_by_rows) {
                const int64_t rows = cursors[i].column ? 1 : streams[i].shape[1] - cursors[i].row;
                count = least(count, rows * chain->row - cursors[i].column);
            }
        }
        if (chain->row && count > chain->row) count -= count % chain->row;
        const int64_t padded = (count + chain->padding - 1) & -(int64_t)chain->padding;
        int has_changed = 0;
        for (int i = 0; i < stream_count; i++) {
            const dg_stream *stream = &streams[i];
            dg_stream_cursor *cursor = &cursors[i];
            char *buffer = room + chain->buffers[stream->slot];
            if (stream->change == DG_VARYING_VALUE) {
                /* Reading past the piece is harmless within the array. Writing past it is not. */
                const int size = dg_itemsize(stream->dtype);
                const int is_dense = stream->steps[0] == size &&
                                     (stream->goes_by_rows || cursor->column + count <= stream->shape[0]);
                const int has_room =
                    padded == count || (!stream->is_output && padded * size <= stream->end - cursor->at);
                const int is_direct = (is_dense && has_room) || (stream->goes_by_rows && !stream->steps[0]);
                slots[stream->slot] = is_direct ? cursor->at : buffer;
                if (!is_direct && !stream->is_output) transfer(stream, cursor, buffer, count);
            } else if (stream->change == DG_UNIFORM_VALUE && !stream->is_output &&
                       cursor->held != cursor->at) {
                repeat(chain, stream, buffer, cursor->at);
                cursor->held = cursor->at, has_changed = 1;
            }
        }
        if (has_changed) run_steps(chain, slots, DG_UNIFORM_VALUE, chain->padding);
        run_steps(chain, slots, DG_VARYING_VALUE, padded);
        for (int i = 0; i < stream_count; i++)
            if (streams[i].is_output && slots[streams[i].slot] != cursors[i].at)
                transfer(&streams[i], &cursors[i], slots[streams[i].slot], count);
    }
}

static void run_pieces(void *context, int64_t begin, int64_t end) {
    const dg_chain *chain = context;
    _Alignas(64) char room[chain->room];
    dg_prepare_room(chain, room);
    begin *= chain->piece;
    dg_compute_range(chain, room, begin, least(end * chain->piece, chain->numel) - begin, NULL);
}

void dg_run_chain(const dg_chain *chain) {
    const int64_t pieces = part_count(chain->numel, chain->piece);
    const int64_t grain = dg_pair_grain(chain->numel, chain->grain);
    if (chain->numel < 2 * grain - 1) run_pieces((void *)chain, 0, pieces);
    else dg_parallel_for(pieces, part_count(grain, chain->piece), run_pieces, (void *)chain);
}
