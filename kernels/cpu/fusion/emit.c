/* The emitter for AVX2 and AVX-512. A loop takes one vector at a time, and keeps every value in a register:
 *
 *     rdi  the operands' addresses     r9   vectors in a row     rdx  vectors left in it
 *     rsi  their steps between rows    r8   rows left            rcx  the index of the element
 *     rax  one address or step
 */
#include "fusion/emit.h"

#ifdef __x86_64__

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    BUCKETS = 256,
    MOST_LOOPS = 4096,    /* Each takes a page, so a program that never repeats a chain stops here. */
    LONGEST_ENCODING = 128/* bytes of constant and code for one instruction */
};

/* Opcode maps and prefixes. */
enum { MAP_0F = 1, MAP_0F38 = 2, MAP_0F3A = 3, PREFIX_66 = 1, PREFIX_F3 = 2 };
/* What the last operand can be, beside a register. INDEXED + shift is [rax + (rcx << shift)]. */
enum { AT_RAX = 32, AT_CONSTANT, INDEXED };

typedef struct {
    uint8_t *next, *constant; /* where code goes, and the constant that was stored last */
    int is_avx512, is_double;
    uint32_t free; /* a bit for each register */
} emitter;

static void put_bytes(emitter *e, const void *bytes, size_t count) {
    memcpy(e->next, bytes, count);
    e->next += count;
}

#define PUT(e, ...) put_bytes(e, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

static void put_distance(emitter *e, const uint8_t *to) {
    const int32_t distance = (int32_t)(to - (e->next + 4));
    put_bytes(e, &distance, 4);
}

/* One instruction at full width, with an EVEX or a VEX prefix. `source` is 0 if it has none. */
static void encode(emitter *e, int map, int prefix, int wide, int opcode, int target, int source, int last) {
    const int rm = last < AT_RAX ? last : 0, extensions = (target & 8) << 4 | (rm & 16) << 2 | (rm & 8) << 2;
    const int second = (~source & 15) << 3 | 4 | prefix;
    if (e->is_avx512)
        PUT(e, 0x62, ((extensions | (target & 16)) ^ 0xf0) | map, wide << 7 | second,
            0x40 | (~source & 16) >> 1);
    else PUT(e, 0xc4, (extensions ^ 0xe0) | map, second);
    const int field = (target & 7) << 3;
    PUT(e, opcode,
        field | (last < AT_RAX         ? 0xc0 | (last & 7)
                 : last == AT_RAX      ? 0
                 : last == AT_CONSTANT ? 5
                                       : 4));
    if (last == AT_CONSTANT) put_distance(e, e->constant);
    if (last >= INDEXED) PUT(e, (last - INDEXED) << 6 | 1 << 3);
}

/* One whose name ends in ps or pd. */
static void packed(emitter *e, int opcode, int target, int source, int last) {
    encode(e, MAP_0F, e->is_double ? PREFIX_66 : 0, e->is_double, opcode, target, source, last);
}

/* mov rax, [table + 8 * operand] and the like, where the table is rdi or rsi. */
static void put_entry(emitter *e, int opcode, int is_step, int operand) {
    const int32_t offset = 8 * operand;
    PUT(e, 0x48, opcode, 0x87 - is_step);
    put_bytes(e, &offset, 4);
}

/* vpsrld or vpslld by 16 */
static void put_shift(emitter *e, int is_left, int out, int x) {
    encode(e, MAP_0F, PREFIX_66, 0, 0x72, is_left ? 6 : 2, out, x);
    PUT(e, 16);
}

static void put_float16(emitter *e, int to, int x) {
    encode(e, MAP_0F3A, PREFIX_66, 0, 0x1d, x, 0, to); /* vcvtps2ph, to nearest */
    PUT(e, 0);
}

/* A store may use `out` on the way. */
static void put_access(emitter *e, const dg_instruction *in, int out, int x) {
    const int wide = e->is_double, dtype = in->c;
    const int at = in->b == DG_DENSE ? INDEXED + __builtin_ctz(dg_itemsize(dtype)) : AT_RAX;
    put_entry(e, 0x8b, 0, in->operand);
    if (in->code == OP_LOAD) {
        if (in->b == DG_ONE_PER_ROW) /* vpbroadcastw or vbroadcasts */
            encode(e, MAP_0F38, PREFIX_66, wide, dtype == DG_BFLOAT16 ? 0x79 : 0x18 + wide, out, 0, at);
        else if (dtype >= DG_FLOAT32) packed(e, 0x10, out, 0, at); /* vmovup */
        else /* vpmovzxbd, vpmovzxwd or vcvtph2ps */
            encode(e, MAP_0F38, PREFIX_66, 0,
                   dtype == DG_BOOL       ? 0x31 + wide
                   : dtype == DG_BFLOAT16 ? 0x33
                                          : 0x13,
                   out, 0, at);
        if (dtype == DG_BFLOAT16) put_shift(e, 1, out, out);
    } else if (dtype >= DG_FLOAT32) {
        packed(e, 0x11, x, 0, at);
    } else if (dtype == DG_FLOAT16) {
        put_float16(e, at, x);
    } else {
        if (dtype == DG_BOOL) encode(e, MAP_0F38, PREFIX_66, wide, 0x1e + wide, out, 0, x); /* vpabsd */
        else put_shift(e, 0, out, x);
        encode(e, MAP_0F38, PREFIX_F3, 0, dtype == DG_BOOL ? 0x31 + wide : 0x33, out, 0,
               at); /* vpmovdb or dw */
    }
}

