/* Switching between stacks, many times faster than ucontext, which makes a system call. */
#include <stdint.h>
#include <string.h>

/* Saves the registers that a call must keep on this stack, stores its top in `from`, and resumes `to`. */
__attribute__((visibility("hidden"))) void switch_fiber(void **from, void *to);

#if defined(__x86_64__)
enum { FRAME_WORDS = 8, RETURN_WORD = 6 };
__asm__(".pushsection .text\n"
        ".globl switch_fiber\n"
        "switch_fiber:\n"
        "  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"
        "  ret\n"
        ".popsection\n");
#elif defined(__aarch64__)
enum { FRAME_WORDS = 20, RETURN_WORD = 11 };
__asm__(".pushsection .text\n"
        ".p2align 2\n"
        ".globl switch_fiber\n"
        "switch_fiber:\n"
        "  stp x19, x20, [sp, #-160]!; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]\n"
        "  stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]\n"
        "  stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]\n"
        "  stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]\n"
        "  mov x2, sp; str x2, [x0]; mov sp, x1\n"
        "  ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]\n"
        "  ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]\n"
        "  ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]\n"
        "  ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]; ldp x19, x20, [sp], #160\n"
        "  ret\n"
        ".popsection\n");
#else
#error "The emulator switches stacks on x86-64 and aarch64 only."
#endif

/* What to switch to, to run `entry` below the 16-byte aligned `top`. `entry` must not return. */
static inline void *new_fiber(char *top, void (*entry)(void)) {
    uintptr_t *frame = (uintptr_t *)top - FRAME_WORDS;
    memset(frame, 0, FRAME_WORDS * sizeof *frame);
    frame[RETURN_WORD] = (uintptr_t)entry;
    return frame;
}
