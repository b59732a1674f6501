#include "runtime/scratch.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

enum { ALIGNMENT = 64, PAGE_BYTES = 4096, KEPT_BYTES = 16 << 20 };

/* Under AddressSanitizer every block is new and of the exact size, so that none hides an overrun. */
#ifdef DG_SANITIZE
enum { REUSES_BLOCKS = 0 };
#else
enum { REUSES_BLOCKS = 1 };
#endif

typedef struct {
    void *memory;
    size_t bytes;
} block;

static _Thread_local block blocks[DG_SCRATCH_SLOTS];
static pthread_key_t exit_key;
static int has_exit_key;

static void release(block *held) {
    free(held->memory);
    *held = (block){NULL, 0};
}

static void release_all(void *held) {
    for (int slot = 0; slot < DG_SCRATCH_SLOTS; slot++) release((block *)held + slot);
}

static void create_exit_key(void) { has_exit_key = pthread_key_create(&exit_key, release_all) == 0; }

void *dg_scratch(dg_scratch_slot slot, size_t bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    block *held = &blocks[slot];
    int is_suitable = bytes < held->bytes && (held->bytes <= KEPT_BYTES || bytes > KEPT_BYTES);
    if (REUSES_BLOCKS && is_suitable) return held->memory;
    release(held);
    if (bytes > SIZE_MAX / 2) return NULL;
    pthread_once(&once, create_exit_key);
    if (has_exit_key) pthread_setspecific(exit_key, blocks);
    if (REUSES_BLOCKS) bytes = (bytes / PAGE_BYTES + 1) * PAGE_BYTES;
    void *memory;
    if (posix_memalign(&memory, ALIGNMENT, bytes) != 0) return NULL;
    *held = (block){memory, bytes};
    return memory;
}

void dg_trim_scratch(void) {
    for (int slot = 0; slot < DG_SCRATCH_SLOTS; slot++)
        if (blocks[slot].bytes > KEPT_BYTES) release(&blocks[slot]);
}
