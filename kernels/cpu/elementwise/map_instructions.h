/* The ops that are only arithmetic, as vector instructions from which a chain's loop can be emitted. */
#ifndef DG_MAP_INSTRUCTIONS_H
#define DG_MAP_INSTRUCTIONS_H

#include <stdint.h>

/* MIN and MAX give b if either is NaN. A comparison gives a mask, and SELECT is a ? b : c. */
typedef enum {
    OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_DIVIDE, OP_MIN, OP_MAX, OP_AND, OP_AND_NOT, OP_OR, OP_XOR,
    OP_EQUAL, OP_NOT_EQUAL, OP_LESS, OP_LESS_EQUAL, OP_ADD_INTEGERS,
    OP_SQRT, OP_HIGH_HALF, OP_ROUND_TO_FLOAT16,
    OP_STORE, /* of a, to operand `operand`, whose dg_repetition is b and whose dtype is c */
    OP_LOAD,  /* likewise */
    OP_CONSTANT, OP_SELECT,
} dg_opcode;

typedef enum { DG_DENSE, DG_ONE_PER_ROW, DG_ONE_VECTOR } dg_repetition;

/* a, b and c are earlier instructions. There is no padding, so lists compare as bytes. */
typedef struct {
    uint8_t code, a, b, c;
    int32_t operand;
    double constant;
} dg_instruction;

static inline int dg_argument_count(int code) {
    return code < OP_SQRT ? 2 : code == OP_SELECT ? 3 : code <= OP_STORE;
}

/* A compiler may swap operands or move a negation, which changes the sign and payload of a NaN. Where loops
 * are emitted, the compiled ones must use the very same instructions. */
#if defined(__x86_64__) && defined(__AVX2__)
#define DG_INSTRUCTIONS(count, ...) count, (const dg_instruction[]){__VA_ARGS__}
#define V_EXACTLY(name, symbol, x, y)                                                      \
    ({                                                                                     \
        __typeof__(x) result;                                                              \
        if (sizeof x[0] == 4) __asm__("v" #name "ps %2, %1, %0" : "=v"(result) : "v"(x), "v"(y)); \
        else __asm__("v" #name "pd %2, %1, %0" : "=v"(result) : "v"(x), "v"(y));           \
        result;                                                                            \
    })
#else
#define DG_INSTRUCTIONS(count, ...) 0, 0
#define V_EXACTLY(name, symbol, x, y) (x symbol y)
#endif

#endif
