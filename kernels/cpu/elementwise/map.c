/* Chooses the elementwise loops and their driver by ISA. */
#include <string.h>

#include "elementwise/map.h"

static dg_map_table *tables;
static dg_map_driver drivers[DG_ISA_AVX512 + 1];

void dg_register_map_table(dg_map_table *table) {
    table->next = tables;
    tables = table;
}

void dg_register_map_driver(int isa, const dg_map_driver *driver) { drivers[isa] = *driver; }

const dg_map_op *dg_find_map(const char *name) {
    for (const dg_map_table *table = tables; table; table = table->next)
        for (int i = 0; i < table->count && table->ops[i].isa == dg_selected_isa; i++)
            if (strcmp(table->ops[i].name, name) == 0) return &table->ops[i];
    return NULL;
}

dg_lanes dg_lanes_for(const dg_map_op *op, int dtype, const dg_array *const *inputs) {
    if (dtype >= DG_INT64)
        return dtype == DG_INT64 ? DG_LANES_INT64 : dtype == DG_FLOAT64 ? DG_LANES_FLOAT64 : DG_LANES_FLOAT32;
    if (dtype == DG_BOOL && op->loops[DG_LANES_BOOL]) return DG_LANES_BOOL;
    /* A Python number beyond int32 must still compare and divide as itself. */
    for (int i = 0; i < op->operands - 1 && op->loops[DG_LANES_INT64]; i++) {
        if (inputs[i]->dtype != DG_INT64 || inputs[i]->numel != 1) continue;
        const int64_t number = *(const int64_t *)inputs[i]->data;
        if (number != (int32_t)number) return DG_LANES_INT64;
    }
    return DG_LANES_INT32;
}

void dg_map(const dg_map_op *op, int dtype, const dg_array *out, const dg_array *const *inputs) {
    drivers[op->isa].map(op, dtype, out, inputs);
}

void dg_copy(const dg_array *out, const dg_array *source) { drivers[dg_selected_isa].copy(out, source); }
