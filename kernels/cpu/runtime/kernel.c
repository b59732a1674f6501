#include "runtime/kernel.h"

#include <string.h>

int dg_selected_isa = DG_ISA_BASELINE;

static dg_kernel *registered;

void dg_register_kernel(dg_kernel *entry, const char *op, const char *signature, unsigned dtypes, int isa,
                        dg_kernel_function function) {
    *entry = (dg_kernel){op, signature, dtypes, isa, function, registered};
    registered = entry;
}

const dg_kernel *dg_kernels(void) { return registered; }

dg_kernel_function dg_find_kernel(const char *op, int dtype) {
    const dg_kernel *best = NULL;
    for (const dg_kernel *kernel = registered; kernel; kernel = kernel->next) {
        if (kernel->isa > dg_selected_isa || !(kernel->dtypes & DG_BIT(dtype))) continue;
        if ((!best || kernel->isa > best->isa) && strcmp(kernel->op, op) == 0) best = kernel;
    }
    return best ? best->function : NULL;
}

int dg_supported_isa(void) {
#if defined(__x86_64__)
    __builtin_cpu_init();
    /* Every CPU with AVX2 and FMA has F16C, which older compilers cannot ask for. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return DG_ISA_BASELINE;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"))
        return DG_ISA_AVX512;
    return DG_ISA_AVX2;
#else
    return DG_ISA_BASELINE;
#endif
}
