"""Trains layers of real sizes on the null driver, while the real cuDNN builds each plan for an H100.

Nothing is executed. It prints, as JSON, the graphs that had a plan and those that had none.
"""

import ctypes
import json
import shlex
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from types import SimpleNamespace

from cuda.pathfinder import load_nvidia_dynamic_lib

from benchmarks import null_driver
from tests.cuda.emulator.compiler import CC

H100 = {
    **{"deviceVer": 900, "multiProcessorCount": 132, "smCountOrigin": 0, "warpSize": 32},
    **{"maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448},
    **{"oversizedSharedMemoryPerBlock": 0, "reservedSharedMemoryPerBlock": 1024, "regsPerBlock": 65536},
    **{"maxRegistersPerSM": 65536, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048},
    **{"totalGlobalMem": 85 * 10**9, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000},
    **{"memoryBusWidth": 5120, "l2CacheSize": 52428800, "supportCoopLaunch": 1, "pciDeviceId": 0},
    **{"maxBlockSize": [1024, 1024, 64], "maxGridSize": [2**31 - 1, 65535, 65535], "isTccDriver": 0},
    **{"cudaDeviceId": 0, "driverVer": 13000, "deviceName": "NVIDIA H100 80GB HBM3"},
}
# What cuDNN looks up in the driver. It compiles its kernels for real, and loading them does nothing.
IDLE = """GetErrorName GetErrorString CtxGetCurrent CtxGetLimit CtxPopCurrent CtxPushCurrent StreamGetCtx
LinkCreate LinkAddData LinkComplete LinkDestroy LaunchKernel LaunchKernelEx LaunchCooperativeKernel DeviceGet
LibraryLoadFromFile LibraryUnload KernelSetAttribute KernelGetAttribute OccupancyMaxPotentialClusterSize"""
DRIVER = (
    "".join(f"int cu{name}(void) {{ return 0; }}\n" for name in IDLE.split())
    + """
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuLibraryLoadData(long *library) { return *library = 16, 0; }
int cuLibraryGetKernel(long *kernel) { return *kernel = 16, 0; }
"""
)


def install():
    """Returns the counts of launches, of the plans that ran, and of the problems that had none."""
    with tempfile.TemporaryDirectory() as folder:
        command = f"{shlex.join(CC)} -shared -fPIC -Wl,-soname,libcuda.so.1 -xc - -o {folder}/driver.so"
        subprocess.run(shlex.split(command), input=DRIVER, text=True, check=True)
        ctypes.CDLL(f"{folder}/driver.so", ctypes.RTLD_GLOBAL)
    for name in ("cudart", "nvrtc", "cublasLt", "cudnn"):
        load_nvidia_dynamic_lib(name)
    import cudnn as frontend

    launches = null_driver.install(tries_small_problems=True)
    sys.modules["cudnn"] = frontend
    from dygrad.kernels.cuda.libraries import cudnn

    target = {"device_property": frontend.create_device_properties(json.dumps(H100)), "sm_version": 90}
    ran, refused, build = Counter(), Counter(), cudnn._build

    def building(backend, problem):
        family = problem.graph.wire.__module__.rpartition(".")[2]
        name, found = problem.settings[0] if family == "convolution" else family, build(backend, problem)
        if found is None:
            refused[f"{name} {problem[1:]}"] += 1
        else:
            found.graph = SimpleNamespace(execute=lambda *_, **__: ran.update([name]))
        return found

    vars(cudnn).update(_target=lambda _: target, _handle=lambda _: 0, _build=building)
    return launches, ran, refused


def main():
    _, ran, refused = install()
    import dygrad
    import dygrad.nn.functional as F
    from dygrad.kernels.dispatch.op import OPS

    def train(function, dtype, *shapes):
        function(*[dygrad.ones(shape, dtype).requires_grad_() for shape in shapes]).sum().backward()

    def block(x, first, second, scale):
        y = OPS["batch_norm"](F.conv2d(x, first), scale, scale, None, 1, 1e-5)[0]
        return OPS["batch_norm_relu"](F.conv2d(y, second, padding=1), scale, scale, y, 1, 1e-5)[0]

    def attention(batch, length, key_heads, **options):
        shapes = [(batch, length, heads, 64) for heads in (12, key_heads, key_heads)]
        train(lambda *inputs: F.scaled_dot_product_attention(*inputs, **options), "bfloat16", *shapes)

    warnings.simplefilter("error")
    dygrad.set_device("gpu")
    train(block, "bfloat16", (256, 256, 56, 56), (64, 256, 1, 1), (64, 64, 3, 3), (64,))
    attention(16, 1024, 12, is_causal=True)
    for deterministic in (False, True):
        dygrad.backends.cudnn.deterministic = deterministic
        for dtype, tf32 in (("float16", False), ("bfloat16", False), ("float32", False), ("float32", True)):
            dygrad.backends.cudnn.allow_tf32 = tf32
            train(lambda x, w: F.conv2d(x, w, None, 2, 3), dtype, (256, 3, 224, 224), (64, 3, 7, 7))
            train(lambda x, w: F.conv2d(x, w, None, 2, "SAME", 1, 96), dtype, (64, 96, 56, 56), (96, 1, 3, 3))
            train(
                lambda x, w: F.conv2d_transpose(x, w, None, 2, 1), dtype, (64, 128, 16, 16), (128, 64, 4, 4)
            )
            train(lambda x, w: F.conv1d(x, w, dilation=2), dtype, (16, 80, 3000), (384, 80, 3))
            train(lambda x, w: F.conv3d(x, w, padding=1), dtype, (2, 32, 32, 32, 32), (32, 32, 3, 3, 3))
    attention(8, 197, 4, attn_mask=dygrad.ones([8, 1, 1, 197], "bool"), dropout_p=0.1, is_causal=True)
    print(json.dumps({"ran": ran, "refused": list(refused)}))


if __name__ == "__main__":
    main()
