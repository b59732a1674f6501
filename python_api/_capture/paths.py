"""From a model to a program: one trace for each path that input sizes can take through it."""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from dygrad._capture.memory import Sources, layout_key
from dygrad._capture.model import Model
from dygrad._capture.probes import MOST_SAMPLE_ELEMENTS, Probes, contrasting, elements, preference, thresholds
from dygrad._capture.recording import (
    Recording,
    UntraceableError,
    is_empty,
    is_inexact,
    is_models_own,
    refusal_at,
)
from dygrad._capture.second_call import agreeing_data, check_state, disagreement
from dygrad._capture.state import changes, places_of
from dygrad._capture.tracer import Tracer, watch_other_threads
from dygrad.autograd import enable_grad, no_grad
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.generator import default_generator
from dygrad.kernels.core.modes import add_observer, current_tracer, remove_observer
from dygrad.kernels.dispatch.interop import from_data
from dygrad.kernels.graph.gradients import with_refusals
from dygrad.kernels.graph.program import Graph, Guard, Port, Program, Step, Value
from dygrad.kernels.graph.pruning import pruned
from dygrad.kernels.graph.walk import WALK_ERRORS, Shapes, ShapeWalk, made_values
from dygrad.kernels.ops.copy import clone

MOST_GRAPHS = 32
MOST_EMPTY_GRAPHS = 8  # in addition, for inputs with no elements
_MOST_EMPTY_TRACES = 24  # also those that fail
_MOST_DEAD_ENDS = 32
_MOST_PENDING_PROBES = 32
_DIVISIONS = ("floor_divide", "remainder", "pow")  # of integers, which refuse some zeros
_SIZE_ERRORS = (ArithmeticError, AssertionError, LookupError, RuntimeError, ValueError)

# What a trace differentiates by. A model that fails with one is traced with the next.
ALL_GRADIENTS, PARAMETER_GRADIENTS, NO_GRADIENTS = range(3)


def capture(
    function: Callable[..., Any],
    input_spec: Sequence[Any] | None,
    examples: Sequence[Shapes] = (),
    *,
    gradients: int = ALL_GRADIENTS,
    is_pure: bool = False,
) -> Program:
    """The model, and the random generator, are left as they were. `examples` are shapes to try first.

    A function that `is_pure` is known to have no state.
    """
    if current_tracer() is not None:
        raise PreconditionNotMetError("jit.save: it cannot be called by a model that is being saved.")
    model, random_state = Model(function, input_spec), default_generator.get_state()
    add_observer(watch_other_threads)
    try:
        with no_grad(), model.evaluating():
            return _Search(model, gradients, is_pure).program(examples)
    finally:
        remove_observer(watch_other_threads)
        default_generator.set_state(random_state)


class _DeadEnd(NamedTuple):
    """A path as far as the model's failure: at `step`, or with None in its own code."""

    graph: Graph
    step: Step | None
    error: Exception
    leads: list[Shapes]  # sizes that get past the failure
    is_of_sizes: bool = True  # or of the data, so that the leads may fail too


class _Path:
    """A graph or a dead end, with the way that it goes at each guard."""

    def __init__(self, graph: Graph, failing: Step | None = None) -> None:
        self.graph, self.failing = graph, failing
        self.turns = tuple([guard.expected for guard in graph.guards])


