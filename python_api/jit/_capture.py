"""From a model to a program: one trace for each path that input sizes can take through it."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dygrad.autograd import no_grad
from dygrad.jit import _nesting as nesting
from dygrad.jit._memory import Constants
from dygrad.jit._probes import Probes, elements
from dygrad.jit._program import Formula, Graph, Port, Program, Value, leaves
from dygrad.jit._pruning import pruned
from dygrad.jit._recording import WALK_ERRORS, Recording, UntraceableError, is_empty
from dygrad.jit._size import Size
from dygrad.jit._tracer import Tracer, intercept
from dygrad.jit._walk import Shapes, ShapeWalk, Walk, dependencies_first, inner_formulas, made_values
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.dtype import bool_
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.generator import default_generator, noting_keys
from dygrad.kernels.core.interop import from_data
from dygrad.kernels.core.op import add_interceptor, remove_interceptor
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import current_tracer, swap_tracer
from dygrad.nn.layer._registry import Registry
from dygrad.nn.layer.layers import Layer
from dygrad.static.input import InputSpec

MOST_GRAPHS = 32
MOST_SAMPLE_ELEMENTS = 1 << 22  # in inputs of sizes that the tracer chooses, beyond the first trace's


def capture(
    model: Callable[..., Any], input_spec: Sequence[Any] | None, examples: Sequence[Shapes] = ()
) -> Program:
    """The model, and the random generator, are left as they were. `examples` are shapes to try first."""
    if current_tracer() is not None:
        raise PreconditionNotMetError("jit.save: it cannot be called by a model that is being saved.")
    random_state = default_generator.get_state()
    add_interceptor(intercept)
    try:
        with no_grad():
            return _Capture(_Model(model, input_spec)).program(examples)
    finally:
        remove_interceptor(intercept)
        default_generator.set_state(random_state)


class _Model:
    """A layer or a function, with the inputs that it takes."""

    def __init__(self, function: Callable[..., Any], input_spec: Sequence[Any] | None) -> None:
        if not callable(function):
            raise InvalidTypeError(f"jit.save: layer must be a Layer or a function, but is {function!r}.")
        self._function = function
        owner = function if isinstance(function, Layer) else getattr(function, "__self__", None)
        self.layer = owner if isinstance(owner, Layer) else None
        forward = function.forward if isinstance(function, Layer) else function
        for holder in (function, forward, owner if getattr(forward, "__name__", "") == "forward" else None):
            input_spec = getattr(holder, "_input_spec", None) if input_spec is None else input_spec
        if not isinstance(input_spec, (list, tuple)):
            raise InvalidTypeError(
                "jit.save: input_spec must be a list with an InputSpec or a tensor for each argument, such "
                f"as [InputSpec([None, 784], 'float32')], but it is {input_spec!r}."
            )
        self._spec = list(input_spec)
        self._examples: list[Tensor | None] = []
        self.ports: list[Port] = []
        for name, argument in zip(_argument_names(forward, len(self._spec)), self._spec):
            for leaf_name, leaf in nesting.flattened(argument, name):
                if _is_input(leaf):
                    self._add_port(leaf_name, leaf)
        weights = [] if self.layer is None else self.layer.parameters()
        self.weight_sizes = {size for weight in weights for size in weight._shape}
        self.device = weights[0]._device if weights else current_device()

    def _add_port(self, name: str, spec: Any) -> None:
        taken = [port.name for port in self.ports]
        example = None if isinstance(spec, InputSpec) else from_data(spec)
        if example is None and spec.name:
            if not isinstance(spec.name, str) or spec.name in taken:
                raise InvalidArgumentError(f"jit.save: each input needs its own name, but got {spec.name!r}.")
            name = spec.name
        like = spec if example is None else example
        shape = tuple([None if size < 0 else size for size in like.shape])
        self.ports.append(Port(_unused(name, taken), like.dtype, shape))
        self._examples.append(example)

    def inputs(self, shapes: Shapes, variation: int) -> list[Tensor]:
        """Floats lie in (0.1, 0.9), where most functions are defined, and integers index any table."""
        random, tensors = np.random.default_rng(variation), []
        for port, shape, example in zip(self.ports, shapes, self._examples):
            if port.dtype.is_integer or port.dtype is bool_:
                data = random.integers(0, variation + 1, shape) if example is None else example
            else:
                data = random.uniform(0.1, 0.9, shape) if example is None or variation else example
            tensors.append(from_data(data, port.dtype, self.device))
        return tensors

    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        given = iter(inputs)
        args = nesting.replaced(self._spec, lambda leaf: next(given) if _is_input(leaf) else leaf)
        return self._function(*args)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Evaluation mode. Afterwards each layer gets back its attributes, and so its mode and its caches."""
        layers = [] if self.layer is None else self.layer.sublayers(include_self=True)
        attributes = [vars(layer) for layer in layers]
        holders = [
            item for held in attributes for item in held.values() if type(item) in (Registry, dict, list)
        ]
        saved = [(holder, copy.copy(holder)) for holder in (*holders, *attributes)]
        try:
            if self.layer is not None:
                self.layer.eval()
            yield
        finally:
            for holder, content in saved:
                if type(holder) is list:
                    holder[:] = content
                else:
                    dict.clear(holder)
                    dict.update(holder, content)


