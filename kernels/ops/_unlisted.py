"""C kernels that are not in the op table, so that no saved file can name them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dygrad.kernels.core.dtype import DType, float32, uint8
from dygrad.kernels.cpu.native import register_kernels
from dygrad.kernels.dispatch.general import General
from dygrad.kernels.dispatch.interop import run_on_arrays


def fused(
    name: str,
    inputs: str,
    attrs: str,
    infer: Callable[..., Any],
    outputs: str = "out",
    dtypes: tuple[DType, ...] = (float32,),
) -> General:
    """An op on the C kernel of this name."""
    op = General(name, inputs, attrs, dtypes, infer, None, outputs, False)
    register_kernels(op)
    return op


def routine(name: str, dtype: DType = uint8) -> Callable[..., None]:
    """The C kernel that has this name and dtype, as a function of arrays or tensors. It checks nothing."""
    return partial(run_on_arrays, fused(name, "x", "", lambda x: [], dtypes=(dtype,)))
