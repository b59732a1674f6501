/* Runs a chain of elementwise ops and casts in one pass over memory.
 *
 * The elements are taken in row-major order, a piece at a time, and each step of the chain computes the piece
 * into a buffer that stays in the cache. A step is an op's own loop, so it gives the same bits as the op
 * alone. Where there is an emitter, a run of arithmetic ops becomes one step that keeps its values in
 * registers. */
#ifndef DG_CHAIN_H
#define DG_CHAIN_H

#include "elementwise/map.h"

#define DG_MAX_STEP_OPERANDS 32

/* An input, a cast of args[0], or an op on earlier values. Every array has the chain's number of elements, in
 * any shape, except that an input may have just one. Only the last value's output may be an input too. */
typedef struct {
    const dg_array *input, *output; /* or NULL */
    const dg_map_op *op;
    int op_dtype, dtype; /* as dg_map takes it, and of the result */
    int args[DG_MAX_OPERANDS - 1];
} dg_chain_value;

/* How often a value changes: never, from one piece to the next, or with each element. */
typedef enum { DG_CONSTANT_VALUE, DG_UNIFORM_VALUE, DG_VARYING_VALUE } dg_change;

/* An array in memory, with the axes merged where they can be. The innermost is first, and steps are in bytes.
 */
typedef struct {
    char *data;      /* NULL for the result that the caller takes */
    const char *end; /* of its highest element */
    int slot, dtype, rank, is_output;
    int is_long;      /* Pieces end where its rows do. */
    int goes_by_rows; /* Its rows are the chain's `row` long, and emitted loops take several where they lie.
                       */
    dg_change change;
    int64_t shape[DG_MAX_RANK], steps[DG_MAX_RANK];
} dg_stream;

/* Goes through `rows` rows of `vectors` vectors. After each row, it adds the strides to `data`. */
typedef void (*dg_emitted_loop)(char **data, const int64_t *strides, int64_t vectors, int64_t rows);

/* An emitted loop, an op's loop, or with neither a cast. Slot 0 is the output of the last two. */
typedef struct {
    dg_emitted_loop emitted;
    dg_loop loop;
    int by_rows;
    dg_change change;
    int from, to; /* of a cast */
    int shift;    /* log2 of a loop's lanes */
    int count;
    short slots[DG_MAX_STEP_OPERANDS];
    int64_t strides[DG_MAX_STEP_OPERANDS];
} dg_chain_step;

typedef struct {
    int64_t numel, piece;
    int64_t row;    /* 0 if no stream goes by rows */
    int64_t grain;  /* the elements that are worth waking a thread for */
    int padding;    /* A piece is computed up to a multiple of this. */
    size_t room;    /* the bytes that a thread needs */
    int slot_count, stream_count, step_count;
    int *buffers;   /* where each slot's own lies in the room */
    dg_stream *streams;
    dg_chain_step *steps;
} dg_chain;

/* NULL if memory is short; else `free` releases it. With `is_consumed`, the caller of dg_compute_range takes
 * the last value. The GIL must be held. */
dg_chain *dg_plan_chain(const dg_chain_value *values, int count, int64_t numel, int is_consumed);

/* Fills the outputs, on the pool's threads. */
void dg_run_chain(const dg_chain *chain);

/* `room` is the calling thread's own, and is aligned to 64 bytes. */
void dg_prepare_room(const dg_chain *chain, char *room);

/* Computes elements [begin, begin + count): those of the outputs in place, and those of a consumed value
 * into `result`. */
void dg_compute_range(const dg_chain *chain, char *room, int64_t begin, int64_t count, char *result);

/* A kernel's argument of the letter `e` may be a contiguous array whose elements a chain computes. */
enum { DG_COMPUTED = 2 };
static inline const dg_chain *dg_chain_of(const dg_array *array) {
    return array->contiguous == DG_COMPUTED ? (const dg_chain *)array->data : NULL;
}

/* Where a stream was last, at the start of the room. */
typedef struct {
    char *at;
    int64_t index, column, row;
    const char *held; /* what its buffer holds: rows that start here */
    int64_t held_rows, held_columns;
} dg_stream_cursor;

#endif