class _Search:
    def __init__(self, model: Model, gradients: int, is_pure: bool) -> None:
        self._model, self._probes = model, Probes(model.ports)
        self._gradients, self._is_pure = gradients, is_pure
        self._sources = Sources({}, model.parameters(), set())
        self._graphs: list[Graph] = []
        self._paths: list[_Path] = []
        self._signature: Any = None
        self._seen: set[Shapes] = set()
        self._pending: list[Shapes] = []
        self._empty_traces = 0

    def program(self, examples: Sequence[Shapes]) -> Program:
        first = self._trace_first(examples)
        limit = max(elements(first) * 4, MOST_SAMPLE_ELEMENTS)
        if any(
            n == 1 and free is None
            for port, shape in zip(self._model.ports, first)
            for n, free in zip(shape, port.shape)
        ):
            # It may have passed only by broadcasting against a constant, whose size the model takes too.
            sizes = {size for value in self._sources.constants.values() for size in value.shape if size}
            self._propose(self._probes.around(first, sorted(sizes)))
        while self._pending:
            shapes = self._pending.pop(0)
            # Ops can make an empty input as large as its other axes.
            extent = sum(math.prod(filter(None, shape)) for shape in shapes)
            if extent <= limit and not self._is_settled(shapes):
                self._trace_another(shapes)
        structure, names = self._signature
        graphs = tuple(self._graphs)
        outputs = [_port(name, [graph.outputs[i] for graph in graphs]) for i, name in enumerate(names)]
        return Program(tuple(self._model.ports), tuple(outputs), structure, graphs, self._finish_constants())

    def _trace_first(self, examples: Sequence[Shapes]) -> Shapes:
        """Where a sample fails, sizes that got further are tried next: inputs may have to fit each other."""
        samples = [*examples, *self._probes.samples(self._model.weight_sizes)]
        first_error, furthest = None, -1
        while samples:
            sample = samples.pop(0)
            if first_error is not None and elements(sample) > MOST_SAMPLE_ELEMENTS:
                continue
            if (end := self._trace(sample, examples)) is None:
                return sample
            divides = end.step is not None and end.step.op.name in _DIVISIONS and not end.is_of_sizes
            if divides and self._model.avoid_zeros():
                samples.insert(0, sample)
                continue
            first_error = first_error or _with_inputs_noted(end.error, self._model.ports, sample)
            if not isinstance(end.error, _SIZE_ERRORS):
                break
            progress = len(end.graph.steps) + len(end.graph.guards)
            leads = [lead for lead in end.leads if not is_empty(lead)]
            leads = [lead for lead in leads if preference(lead)[0] <= preference(sample)[0]]
            if leads and progress > furthest and sample not in examples:
                samples.insert(0, min(leads, key=preference))
                furthest = progress
        assert first_error is not None
        raise first_error

    def _trace_another(self, shapes: Shapes) -> None:
        if is_empty(shapes):
            self._empty_traces += 1
            graphs = sum(is_empty(graph.example) for graph in self._graphs)
            if graphs >= MOST_EMPTY_GRAPHS or self._empty_traces > _MOST_EMPTY_TRACES:
                return
        try:
            end = self._trace(shapes, self._pending[:_MOST_PENDING_PROBES])
        except UntraceableError:
            if not is_empty(shapes):
                raise
            return
        if end is not None and len(self._paths) - len(self._graphs) < _MOST_DEAD_ENDS:
            self._paths.append(_Path(end.graph, end.step))
            if end.is_of_sizes or not is_empty(shapes):
                self._propose(end.leads)

    def _propose(self, candidates: Iterable[Shapes]) -> None:
        fresh = [shapes for shapes in dict.fromkeys(candidates) if shapes not in self._seen]
        self._seen.update(fresh)
        self._pending = sorted(self._pending + fresh, key=preference)

    def _is_settled(self, shapes: Shapes) -> bool:
        """Whether the sizes follow a known path. Where a guard fails, paths that turn there come next."""
        paths = list(self._paths)
        while paths:
            path = paths.pop(0)
            outcome = _follow(path, shapes)
            if outcome is True:
                return True
            if outcome is not False:
                shared = path.graph.guards.index(outcome)
                turns = (*path.turns[:shared], not outcome.expected)
                paths.sort(key=lambda other: other.turns[: shared + 1] != turns)
        return False

    def _trace(self, shapes: Shapes, probes: Sequence[Shapes]) -> _DeadEnd | None:
        """Add the graph for these sizes, unless the model itself does not take them."""
        probes = [*probes, *self._probes.around(shapes)]
        state = {} if self._is_pure else places_of(self._model.function)
        for gradients in range(self._gradients, NO_GRADIENTS + 1):
            recording, graph = Recording(self._model.ports, shapes, probes), None
            try:
                try:
                    with self._model.keeping_state():
                        graph, signature = self._record(recording, gradients)
                        if self._passes_checks(recording, graph, signature[0], gradients):
                            break
                except UntraceableError:
                    raise
                except Exception as error:
                    return self._dead_end(recording, error)
            except UntraceableError:
                # Another attempt could also succeed by the state that this one left, which would be frozen.
                if graph or gradients == NO_GRADIENTS or changes(state, places_of(self._model.function)):
                    raise
        assert graph is not None
        if self._signature not in (None, signature):
            raise UntraceableError(
                f"jit.save: the model returns other things for inputs of {_listed(shapes)} than for "
                f"{_listed(self._graphs[0].example)}. A saved program has one set of outputs."
            )
        self._signature = signature
        self._graphs.append(pruned(graph, recording.measured))
        self._paths.append(_Path(self._graphs[-1]))
        if sum(not is_empty(graph.example) for graph in self._graphs) > MOST_GRAPHS:
            guards = recording.own_guards or graph.guards
            raise UntraceableError(
                f"jit.save: the sizes of the inputs decide between over {MOST_GRAPHS} paths through the "
                f"model{f', at {guards[-1].origin}' if guards else ''}. Do not loop over an axis, and pad, "
                "crop or resize with no `if`; or put a number in place of None in input_spec."
            )
        sizes = thresholds(recording)
        self._propose(recording.diverted + (self._probes.around(shapes, sizes) if sizes else []))
        return None

    def _dead_end(self, recording: Recording, error: Exception) -> _DeadEnd:
        failure = recording.failure
        end = None
        if failure is not None:
            end = _DeadEnd(recording.graph(()), failure.step, error, failure.survivors, failure.is_of_sizes)
        if end and end.is_of_sizes:
            return end
        if isinstance(error, MemoryError):  # A plain call needs less, and would put the blame on the tracer.
            return end or _DeadEnd(recording.graph(()), None, error, [])
        try:
            with self._model.keeping_state():
                self._model(self._model.inputs(recording.sample.shapes))
        except Exception as own_error:  # which has plain numbers in its message
            return end or _DeadEnd(recording.graph(()), None, own_error, recording.last_diverted)
        frames = list(traceback.walk_tb(error.__traceback__))
        raise refusal_at(
            *([place for place in frames if is_models_own(place[0])] or frames)[-1],
            f"the model runs, but fails when it is traced ({type(error).__name__}: {str(error)[:200]})",
            "While tracing, a size that can vary is a symbol. A number in place of None in input_spec makes "
            "it a plain int.",
        ) from error

    def _record(self, recording: Recording, gradients: int) -> tuple[Graph, Any]:
        """The model sees stop_gradient as in training, since it may ask before it adds a hook."""
        inputs = self._model.inputs(recording.sample.shapes)
        for position, value in enumerate(recording.inputs):
            if gradients == ALL_GRADIENTS and is_inexact(value.dtype):
                inputs[position].stop_gradient = False
                with enable_grad():  # a leaf could not be written to
                    inputs[position] = clone(inputs[position])
            elif gradients == PARAMETER_GRADIENTS and is_inexact(value.dtype):
                recording.refusals[value] = "the gradient of an input for which the model fails to record one"
        graph, signature = Tracer(recording, self._sources, gradients < NO_GRADIENTS).trace(
            self._model, inputs
        )
        if gradients == NO_GRADIENTS > self._gradients:
            what = "the gradient of a model that fails, or gives other results, outside no_grad()"
            recording.refusals |= {value: what for value in graph.outputs if is_inexact(value.dtype)}
        parameters = {self._sources.constants.get(key) for key in self._sources.parameters}
        return with_refusals(graph, recording.refusals, parameters), signature

    def _passes_checks(self, recording: Recording, graph: Graph, structure: Any, gradients: int) -> bool:
        """False if the graph is right only while gradients are recorded. A program is for inference first."""
        shapes = contrasting(graph.example, [walk.shapes for walk in recording.witnesses()])
        if (data := agreeing_data(self._model, graph, structure, shapes)) is None:
            with enable_grad():
                if gradients < NO_GRADIENTS and agreeing_data(self._model, graph, structure, shapes):
                    return False
            raise disagreement()
        if not (self._is_pure or is_empty(graph.example)):
            check_state(self._model, self._sources, data)
        return True

    def _finish_constants(self) -> frozenset[str]:
        """Give constants their names in the layer. Returns those of the trainable ones."""
        layer, trainable = self._model.layer, set()
        named = [] if layer is None else [*layer.named_parameters(), *layer.named_buffers()]
        for name, tensor in named:
            value = self._sources.constants.get(layout_key(tensor))
            if value is not None and not value.name:
                value.name = name
                if not tensor.stop_gradient:
                    trainable.add(name)
        for number, value in enumerate(self._sources.constants.values()):
            value.name = value.name or f"@{number}"
            if self._model.has_own_train:
                value.constant = from_data(value.constant)
        return frozenset(trainable)


def _listed(shapes: Shapes) -> str:
    return ", ".join(str(list(shape)) for shape in shapes)


def _with_inputs_noted(error: Exception, ports: Sequence[Port], shapes: Shapes) -> Exception:
    given = "; ".join(f"{port.name!r}, {port.dtype.name} {list(shape)}" for port, shape in zip(ports, shapes))
    vars(error).setdefault("__notes__", []).append(
        f"The model was traced on inputs from input_spec: {given}."
    )
    return error


def _follow(path: _Path, shapes: Shapes) -> Guard | bool:
    """The guard at which the sizes leave the path; or whether they run to its end or an op refuses them."""
    walk = ShapeWalk(path.graph.inputs, shapes)
    try:
        if (guard := walk.follow(path.graph)) is not None:
            return guard
        if path.failing is not None:
            walk.results(path.failing)
            return False
    except WALK_ERRORS:
        pass
    return walk.mismatch([value for value in made_values(path.graph) if value in walk.tensors]) is None


def _port(name: str, values: Sequence[Value]) -> Port:
    alike = [value.shape for value in values if len(value.shape) == len(values[0].shape)]
    return Port(name, values[0].dtype, tuple([n[0] if len(set(n)) == 1 else None for n in zip(*alike)]))
