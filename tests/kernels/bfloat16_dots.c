/* Checks the bfloat16 product that uses the processor's dot instruction. With -DMODEL, a model of x86's
 * instruction stands in for it, so that this runs on any machine. */
#include <stdio.h>
#include <stdlib.h>

#include "simd/simd.h"

#ifdef MODEL
static float flushed(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
static float operand(int32_t pair, int shift) { return flushed(dg_bfloat16_to_float(pair >> shift)); }

static vf32 model(vi32 a, vi32 b, vf32 sums) {
    for (int lane = 0; lane < LANES(float); lane++)
        for (int shift = 16; shift >= 0; shift -= 16)
            sums[lane] = flushed(fmaf(operand(a[lane], shift), operand(b[lane], shift), flushed(sums[lane])));
    return sums;
}
#define v_dot_pairs model
#endif

#include "matmul/gemm_simd.c"
#include "elementwise/map.h"
#include "matmul/gemm_half.h"

static uint16_t *at(dg_matrix x, int64_t i, int64_t j) { return (uint16_t *)gemm_from(x, i, j, 2).data; }

/* The real one needs all of the elementwise machinery. */
void dg_copy(const dg_array *out, const dg_array *source) {
    for (int64_t i = 0; i < out->shape[0]; i++)
        for (int64_t j = 0; j < out->shape[1]; j++) {
            const int64_t to = i * out->strides[0] + j * out->strides[1];
            const int64_t from = i * source->strides[0] + j * source->strides[1];
            if (out->dtype == DG_FLOAT32)
                ((float *)out->data)[to] = dg_bfloat16_to_float(((uint16_t *)source->data)[from]);
            else ((uint16_t *)out->data)[to] = dg_float_to_bfloat16(((float *)source->data)[from]);
        }
}

/* Small whole numbers, by rows, by columns or with gaps. */
static dg_matrix random_matrix(uint16_t *room, int64_t rows, int64_t columns, int layout) {
    for (int64_t i = 0; i < 2 * rows * columns; i++) room[i] = dg_float_to_bfloat16((float)(rand() % 7 - 3));
    const dg_matrix layouts[] = {{0, columns, 1}, {0, 1, rows}, {0, 2 * columns, 2}};
    return (dg_matrix){(char *)room, layouts[layout].row, layouts[layout].column};
}

static int is_right(const dg_gemm *g) {
    for (int64_t i = 0; i < g->m; i++)
        for (int64_t j = 0; j < g->n; j++) {
            float sum = 0;
            for (int64_t p = 0; p < g->k; p++)
                sum += dg_bfloat16_to_float(*at(g->a, i, p)) * dg_bfloat16_to_float(*at(g->b, p, j));
            const float expected = 2 * sum - dg_bfloat16_to_float(*at(g->addend, i, j));
            const float found = dg_bfloat16_to_float(*at(g->c, i, j));
            if (expected != expected ? found == found
                                     : found != dg_bfloat16_to_float(dg_float_to_bfloat16(expected)))
                return 0;
        }
    return 1;
}

int main(void) {
    static const int64_t shapes[][3] = {
        {31, 259, 135}, {4, 21, 1100}, {5, 40, 200}, {390, 7, 33}, {20, 1, 24}};
    static uint16_t rooms[4][1 << 17];
    int products = 0;
    for (int shape = 0; shape < 5; shape++)
        for (int layout = 0; layout < 9; layout += 1 + (shape == 0)) {
            const int64_t m = shapes[shape][0], k = shapes[shape][1], n = shapes[shape][2];
            dg_gemm g = {.dtype = DG_BFLOAT16, .m = m, .n = n, .k = k, .alpha = 2, .beta = -1};
            g.a = random_matrix(rooms[0], m, k, layout % 3);
            g.b = random_matrix(rooms[1], k, n, layout / 3);
            g.c = random_matrix(rooms[2], m, n, 0);
            g.addend = random_matrix(rooms[3], m, n, 0);
            *at(g.b, k - 1, 3) = dg_float_to_bfloat16(INFINITY);
            dg_gemm_plan_half(&g);
            if (g.method != GEMM_TILED) continue;
            int passes = dg_gemm_run_pairs(&g) == 1 && is_right(&g);
            *at(layout % 2 ? g.a : g.b, layout % 2 ? g.m - 1 : g.k - 1, 0) = dg_float_to_bfloat16(-0x1p-57f);
            passes &= dg_gemm_run_pairs(&g) == GEMM_TOO_SMALL;
            if (!passes) return printf("shape %d is wrong in layout %d\n", shape, layout), 1;
            products++;
        }
    printf("%d right; this processor has the instruction: %d\n", products, dg_has_bfloat16_dots());
    return 0;
}
