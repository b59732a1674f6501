/* How a C function becomes the CPU kernel of an op. */
#ifndef DG_KERNEL_H
#define DG_KERNEL_H

#include "../../core/array.h"
#include "runtime/sizes.h"

/* Files named *_simd.c are compiled once per ISA, with DG_ISA set. */
#define DG_ISA_BASELINE 0 /* SSE2, or NEON on Arm */
#define DG_ISA_AVX2 1     /* with FMA and F16C */
#define DG_ISA_AVX512 2   /* F, VL, DQ and BW */
#ifndef DG_ISA
#define DG_ISA DG_ISA_BASELINE
#endif

#define DG_BIT(dtype) (1u << (dtype))
#define DG_INTEGERS \
    (DG_BIT(DG_UINT8) | DG_BIT(DG_INT8) | DG_BIT(DG_INT16) | DG_BIT(DG_INT32) | DG_BIT(DG_INT64))
#define DG_HALVES (DG_BIT(DG_FLOAT16) | DG_BIT(DG_BFLOAT16))
#define DG_WIDE_FLOATS (DG_BIT(DG_FLOAT32) | DG_BIT(DG_FLOAT64))
#define DG_ALL_DTYPES (DG_BIT(DG_DTYPE_COUNT) - 1)

/* A kernel gets the op's outputs, then its inputs and attributes. Its signature has a letter each:
 *
 *   t  array    a tensor with any strides, or NULL for None
 *   e  array    as t, but a chain may compute its elements: see fusion/chain.h
 *   c  array    the same, but contiguous: copied first where it is not
 *   l  array    as c, but one whose channels (axis 1) lie side by side is not copied
 *   w  array    a contiguous tensor to write: copied in and back where it is not
 *   T C W  arrays  a list of those, with NULL for None
 *   *  arrays   all the inputs of a variadic op, as T
 *   i  integer  an int or a bool; values from 2^63 up wrap around
 *   f  real     a float
 *   a  integer  a tuple of axes, as a bit mask
 *   I  integers, F  reals   a list of numbers
 *   _           an argument that the kernel does not read
 */
typedef struct {
    union {
        const dg_array *array;
        const dg_array *const *arrays;
        int64_t integer;
        double real;
        const int64_t *integers;
        const double *reals;
    };
    int64_t count; /* of a list */
} dg_arg;

typedef enum { DG_OK, DG_NO_MEMORY, DG_BAD_INDEX, DG_BAD_VALUE } dg_code;

typedef struct {
    dg_code code;
    int64_t index, size; /* DG_BAD_INDEX */
    const char *message; /* DG_BAD_VALUE: a string literal */
} dg_status;

#define DG_SUCCESS ((dg_status){DG_OK, 0, 0, 0})
#define DG_OUT_OF_MEMORY ((dg_status){DG_NO_MEMORY, 0, 0, 0})
#define DG_INDEX_ERROR(index, size) ((dg_status){DG_BAD_INDEX, (index), (size), 0})
#define DG_VALUE_ERROR(message) ((dg_status){DG_BAD_VALUE, 0, 0, (message)})

/* Kernels may run without the GIL, and on several threads at once. Any tensor may be empty. */
typedef dg_status (*dg_kernel_function)(const dg_arg *args);

typedef struct dg_kernel {
    const char *op, *signature;
    unsigned dtypes;
    int isa;
    dg_kernel_function function;
    struct dg_kernel *next;
} dg_kernel;

/* Fills `entry` in and lists it. Entries with initial values would each add three relocations to the file. */
void dg_register_kernel(dg_kernel *entry, const char *op, const char *signature, unsigned dtypes, int isa,
                        dg_kernel_function function);
const dg_kernel *dg_kernels(void);

/* The kernel that an op has for a dtype, for another kernel to call; NULL if it has none. */
dg_kernel_function dg_find_kernel(const char *op, int dtype);

/* At import, each op and dtype gets the registered kernel of the highest ISA that is allowed. */
#define DG_KERNEL(op, signature, dtypes, function) DG_KERNEL_AT(__COUNTER__, op, signature, dtypes, function)
#define DG_KERNEL_AT(id, ...) DG_KERNEL_NAMED(id, __VA_ARGS__)
#define DG_KERNEL_NAMED(id, op, signature, dtypes, function)                 \
    __attribute__((constructor, cold)) static void dg_register_##id(void) {  \
        static dg_kernel entry;                                              \
        dg_register_kernel(&entry, op, signature, dtypes, DG_ISA, function); \
    }

/* The highest ISA that the CPU and the system support, and the one that kernels are chosen for. */
int dg_supported_isa(void);
extern int dg_selected_isa;

#endif
