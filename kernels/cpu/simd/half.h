/* Scalar conversions for float16 and bfloat16, held as uint16_t. They round to nearest, ties to
 * even, and keep NaN. */
#ifndef DG_HALF_H
#define DG_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t dg_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float dg_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float dg_bfloat16_to_float(uint16_t half) { return dg_float_from_bits((uint32_t)half << 16); }

static inline uint16_t dg_float_to_bfloat16(float value) {
    uint32_t bits = dg_float_bits(value);
    return (uint16_t)((value != value ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

static inline float dg_float16_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, size = half & 0x7fff;
    if (size < 0x400) return dg_float_from_bits(sign | dg_float_bits((float)size * 0x1p-24f));
    uint32_t rebias = size >= 0x7c00 ? 255 - 31 : 127 - 15;
    uint32_t quiet = size > 0x7c00 ? 0x400000 : 0; /* as the processor makes a NaN */
    return dg_float_from_bits(sign | quiet | ((size << 13) + (rebias << 23)));
}

static inline uint16_t dg_float_to_float16(float value) {
    uint32_t bits = dg_float_bits(value), sign = (bits >> 16) & 0x8000, size = bits & 0x7fffffff;
    if (size > 0x7f800000) return (uint16_t)(sign | 0x7e00 | ((size >> 13) & 0x3ff));
    if (size >= 0x47800000) return (uint16_t)(sign | 0x7c00);
    /* A subnormal: next to 0.5, a float's last place is 2^-24, so the addition does the rounding. */
    if (size < 0x38800000) return (uint16_t)(sign | dg_float_bits(dg_float_from_bits(size) + 0.5f));
    return (uint16_t)(sign | ((size - ((127 - 15) << 23) + 0xfff + ((size >> 13) & 1)) >> 13));
}

/* Rounds to odd, so that rounding the result to a half type is the same as rounding `value` once. */
static inline float dg_double_to_odd_float(double value) {
    float rounded = (float)value;
    if (rounded == value || value != value) return rounded;
    const int rounded_away = __builtin_fabs(rounded) > __builtin_fabs(value);
    return dg_float_from_bits((dg_float_bits(rounded) - (uint32_t)rounded_away) | 1);
}

static inline uint16_t dg_double_to_float16(double value) {
    return dg_float_to_float16(dg_double_to_odd_float(value));
}

static inline uint16_t dg_double_to_bfloat16(double value) {
    return dg_float_to_bfloat16(dg_double_to_odd_float(value));
}

#endif
