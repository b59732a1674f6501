from collections.abc import Callable, Iterable
from typing import Any

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.tensor import Tensor

class Op:
    name: str
    inputs: tuple[str, ...]
    attrs: tuple[str, ...]
    outputs: tuple[str, ...]
    dtypes: tuple[DType, ...]
    variadic: bool
    needs_kernel: bool
    constant: bool
    composite: Callable[..., Any] | None
    rule: Any
    inplace: TensorOp
    def __call__(self, *args: Any) -> Any: ...
    def register(self, device_kind: str, dtypes: Iterable[DType], kernel: object) -> None: ...
    def has_kernel(self, device: Device, dtype: DType) -> bool: ...

# For type checking alone: an op with one output.
class TensorOp(Op):
    def __call__(self, *args: Any) -> Tensor: ...

OPS: dict[str, Op]

def split_names(names: str) -> tuple[str, ...]: ...
def add_interceptor(interceptor: Callable[[Op, tuple[Any, ...], Any], Any]) -> None: ...
def remove_interceptor(interceptor: Callable[[Op, tuple[Any, ...], Any], Any]) -> None: ...
def set_fallback(function: Callable[[Op, Device, DType], Callable[..., None] | None] | None) -> None: ...
def set_copy_op(op: Op) -> None: ...
def set_complex_forms(function: Callable[[Op], Callable[..., Any] | None]) -> None: ...
