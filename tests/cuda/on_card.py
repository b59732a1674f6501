"""The steps of `make gpu-check`, the most telling first. Each also runs alone, and stops after nine minutes.

    python -m tests.cuda.on_card [STEP ...] [PYTEST_OPTION ...]

smoke      a few small training steps, with and without cuDNN, compared with the CPU
benchmark  whole steps beside PyTorch, also in bfloat16
compile    every kernel, into the cache on disk, which shortens the steps below
kernels    tests/cuda
ops        tests/ops
layers     single layers and chains beside PyTorch
"""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import dygrad
from benchmarks import sweep_convolution, sweep_recurrent, sweep_transformer
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.errors import UnavailableError
from tests.cuda import isolation

CORES = min(len(os.sched_getaffinity(0)), 16)
SECONDS = 9 * 60


def tests(path, options):
    arguments = [path, "--device", "gpu", *options]
    return isolation.report(isolation.run_tests(arguments, min(CORES, 4), SECONDS))


def beside_pytorch(selections, options):
    """Each selection prints its table before the next starts."""
    if not find_spec("torch"):
        print("PyTorch is not installed, so there is nothing to compare with.")
        return False
    command = [sys.executable, "-m", "benchmarks.compare", "--device", "gpu", "--frameworks", "dygrad,torch"]
    command += ["--rounds", "1", "--seconds", "0.3"]
    deadline, passed = time.monotonic() + SECONDS, True
    for names in selections:
        with subprocess.Popen([*command, *names], start_new_session=True) as process:
            try:
                passed &= process.wait(deadline - time.monotonic()) == 0
            except subprocess.TimeoutExpired:
                print("The benchmark ran out of time.")
                return False
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)  # with its workers
    return passed


def compile_all(options):
    from dygrad.kernels.cuda.catalogue import KERNELS
    from dygrad.kernels.cuda.libraries.card import cached_binary

    architecture, deadline = as_device("gpu").backend.card.architecture, time.monotonic() + SECONDS

    def compiles(kernel):
        try:
            return time.monotonic() < deadline and bool(cached_binary(kernel, architecture))
        except UnavailableError as error:
            print(error)
            return False

    with ThreadPoolExecutor(CORES) as pool:
        done = sum(pool.map(compiles, KERNELS.values()))
    print(f"{done} of {len(KERNELS)} kernels are compiled for {architecture}")
    return done == len(KERNELS)


LAYERS = [*sweep_transformer.SHAPES, *sweep_convolution.LAYERS, *sweep_recurrent.SHAPES]
STEPS = {
    "smoke": partial(tests, "tests/cuda/test_smoke.py"),
    "benchmark": partial(beside_pytorch, [["small", "overhead", "gpu"], ["half"], ["large"]]),
    "compile": compile_all,
    "kernels": partial(tests, "tests/cuda"),
    "ops": partial(tests, "tests/ops"),
    "layers": partial(beside_pytorch, [["kernel", "fusion"], LAYERS]),
}


def main():
    words = sys.argv[1:]
    count = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
    names, options = words[:count] or list(STEPS), words[count:]
    if {*names} - {*STEPS} or {"-h", "--help"} & {*options}:
        return __doc__
    if "--emulate" not in options:
        try:
            device = as_device("gpu")
        except UnavailableError as error:
            return f"gpu-check needs a card: {error}"
        print(
            f"dygrad {dygrad.__version__} on {device.backend.description}, {type(device.allocator).__name__}"
        )
    elif {*names} - {"smoke", "kernels", "ops"}:
        return "Only smoke, kernels and ops run on the emulator."
    for module, loss in (("ml_dtypes", "tests leave out bfloat16"), ("cudnn", "cuDNN is not used")):
        if not find_spec(module):
            print(f"{module} is not installed, so {loss}.")
    failed = []
    for name in names:
        print(f"== {name}", flush=True)
        start, passed = time.monotonic(), STEPS[name](options)
        failed += [name] * (not passed)
        print(f"== {name} {'passed' if passed else 'FAILED'} in {time.monotonic() - start:.0f} s", flush=True)
    return f"failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