static void put_constant(emitter *e, double value) {
    const float single = (float)value;
    e->constant += 64;
    for (int at = 0; at < 64; at += 4 << e->is_double)
        memcpy(e->constant + at, e->is_double ? (const void *)&value : &single, 4 << e->is_double);
}

/* `out` differs from a, b and c. */
static void put_instruction(emitter *e, const dg_instruction *in, int out, int a, int b, int c) {
    static const uint8_t opcodes[] = {0x58, 0x5c, 0x59, 0x5e, 0x5d, 0x5f, 0x54, 0x55, 0x56, 0x57};
    static const uint8_t predicates[] = {0, 4, 1, 2};
    const int wide = e->is_double;
    if (in->code < OP_EQUAL) {
        packed(e, opcodes[in->code], out, a, b);
    } else if (in->code < OP_ADD_INTEGERS) {
        packed(e, 0xc2, e->is_avx512 ? 1 : out, a, b); /* vcmp */
        PUT(e, predicates[in->code - OP_EQUAL]);
        if (e->is_avx512) encode(e, MAP_0F38, PREFIX_F3, wide, 0x38, out, 0, 1); /* vpmovm2d out, k1 */
    } else if (in->code == OP_ADD_INTEGERS) {
        encode(e, MAP_0F, PREFIX_66, 0, 0xfe, out, a, b);
    } else if (in->code == OP_HIGH_HALF) {
        put_shift(e, 0, out, a);
    } else if (in->code == OP_ROUND_TO_FLOAT16) {
        put_float16(e, out, a);
        encode(e, MAP_0F38, PREFIX_66, 0, 0x13, out, 0, out);
    } else if (in->code == OP_SQRT) {
        packed(e, 0x51, out, 0, a);
    } else if (in->code == OP_SELECT && e->is_avx512) {
        packed(e, 0x28, out, 0, a);                          /* vmovap */
        encode(e, MAP_0F3A, PREFIX_66, 0, 0x25, out, b, c); /* vpternlogd */
        PUT(e, 0xca);
    } else if (in->code == OP_SELECT) {
        encode(e, MAP_0F3A, PREFIX_66, 0, 0x4a, out, c, b); /* vblendvps */
        PUT(e, a << 4);
    } else if (in->code == OP_CONSTANT) {
        put_constant(e, in->constant);
        packed(e, 0x10, out, 0, AT_CONSTANT);
    } else {
        put_access(e, in, out, a);
    }
}

static int take_register(emitter *e) {
    if (!e->free) return -1;
    const int chosen = __builtin_ctz(e->free);
    e->free &= e->free - 1;
    return chosen;
}

static int is_access(const dg_instruction *in) { return in->code == OP_LOAD || in->code == OP_STORE; }

/* How an instruction changes, in the terms of an operand. */
static dg_repetition change_of(const dg_instruction *in) {
    return in->code == OP_CONSTANT ? DG_ONE_VECTOR : in->code == OP_LOAD ? in->b : DG_DENSE;
}

static void put_jump_unless_zero(emitter *e, const uint8_t *to) {
    PUT(e, 0x0f, 0x85);
    put_distance(e, to);
}

/* What is the same along a row is loaded before it, into at most half of the registers. The rest of that is
 * loaded again for each vector. */
