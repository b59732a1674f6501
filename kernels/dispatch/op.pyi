from collections.abc import Callable, Iterable
from typing import Any

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.precision import Precision

class Kernel:
    chain_runner: Kernel | None
    cost: int
    takes_chains: bool

class PythonKernel(Kernel):
    function: Callable[..., object]
    def __init__(self, function: Callable[..., object]) -> None: ...

class Op:
    name: str
    inputs: tuple[str, ...]
    attrs: tuple[str, ...]
    attr_kinds: tuple[str | None, ...]
    outputs: tuple[str, ...]
    dtypes: tuple[DType, ...]
    variadic: bool
    needs_kernel: bool
    constant: bool
    precision: Precision
    data: tuple[str, ...] | None
    linear: bool
    training: bool
    composite: Callable[..., Any] | None
    rule: Any
    inplace: TensorOp
    def __init__(self, name: str, inputs: str, attrs: str = ...) -> None: ...
    def __call__(self, *args: Any) -> Any: ...
    def register(self, device_kind: str, dtypes: Iterable[DType], kernel: object) -> None: ...
    def kernel_on(self, device_kind: str, dtype: DType) -> object: ...
    def has_kernel(self, device: Device, dtype: DType) -> bool: ...

# For type checking alone: an op with one output.
class TensorOp(Op):
    def __call__(self, *args: Any) -> Tensor: ...

class OpTable(dict[str, Op]):
    load_all: Callable[[], object]

OPS: OpTable

def split_names(names: str) -> tuple[str, ...]: ...
def as_composite(op: Op, outputs: tuple[Tensor, ...], args: tuple[Any, ...]) -> tuple[Tensor, ...]: ...
def set_fallback(function: Callable[[Op, Device, DType], Callable[..., None] | None] | None) -> None: ...
def set_copy_op(op: Op) -> None: ...
def set_complex_forms(function: Callable[[Op], Callable[..., Any] | None]) -> None: ...
