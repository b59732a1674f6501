"""A GPU whose driver does nothing but count, in place of CuPy and the C libraries.

It has no memory and computes no values. It needs a C compiler, and neither CuPy nor a card.
"""

import ctypes
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from typing import Any

SOURCE = """
long launches;
int cuCtxSetCurrent(void) { return 0; }
int cuMemAddressReserve(long *start) { static long next; return *start = next += 1L << 44, 0; }
int cuMemCreate(void) { return 0; }
int cuMemMap(void) { return 0; }
int cuMemRelease(void) { return 0; }
int cuMemSetAccess(void) { return 0; }
int cuMemUnmap(void) { return 0; }
int cuLaunchKernel(void) { return launches++, 0; }
int cublasGemmStridedBatchedEx(void) { return launches++, 0; }
int cublasLtMatmul(void) { return launches++, 0; }
int cublasLtMatmulAlgoGetHeuristic(long a, long b, long c, long d, long e, long f, long g, int wanted,
                                   void *results, int *count) { return *count = 1, 0; }
int cublasLtCreate(void) { return 0; }
""" + "".join(
    f"int cublasLt{kind}{verb}(void) {{ return 0; }}\n"
    for kind in ("MatmulDesc", "MatrixLayout", "MatmulPreference")
    for verb in ("Create", "SetAttribute", "Destroy")
)
WAITS = ("streamSynchronize", "deviceSynchronize", "eventSynchronize", "synchronize", "memcpy")
TO_HOST = 2

calls: Counter[str] = Counter()


class Null:
    """Has every attribute, and counts calls by name."""

    def __init__(self, name: str = "", **attributes: Any) -> None:
        vars(self).update(attributes, name=name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, 0 if name == "ptr" else Null(name))

    def __call__(self, *args: Any, **options: Any) -> "Null":
        calls[self.name] += 1
        return Null()


class Memory:
    top = 1 << 40

    def __init__(self, size: int) -> None:
        self.ptr, self.size, self.calls = Memory.top, size, calls
        Memory.top += size + -size % 512

    def __del__(self) -> None:
        self.calls["deviceSynchronize"] += 1  # as cudaFree does


def _copy(target: int, source: int, nbytes: int, kind: int, stream: int) -> None:
    if kind == TO_HOST:
        ctypes.memset(target, 0, nbytes)


def _compiled() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        command = [*shlex.split(os.environ.get("CC") or "cc"), "-shared", "-fPIC", "-xc", "-"]
        subprocess.run([*command, "-o", f"{folder}/null.so"], input=SOURCE, text=True, check=True)
        return ctypes.CDLL(f"{folder}/null.so")


def _frontend(launches: ctypes.c_long) -> Null:
    """cuDNN's. It has a plan for every graph."""

    def execute(*args: Any, **options: Any) -> None:
        launches.value += 1

    def giving(count: int) -> Callable[..., list[Null]]:
        return lambda *args, **options: [Null() for _ in range(count)]

    several = {"sdpa": 2, "sdpa_backward": 3, "batchnorm": 3, "batchnorm_backward": 3}
    graph = Null(execute=execute, get_workspace_size=int)
    vars(graph).update({name: giving(count) for name, count in several.items()})
    return Null(pygraph=lambda **options: graph, __spec__=Null(), cudnnGraphNotSupportedError=LookupError)


def install(tries_small_problems: bool = False) -> ctypes.c_long:
    """Returns the number of launches, in which a call of a library counts as one."""
    library = _compiled()
    launches = ctypes.c_long.in_dll(library, "launches")
    properties = {"name": b"null driver", "totalGlobalMem": 80 << 30, "major": 9, "minor": 0}
    runtime = Null(is_hip=False, getDeviceCount=lambda: 1, getDeviceProperties=lambda _: properties)
    vars(runtime).update(
        memcpyAsync=_copy,
        streamCreateWithFlags=lambda _: 3,
        memcpyDeviceToHost=TO_HOST,
        CUDARuntimeError=RuntimeError,
    )
    cuda = Null(Memory=Memory, alloc_pinned_memory=bytearray, driver=Null(ctxGetCurrent=lambda: 1))
    cublas = Null(create=lambda: 1, getVersion=lambda _: 130000)
    modules: dict[str, Any] = {
        "cupy": Null(cuda=cuda),
        "cupy_backends.cuda.api": Null(runtime=runtime),
        "cupy_backends.cuda.libs": Null(cublas=cublas),
        "cudnn": _frontend(launches),
    }
    sys.modules.update(modules)
    from dygrad.kernels.cuda.libraries import card

    vars(card).update(
        ctypes=Null(CDLL=lambda _: library),
        load_library=lambda _: library,
        cached_binary=lambda *_: (b"", ""),
        _architecture=lambda _: "sm_90",
    )
    # There are no values to compare with those of the own kernels.
    routes = import_module("dygrad.kernels.cuda.cudnn.routes")
    if tries_small_problems:
        vars(routes)["to_numpy"] = lambda x: routes.np.ones(x.shape)
    else:
        vars(routes)["_is_verified"] = lambda *_: True
    return launches


def waits() -> int:
    return sum(calls[name] for name in WAITS)
