/* Training only. The gradient of padding: each element sums the places that show it. */
#include "copy/borders.h"
#include "simd/rows.h"

#define ADD_PATCH(name)                                                                                \
    static void name(const dg_patch *padded, const dg_patch *plain, int64_t rows, int64_t columns) {   \
        dg_patch from = *padded, to = *plain;                                                          \
        if (to.column_step == sizeof(T) && columns >= 4) {                                             \
            for (; rows; rows--, to.data += to.row_step, from.data += from.row_step)                   \
                ALONG_ROW(columns, WRITE((T *)to.data, READ((T *)to.data) + READ((T *)from.data)));    \
            return;                                                                                    \
        }                                                                                              \
        for (; columns; columns--, to.data += to.column_step, from.data += from.column_step)           \
            for (int64_t row = 0; row < rows; row++)                                                   \
                *(T *)(to.data + row * to.row_step) += *(const T *)(from.data + row * from.row_step);  \
    }

#define T float
ADD_PATCH(add_float32)
#undef T
#define T double
ADD_PATCH(add_float64)

static dg_status pad_grad(const dg_arg *args) {
    const dg_array *g = args[1].array;
    dg_walk_borders(g, args[0].array, args + 3, g->dtype == DG_FLOAT32 ? add_float32 : add_float64, 1);
    return DG_SUCCESS;
}
DG_KERNEL("pad_grad", "tc_IIi", DG_WIDE_FLOATS, pad_grad)
