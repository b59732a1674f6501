"""PyTorch's switches for the GPU's libraries. Each one reads and sets a flag.

Examples:
    >>> dygrad.backends.cudnn.allow_tf32
    False
"""

from __future__ import annotations

from dygrad._binding.api import api
from dygrad.device import get_cudnn_version
from dygrad.kernels.core import flags
from dygrad.kernels.core.errors import InvalidArgumentError

__all__ = ["cuda", "cudnn", "get_float32_matmul_precision", "set_float32_matmul_precision"]


class _Switch:
    def __init__(self, flag: str) -> None:
        self._flag = flag

    def __get__(self, instance: object, owner: object) -> bool:
        return bool(flags.get(self._flag))

    def __set__(self, instance: object, value: bool) -> None:
        flags.set(self._flag, value)


class _Matmul:
    """`allow_tf32` lets float32 products round their inputs to TF32, for tensor cores."""

    __slots__ = ()
    allow_tf32 = _Switch("FLAGS_cublas_allow_tf32")


class _Cuda:
    """The switches of cuBLAS, in `matmul`."""

    __slots__ = ()
    matmul = _Matmul()


class _Cudnn:
    """`enabled`, `deterministic` and `allow_tf32`. `benchmark` is only stored: heuristics choose plans."""

    __slots__ = ()
    enabled = _Switch("FLAGS_use_cudnn")
    deterministic = _Switch("FLAGS_cudnn_deterministic")
    allow_tf32 = _Switch("FLAGS_cudnn_allow_tf32")
    benchmark = _Switch("FLAGS_cudnn_exhaustive_search")

    def version(self) -> int | None:
        """Such as 91900, or None without a GPU and cuDNN."""
        return get_cudnn_version()

    def is_available(self) -> bool:
        """Whether there is a GPU, and cuDNN can be loaded."""
        return get_cudnn_version() is not None


cuda, cudnn = _Cuda(), _Cudnn()


@api
def set_float32_matmul_precision(precision: str) -> None:
    """Keep float32 products on the GPU in float32 ("highest", the default), or allow TF32 ("high", "medium").

    Convolutions have their own switch, `backends.cudnn.allow_tf32`.
    """
    if precision not in ("highest", "high", "medium"):
        raise InvalidArgumentError(
            "set_float32_matmul_precision: precision must be 'highest', 'high' or 'medium', "
            f"but it is {precision!r}."
        )
    cuda.matmul.allow_tf32 = precision != "highest"


@api
def get_float32_matmul_precision() -> str:
    """Whether float32 products on the GPU may use TF32 ("high"), or not ("highest")."""
    return "high" if cuda.matmul.allow_tf32 else "highest"
