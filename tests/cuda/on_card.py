"""The steps of `make gpu-check` after the build: compile, test, and time beside PyTorch."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import dygrad
from benchmarks import sweep_convolution, sweep_transformer
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.errors import UnavailableError

CORES = min(len(os.sched_getaffinity(0)), 16)


def run(*arguments):
    start = time.monotonic()
    status = subprocess.run([sys.executable, "-m", *arguments]).returncode
    print(f"{arguments[0]} took {time.monotonic() - start:.0f} s", flush=True)
    return status


def main():
    try:
        backend = as_device("gpu").backend
    except UnavailableError as error:
        return f"gpu-check needs a card: {error}"
    from dygrad.kernels.cuda.catalogue import KERNELS
    from dygrad.kernels.cuda.libraries.card import cached_binary

    print(
        f"dygrad {dygrad.__version__}: compiling {len(KERNELS)} kernels for {backend.description}", flush=True
    )
    with ThreadPoolExecutor(CORES) as pool:  # the tests would compile them one at a time
        list(pool.map(lambda kernel: cached_binary(kernel, backend.card.architecture), KERNELS.values()))
    if not find_spec("ml_dtypes"):
        print("ml_dtypes is not installed, so bfloat16 is left out.", flush=True)
    workers = ["-n", str(min(CORES, 4))] if find_spec("xdist") else []
    failed = run("pytest", "-q", "--tb=short", "tests/cuda", "tests/ops", "--device", "gpu", *workers)
    if not find_spec("torch"):
        print("PyTorch is not installed, so the benchmark has no peer and is left out.")
        return failed
    timing = ["--device", "gpu", "--frameworks", "dygrad,torch", "--rounds", "1", "--seconds", "0.3"]
    fused = [*sweep_transformer.SHAPES, *sweep_convolution.LAYERS]
    groups = ["overhead", "small", "large", "kernel", "fusion"]
    return run("benchmarks.compare", *groups, *fused, *timing) or failed


if __name__ == "__main__":
    sys.exit(main())
