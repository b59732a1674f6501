/* Runs a grid of CUDA threads on one CPU thread, and checks every load and store that they make.
 *
 * Kernels are compiled with -fsanitize=thread,alignment but linked with this file instead of the
 * sanitizers' libraries, so the compiler calls the hooks at the end before each access. */
#define _GNU_SOURCE
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "fiber.h"

enum { MAX_THREADS = 256, WARP = 32, GRANULE = 256 };
enum { STACK_BYTES = 65536 + 320 }; /* not a power of two, so that the tops share no cache set */
enum { NOBODY = -1, SEVERAL = -2 };

typedef enum { UNSTARTED, READY, AT_SHUFFLE, AT_BARRIER, DONE } state;
typedef struct { unsigned x; } dimension;

/* Who last touched a byte of shared memory. A phase runs from one barrier to the next. */
typedef struct {
    uint64_t write_phase, read_phase;
    int writer, reader;
} history;

/* A library of kernels. Its only writable data are their __shared__ variables. */
typedef struct {
    uintptr_t start, end, shared_start;
    history *shared;
} image;

/* Device memory: `owners` has each granule's allocation, or 0, and `ends` each allocation's end. */
static struct {
    uintptr_t start, size;
    const uint32_t *owners;
    const uint64_t *ends;
} memory;

static struct {
    void (*run)(const char *arguments);
    const image *image;
    const char *arguments;
    size_t argument_bytes;
    int blocks, threads, block, thread, step;
    uint64_t phase, first_phase;
    void *scheduler;
} grid;

static struct {
    state state;
    void *stack;
    int word, offset, received;
} threads[MAX_THREADS];

static _Alignas(16) char stacks[MAX_THREADS][STACK_BYTES];
static char fault[256];

dimension emulated_thread(void) { return (dimension){grid.thread}; }
dimension emulated_block(void) { return (dimension){grid.block}; }
dimension emulated_threads(void) { return (dimension){grid.threads}; }
dimension emulated_blocks(void) { return (dimension){grid.blocks}; }

static void wait_in(state waiting) {
    threads[grid.thread].state = waiting;
    switch_fiber(&threads[grid.thread].stack, grid.scheduler);
}

/* Ends the launch from inside a thread. */
__attribute__((cold, noinline, format(printf, 1, 2))) static void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    int used = snprintf(fault, sizeof fault, "thread %d of block %d ", grid.thread, grid.block);
    vsnprintf(fault + used, sizeof fault - used, format, values);
    va_end(values);
    wait_in(DONE);
}

void __syncthreads(void) { wait_in(AT_BARRIER); }

int __shfl_xor_sync(unsigned mask, int word, int offset) {
    if (mask != ~0u || offset < 0 || offset >= WARP)
        fail("shuffles with mask %x and offset %d", mask, offset);
    threads[grid.thread].word = word;
    threads[grid.thread].offset = offset;
    wait_in(AT_SHUFFLE);
    return threads[grid.thread].received;
}

/* A thread that ends hands its stack to the next, so a kernel that never waits never switches. */
static void run_threads(void) {
    for (;;) {
        grid.run(grid.arguments);
        int next = grid.thread + grid.step;
        if (next < 0 || next >= grid.threads || threads[next].state != UNSTARTED) wait_in(DONE);
        threads[grid.thread].state = DONE;
        grid.thread = next;
    }
}

static int count_in(state wanted, int first, int count) {
    int found = 0;
    for (int t = first; t < first + count; t++) found += threads[t].state == wanted;
    return found;
}

/* With every thread waiting or done, lets some go on. Returns 0 at the end of the block, or at a fault. */
static int release(void) {
    int released = 0;
    for (int first = 0; first < grid.threads; first += WARP) {
        int waiting = count_in(AT_SHUFFLE, first, WARP);
        if (waiting && waiting < WARP)
            return !sprintf(fault, "only %d lanes of a warp reach a shuffle", waiting);
        for (int t = first; t < first + waiting; t++, released++) {
            threads[t].received = threads[t ^ threads[t].offset].word;
            threads[t].state = READY;
        }
    }
    if (released) return 1;
    int waiting = count_in(AT_BARRIER, 0, grid.threads);
    if (waiting && waiting < grid.threads) return !sprintf(fault, "only %d threads reach a barrier", waiting);
    for (int t = 0; t < waiting; t++) threads[t].state = READY;
    grid.phase++;
    return waiting;
}

static void run_block(void) {
    grid.first_phase = ++grid.phase;
    for (int t = 0; t < grid.threads; t++) threads[t].state = UNSTARTED;
    do {
        for (int i = 0; i < grid.threads && !*fault; i++) {
            int t = grid.step > 0 ? i : grid.threads - 1 - i;
            if (threads[t].state == UNSTARTED)
                threads[t].stack = new_fiber(stacks[t] + STACK_BYTES, run_threads);
            else if (threads[t].state != READY) continue;
            grid.thread = t;
            switch_fiber(&grid.scheduler, threads[t].stack);
        }
    } while (!*fault && release());
}

