"""What a launcher does with sizes that its kernels cannot take."""

from typing import Any

from dygrad.kernels.core.op import OPS
from dygrad.kernels.core.state import set_grad_mode, swap_autocast_state
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.elementwise import copy
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.copy import cast


def run_composite(op: str, outputs: tuple[Tensor, ...], *args: Any) -> None:
    """As the dispatcher would without the kernel: unrecorded, and with half types in float32."""
    composite: Any = OPS[op].composite
    recorded, autocast = set_grad_mode(False), swap_autocast_state(None)
    try:
        results = composite(*[_widened(arg) if isinstance(arg, Tensor) else arg for arg in args])
    finally:
        set_grad_mode(recorded)
        swap_autocast_state(autocast)
    for out, result in zip(outputs, results if isinstance(results, tuple) else [results], strict=True):
        copy(out, result)


def _widened(x: Tensor) -> Tensor:
    wide = computed_in(x.dtype)
    return x if wide is x.dtype else cast(x, wide)
