"""Puts cuDNN in front of dygrad's own kernels, and compares each new kind of plan with them."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from dygrad.kernels.core import flags
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import FLOATS, DType, bfloat16, bool_, float16, uint8
from dygrad.kernels.core.errors import ExternalError
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.cuda.composite import run_composite
from dygrad.kernels.cuda.elementwise.elementwise import copy
from dygrad.kernels.cuda.libraries import cudnn
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, Backend, backend_of, scratch
from dygrad.kernels.cuda.runtime.replay import Launcher
from dygrad.kernels.dispatch.fusion.scheduler import AnyLayout
from dygrad.kernels.dispatch.interop import from_numpy, to_numpy
from dygrad.kernels.dispatch.op import OPS, Op, PythonKernel

Launch = Callable[..., None]

HALVES = (float16, bfloat16)
# Of the largest value. A wrong layout or setting is off by about 1.
TOLERANCES = {"float32": 1e-3, "tf32": 1e-2, "float16": 1e-2, "bfloat16": 4e-2}


class Library(NamedTuple):
    """How cuDNN computes an op. `kind` and `run` get a kernel's arguments."""

    dtypes: Sequence[DType]
    kind: Callable[..., tuple[Any, ...] | None]  # a small problem like this one; None if it is not for cuDNN
    example: Callable[..., tuple[Any, ...]]  # the op's arguments, from a Sampler and that small problem
    run: Callable[..., bool]  # False if there is no plan
    compared: Callable[..., Sequence[Any]] = lambda *outputs: outputs
    fallback: Launch | None = None  # gets the own kernel, and then the arguments


class Sampler:
    """Makes the same tensors each time, and leaves the user's generators alone."""

    def __init__(self, device: Device, dtype: DType) -> None:
        self.device, self.dtype, self._random = device, dtype, np.random.default_rng(0)

    def __call__(self, *shape: int, dtype: DType | None = None) -> Tensor:
        dtype, values = dtype or self.dtype, self._random.standard_normal(shape)
        return from_numpy(values > -0.5 if dtype is bool_ else values.astype(dtype.numpy), None, self.device)


def execute(
    graph: cudnn.Graph, outputs: Sequence[Tensor], inputs: Sequence[Tensor | float | None], *settings: Any
) -> bool:
    """False if cuDNN has no plan. The tensors have cuDNN's axes, and are aligned to 16 bytes."""
    backend, operands = backend_of(outputs[0]), (*inputs, *outputs)
    layouts: Any = tuple(map(_layout, operands))
    problem = cudnn.Problem(graph, layouts[: len(inputs)], layouts[len(inputs) :], settings, *_numerics())
    found = cudnn.execution(backend.actual, problem)
    if found is not None:
        workspace = scratch(outputs[0], uint8, max(found.workspace, 1))
        passed = [
            address(x) if isinstance(x, Tensor) else struct.pack("f", x) for x in operands if x is not None
        ]
        backend.call(cast(Launch, found), address(workspace), *passed)
    return found is not None


def _layout(x: Tensor | float | None) -> cudnn.Layout | None:
    if isinstance(x, Tensor):
        return cudnn.Layout(x._shape, x._strides, x.dtype.name)
    return None if x is None else cudnn.SCALAR


def _numerics() -> tuple[bool, bool]:
    return flags.get("FLAGS_cudnn_deterministic"), flags.get("FLAGS_cudnn_allow_tf32")


@lru_cache(maxsize=cudnn.MOST_PLANS)
def _is_verified(
    backend: Backend, name: str, own: Launch, dtype: DType, kind: tuple[Any, ...], numerics: tuple[bool, bool]
) -> bool:
    """False if cuDNN has no plan for the small one. Raises if its result differs from the own kernel's."""
    library: Any = _routes[name][0]
    op: Any = OPS[name]
    args = library.example(Sampler(backend.device, dtype), *kind)
    specs = op.infer(*args)
    specs = specs if isinstance(specs, list) else [specs]
    theirs, ours = ([empty(spec[0], spec[1], backend.device) for spec in specs] for _ in range(2))
    for out in theirs:
        copy(out, math.nan)
    if not library.run(*theirs, *args):
        return False
    own(*ours, *args)
    results = [library.compared(*[to_numpy(x).astype(np.float64) for x in side]) for side in (theirs, ours)]
    tolerance = TOLERANCES["tf32" if numerics[1] and dtype not in HALVES else dtype.name]
    for output, got, expected in zip(op.outputs, *results):
        error, largest = np.abs(got - expected).max(initial=0), np.abs(expected).max(initial=0)
        if not error <= tolerance * largest:
            raise ExternalError(
                f"{name}: cuDNN {cudnn.frontend().backend_version()} and dygrad's own kernel disagree on a "
                f"small {dtype.name} problem, {kind}: {output} differs by {error:.3g}, where its largest "
                f"value is {largest:.3g}. Please report this. {cudnn.TURN_OFF}"
            )
    return True


def _launch(name: str, library: Library, own: Launch, dtype: DType, *args: Any) -> None:
    kind, backend = library.kind(*args), backend_of(args[0]).actual
    if kind is not None and cudnn.frontend() is not None:
        if _is_verified(backend, name, own, dtype, kind, _numerics()) and library.run(*args):
            return
        own = partial(library.fallback, own) if library.fallback else own
    if args[0].is_contiguous():
        own(*args)
    else:
        own(out := scratch(args[0], dtype, *args[0]._shape), *args[1:])
        copy(args[0], out)


_routes: dict[str, tuple[Library | None, Launch | None]] = {}
_replaced: dict[tuple[str, DType], Any] = {}


def route(name: str, library: Library | None = None, front: Launch | None = None) -> None:
    """`front` chooses layouts. It gets what to launch, and then the kernel's arguments with any strides."""
    _routes[name] = library, front


def own_kernel(name: str, dtype: DType) -> Launch:
    kernel: Any = _replaced.get((name, dtype), OPS[name].kernel_on(KIND, dtype))
    if kernel is None:
        return lambda out, *args: run_composite(name, (out,), *args)
    launch: Any = kernel.function if isinstance(kernel, PythonKernel) else kernel
    return launch


def _refresh(as_launcher: Callable[[Op, Launch], Any]) -> None:
    """Without cuDNN the table holds the own kernels, so nothing here costs them time."""
    if not flags.get("FLAGS_use_cudnn"):
        while _replaced:
            (name, dtype), kernel = _replaced.popitem()
            OPS[name].register(KIND, [dtype], kernel)
    elif not _replaced and find_spec("cudnn"):
        for name, (library, front) in _routes.items():
            for dtype in FLOATS if front else library.dtypes if library else ():
                op, launch = OPS[name], own_kernel(name, dtype)
                if library and dtype in library.dtypes:
                    launch = as_launcher(op, partial(_launch, name, library, launch, dtype))
                _replaced[name, dtype] = op.kernel_on(KIND, dtype)
                op.register(KIND, [dtype], AnyLayout(Launcher(partial(front, launch))) if front else launch)


def install(as_launcher: Callable[[Op, Launch], Any]) -> None:
    """Once the own kernels are in the table."""
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        import_module(f"{__package__}.{path.stem}")
    flags.listeners.append(partial(_refresh, as_launcher))
    _refresh(as_launcher)
