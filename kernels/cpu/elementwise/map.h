/* Elementwise work on arrays of any strides: the generated loops, and copies with casts. */
#ifndef DG_MAP_H
#define DG_MAP_H

#include "elementwise/map_instructions.h"
#include "runtime/kernel.h"

#define DG_MAX_OPERANDS 6

/* The types that loops compute in. Half types use float32, and small integers and bool use int32.
 * Only an op that is pure logic has a loop on bool lanes. */
typedef enum {
    DG_LANES_BOOL, DG_LANES_INT32, DG_LANES_INT64, DG_LANES_FLOAT32, DG_LANES_FLOAT64, DG_LANES_COUNT
} dg_lanes;

/* Computes whole vectors. Operand 0 is the output. After each vector, an operand's pointer moves by
 * its step in bytes, which is 0 for a vector that repeats one value or one short row. */
typedef void (*dg_loop)(char *const *data, const int64_t *steps, int64_t vectors);

typedef struct dg_map_op {
    const char *name;
    int isa, operands;
    unsigned masks; /* a bit for each operand that is bool whatever the lanes are */
    int cost;       /* of one vector, in additions */
    dg_loop loops[DG_LANES_COUNT];
    int instruction_count; /* 0 unless its body for floats is only arithmetic */
    const dg_instruction *instructions;
} dg_map_op;

static inline int dg_operand_dtype(unsigned masks, dg_lanes lanes, int operand) {
    static const uint8_t dtypes[DG_LANES_COUNT] = {DG_BOOL, DG_INT32, DG_INT64, DG_FLOAT32, DG_FLOAT64};
    return masks >> operand & 1 ? DG_BOOL : dtypes[lanes];
}

/* The type that dg_map computes in. */
dg_lanes dg_lanes_for(const dg_map_op *op, int dtype, const dg_array *const *inputs);

typedef struct dg_map_table {
    const dg_map_op *ops;
    int count;
    struct dg_map_table *next;
} dg_map_table;

typedef struct {
    void (*map)(const dg_map_op *op, int dtype, const dg_array *out, const dg_array *const *inputs);
    void (*copy)(const dg_array *out, const dg_array *source);
} dg_map_driver;

/* Constructors run on every CPU, so those in files built for a higher ISA only make these calls. */
void dg_register_map_table(dg_map_table *table);
void dg_register_map_driver(int isa, const dg_map_driver *driver);

#define DG_MAP_OPS(ops)                                                  \
    __attribute__((constructor)) static void register_map_ops(void) {    \
        static dg_map_table table = {ops, sizeof ops / sizeof *ops, 0};  \
        dg_register_map_table(&table);                                   \
    }

/* The loops generated from an op's body, for dg_selected_isa; NULL if the op has none. */
const dg_map_op *dg_find_map(const char *op);

/* out = op(inputs), where `dtype` is the promoted dtype of the inputs, and any real dtype that the op
 * is declared for. Inputs broadcast to out's shape. Each has that dtype, except operands declared
 * bool, and Python numbers, which come as float64 or int64 arrays of rank 0 and go straight to the
 * type that the loop computes in. `out` may be one of the inputs, but overlaps none otherwise. */
void dg_map(const dg_map_op *op, int dtype, const dg_array *out, const dg_array *const *inputs);

/* out = source, broadcast to out's shape and cast to out's dtype. They do not overlap. */
void dg_copy(const dg_array *out, const dg_array *source);

#endif
