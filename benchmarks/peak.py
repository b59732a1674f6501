"""Measure how many float32 operations a second the processor can do, with nothing but multiply-adds."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

_SOURCE = r"""
#include <stdio.h>
#include <time.h>
#if defined(__AVX512F__)
enum { LANES = 16, SUMS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, SUMS = 12 };
#else
enum { LANES = 4, SUMS = 24 };
#endif
typedef float vector __attribute__((vector_size(4 * LANES)));
volatile vector seen;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(void) {
    enum { STEPS = 1 << 20 };
    double best = 1e9;
    for (int round = 0; round < 100; round++) {
        const double start = now();
        vector sums[SUMS], factor = seen;
        _Pragma("GCC unroll 24") for (int i = 0; i < SUMS; i++) sums[i] = seen;
        for (int step = 0; step < STEPS; step++)
            _Pragma("GCC unroll 24") for (int i = 0; i < SUMS; i++) sums[i] += sums[i] * factor;
        _Pragma("GCC unroll 24") for (int i = 0; i < SUMS; i++) seen = sums[i];
        const double seconds = now() - start;
        if (seconds < best) best = seconds;
    }
    printf("%f", 2.0 * LANES * SUMS * STEPS / best);
}
"""


def measure(threads: int, avx2_only: bool) -> float:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-O2", "-ffp-contract=fast", *(["-mavx2", "-mfma"] if avx2_only else ["-march=native"])]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "peak")
        subprocess.run([*compiler, *flags, "-xc", "-", "-o", program], input=_SOURCE, text=True, check=True)
        runs = [subprocess.Popen([program], stdout=subprocess.PIPE) for _ in range(threads)]
        return sum(float(run.communicate()[0]) for run in runs)
