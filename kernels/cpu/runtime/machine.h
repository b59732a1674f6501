/* What the machine offers this process: processors and caches. */
#ifndef DG_MACHINE_H
#define DG_MACHINE_H

#include <stdint.h>

/* The processors that CPU affinity and the cgroup quota allow; at least 1. Reads files: call it once. */
int dg_available_cpus(void);

/* Bytes of the level 1 data cache or the level 2 cache of one core, or a common size if unknown. */
int64_t dg_cache_bytes(int level);

/* Whether the processor has AVX512-BF16, or Arm's BFDOT. */
int dg_has_bfloat16_dots(void);

#endif
