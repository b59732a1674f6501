/* A triangle of each matrix, with zeros in the other. */
#include <string.h>

#include "runtime/kernel.h"
#include "runtime/pool.h"

enum { GRAIN = 1 << 16 };

static void copy_rows(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context;
    const dg_array *x = args[1].array;
    const int64_t rows = x->shape[x->rank - 2], columns = x->shape[x->rank - 1], lower = args[3].integer != 0;
    const int64_t size = dg_itemsize(x->dtype), bytes = columns * size, first_cut = args[2].integer + lower;
    for (int64_t row = begin % rows, at = begin * bytes; begin < end; begin++, at += bytes) {
        const int64_t cut = most(least(first_cut + row, columns), 0) * size;
        char *out = args[0].array->data + at;
        if (lower) memcpy(out, x->data + at, (size_t)cut), memset(out + cut, 0, (size_t)(bytes - cut));
        else memset(out, 0, (size_t)cut), memcpy(out + cut, x->data + at + cut, (size_t)(bytes - cut));
        if (++row == rows) row = 0;
    }
}

static dg_status triangle(const dg_arg *args) {
    const dg_array *x = args[1].array;
    const int64_t columns = x->shape[x->rank - 1];
    if (x->numel) dg_parallel_for(x->numel / columns, divide_up(GRAIN, columns), copy_rows, (void *)args);
    return DG_SUCCESS;
}
DG_KERNEL("triangle", "tcii", DG_ALL_DTYPES, triangle)
