#include "elementwise/patch.h"

void (*dg_patch_copiers[DG_ISA_AVX512 + 1])(const dg_patch *, const dg_patch *, int64_t, int64_t);
