"""Calls a model again, on other data, to find what one trace cannot show."""

from __future__ import annotations

import copy
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from dygrad._capture.memory import Sources
from dygrad._capture.model import Model
from dygrad._capture.recording import Recording, UntraceableError
from dygrad._capture.size import Size
from dygrad._capture.state import GENERATORS, NUMBERS, Place, changes, counting_iterators, places_of
from dygrad._capture.tracer import Tracer
from dygrad.kernels.core.generator import default_generator
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.graph import structure as nesting
from dygrad.kernels.graph.loops import TooManyIterationsError, limited_iterations
from dygrad.kernels.graph.program import Graph, SizeExpr, Value, mapped
from dygrad.kernels.graph.pruning import pruned
from dygrad.kernels.graph.runner import replayed
from dygrad.kernels.graph.walk import Shapes

Data = tuple[Shapes, int]  # the arguments of Model.inputs
_CONTAINERS = (list, deque, dict, set)
_MANY_CALLS = 10_000
_LONG_RUN = 600  # of a Mersenne Twister's 624 words. The rest end a loop that rejects those.
_ADVICE = "A saved program is a function of its inputs alone: pass in what changes, and draw with dygrad."


def disagreement() -> UntraceableError:
    return UntraceableError(
        "jit.save: a second call of the model does not give what its trace does. It may keep state between "
        "calls, draw random numbers outside dygrad, compute on another thread, or choose by the type or the "
        f"text of a size. {_ADVICE}"
    )


def agreeing_data(model: Model, graph: Graph, structure: Any, shapes: Shapes) -> Data | None:
    """The data of a plain call, if the graph gives the same results for it."""
    random_state = default_generator.get_state()
    for data in ((shapes, 1), (shapes, 0), (graph.example, 1), (graph.example, 0)):
        default_generator.set_state(random_state)
        try:
            with limited_iterations():
                returned = model(model.inputs(*data))
            break
        except TooManyIterationsError:
            return data  # There is nothing to compare.
        except Exception:  # such as an index of 1 into a table of one row
            if data == (graph.example, 0):
                raise
    default_generator.set_state(random_state)
    try:
        with limited_iterations():
            outputs = nesting.rebuilt(structure, replayed(graph, model.inputs(*data), model.device))
    except TooManyIterationsError:
        return None
    got, expected = ([leaf for _, leaf in nesting.flattened(result)] for result in (outputs, returned))
    return data if len(got) == len(expected) and all(map(_agree, got, expected)) else None


def _agree(got: Any, expected: Any) -> bool:
    if not isinstance(got, Tensor):
        return repr(got) == repr(expected)
    if got._shape != tuple(np.shape(expected)):
        return False
    if not (got.dtype.is_floating_point or got.dtype.is_complex):
        return np.array_equal(got, expected)
    one, other = (np.asarray(tensor).astype(np.complex128) for tensor in (got, expected))
    # The same kernels ran, but perhaps on other layouts, which may round otherwise. A huge value that both
    # have, such as a mask's, excuses nothing.
    rounding, sizes = 0.05 if got.dtype.itemsize == 2 else 1e-4, np.where(np.isfinite(other), abs(other), 0)
    scale = np.where(one == other, np.minimum(sizes, 1), sizes).max(initial=0)
    return bool(np.allclose(one, other, rtol=0, atol=rounding * scale, equal_nan=True))


