/* The short names of templates that serve float and double, as VM_EITHER chooses. Including this file
 * defines them, and including it again removes them. */
#ifndef REALS
#define REAL VM_EITHER(float, double)
#define REALS VM_EITHER(vf32, vf64)
#define BITS VM_EITHER(vu32, vu64)
#define TYPED(name) VM_EITHER(name##_f32, name##_f64)
#define LIBM(name) VM_EITHER(name##f, name)
#define ALL(x) TYPED(v_splat)((REAL)(x))
#define MANTISSA VM_EITHER(23, 52)
#define BIAS VM_EITHER(127, 1023)
/* Adding this rounds to an integer, and leaves that integer in the low bits. */
#define SHIFTER VM_EITHER(0x1.8p23f, 0x1.8p52)
#define LN2_HIGH VM_EITHER(0x1.62e4p-1f, 0x1.62e42fefa38p-1)
#define LN2_LOW VM_EITHER(0x1.7f7d1cp-20f, 0x1.ef35793c7673p-45)
#define SMALLEST VM_EITHER(FLT_MIN, DBL_MIN)
/* Beyond these, exp gives 0 and infinity. */
#define EXP_LOWEST VM_EITHER(-104.0f, -746.0)
#define EXP_HIGHEST VM_EITHER(89.0f, 710.0)
#define COUNT(table) ((int)(sizeof TYPED(table) / sizeof(REAL)))
#define POLYNOMIAL(table, x) TYPED(vm_horner)(TYPED(table), COUNT(table), x)
#define OUT_OF_LINE static __attribute__((noinline, unused))
#else
#undef REAL
#undef REALS
#undef BITS
#undef TYPED
#undef LIBM
#undef ALL
#undef MANTISSA
#undef BIAS
#undef SHIFTER
#undef LN2_HIGH
#undef LN2_LOW
#undef SMALLEST
#undef EXP_LOWEST
#undef EXP_HIGHEST
#undef COUNT
#undef POLYNOMIAL
#undef OUT_OF_LINE
#endif
