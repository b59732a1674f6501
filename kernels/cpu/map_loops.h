/* What the generated loops, their driver (map_simd.c) and the ISA dispatch (map.c) share. */
#ifndef DG_MAP_LOOPS_H
#define DG_MAP_LOOPS_H

#include "map.h"

/* The types that loops compute in. Half types use float32, and small integers and bool use int32.
 * Only an op that is pure logic has a loop on bool lanes. */
typedef enum {
    DG_LANES_BOOL, DG_LANES_INT32, DG_LANES_INT64, DG_LANES_FLOAT32, DG_LANES_FLOAT64, DG_LANES_COUNT
} dg_lanes;

/* Computes whole vectors. Operand 0 is the output. After each vector, an operand's pointer moves by
 * its step in bytes, which is 0 for a vector of one repeated value. */
typedef void (*dg_loop)(char *const *data, const int64_t *steps, int64_t vectors);

struct dg_map_op {
    const char *name;
    int isa, operands;
    unsigned masks; /* a bit for each operand that is bool whatever the lanes are */
    int cost;       /* of one vector, in additions */
    dg_loop loops[DG_LANES_COUNT];
};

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

#endif
