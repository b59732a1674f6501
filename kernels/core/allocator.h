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

enum { DG_HUGE_PAGE = 2 << 20 };

/* Memory that `free` releases. */
static inline void *dg_host_block(int64_t nbytes) {
    const int64_t huge_page = DG_HUGE_PAGE;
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

/* A large block is a mapping of its own. In malloc's heap, it would often stay with the process once freed. */
static inline int dg_is_mapped(int64_t nbytes) { return !DG_CHECKS_BLOCKS && nbytes >= 256 << 10; }

static inline char *dg_map_huge_pages(int64_t nbytes) {
    char *start = mmap(NULL, nbytes + DG_HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED) return NULL;
    const size_t before = -(uintptr_t)start % DG_HUGE_PAGE;
    if (before) munmap(start, before);
    munmap(start + before + nbytes, DG_HUGE_PAGE - before);
#ifdef MADV_HUGEPAGE
    madvise(start + before, nbytes, MADV_HUGEPAGE);
#endif
    return start + before;
}

/* `nbytes` is the size of a class, which for a mapping is a whole number of pages. Blocks smaller than a huge
 * page are cut from a shared mapping, so that they get huge pages too. Call it under the GIL. */
static inline void *dg_obtain_block(int64_t nbytes) {
    enum { SHARED_BYTES = 4 * DG_HUGE_PAGE };
    static char *next;
    static int64_t left;
    if (!dg_is_mapped(nbytes)) return dg_host_block(nbytes);
    if (nbytes >= DG_HUGE_PAGE) return dg_map_huge_pages(nbytes);
    if (nbytes > left) {
        if (left) munmap(next, left);
        next = dg_map_huge_pages(SHARED_BYTES);
        left = next ? SHARED_BYTES : 0;
        if (!next) return NULL;
    }
    left -= nbytes;
    return (next += nbytes) - nbytes;
}

static inline void dg_release_block(void *block, int64_t nbytes) {
    if (dg_is_mapped(nbytes)) munmap(block, nbytes);
    else free(block);
}

/* Lets the system take the block's pages if memory runs short before they are next written. */
static inline void dg_offer_block(void *block, int64_t nbytes) {
#ifdef MADV_FREE
    if (dg_is_mapped(nbytes)) madvise(block, nbytes, MADV_FREE);
#endif
}
