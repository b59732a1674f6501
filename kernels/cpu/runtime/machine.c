#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runtime/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif
#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

enum { PATH_BYTES = 1024 };

/* The number at `position` (0 or 1) in a file, or 0 where there is none, as for a quota of "max". */
static long long read_number(const char *directory, const char *name, int position) {
    char path[PATH_BYTES + 64];
    long long numbers[2] = {0, 0};
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    int found = fscanf(file, "%lld %lld", &numbers[0], &numbers[1]);
    fclose(file);
    return found > position ? numbers[position] : 0;
}

#ifdef __linux__
static long long affinity_cpus(void) {
    cpu_set_t sets[8]; /* one set holds 1024 processors, and the call fails if the system has more */
    if (sched_getaffinity(0, sizeof sets, sets) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
    return CPU_COUNT_S(sizeof sets, sets);
}

/* The tightest quota of a group and its ancestors. In a container only the mount point itself exists. */
static long long group_cpus(const char *mount, const char *group, int unified) {
    char directory[PATH_BYTES];
    long long cpus = INT_MAX;
    if (snprintf(directory, sizeof directory, "%s%s", mount, group) >= PATH_BYTES) return cpus;
    for (;;) {
        long long quota = read_number(directory, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
        long long period = read_number(directory, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
        if (quota > 0 && period > 0 && (quota - 1) / period < cpus) cpus = (quota - 1) / period + 1;
        char *slash = strrchr(directory + strlen(mount), '/');
        if (!slash) return cpus;
        *slash = 0;
    }
}

static long long quota_cpus(void) {
    char line[PATH_BYTES];
    long long cpus = INT_MAX;
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) return cpus;
    while (fgets(line, sizeof line, file)) { /* id:controllers:group */
        line[strcspn(line, "\n")] = 0;
        char *controllers = line, *name;
        strsep(&controllers, ":");
        char *group = controllers;
        strsep(&group, ":");
        if (!group) continue;
        long long allowed = *controllers ? INT_MAX : group_cpus("/sys/fs/cgroup", group, 1);
        while ((name = strsep(&controllers, ",")))
            if (strcmp(name, "cpu") == 0) allowed = group_cpus("/sys/fs/cgroup/cpu", group, 0);
        if (allowed < cpus) cpus = allowed;
    }
    fclose(file);
    return cpus;
}
#else
static long long affinity_cpus(void) { return sysconf(_SC_NPROCESSORS_ONLN); }
static long long quota_cpus(void) { return INT_MAX; }
#endif

int dg_available_cpus(void) {
    long long affinity = affinity_cpus(), quota = quota_cpus();
    long long cpus = affinity < quota ? affinity : quota;
    return cpus < 1 ? 1 : (int)cpus;
}

static int64_t reported_cache_bytes(int level) {
    int64_t bytes = 0;
#if defined(__APPLE__)
    size_t length = sizeof bytes;
    sysctlbyname(level == 1 ? "hw.l1dcachesize" : "hw.l2cachesize", &bytes, &length, NULL, 0);
#elif defined(_SC_LEVEL1_DCACHE_SIZE)
    bytes = sysconf(level == 1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE);
#endif
    if (bytes > 0) return bytes;
    /* The C library often knows nothing on Arm. These files count in KiB. */
    const char *name = level == 1 ? "index0/size" : "index2/size";
    return 1024 * read_number("/sys/devices/system/cpu/cpu0/cache", name, 0);
}

int64_t dg_cache_bytes(int level) {
    static _Atomic int64_t known[2];
    int64_t bytes = atomic_load_explicit(&known[level - 1], memory_order_relaxed);
    if (bytes) return bytes;
    int64_t common = level == 1 ? 32 << 10 : 512 << 10;
    bytes = reported_cache_bytes(level);
    if (bytes < common / 2) bytes = common;
    if (bytes > common * 4) bytes = common * 4; /* a larger one is shared between cores */
    atomic_store_explicit(&known[level - 1], bytes, memory_order_relaxed);
    return bytes;
}

static int reports_bfloat16_dots(void) {
#if defined(__x86_64__)
    unsigned a, b, c, d;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || a < 1) return 0;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 5 & 1;
#elif defined(__linux__)
    return getauxval(AT_HWCAP2) >> 14 & 1; /* HWCAP2_BF16, which older headers lack */
#else
    return 0;
#endif
}

int dg_has_bfloat16_dots(void) {
    static _Atomic int known = -1; /* asking takes microseconds in a virtual machine */
    if (known < 0) known = reports_bfloat16_dots();
    return known;
}
