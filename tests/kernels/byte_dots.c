/* The integer tiles, with and without the dot instruction, against plain sums. It needs no Python, so that it
 * also runs under an emulator:
 *
 *   aarch64-linux-gnu-gcc -O2 -static -iquote kernels/cpu tests/kernels/byte_dots.c -o dots
 *   qemu-aarch64 -cpu max dots; qemu-aarch64 -cpu cortex-a53 dots
 */
#include <stdio.h>
#include <stdlib.h>

#include "quantized/loops_simd.c"

const dg_byte_loops *dg_byte_loops_by_isa[DG_ISA_AVX512 + 1];

enum { QUADS = 37, PITCH = 4 * QUADS + W };

static int value_of(uint8_t byte) { return DG_DOT_DTYPE == DG_INT8 ? (int8_t)byte : byte; }

/* Half of the bytes are extreme, since those would saturate a sum of 16 bits. */
static uint8_t some_byte(void) {
    return (uint8_t)(rand() % 2 ? rand() : (int[]){255, 128, 127}[rand() % 3]);
}

static int wrong_sums(int count, int vectors, int is_depthwise, int dots) {
    static uint8_t x[TILE_ROWS * PITCH];
    static _Alignas(64) int8_t weight[QUADS * WIDE * W * 4];
    const uint8_t *rows[TILE_ROWS];
    int64_t taps[QUADS];
    vi32 sums[TILE_ROWS * WIDE];
    for (size_t i = 0; i < sizeof x; i++) x[i] = some_byte();
    for (size_t i = 0; i < sizeof weight; i++) weight[i] = is_depthwise && i % 4 ? 0 : (int8_t)some_byte();
    for (int i = 0; i < TILE_ROWS; i++) rows[i] = x + i * PITCH;
    for (int i = 0; i < QUADS; i++) taps[i] = rand() % (4 * QUADS - 4);
    run_tiles(&(tiles){rows, count, 0, taps, QUADS, (int32_t *)weight, vectors, is_depthwise, 0, sums}, dots);
    int wrong = 0;
    for (int row = 0; row < count; row++)
        for (int column = 0; column < vectors * W; column++) {
            int32_t sum = 0;
            for (int k = 0; k < 4 * QUADS; k++)
                sum += value_of(rows[row][taps[k / 4] + (is_depthwise ? column : k % 4)]) *
                       weight[(k / 4 * vectors * W + column) * 4 + k % 4];
            wrong += sums[row * vectors + column / W][column % W] != sum;
        }
    return wrong;
}

static int wrong_roundings(int dtype) {
    enum { COUNT = 1001 };
    float x[COUNT], back[COUNT];
    uint8_t bytes[COUNT];
    const dg_rounding rounding = {0.5f, 5, dtype};
    const int low = dtype == DG_INT8 ? -128 : 0;
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) x[i] = (float)(i - 400) / 4;
    round_all(bytes, x, COUNT, &rounding);
    widen(back, bytes, COUNT, &rounding);
    for (int i = 0; i < COUNT; i++) {
        const int64_t whole = most(low, least(low + 255, (int64_t)__builtin_rintf(2 * x[i]) + 5));
        wrong += bytes[i] != (uint8_t)whole || back[i] != (float)(whole - 5) / 2;
    }
    return wrong;
}

int main(void) {
    int wrong = wrong_roundings(DG_INT8) + wrong_roundings(DG_UINT8);
    for (int dots = 0; dots <= has_dots(); dots++)
        for (int count = 1; count <= TILE_ROWS; count++) {
            for (int vectors = 1; vectors <= WIDE; vectors *= 2) wrong += wrong_sums(count, vectors, 0, dots);
            wrong += wrong_sums(count, 1, 1, dots);
        }
    printf("%d wrong, %s the dot instruction\n", wrong, has_dots() ? "with and without" : "without");
    return wrong != 0;
}
