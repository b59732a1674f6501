"""From a model to a program: one trace for each path that input sizes can take through it.

Note: the search. Input sizes wait in one queue, the smallest first. Those that follow a known path, to its
end or to its error, are skipped; the shape rules tell that without calling the model. Any others are traced.
A trace adds to the queue its probes that left its path, and sizes near the numbers that it compared with. The
search can miss a path. Then no graph takes those sizes, and a run at them raises an error.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dygrad._capture.memory import Sources, layout_key
from dygrad._capture.model import Model
from dygrad._capture.probes import (
    MOST_ELEMENTS,
    Probes,
    contrasting,
    elements,
    is_empty,
    preference,
    sizes_near,
)
from dygrad._capture.recording import Recording, UntraceableError, is_inexact, refusal_at
from dygrad._capture.second_call import Data, agreeing_data, check_state, disagreement
from dygrad._capture.state import changes, places_of
from dygrad._capture.tracer import Signature, Tracer
from dygrad.autograd import enable_grad, no_grad
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.generator import default_generator
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_data
from dygrad.kernels.graph.gradients import with_refusals
from dygrad.kernels.graph.loops import TooManyIterationsError, limited_iterations
from dygrad.kernels.graph.program import Graph, Port, Program, SizeExpr, Step, Value, common_pattern
from dygrad.kernels.graph.pruning import pruned
from dygrad.kernels.graph.walk import WALK_ERRORS, Shapes, ShapeWalk
from dygrad.kernels.ops.copy import clone

MOST_GRAPHS = 32
_MOST_EMPTY_GRAPHS, _MOST_EMPTY_TRACES = 8, 24  # in addition, for inputs with no elements
_MOST_FAILURES = 48  # later ones add no sizes to the queue
_MOST_QUEUED_PROBES = 32
_DIVISIONS = ("floor_divide", "trunc_divide", "remainder", "pow")  # of integers, which refuse some zeros
_SIZE_ERRORS = (ArithmeticError, AssertionError, LookupError, RuntimeError, ValueError)

# What a trace differentiates by. A model that fails with one is traced with the next.
ALL_GRADIENTS, PARAMETER_GRADIENTS, NO_GRADIENTS = range(3)


def capture(
    function: Callable[..., Any],
    input_spec: Sequence[object] | None,
    examples: Sequence[Shapes] = (),
    *,
    gradients: int = ALL_GRADIENTS,
    is_pure: bool = False,
    values: Mapping[str, Tensor] = {},
) -> Program:
    """The model, and the random generator, are left as they were. `examples` are shapes to try first.

    A function that `is_pure` is known to have no state. `values` stand in for the made-up data of the
    inputs with those names, at their shapes.
    """
    if current_tracer() is not None:
        raise PreconditionNotMetError("jit.save: it cannot be called by a model that is being saved.")
    model, random_state = Model(function, input_spec, values), default_generator.get_state()
    try:
        with no_grad(), model.evaluating():
            return _Search(model, examples, gradients, is_pure).program()
    finally:
        default_generator.set_state(random_state)


class _Path(NamedTuple):
    """A graph, or the steps before an error. `failing` is the step that raised that, if an op did."""

    graph: Graph
    outcomes: tuple[bool, ...]  # of its guards
    failing: Step | None
    numbers_read: dict[SizeExpr, Any]


class _Search:
    def __init__(self, model: Model, examples: Sequence[Shapes], gradients: int, is_pure: bool) -> None:
        self._model, self._examples, self._gradients, self._is_pure = model, examples, gradients, is_pure
        self._probes, self._sources = Probes(model.ports), Sources({}, model.parameters(), set())
        self._graphs: list[Graph] = []
        self._paths: list[_Path] = []
        self._first_error: Exception | None = None
        self._signature: Signature | None = None
        self._queue: list[Shapes] = []
        self._seen: set[Shapes] = set()

    def program(self) -> Program:
        empty_traces = 0
        for shapes in self._sizes_to_trace():
            empty_graphs = sum(is_empty(graph.example) for graph in self._graphs)
            if not (self._graphs and is_empty(shapes)):
                self._visit(shapes)
            elif empty_traces < _MOST_EMPTY_TRACES and empty_graphs < _MOST_EMPTY_GRAPHS:
                empty_traces += 1
                with suppress(UntraceableError):
                    self._visit(shapes)
        if self._signature is None:
            assert self._first_error is not None
            raise self._first_error
        (structure, names), graphs = self._signature, tuple(self._graphs)
        outputs = [_port(name, [graph.outputs[i] for graph in graphs]) for i, name in enumerate(names)]
        return Program(tuple(self._model.ports), tuple(outputs), structure, graphs, self._name_constants())

    def _sizes_to_trace(self) -> Iterator[Shapes]:
        queue, starts = self._queue, [*self._examples, *self._probes.starts(self._model.weight_sizes)]
        limit = max(MOST_ELEMENTS, 4 * elements(starts[0]))
        # Until the model has run, sizes that get further come first, then the next start, then sizes of 1.
        while not self._graphs and (starts or (queue and not is_empty(queue[0]))):
            is_start = starts and (not queue or self._probes.is_special(queue[0]))
            shapes = (starts if is_start else queue).pop(0)
            if elements(shapes) <= limit and (is_start or not self._is_known(shapes)):
                yield shapes
        while self._graphs and queue:
            shapes, limit = queue.pop(0), max(MOST_ELEMENTS, 4 * elements(self._graphs[0].example))
            if elements(shapes) <= limit and not self._is_known(shapes):
                yield shapes

    def _add(self, sizes: Iterable[Shapes]) -> None:
        fresh = [shapes for shapes in dict.fromkeys(sizes) if shapes not in self._seen]
        self._seen.update(fresh)
        self._queue += fresh
        self._queue.sort(key=preference)

    def _is_known(self, shapes: Shapes) -> bool:
        """Whether the sizes follow a path to its end, or to an op that refuses them."""
        paths = list(self._paths)
        while paths:
            graph, outcomes, failing, numbers_read = paths.pop(0)
            walk = ShapeWalk(graph.inputs, shapes)
            for expr, number in numbers_read.items():
                walk.assume_number(expr, number)
            try:
                guard = walk.follow(graph)
                if guard is not None:  # Only for speed, paths that go the other way there come next.
                    wanted = *outcomes[: graph.guards.index(guard)], not guard.expected
                    paths.sort(key=lambda path: path.outcomes[: len(wanted)] != wanted)
                    continue
                if failing is not None:
                    walk.results(failing)
                    continue
            except WALK_ERRORS:
                pass
            if walk.mismatch() is None:
                return True
        return False

    def _visit(self, shapes: Shapes) -> None:
        """Trace the model at these sizes, keep the path that they take, and queue sizes that may leave it."""
        near = self._queue[:_MOST_QUEUED_PROBES] if self._graphs else list(self._examples)
        near += self._probes.around(shapes)
        # With an empty input, even the size of x[:1] would seem to vary.
        empty = [] if is_empty(shapes) else list(filter(is_empty, near))
        recording, outcome = self._trace(shapes, [other for other in near if other not in empty])
        failure, sizes = recording.failure, set()
        if isinstance(outcome, Graph):
            if not self._graphs and self._probes.is_special(shapes):
                # It may have run only by broadcasting against a constant, whose sizes it then takes too.
                sizes = {size for value in self._sources.constants.values() for size in value.shape if size}
            self._keep(graph := pruned(outcome, recording.measured))
        else:
            is_of_data = failure is not None and not failure.is_of_sizes
            is_division = failure and is_of_data and failure.step.op.name in _DIVISIONS
            if (is_division or recording.numbers_read) and self._model.avoid_zeros():
                return self._visit(shapes)
            self._first_error = self._first_error or _with_inputs_noted(outcome, self._model.ports, shapes)
            if not self._graphs and not isinstance(self._first_error, _SIZE_ERRORS):
                raise self._first_error
            if is_of_data or len(self._paths) - len(self._graphs) >= _MOST_FAILURES:
                return None
            graph = recording.graph(())
        if recording.is_staged:
            graph = recording.flat_graph()
        outcomes = tuple([guard.expected for guard in graph.guards])
        self._paths.append(_Path(graph, outcomes, failure and failure.step, recording.numbers_read))
        for guard in graph.guards:
            # Where no probe went the other way, the model may be comparing a size that strides have divided.
            sizes |= sizes_near(guard.expr, is_strided=guard.expr not in recording.two_sided)
        passing = [] if failure is None else failure.passing
        return self._add([*recording.departed, *passing, *empty, *self._probes.resized(shapes, sizes)])

    def _keep(self, graph: Graph) -> None:
        self._graphs.append(graph)
        if sum(not is_empty(each.example) for each in self._graphs) > MOST_GRAPHS:
            place = f", at {graph.guards[-1].origin}" if graph.guards else ""
            raise UntraceableError(
                f"jit.save: the sizes of the inputs decide between over {MOST_GRAPHS} paths through the "
                f"model{place}. Do not loop over an axis, and pad, crop or resize with no `if`; or put a "
                "number in place of None in input_spec."
            )

    def _trace(self, shapes: Shapes, probes: Sequence[Shapes]) -> tuple[Recording, Graph | Exception]:
        """A graph that has passed its checks, or the model's own error at these sizes."""
        model, gradients = self._model, self._gradients
        state = {} if self._is_pure else places_of(model.function)
        refusal: UntraceableError | None = None
        while True:
            recording, graph = Recording(model.ports, shapes, probes), None
            try:
                with model.keeping_state():
                    graph, signature = self._record(recording, gradients)
                    if self._passes_checks(recording, graph, signature, gradients):
                        return recording, graph
            except Exception as error:
                earlier, refusal = (
                    refusal,
                    error if isinstance(error, UntraceableError) else _tracing_fault(error),
                )
                if refusal is not error and (own := self._own_error(recording, error)) is not None:
                    if earlier is not None and not isinstance(own, _SIZE_ERRORS):  # It needs its gradients.
                        raise earlier from None
                    return recording, own
                # Another attempt could also succeed by the state that this one left, which would be frozen.
                if graph or gradients == NO_GRADIENTS or changes(state, places_of(model.function)):
                    raise refusal from refusal.__cause__
            gradients += 1

    def _own_error(self, recording: Recording, error: Exception) -> Exception | None:
        """What the model raises with no tracer, if anything. A lack of memory counts as its own."""
        if isinstance(error, MemoryError) or (recording.failure and recording.failure.is_of_sizes):
            return error
        if self._is_pure and recording.is_staged:  # A plain call might not reach the error.
            return error
        try:
            with self._model.keeping_state(), limited_iterations():
                self._model(self._model.inputs(recording.sample.shapes))
        except TooManyIterationsError:
            return None
        except Exception as own_error:
            return own_error
        return None

    def _record(self, recording: Recording, gradients: int) -> tuple[Graph, Signature]:
        """The model sees stop_gradient as in training, since it may ask before it adds a hook."""
        inputs = self._model.inputs(recording.sample.shapes)
        for position, value in enumerate(recording.inputs):
            if gradients == ALL_GRADIENTS and is_inexact(value.dtype):
                inputs[position].stop_gradient = False
                with enable_grad():  # a leaf could not be written to
                    inputs[position] = clone(inputs[position])
            elif gradients == PARAMETER_GRADIENTS and is_inexact(value.dtype):
                recording.refusals[value] = "the gradient of an input for which the model fails to record one"
        tracer = Tracer(recording, self._sources, gradients < NO_GRADIENTS)
        graph, signature = tracer.trace(self._model, inputs)
        if gradients == NO_GRADIENTS > self._gradients:
            what = "the gradient of a model that fails, or gives other results, outside no_grad()"
            recording.refusals |= {value: what for value in graph.outputs if is_inexact(value.dtype)}
        parameters = {self._sources.constants.get(key) for key in self._sources.parameters}
        return with_refusals(graph, recording.refusals, parameters), signature

    def _passes_checks(
        self, recording: Recording, graph: Graph, signature: Signature, gradients: int
    ) -> bool:
        """False if the graph is right only while gradients are recorded. A program is for inference first."""
        shapes = contrasting(graph.example, [walk.shapes for walk in recording.probes])
        data: Data | None = shapes, 0
        # An imported model's branches and loops hide no Python state, and take long to run node by node.
        if not (self._is_pure and recording.is_staged):
            data = agreeing_data(self._model, graph, signature[0], shapes)
        if data is None:
            with enable_grad():
                if gradients < NO_GRADIENTS and agreeing_data(self._model, graph, signature[0], shapes):
                    return False
            raise disagreement()
        if not (self._is_pure or is_empty(graph.example)):
            check_state(self._model, self._sources, data)
        if self._signature not in (None, signature):
            one, other = (", ".join(str(list(n)) for n in each.example) for each in (graph, self._graphs[0]))
            raise UntraceableError(
                f"jit.save: the model returns other things for inputs of {one} than for {other}. A saved "
                "program has one set of outputs."
            )
        self._signature = signature
        return True

    def _name_constants(self) -> frozenset[str]:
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


def _tracing_fault(error: Exception) -> UntraceableError:
    refusal = refusal_at(
        list(traceback.walk_tb(error.__traceback__))[::-1],
        f"the model runs, but fails when it is traced ({type(error).__name__}: {str(error)[:200]})",
        "While tracing, a size that can vary is a symbol. A number in place of None in input_spec makes it a "
        "plain int.",
    )
    refusal.__cause__ = error
    return refusal


def _with_inputs_noted(error: Exception, ports: Sequence[Port], shapes: Shapes) -> Exception:
    given = "; ".join(f"{port.name!r}, {port.dtype.name} {list(shape)}" for port, shape in zip(ports, shapes))
    note = f"The model was traced on inputs from input_spec: {given}."
    vars(error).setdefault("__notes__", []).append(note)
    return error


def _port(name: str, values: Sequence[Value]) -> Port:
    alike = [value.shape for value in values if len(value.shape) == len(values[0].shape)]
    return Port(name, values[0].dtype, common_pattern(alike))
