"""Runs the real CUDA sources on the CPU. Everything above the module that calls CuPy is the product's own."""

import sys


def install(build_all=False):
    from dygrad.kernels.core import flags
    from dygrad.kernels.cuda.driver import register_kernels
    from tests.cuda.emulator import compiler, runtime, streams

    if sys.modules.setdefault("dygrad.kernels.cuda.libraries.card", runtime) is not runtime:
        raise RuntimeError("the emulator must be installed before the GPU is first used")
    sys.modules["dygrad.kernels.cuda.libraries.streams"] = streams
    flags.set("FLAGS_use_cudnn", False)  # The real one cannot run here, and its tests bring a stand-in.
    register_kernels()
    if build_all:
        compiler.build_all()
