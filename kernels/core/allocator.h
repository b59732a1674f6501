/* Size classes, and host memory, for allocator.pyx. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Steps of 64 bytes up to 1 KiB, then four classes to each power of two. */
static inline int dg_size_class(int64_t nbytes) {
    if (nbytes <= 1024) return nbytes ? (int)((nbytes - 1) >> 6) : 0;
    int power = 63 - __builtin_clzll((uint64_t)nbytes - 1);
    return 16 + 4 * (power - 10) + (int)(((nbytes - 1) >> (power - 2)) & 3);
}

static inline int64_t dg_class_bytes(int size_class) {
    if (size_class < 16) return 64 * (size_class + 1);
    return (int64_t)(5 + size_class % 4) << (size_class / 4 + 4);
}

static inline void *dg_host_block(int64_t nbytes) {
    const int64_t huge_page = 2 << 20;
    void *block;
    if (posix_memalign(&block, nbytes >= huge_page ? huge_page : 64, nbytes)) return NULL;
#ifdef MADV_HUGEPAGE
    if (nbytes >= huge_page) madvise(block, nbytes - nbytes % huge_page, MADV_HUGEPAGE);
#endif
    return block;
}

/* The cache would hide overruns and stale pointers from AddressSanitizer. So in that build each host block
 * that is handed out is swapped for a new one of the exact size, and is closed while it lies in the cache. */
#ifdef DG_SANITIZE
#include <sanitizer/asan_interface.h>

#define DG_CHECKS_BLOCKS 1
#define dg_close_block ASAN_POISON_MEMORY_REGION

static inline void *dg_exact_block(void *block, int64_t nbytes) {
    free(block);
    if (posix_memalign(&block, 64, nbytes)) abort();
    if (nbytes == 0) dg_close_block(block, 1);
    return block;
}
#else
#define DG_CHECKS_BLOCKS 0
#define dg_close_block(block, nbytes) ((void)0)
#define dg_exact_block(block, nbytes) (block)
#endif
