/* Runs of half-precision numbers, to and from float. */
#ifndef DG_OPTIMIZER_HALVES_H
#define DG_OPTIMIZER_HALVES_H

#include "simd/simd.h"

static inline int is_half(int dtype) { return dtype == DG_FLOAT16 || dtype == DG_BFLOAT16; }

static inline void widen(float *to, const uint16_t *from, int dtype, int64_t count) {
    int64_t i = 0;
    for (; i + LANES(float) <= count; i += LANES(float))
        v_store(to + i, dtype == DG_FLOAT16 ? v_load_float16(from + i) : v_load_bfloat16(from + i));
    for (; i < count; i++)
        to[i] = dtype == DG_FLOAT16 ? dg_float16_to_float(from[i]) : dg_bfloat16_to_float(from[i]);
}

static inline void narrow(uint16_t *to, const float *from, int dtype, int64_t count) {
    int64_t i = 0;
    for (; i + LANES(float) <= count; i += LANES(float)) {
        if (dtype == DG_FLOAT16) v_store_float16(to + i, v_load(from + i));
        else v_store_bfloat16(to + i, v_load(from + i));
    }
    for (; i < count; i++)
        to[i] = dtype == DG_FLOAT16 ? dg_float_to_float16(from[i]) : dg_float_to_bfloat16(from[i]);
}

#endif
