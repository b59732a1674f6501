"""The release of Paddle whose API dygrad follows, for scripts that test it. `__version__` is dygrad's."""

from importlib import import_module

from dygrad._binding.api import api
from dygrad.device import get_cudnn_version, is_compiled_with_cuda

__all__ = ["commit", "cuda", "cudnn", "full_version", "major", "minor", "patch", "rc", "show"]

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
commit = "unknown"  # Scripts log it.


@api
def cuda() -> str:
    """The version of CUDA that GPU kernels run on, such as "12.4", or "False" if no GPU can be used."""
    if not is_compiled_with_cuda():
        return "False"
    number = import_module("cupy").cuda.runtime.runtimeGetVersion()
    return f"{number // 1000}.{number % 1000 // 10}"


@api
def cudnn() -> str:
    """The version of cuDNN, such as "9.19.0", or "False" without a GPU and cuDNN."""
    number = get_cudnn_version()
    return "False" if number is None else f"{number // 10000}.{number // 100 % 100}.{number % 100}"


@api
def show() -> None:
    """Print the versions, one to a line."""
    for name in ("full_version", "major", "minor", "patch", "rc"):
        print(f"{name}: {globals()[name]}")
    print(f"cuda: {cuda()}\ncudnn: {cudnn()}")
