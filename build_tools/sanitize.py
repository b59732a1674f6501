"""Build under AddressSanitizer and UndefinedBehaviorSanitizer, apart from the normal build, and test there.

python -m build_tools.sanitize [--quick] [pytest arguments]

It needs Linux, and the normal build in place, which tells the instruction sets that this CPU has.
"""

import argparse
import os
import subprocess
import sys

from build_tools import sources, step
from build_tools.toolchain import Toolchain

LIBRARY = (sources.BUILD_DIR / "sanitized").absolute()
_QUICK_KERNELS = (
    "advanced_indexing",
    "attention",
    "convolution",
    "fusion",
    "index",
    "map",
    "normalization",
    "reduce",
)
QUICK_TESTS = [
    *(f"tests/stress/test_{name}.py" for name in ("sanitizers", "bad_input", "fuzz")),
    *(f"tests/kernels/test_{name}.py" for name in _QUICK_KERNELS),
    *(f"tests/eager/test_{name}.py" for name in ("backward", "hooks", "py_layer", "writes")),
    "tests/stress/test_endurance.py::test_endurance[fusion-1500]",
    "tests/python_api/passes/test_convolution.py",
    "tests/python_api/jit/test_predictor.py",
    "tests/ops/test_values.py::test_strided",
    "tests/ops/test_values.py::test_emptied_samples_give_the_reference_or_a_typed_error",
    "-k",
    "not (calls-15000 or files-3000 or winograd_stays_close)",  # slow, and they reach no other C code
]

ASAN_OPTIONS = {
    "detect_leaks": 0,  # Python frees little at exit
    "allocator_may_return_null": 1,
    "malloc_context_size": 2,  # the stacks pass through the interpreter, and recording them is slow
    # New memory reads as NaN or -1, so that a kernel which leaves part of a result unwritten fails its test.
    "malloc_fill_byte": 255,
    "max_malloc_fill_size": 1 << 20,
    "abort_on_error": 1,  # Python then adds its own stack to the report
}


def supported_isas() -> list[str]:
    code = "from dygrad.kernels.cpu.native import supported_isas; print(*supported_isas())"
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def build(isas: list[str]) -> None:
    command = [sys.executable, "setup.py", "--quiet", "build", "--build-lib", str(LIBRARY)]
    if subprocess.run(command, env={**os.environ, "DYGRAD_SANITIZE": " ".join(isas)}).returncode:
        raise SystemExit(1)


def environment() -> dict[str, str]:
    """That of a Python which imports the sanitized build."""
    return {
        **os.environ,
        "LD_PRELOAD": " ".join(Toolchain().sanitizer_libraries()),
        "ASAN_OPTIONS": ":".join(f"{name}={value}" for name, value in ASAN_OPTIONS.items()),
        "UBSAN_OPTIONS": "print_stacktrace=1:abort_on_error=1",
        "PYTHONMALLOC": "malloc",  # Python's own pools would hide a freed Tensor
        "PYTHONPATH": os.pathsep.join(filter(None, [str(LIBRARY), os.environ.get("PYTHONPATH")])),
        "DYGRAD_TEST_SANITIZED": "1",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--quick", action="store_true", help="the highest ISA alone, and the kernels' tests")
    options, pytest_arguments = parser.parse_known_args()
    try:
        env = environment()
    except step.BuildError as error:
        raise SystemExit(f"error: {error}") from None
    build(supported_isas()[-1 if options.quick else 0 :])
    # A report goes straight to the file descriptor, and would die with the process if pytest captured that.
    command = [sys.executable, "-m", "pytest", "--capture=sys", *(QUICK_TESTS if options.quick else [])]
    os.execve(sys.executable, command + pytest_arguments, env)


if __name__ == "__main__":
    main()