static int put_loop(emitter *e, const dg_instruction *list, int count) {
    int8_t registers[DG_MAX_INSTRUCTIONS], is_hoisted[DG_MAX_INSTRUCTIONS] = {0};
    uint8_t last_use[DG_MAX_INSTRUCTIONS];
    for (int i = 0; i < count; i++) {
        const uint8_t args[] = {list[i].a, list[i].b, list[i].c};
        last_use[i] = (uint8_t)i;
        for (int k = 0; k < dg_argument_count(list[i].code); k++) last_use[args[k]] = (uint8_t)i;
        if (list[i].code == OP_STORE && !dg_can_store(list[i].c)) return 0;
    }
    PUT(e, 0x49, 0x89, 0xc8, 0x49, 0x89, 0xd1); /* mov r8, rcx; mov r9, rdx */
    const uint8_t *row = NULL;
    int room = e->is_avx512 ? 16 : 6;
    for (dg_repetition change = DG_ONE_VECTOR; change != DG_DENSE; change--) {
        row = e->next;
        for (int i = 0; i < count && room; i++) {
            if (change_of(&list[i]) != change) continue;
            room--, is_hoisted[i] = 1;
            put_instruction(e, &list[i], registers[i] = (int8_t)take_register(e), 0, 0, 0);
        }
    }
    PUT(e, 0x31, 0xc9, 0x4c, 0x89, 0xca); /* xor ecx, ecx; mov rdx, r9 */
    const uint8_t *vector = e->next;
    for (int i = 0; i < count; i++) {
        if (is_hoisted[i]) continue;
        const uint8_t args[] = {list[i].a, list[i].b, list[i].c};
        const int arguments = dg_argument_count(list[i].code);
        int from[3] = {0};
        for (int k = 0; k < arguments; k++) from[k] = registers[args[k]];
        if ((registers[i] = (int8_t)take_register(e)) < 0) return 0;
        put_instruction(e, &list[i], registers[i], from[0], from[1], from[2]);
        for (int k = 0; k < arguments; k++)
            if (last_use[args[k]] == i && !is_hoisted[args[k]]) e->free |= 1u << from[k];
        if (last_use[i] == i) e->free |= 1u << registers[i];
    }
    PUT(e, 0x48, 0x83, 0xc1, (e->is_avx512 ? 16 : 8) >> e->is_double); /* add rcx, lanes */
    PUT(e, 0x48, 0xff, 0xca);                                          /* dec rdx */
    put_jump_unless_zero(e, vector);
    for (int i = 0; i < count; i++) {
        if (!is_access(&list[i]) || list[i].b == DG_ONE_VECTOR) continue;
        put_entry(e, 0x8b, 1, list[i].operand);
        put_entry(e, 0x01, 0, list[i].operand); /* add [rdi + ...], rax */
    }
    PUT(e, 0x49, 0xff, 0xc8); /* dec r8 */
    put_jump_unless_zero(e, row);
    PUT(e, 0xc5, 0xf8, 0x77, 0xc3); /* vzeroupper; ret */
    return 1;
}

/* The constants come first. The memory is never writable and executable at once. */
static dg_emitted_loop emit(const dg_instruction *list, int count, dg_lanes lanes) {
    const size_t bytes = (size_t)(count + 1) * LONGEST_ENCODING;
    uint8_t *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0),
            *entry = memory;
    if (memory == MAP_FAILED) return NULL;
    for (int i = 0; i < count; i++) entry += list[i].code == OP_CONSTANT ? 64 : 0;
    const int is_avx512 = dg_selected_isa == DG_ISA_AVX512;
    entry += 64;
    emitter e = {entry, memory, is_avx512, lanes == DG_LANES_FLOAT64, is_avx512 ? UINT32_MAX : 0xffff};
    PUT(&e, 0xf3, 0x0f, 0x1e, 0xfa); /* endbr64 */
    if (put_loop(&e, list, count) && mprotect(memory, bytes, PROT_READ | PROT_EXEC) == 0)
        return (dg_emitted_loop)entry;
    munmap(memory, bytes);
    return NULL;
}

typedef struct emitted {
    struct emitted *next;
    dg_emitted_loop loop;
    dg_lanes lanes;
    int count;
    dg_instruction list[];
} emitted;

dg_emitted_loop dg_emit_loop(const dg_instruction *list, int count, dg_lanes lanes) {
    static emitted *buckets[BUCKETS];
    static int total;
    const size_t bytes = (size_t)count * sizeof *list;
    unsigned hash = 0;
    for (int i = 0; i < count; i++) hash = hash * 31 + list[i].code * 7 + list[i].a;
    emitted **bucket = &buckets[hash % BUCKETS], *found = *bucket;
    for (; found; found = found->next)
        if (found->count == count && found->lanes == lanes && !memcmp(found->list, list, bytes))
            return found->loop;
    if (total == MOST_LOOPS || !(found = malloc(sizeof *found + bytes))) return NULL;
    *found = (emitted){*bucket, emit(list, count, lanes), lanes, count};
    memcpy(found->list, list, bytes);
    *bucket = found;
    total++;
    return found->loop;
}

#else

dg_emitted_loop dg_emit_loop(const dg_instruction *list, int count, dg_lanes lanes) {
    (void)list, (void)count, (void)lanes;
    return NULL;
}

#endif
