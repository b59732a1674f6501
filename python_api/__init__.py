"""dygrad: a fast eager autograd engine with PaddlePaddle's API."""

import os as _os
import typing as _typing
from math import e, inf, nan, pi

# First, and from here: under a deep chain of imports, CPython can take half as long again to load NumPy.
import numpy as _numpy

from dygrad import _variant
from dygrad._paddle import missing as _missing
from dygrad.kernels.devices import backends as _backends

# isort: split
from dygrad import autograd, device, errors, framework, tensor
from dygrad._binding import lazy as _lazy
from dygrad.autograd import enable_grad, grad, is_grad_enabled, no_grad, set_grad_enabled
from dygrad.device import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    get_cuda_rng_state,
    get_cudnn_version,
    get_default_device,
    get_device,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
    set_cuda_rng_state,
    set_default_device,
    set_device,
)
from dygrad.framework import *
from dygrad.kernels.core.dtype import (
    DType as dtype,
    bfloat16,
    bool_ as bool,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from dygrad.kernels.core.tensor import Shape as Size, Tensor
from dygrad.tensor import *

__version__ = "0.3.0"

newaxis = None
short, int, long = int16, int32, int64
half, float, double, cfloat, cdouble = float16, float32, float64, complex64, complex128


def __dir__() -> list[str]:
    return sorted({*globals(), *_lazy.MODULES, *_lazy.MODULE_OF})


if _variant.INFERENCE_ONLY:
    __path__.insert(0, _os.path.join(__path__[0], "_absent"))
_lazy.finish_module(__name__, _lazy.MODULE_OF)
_missing.explain_missing_members(Tensor)

# Under MPICH's mpiexec, a rank that fails before it joins the job must end it too.
if _os.environ.get("PMI_SIZE", "1") != "1":
    _lazy.module("dygrad.distributed")