/* Returns what went wrong, or NULL. `step` is 1 or -1: the order of blocks, and of threads in them. */
const char *launch(void (*run)(const char *), const image *image, int blocks, int block_threads, int step,
                   const char *arguments, size_t argument_bytes) {
    if (blocks < 1 || block_threads < 1 || block_threads > MAX_THREADS || block_threads % WARP)
        return "the grid is empty, or a block is not whole warps";
    grid.run = run, grid.image = image, grid.blocks = blocks, grid.threads = block_threads, grid.step = step;
    grid.arguments = arguments, grid.argument_bytes = argument_bytes;
    *fault = 0;
    for (int i = 0; i < blocks && !*fault; i++) {
        grid.block = step > 0 ? i : blocks - 1 - i;
        run_block();
    }
    return *fault ? fault : NULL;
}

void set_memory(uintptr_t start, uintptr_t size, const uint32_t *owners, const uint64_t *ends) {
    memory.start = start, memory.size = size, memory.owners = owners, memory.ends = ends;
}

/* On entry, `found->start` is an address in the library. */
static int measure_image(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    image *found = context, extent = {.start = UINTPTR_MAX, .shared_start = UINTPTR_MAX};
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD) continue;
        if (start < extent.start) extent.start = start;
        if (segment->p_flags & PF_W && start < extent.shared_start) extent.shared_start = start;
        extent.end = start + segment->p_memsz;
    }
    if (found->start < extent.start || found->start >= extent.end) return 0;
    *found = extent;
    return 1;
}

const image *open_image(uintptr_t inside) {
    image *found = calloc(1, sizeof *found);
    found->start = inside;
    dl_iterate_phdr(measure_image, found);
    found->shared = calloc(found->end - found->shared_start, sizeof(history));
    return found;
}

/* Two threads race if they touch a byte in one phase and either writes, in whichever order they ran. */
static void check_shared(history *byte, int writes) {
    const int me = grid.thread;
    if (byte->write_phase == grid.phase && byte->writer != me)
        fail("races on shared memory that thread %d wrote, with no barrier between", byte->writer);
    if (byte->read_phase != grid.phase) byte->reader = NOBODY;
    const int others_read = byte->reader != NOBODY && byte->reader != me;
    if (writes) {
        if (others_read) fail("races on shared memory that another thread read, with no barrier between");
        byte->write_phase = grid.phase, byte->writer = me;
    } else {
        if (byte->write_phase < grid.first_phase)
            fail(
                "reads shared memory that its block has not written, or has written with no barrier between");
        byte->read_phase = grid.phase, byte->reader = others_read ? SEVERAL : me;
    }
}

static inline void check(const void *pointer, size_t size, int writes) {
    const uintptr_t address = (uintptr_t)pointer, offset = address - memory.start;
    const char *verb = writes ? "writes" : "reads";
    if (address - (uintptr_t)stacks < sizeof stacks) return;
    if (offset < memory.size) {
        if (offset + size > memory.ends[memory.owners[offset / GRANULE]])
            fail("%s %zu bytes outside any tensor", verb, size);
    } else if (address >= grid.image->shared_start && address + size <= grid.image->end) {
        for (size_t i = 0; i < size; i++)
            check_shared(&grid.image->shared[address - grid.image->shared_start + i], writes);
    } else {
        int is_constant = address >= grid.image->start && address < grid.image->shared_start;
        if (writes || !(is_constant || address - (uintptr_t)grid.arguments < grid.argument_bytes))
            fail("%s %zu bytes at %p, outside device memory", verb, size, pointer);
    }
}

#define HOOKS(size)                                                      \
    void __tsan_read##size(void *p) { check(p, size, 0); }               \
    void __tsan_write##size(void *p) { check(p, size, 1); }              \
    void __tsan_unaligned_read##size(void *p) { check(p, size, 0); }     \
    void __tsan_unaligned_write##size(void *p) { check(p, size, 1); }

HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)

void __tsan_read_range(void *p, size_t size) { check(p, size, 0); }
void __tsan_write_range(void *p, size_t size) { check(p, size, 1); }
void *__tsan_memset(void *p, int byte, size_t size) { return check(p, size, 1), memset(p, byte, size); }
void *__tsan_memmove(void *to, const void *from, size_t size) {
    return check(from, size, 0), check(to, size, 1), memmove(to, from, size);
}
void *__tsan_memcpy(void *to, const void *from, size_t size) { return __tsan_memmove(to, from, size); }
void __tsan_init(void) {}
void __tsan_func_entry(void *caller) { (void)caller; }
void __tsan_func_exit(void) {}

void __ubsan_handle_type_mismatch_v1(void *site, void *pointer) {
    (void)site;
    fail("uses the misaligned address %p", pointer);
}