def _is_input(spec: Any) -> bool:
    return isinstance(spec, (InputSpec, Tensor, np.ndarray))


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return [f"input_{position}" for position in range(count)]
    names = [item.name for item in parameters if item.kind <= item.POSITIONAL_OR_KEYWORD]
    return names + [f"input_{position}" for position in range(len(names), count)]


def _unused(name: str, taken: Sequence[str]) -> str:
    return _unused(f"{name}_{len(taken)}", taken) if name in taken else name


class _Capture:
    def __init__(self, model: _Model) -> None:
        self._model, self._probes = model, Probes(model.ports)
        self._constants: Constants = {}
        self._graphs: list[Graph] = []
        self._signature: Any = None
        self._seen: set[Shapes] = set()
        self._pending: list[Shapes] = []

    def program(self, examples: Sequence[Shapes]) -> Program:
        sample = self._trace_first(examples)
        limit = max(elements(sample) * 4, MOST_SAMPLE_ELEMENTS)
        while self._pending:
            shapes = min(self._pending, key=_preference)
            self._pending.remove(shapes)
            if elements(shapes) > limit or any(_takes(graph, shapes) for graph in self._graphs):
                continue
            try:
                self._trace(shapes, self._pending)
            except UntraceableError:
                if not is_empty(shapes):
                    raise
            except Exception:  # the model itself does not take these sizes
                continue
        structure, names = self._signature
        graphs = tuple(self._graphs)
        outputs = [_port(name, [graph.outputs[i] for graph in graphs]) for i, name in enumerate(names)]
        return Program(tuple(self._model.ports), tuple(outputs), structure, graphs, self._name_constants())

    def _trace_first(self, examples: Sequence[Shapes]) -> Shapes:
        first_error = None
        for sample in (*examples, *self._probes.samples(self._model.weight_sizes)):
            if first_error is not None and elements(sample) > MOST_SAMPLE_ELEMENTS:
                continue
            try:
                self._trace(sample, examples)
                return sample
            except UntraceableError:
                raise
            except (ArithmeticError, AssertionError, LookupError, RuntimeError, ValueError) as error:
                first_error = first_error or error
        assert first_error is not None
        raise first_error

    def _trace(self, shapes: Shapes, probes: Sequence[Shapes]) -> None:
        recording = Recording(self._model.ports, shapes, [*probes, *self._probes.around(shapes)])
        with self._model.evaluating():
            graph, signature = self._record(recording, self._model.inputs(shapes, 0))
            limit = 4 * elements(shapes)
            others = [walk.shapes for walk in recording.witnesses() if elements(walk.shapes) <= limit]
            self._check(graph, signature[0], min(others, key=_preference, default=shapes))
        if self._signature not in (None, signature):
            raise UntraceableError(
                f"jit.save: the model returns other things for inputs of {_listed(shapes)} than for "
                f"{_listed(self._graphs[0].example)}. A saved program has one set of outputs."
            )
        self._signature = signature
        self._graphs.append(pruned(graph, recording.measured))
        if len(self._graphs) > MOST_GRAPHS:
            origin = (recording.own_guards or graph.guards)[-1].origin
            raise UntraceableError(
                f"jit.save: the sizes of the inputs decide between over {MOST_GRAPHS} paths through the "
                f"model, as a loop over an axis does, at {origin}. Put a number in place of None in "
                "input_spec."
            )
        thresholds = _thresholds([guard.formula for guard in recording.own_guards])
        nearby = self._probes.around(shapes, thresholds) if thresholds else []
        fresh = [other for other in dict.fromkeys(recording.diverted + nearby) if other not in self._seen]
        self._seen.update(fresh)
        self._pending += fresh

    def _record(self, recording: Recording, inputs: list[Tensor]) -> tuple[Graph, Any]:
        tracer = Tracer(recording, self._constants)
        for tensor, value in zip(inputs, recording.inputs):
            tracer.memory.add(tensor, value)
        tensors: list[Tensor] = []
        names: list[str] = []

        def place(leaf: Any, key: str) -> int | None:
            if isinstance(leaf, nesting.LITERALS):
                return None
            if not isinstance(leaf, (Tensor, Size)):
                raise UntraceableError(
                    "jit.save: the model must return tensors, numbers or strings, in tuples, lists or dicts "
                    f"with str keys, but it returns a {type(leaf).__name__}."
                )
            tensors.append(leaf if isinstance(leaf, Tensor) else from_data(leaf))
            names.append(_unused(key or f"output_{len(names)}", names))
            return len(names) - 1

        swap_tracer(tracer)
        try:
            with noting_keys(tracer.drawn_keys):
                structure = nesting.structure_of(self._model(inputs), place)
        except Exception:
            if recording.refusal is None:
                raise
        finally:
            swap_tracer(None)
            recording.is_open = False
        if recording.refusal is not None:
            raise recording.refusal
        if not tensors:
            raise UntraceableError("jit.save: the model returns no tensor.")
        return recording.graph([tracer.memory.value_of(tensor) for tensor in tensors]), (structure, names)

    def _check(self, graph: Graph, structure: Any, shapes: Shapes) -> None:
        """Call the model again, on other data, to find what the tracer cannot see."""
        random_state = default_generator.get_state()
        for attempt in ((shapes, 1), (graph.example, 1), (graph.example, 0)):
            default_generator.set_state(random_state)
            try:
                returned = self._model(self._model.inputs(*attempt))
                break
            except Exception:  # such as an index of 1 into a table of one row
                if attempt[1] == 0:
                    raise
        default_generator.set_state(random_state)
        walk = Walk(self._model.device)
        walk.tensors.update(zip(graph.inputs, self._model.inputs(*attempt)))
        walk.follow(graph)
        replayed = nesting.rebuilt(structure, [walk.tensor(value) for value in graph.outputs])
        got, expected = ([leaf for _, leaf in nesting.flattened(data)] for data in (replayed, returned))
        if len(got) != len(expected) or not all(map(_agree, got, expected)):
            raise UntraceableError(
                "jit.save: a second call of the model does not give what its trace does. It may keep state "
                "between calls, draw random numbers outside dygrad, or compute on another thread. A saved "
                "program is a function of its inputs alone."
            )

    def _name_constants(self) -> frozenset[str]:
        """Give constants their names in the layer. Returns those of the trainable ones."""
        layer, trainable = self._model.layer, set()
        named = [] if layer is None else [*layer.named_parameters(), *layer.named_buffers()]
        for name, tensor in named:
            key = tensor._storage.serial, tensor._offset, tensor._shape, tensor._strides, tensor.dtype
            if key in self._constants and not self._constants[key].name:
                self._constants[key].name = name
                if not tensor.stop_gradient:
                    trainable.add(name)
        for number, value in enumerate(self._constants.values()):
            value.name = value.name or f"@{number}"
        return frozenset(trainable)


