"""The one module that calls cuDNN, through its frontend: it builds a graph's plan, keeps it, and runs it."""

import threading
import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from dygrad.kernels.core.errors import ExternalError
from dygrad.kernels.cuda.libraries import card
from dygrad.kernels.cuda.libraries.calls import card_error, on_card

MOST_PLANS = 2048
TURN_OFF = "To run dygrad's own kernels instead, set FLAGS_use_cudnn=0 in the environment or with set_flags."

_TYPES = {"float16": "HALF", "bfloat16": "BFLOAT16", "float32": "FLOAT"}
_lock = threading.RLock()  # A handle serves one thread at a time.


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str


SCALAR = Layout((1, 1, 1, 1), (1, 1, 1, 1), "scalar")  # a float32 on the host


class Graph(NamedTuple):
    """`wire(graph, *inputs, *settings)` adds the operations, and returns the outputs.

    Some engines compile for half a second at each new shape. `most_shapes` bounds what that costs a model
    whose shapes keep changing: later ones get no plan. A `dynamic` graph may share a kernel between shapes.
    """

    wire: Callable[..., Sequence[Any]]
    most_shapes: int | None = None
    dynamic: bool = False


class Problem(NamedTuple):
    graph: Graph
    inputs: tuple[Layout | None, ...]
    outputs: tuple[Layout, ...]
    settings: tuple[Any, ...]
    deterministic: bool
    allow_tf32: bool


@cache
def frontend() -> Any:
    """None, after a warning, if it or cuDNN cannot be loaded."""
    try:
        # The frontend and cuDNN open these by name, which finds only a wheel's copy that is already loaded.
        missing = [name for name in ("cudart", "nvrtc", "cublasLt") if card.load_library(name) is None]
        if missing:
            raise ImportError(f"{missing[0]} is missing")
        card.load_library("cudnn")
        module = import_module("cudnn")
        module.backend_version()
    except (ImportError, OSError, RuntimeError) as error:
        warnings.warn(f"cuDNN cannot be loaded ({error}), so dygrad's own kernels run.", stacklevel=1)
        return None
    return module


@cache
def _handle(backend: Any) -> Any:
    """It starts on the default stream."""
    try:
        return frontend().create_handle()
    except RuntimeError as error:
        raise card_error(f"cuDNN cannot start: {error} {TURN_OFF}") from None


def _target(backend: Any) -> dict[str, Any]:
    return {"handle": _handle(backend)}


@cache
def _kernel_cache(backend: Any, *topology: object) -> Any:
    return frontend().create_kernel_cache()


def _built(backend: Any, problem: Problem, **options: Any) -> Any:
    """A tensor's uid is its position among those that are present, from 1."""
    cudnn = frontend()
    kinds, notes = cudnn.data_type, cudnn.numerical_note
    present = [layout for layout in problem.inputs if layout]
    data_type = getattr(kinds, _TYPES[present[0].dtype])
    graph = cudnn.pygraph(
        io_data_type=data_type,
        intermediate_data_type=kinds.FLOAT,
        compute_data_type=kinds.FLOAT,
        **_target(backend),
        **options,
    )
    uids = iter(range(1, 100))

    def declared(layout: Layout) -> Any:
        kind = getattr(kinds, _TYPES.get(layout.dtype, "FLOAT"))
        tensor = graph.tensor(
            list(layout.shape), list(layout.strides), kind, is_pass_by_value=layout == SCALAR
        )
        tensor.set_uid(next(uids))
        return tensor

    results = problem.graph.wire(graph, *[x and declared(x) for x in problem.inputs], *problem.settings)
    for tensor, (shape, strides, dtype) in zip(results, problem.outputs, strict=True):
        tensor.set_output(True).set_dim(list(shape)).set_stride(list(strides))
        tensor.set_data_type(getattr(kinds, _TYPES[dtype]))
        tensor.set_uid(next(uids))
    barred = [notes.DOWN_CONVERT_INPUTS, notes.REDUCED_PRECISION_REDUCTION]
    barred += [notes.NONDETERMINISTIC] * problem.deterministic
    barred += [notes.TENSOR_CORE] * (data_type == kinds.FLOAT and not problem.allow_tf32)
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    graph.deselect_numeric_notes(barred)
    graph.deselect_workspace_greater_than(backend.total_memory // 8)
    graph.check_support()
    graph.build_plans()
    return graph


_admitted: defaultdict[Graph, set[Problem]] = defaultdict(set)


@dataclass
class _Plan:
    graph: Any
    workspace: int  # in bytes


def _build(backend: Any, problem: Problem) -> _Plan | None:
    attempts: list[dict[str, Any]] = [{}]
    if problem.graph.dynamic:
        types = [layout and layout.dtype for layout in problem.inputs]
        kernels = _kernel_cache(backend, problem.graph, *types, *map(bool, problem.settings))
        attempts.insert(0, {"is_dynamic_shape_enabled": True, "kernel_cache": kernels})
    for options in attempts:
        try:
            graph = _built(backend, problem, **options)
        except frontend().cudnnGraphNotSupportedError:
            continue
        except ExternalError:
            raise
        except (RuntimeError, TypeError, ValueError) as error:  # from a frontend of another version, mostly
            if isinstance(typed := card_error(str(error)), MemoryError):
                raise typed from None
            warnings.warn(f"cuDNN failed to make a plan, so dygrad's own kernel runs: {error}", stacklevel=1)
            return None
        return _Plan(graph, graph.get_workspace_size())
    return None


@lru_cache(maxsize=MOST_PLANS)
def _plan(backend: Any, problem: Problem) -> _Plan | None:
    if problem.graph.most_shapes is not None and problem not in (admitted := _admitted[problem.graph]):
        if len(admitted) >= problem.graph.most_shapes:
            return None
        admitted.add(problem)
    with _lock:
        return on_card(backend, _build, backend, problem)


class Execution(NamedTuple):
    """For `Backend.call`. It names its plan without holding it, so that MOST_PLANS bounds them all."""

    backend: Any
    problem: Problem
    workspace: int
    plan: Callable[[], _Plan | None]  # a weak reference, which is quicker than hashing the problem

    def __call__(self, workspace: int, *addresses: int) -> None:
        found = self.plan() or _plan(self.backend, self.problem)
        if found is None or found.workspace > self.workspace:
            raise ExternalError(f"cuDNN no longer gives a plan that it gave before. {TURN_OFF}")
        with _lock:
            try:
                found.graph.execute(dict(enumerate(addresses, 1)), workspace, handle=_handle(self.backend))
            except (RuntimeError, frontend().cudnnGraphNotSupportedError) as error:
                raise card_error(f"cuDNN cannot run a plan: {error} {TURN_OFF}") from None


def execution(backend: Any, problem: Problem) -> Execution | None:
    """None if cuDNN has no plan."""
    found = _plan(backend, problem)
    return None if found is None else Execution(backend, problem, found.workspace, weakref.ref(found))
