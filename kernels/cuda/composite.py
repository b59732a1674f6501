"""What a launcher does with sizes that its kernels cannot take."""

from typing import Any

from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.elementwise.elementwise import copy
from dygrad.kernels.cuda.runtime.backend import backend_of
from dygrad.kernels.cuda.runtime.replay import Launcher
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._axes import widen

_COPY = Launcher(copy)


def run_composite(op: str, outputs: tuple[Tensor, ...], *args: Any) -> None:
    """As the dispatcher would without the kernel: unrecorded, and with half types in float32."""
    backend_of(outputs[0]).needs_python()
    composite: Any = OPS[op].composite
    with Swapped((set_grad_mode, False)):
        results = composite(*[widen(arg) if isinstance(arg, Tensor) else arg for arg in args])
    for out, result in zip(outputs, results if isinstance(results, tuple) else [results], strict=True):
        _COPY(out, result)
