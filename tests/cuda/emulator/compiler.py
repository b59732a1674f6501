"""Compiles the CUDA sources for the CPU, many kernels to a library, and keeps the libraries in build/."""

import fcntl
import hashlib
import itertools
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from dygrad.kernels.cuda.catalogue import KERNELS, program

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
CACHE = ROOT / "build" / "emulator"
HEADERS = (HERE / "cuda.h", HERE / "fiber.h", ROOT / "kernels/cpu/simd/half.h")
CC, CXX = (shlex.split(os.environ.get(name) or default) for name, default in (("CC", "cc"), ("CXX", "c++")))
KERNEL_FLAGS = [
    *("-std=c++17", "-fsanitize=thread,alignment", "-ffp-contract=off", "-fno-strict-aliasing"),
    *(
        "-fno-exceptions",
        "-fvisibility=hidden",
        "-U_FORTIFY_SOURCE",
        f"-I{HERE}",
        f"-I{ROOT / 'kernels/cpu'}",
    ),
]
UNIT_SIZE = 100


def _run(command):
    if not shutil.which(command[0]):
        raise RuntimeError(f"the GPU emulator needs the compiler {command[0]}, which is not installed")
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{shlex.join(map(str, command))} failed:\n{result.stderr[:6000]}")


def _library(text, suffix, compiler, flags):
    key = repr((text, compiler[-1], flags, os.uname().machine, [path.read_bytes() for path in HEADERS]))
    library = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.so"
    CACHE.mkdir(parents=True, exist_ok=True)
    source, compiled, linked = (library.with_suffix(end) for end in (suffix, ".o", ".new"))
    with open(library.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            source.write_text(text)
            _run([*compiler, *flags, "-fPIC", "-c", source, "-o", compiled])
            # A step of its own, so that the sanitizers' libraries stay out.
            _run([*CC, "-shared", compiled, "-o", linked, "-lm"])
            linked.replace(library)
            compiled.unlink()
    return library


def machine_library():
    flags = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-fno-semantic-interposition", f"-I{HERE}"]
    return _library((HERE / "machine.c").read_text(), ".c", CC, flags)


@cache
def kernel_library(unit):
    """Kernel number i of the unit is the symbol `kernel_i`."""
    exports = [f"EXPORT(kernel_{i}, {kernel.name})" for i, kernel in enumerate(unit)]
    # Elementwise kernels are most of the catalogue, and take longer to optimize than to run.
    is_elementwise = unit[0].file == "elementwise/elementwise.cu" or "chain_" in unit[0].name
    flags = [*KERNEL_FLAGS, "-Og" if is_elementwise else "-O1"]
    return _library("\n".join(['#include "cuda.h"', program(unit), *exports]), ".cpp", CXX, flags)


@cache
def units():
    """The whole catalogue, in groups that are compiled together."""
    found = []
    for _, group in itertools.groupby(sorted(KERNELS.values(), key=lambda k: k.file), lambda k: k.file):
        kernels = tuple(group)
        found += [kernels[start : start + UNIT_SIZE] for start in range(0, len(kernels), UNIT_SIZE)]
    return found


def unit_of(kernel):
    return next((unit for unit in units() if kernel in unit), (kernel,))


def build_all():
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(kernel_library, units()))
