"""Paddle's private helpers that eager code calls. They exist only under the name `paddle`.

import_only.txt puts each of them in every module where Paddle has it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from dygrad import device
from dygrad._paddle.block import Block as Block
from dygrad.amp import GradScaler, get_autocast_dtype, is_autocast_enabled
from dygrad.autograd import is_grad_enabled, no_grad, set_grad_enabled
from dygrad.geometric import (
    segment_max as segment_max,
    segment_mean as segment_mean,
    segment_min as segment_min,
    segment_sum as segment_sum,
    send_u_recv,
)
from dygrad.kernels.core import dtype as dtypes
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.dtype import DType, DTypeLike, as_dtype
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.generator import Generator, default_generator
from dygrad.kernels.core.place import Place, PlaceLike
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.devices.backends import usable_count
from dygrad.nn.parameter import Parameter as EagerParamBase
from dygrad.tensor.placement import diag_embed as diag_embed
from dygrad.utils.download import _md5_of

_Same = TypeVar("_Same")


def _yes() -> bool:
    return True


def _no() -> bool:
    return False


def _nothing(*args: object, **keywords: object) -> None:
    """For a call that concerns only static graphs or Paddle's own compiler and profiler."""


def _unchanged(function: _Same | None = None, **options: object) -> _Same | Callable[..., Any]:
    """For a decorator, with or without options, that concerns only static graphs."""
    return _unchanged if function is None else function


@contextmanager
def _no_scope(*args: object, **keywords: object) -> Iterator[None]:
    yield


use_pir_api = in_dynamic_or_pir_mode = in_dygraph_mode = _yes
in_pir_mode = in_declarative_mode = in_to_static_mode = in_cinn_mode = _no
in_auto_parallel_align_mode = is_inference_mode = is_timer_initialized = _no
# Paddle skips these checks in eager mode too.
check_dtype = check_shape = check_type = check_variable_and_dtype = _nothing
# Every op has gradients of every order, without being decomposed.
set_prim_eager_enabled = _set_prim_all_enabled = _set_prim_backward_enabled = _nothing
_manual_program_seed = nvprof_nvtx_pop = nvprof_nvtx_push = _nothing
dygraph_only = unified = _unchanged
_no_check_dy2st_diff = fp16_guard = name_scope = device_guard = _no_scope
no_grad_, md5file = no_grad, _md5_of
DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")


def guard(place: PlaceLike | None = None) -> device.device_guard | nullcontext[None]:
    return nullcontext() if place is None else device.device_guard(place)


def _current_expected_place() -> Place:
    return current_device().place


_current_expected_place_ = _current_expected_place


def default_cpu_generator() -> Generator:
    return default_generator


def default_cuda_generator(place: int | Place) -> Generator:
    return Generator(f"gpu:{place}" if isinstance(place, int) else place)


default_custom_device_generator = default_cuda_generator


get_cuda_device_count, is_compiled_with_cuda = device.cuda.device_count, device.is_compiled_with_cuda
is_compiled_with_custom_device = device.is_compiled_with_custom_device
is_compiled_with_rocm, is_compiled_with_xpu = device.is_compiled_with_rocm, device.is_compiled_with_xpu


def get_custom_device_count(device_type: str) -> int:
    return usable_count(device_type.lower()) if is_compiled_with_custom_device(device_type) else 0


def get_timers() -> None:
    raise AssertionError("get_timers: there are no pipeline timers.")  # Projects catch this class.


def _squared_l2_norm(x: Tensor) -> Tensor:
    return (x.float() if x.dtype.itemsize == 2 else x).square().sum().reshape([1])


def graph_send_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    pool_type: str = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    return send_u_recv(x, src_index, dst_index, pool_type, out_size)


def amp_state() -> dict[str, object] | None:
    return {"enable": True, "dtype": get_autocast_dtype()} if is_autocast_enabled() else None


def _set_has_grad(enabled: bool) -> None:
    set_grad_enabled(enabled)


def _has_grad() -> bool:
    return is_grad_enabled()


class _Tracer:
    __slots__ = ()
    _has_grad = property(lambda self: _has_grad(), lambda self, enabled: _set_has_grad(enabled))


def _dygraph_tracer() -> _Tracer:
    return _Tracer()


class LayerHelper:
    """Code makes one before it asks for the mode, and uses it only to build a static graph."""

    def __init__(self, layer_type: str, **kwargs: object) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs

    def append_op(self, *args: object, **keywords: object) -> None:
        raise UnimplementedError(
            f"LayerHelper: {self.layer_type} is built as a static graph, which dygrad lacks."
        )

    create_parameter = create_variable = create_variable_for_type_inference = input_dtype = append_op


class _StandsFor(type):
    """A class that Paddle counts the instances of another as its own.

    It is not that other class, since projects patch the two with different methods.
    """

    _kind: type

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls._kind)

    def __call__(cls, *args: object, **keywords: object) -> None:
        raise UnimplementedError(f"Paddle can construct a {cls.__name__}, but dygrad does not implement it.")


class Variable(metaclass=_StandsFor):
    _kind = Tensor


class Parameter(metaclass=_StandsFor):
    _kind = EagerParamBase


class AmpScaler(metaclass=_StandsFor):
    _kind = GradScaler


class _DTypeNames(metaclass=_StandsFor):
    _kind = DType
    BOOL, UINT8, INT8, INT16, INT32, INT64 = dtypes.bool_, *dtypes.INTEGERS
    COMPLEX64, COMPLEX128 = dtypes.COMPLEXES


class DataType(_DTypeNames):
    FLOAT16, BFLOAT16, FLOAT32, FLOAT64 = dtypes.FLOATS
    FLOAT8_E4M3FN, FLOAT8_E5M2 = "float8_e4m3fn", "float8_e5m2"


class VarDesc:
    class VarType(_DTypeNames):
        FP16, BF16, FP32, FP64 = dtypes.FLOATS
        FP8_E4M3FN, FP8_E5M2 = DataType.FLOAT8_E4M3FN, DataType.FLOAT8_E5M2
        DENSE_TENSOR, SELECTED_ROWS, SPARSE_COO = "DENSE_TENSOR", "SELECTED_ROWS", "SPARSE_COO"
        RAW, STRING, STRINGS, VOCAB = "RAW", "STRING", "STRINGS", "VOCAB"


def convert_np_dtype_to_dtype_(np_dtype: DTypeLike) -> DType:
    return as_dtype(np_dtype)


def convert_dtype(dtype: DTypeLike) -> str:
    """The dtype's name. Paddle's for bfloat16 is "uint16", which names no dtype here."""
    return as_dtype(dtype).name


def size_of_dtype(dtype: DTypeLike) -> int:
    return as_dtype(dtype).itemsize