def _preference(shapes: Shapes) -> tuple[int, int]:
    """Small sizes are quick to run, but those of 0 and 1 are special, and stand for few others."""
    return sum(size < 2 for shape in shapes for size in shape), elements(shapes)


def _listed(shapes: Shapes) -> str:
    return ", ".join(str(list(shape)) for shape in shapes)


def _takes(graph: Graph, shapes: Shapes) -> bool:
    """Whether the graph settles what happens at these sizes: it runs, or one of its ops refuses them."""
    walk = ShapeWalk(graph.inputs, shapes)
    try:
        return walk.follow(graph) is None and walk.mismatch(made_values(graph)) is None
    except WALK_ERRORS:
        return walk.mismatch([value for value in made_values(graph) if value in walk.tensors]) is None


def _thresholds(formulas: Sequence[Formula]) -> list[int]:
    """The numbers that formulas name, and their neighbours: where a comparison may turn."""
    parts: set[Formula] = set()
    for formula in formulas:
        for part in dependencies_first(formula, inner_formulas, parts):
            parts.add(part)
    numbers = [leaf for part in parts if part.kind not in ("dim", "item") for leaf in leaves(part.operands)]
    whole = {int(n) for n in numbers if isinstance(n, (int, float)) and 0 < n < MOST_SAMPLE_ELEMENTS}
    return sorted({n + step for n in whole for step in (-1, 0, 1)} - {0})


def _port(name: str, values: Sequence[Value]) -> Port:
    alike = [value.shape for value in values if len(value.shape) == len(values[0].shape)]
    return Port(name, values[0].dtype, tuple([n[0] if len(set(n)) == 1 else None for n in zip(*alike)]))


def _agree(got: Any, expected: Any) -> bool:
    if not isinstance(got, Tensor):
        return repr(got) == repr(expected)
    if got._shape != tuple(np.shape(expected)):
        return False
    one, other = (np.asarray(tensor).astype(np.complex128) for tensor in (got, expected))
    # The same kernels ran, but perhaps on other layouts, which may round otherwise.
    rounding = 0.05 if got.dtype.itemsize == 2 else 1e-4
    scale = np.abs(other[np.isfinite(other)]).max(initial=0)
    return bool(np.allclose(one, other, rtol=0, atol=rounding * scale, equal_nan=True))
