/* Every other float of two vectors that follow each other. */
#ifndef DG_PAIRS_H
#define DG_PAIRS_H

#include "simd/simd.h"

/* f(0, x), f(1, x), ... for each lane of a double. */
#if VEC_BYTES == 64
#define EACH_PAIR(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x)
#elif VEC_BYTES == 32
#define EACH_PAIR(f, x) f(0, x), f(1, x), f(2, x), f(3, x)
#else
#define EACH_PAIR(f, x) f(0, x), f(1, x)
#endif

#define ALTERNATE_LANES(i, first) 4 * i + first, 4 * i + 2 + first
#ifdef __clang__
#define v_alternate(a, b, first) __builtin_shufflevector(a, b, EACH_PAIR(ALTERNATE_LANES, first))
#else
#define v_alternate(a, b, first) __builtin_shuffle(a, b, (vi32){EACH_PAIR(ALTERNATE_LANES, first)})
#endif

#endif
