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
