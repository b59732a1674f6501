/* Arithmetic on counts and bytes. */
#ifndef DG_SIZES_H
#define DG_SIZES_H

#include <stddef.h>
#include <stdint.h>

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
/* For a positive divisor, and a dividend of any sign. */
static inline int64_t divide_up(int64_t a, int64_t b) { return b == 1 ? a : a / b + (a % b > 0); }
/* How many parts of `part` cover `size`. There is always one. */
static inline int64_t part_count(int64_t size, int64_t part) {
    return size <= part ? 1 : (size - 1) / part + 1;
}

/* The size of the parts, when `size` is cut evenly into as few as `limit` allows. */
static inline int64_t even_part(int64_t size, int64_t limit) {
    return size < 1 ? 1 : divide_up(size, divide_up(size, most(limit, 1)));
}

/* Adds a part to a block of scratch memory that has `total` bytes so far, and gives its offset. */
static inline size_t reserve(size_t *total, int64_t count, int64_t bytes) {
    size_t offset = *total;
    *total += ((size_t)count * (size_t)bytes + 63) / 64 * 64;
    return offset;
}

/* An odd number of cache lines, so that blocks this far apart use all of the cache's sets. */
static inline int64_t odd_lines(int64_t bytes) { return (divide_up(bytes, 64) | 1) * 64; }

#endif