def check_state(model: Model, sources: Sources, data: Data) -> None:
    """Now that its caches are filled, the model must run the same ops on the same constants at each call.

    What one call changes is disturbed before the next, which shows an effect that would come only later.
    """
    sources = sources._replace(constants={})
    with counting_iterators(places_of(model.function)):
        before = places_of(model.function)
        first, is_staged = _steps(model, sources, data, {})
        changed = changes(before, places_of(model.function))
    for path, place in changed.items():
        is_replaceable = isinstance(place.value, NUMBERS) and not isinstance(place.holder, tuple)
        if not (is_replaceable or isinstance(place.value, (*GENERATORS, Tensor, *_CONTAINERS))):
            raise _stateful([path])

    def holds(data: Data, disturbance: Callable[[], Any] = ExitStack) -> bool:
        with disturbance():
            now = {path: place for path, place in places_of(model.function).items() if path in changed}
            return _same(first, _steps(model, sources._replace(kept=set(sources.kept)), data, now)[0])

    def of_kind(*kinds: type) -> dict[str, Any]:
        now = places_of(model.function) if changed else {}
        return {
            path: now[path].value for path in changed if path in now and isinstance(now[path].value, kinds)
        }

    try:
        # Which of the sizes that follow from data seem fixed depends on that data.
        is_same = holds((data[0], 1 - data[1])) or (is_staged and holds(data))
    except Exception:  # it may not take the other data
        try:
            is_same = holds(data)
        except MemoryError:
            raise
        except Exception as error:
            raise (_stateful(list(changed)) if changed else disagreement()) from error
    if not is_same:
        raise _stateful(list(changed)) if changed else disagreement()
    containers, generators = of_kind(*_CONTAINERS), of_kind(*GENERATORS)
    disturbances = [(containers, partial(_lengthened, containers))]
    disturbances += [(generators, partial(_drawing, generators, digit * 0x11111111)) for digit in range(16)]
    for disturbed, disturbance in disturbances:
        try:
            is_same = not disturbed or holds(data, disturbance)
        except (KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:  # A model that would stop the run there gives no other result.
            is_same = not isinstance(error, UntraceableError)
        if not is_same:
            raise _stateful(list(disturbed))


def _stateful(paths: list[str]) -> UntraceableError:
    return UntraceableError(
        f"jit.save: each call changes {', '.join(paths[:4])}, so a second call of the model may not do what "
        f"its trace does. {_ADVICE}"
    )


def _steps(model: Model, sources: Sources, data: Data, unknown: dict[str, Place]) -> tuple[list[Any], bool]:
    """What the results of a call need, as a flat list, and whether a size depends on data.

    The `unknown` numbers are symbols, as sizes can be.
    """
    ports = [port._replace(shape=shape) for port, shape in zip(model.ports, data[0])]
    recording = Recording(ports, data[0], ())
    tracer = Tracer(recording, sources)
    symbols = {}
    for path, place in unknown.items():
        if isinstance(place.value, Tensor):
            tracer.memory.hide(place.value)
        elif isinstance(place.value, NUMBERS):
            number = np.asarray(getattr(place.value, "sample", place.value)).item()
            symbols[path] = Size(recording, SizeExpr("add", (number, 0)), number)
            place.put(symbols[path])
    try:
        graph, signature = tracer.trace(model, model.inputs(*data))
    finally:
        for place in places_of(model.function).values() if symbols else ():
            if isinstance(place.value, Size) and not isinstance(place.holder, tuple):
                place.put(place.value.sample)
    return [repr(signature), *_described(graph)], recording.is_staged


def _described(graph: Graph) -> list[str | Tensor]:
    graph = pruned(graph, ())
    found: list[str | Tensor] = []
    numbers = {
        value: n for n, value in enumerate([*graph.inputs, *[x for s in graph.steps for x in s.outputs]])
    }

    def described(leaf: Any) -> Any:
        if type(leaf) is Graph:
            found.extend(_described(leaf))
            return Graph
        if type(leaf) is SizeExpr:
            return leaf.kind, mapped(leaf.operands, described)
        if type(leaf) is Value and leaf.constant is not None:
            found.append(leaf.constant)
            return Tensor
        return (Value, numbers[leaf]) if type(leaf) is Value else leaf

    for part in (*[(step.op, step.args) for step in graph.steps], graph.outputs, len(graph.guards)):
        found.append(repr(mapped(part, described)))
    return found


def _same(one: list[Any], other: list[Any]) -> bool:
    def is_same(a: Any, b: Any) -> bool:
        if a is b or not (isinstance(a, Tensor) and isinstance(b, Tensor)):
            return type(a) is type(b) and (a is b or a == b)
        if (a.dtype, a._shape) != (b.dtype, b._shape) or not a.dtype.is_floating_point:
            return np.array_equal(a, b)
        # A weight that forward normalizes again may move in its last digits.
        ulps = 4 * {2: 2**-10, 4: 2**-23, 8: 2**-52}[a.dtype.itemsize]
        x, y = (tensor.numpy().astype(np.float64) for tensor in (a, b))
        return np.allclose(x, y, ulps, 0, equal_nan=True)

    return len(one) == len(other) and all(map(is_same, one, other))


@contextmanager
def _lengthened(containers: dict[str, Any]) -> Iterator[None]:
    """As they would be after many more calls."""
    with ExitStack() as undo:
        for items in containers.values():
            add = items.extend if isinstance(items, (list, deque)) else items.update
            undo.callback(add, copy.copy(items))
            undo.callback(items.clear)
            last = list(items.values() if isinstance(items, dict) else items)[-1:] * _MANY_CALLS
            add(last if isinstance(items, (list, deque)) else dict(enumerate(last, -_MANY_CALLS)))
        yield


@contextmanager
def _drawing(generators: dict[str, Any], bits: int) -> Iterator[None]:
    """The generators give `bits` again and again, so that also a rare draw comes up, such as one near 0."""
    word = bits
    for shift, mask in ((-18, 0xFFFFFFFF), (15, 0xEFC60000), (7, 0x9D2C5680), (-11, 0xFFFFFFFF)):
        tempered = word
        for _ in range(5):  # undoes one step of the tempering that lies between state and output
            word = tempered ^ ((word << shift if shift > 0 else word >> -shift) & mask)
    words = [word] * _LONG_RUN + list(random.Random(0).getstate()[1][_LONG_RUN:624])
    with ExitStack() as undo:
        for generator in generators.values():
            if isinstance(generator, random.Random):
                undo.callback(generator.setstate, generator.getstate())
                generator.setstate((3, (*words, 0), None))
            else:
                undo.callback(generator.set_state, generator.get_state(legacy=False))
                generator.set_state(("MT19937", words, 0))
        yield
