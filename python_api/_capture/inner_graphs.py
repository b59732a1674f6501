"""Records a branch or a loop as one step. Its functions are traced in place, and their steps become graphs.

A function is traced whether or not the data would reach it. What it uses from outside becomes an input.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from dygrad._capture.forks import Probe, far_from
from dygrad._capture.recording import CONSTANTS, Recording, untraced
from dygrad._capture.tracer import Tracer
from dygrad.kernels.core.errors import DygradError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.graph.loops import limited_iterations
from dygrad.kernels.graph.program import BRANCH, LOOP, Graph, Step, Value
from dygrad.kernels.graph.pruning import pruned
from dygrad.kernels.graph.runner import replayed
from dygrad.kernels.graph.stages import free_values
from dygrad.kernels.graph.walk import WALK_ERRORS, Shapes, dependencies_first
from dygrad.kernels.ops.copy import clone, full
from dygrad.kernels.ops.view import subscript

Axis = tuple[int, int]  # a tensor of the state, and one of its axes
Function = Callable[..., Sequence[Tensor]]
_MOST_LATER_STATES = 3


class Inner(NamedTuple):
    """A traced function. Its graph's inputs are as yet only its arguments."""

    graph: Graph
    results: list[Tensor]
    # For each walk that got through: the outer one, and the shapes of the arguments and of the results.
    outcomes: list[tuple[Probe, Shapes, Shapes]]
    returned: list[Value]  # the results' values, also where the graph gives them detached

    def reads(self, position: int) -> bool:
        return self.graph.inputs[position] in free_values(self.graph)


def _shapes(walk: Probe, values: Sequence[Value]) -> Shapes:
    return tuple([walk.tensor(value)._shape for value in values])


def _operands(tracer: Tracer, tensors: Sequence[Tensor]) -> list[Value]:
    with untraced():
        return [tracer.memory.operand(x) for x in tensors]


def traced(
    tracer: Tracer,
    function: Function,
    given: Sequence[Tensor] = (),
    later: Sequence[tuple[Probe, Shapes]] = (),
    guessed: Shapes | None = None,
) -> Inner:
    """`function` gets tensors like those `given`. In some forks they have the shapes of a later iteration."""
    recording, sources = tracer.recording, _operands(tracer, given)
    with tracer.memory.inner(), recording.inner():
        inputs = tuple([Value(value.dtype, ()) for value in sources])
        with untraced():
            choices = {
                walk: [_shapes(walk, sources), *[shapes for outer, shapes in later if outer is walk.outer]]
                for walk in recording.walks
            }
            choices[recording.sample] += [guessed] if guessed else []
            forks = recording.assume_shapes(inputs, choices)
        recording.flat_steps += [Step(clone, (old,), (new,)) for old, new in zip(sources, inputs)]
        results = list(function(*tracer.stand_ins(inputs, given)))
        outputs = _operands(tracer, results)
        for guard in filter(None, [recording.departures.get(w) for w in forks if forks[w] != guessed]):
            recording.refuse(
                f"a loop's body branches on a size that changes between iterations ({guard.origin})",
                "Choose with static.nn.cond, or give the state one size and fill it.",
            )
        with untraced():
            outcomes = [(w.outer, _shapes(w, inputs), _shapes(w, outputs)) for w in recording.walks]
            graph = pruned(recording.graph(outputs)._replace(inputs=inputs), recording.measured)
            return Inner(graph, results, outcomes, [tracer.memory.value_of(x) for x in results])


def _with_constants(recording: Recording, graph: Graph) -> Graph:
    """With the outer steps that make its values from constants alone, so that the passes can fold them."""
    made: set[Value] = set()
    steps = []
    for value in free_values(graph):
        if recording.depends_on[value] == CONSTANTS:
            for part in dependencies_first(
                value, lambda x: [y for y in recording.makers[x].inputs() if y.constant is None], made
            ):
                steps.append(recording.makers[part])
                made.update(steps[-1].outputs)
    guards = [guard._replace(position=guard.position + len(steps)) for guard in graph.guards]
    return graph._replace(steps=(*steps, *graph.steps), guards=tuple(guards))


def _closed(tracer: Tracer, *inners: Inner) -> tuple[list[Value], list[Graph]]:
    """The outer values that any of the graphs uses, and the graphs with those as further inputs."""
    own, (_, shapes, _) = inners[0].graph.inputs, inners[0].outcomes[0]
    graphs = [_with_constants(tracer.recording, each.graph) for each in inners]
    captured = [*dict.fromkeys(x for graph in graphs for x in free_values(graph) if x not in own)]
    with untraced():
        example = (*shapes, *_shapes(tracer.recording.sample, captured))
    return captured, [graph._replace(inputs=(*own, *captured), example=example) for graph in graphs]


def record_branch(tracer: Tracer, condition: Tensor, then: Inner, otherwise: Inner) -> list[Tensor]:
    recording, choices = tracer.recording, dict[Probe, list[Shapes]]()
    for walk, _, shapes in (*then.outcomes, *otherwise.outcomes):
        choices.setdefault(walk, []).append(shapes)
    captured, graphs = _closed(tracer, then, otherwise)
    results = tuple([Value(value.dtype, ()) for value in then.graph.outputs])
    with untraced():
        recording.assume_shapes(results, choices)
    recording.steps.append(Step(BRANCH, (*_operands(tracer, [condition]), *captured, *graphs), results))
    recording.flat_steps += [Step(clone, (old,), (new,)) for old, new in zip(then.graph.outputs, results)]
    return tracer.stand_ins(results, then.results)


def _changes(before: Shapes, after: Shapes) -> set[Axis]:
    pairs = [(i, one, other) for i, (one, other) in enumerate(zip(before, after)) if len(one) == len(other)]
    return {(i, axis) for i, one, other in pairs for axis, size in enumerate(one) if size != other[axis]}


def _with_sizes(shapes: Shapes, axes: Collection[Axis], size: Callable[[int, int], int]) -> Shapes:
    return tuple(
        tuple(size(i, axis) if (i, axis) in axes else old for axis, old in enumerate(shape))
        for i, shape in enumerate(shapes)
    )


def _next_state(before: Shapes, after: Shapes) -> Shapes:
    """A value that the body never reads may start with any rank."""
    return tuple([new if len(new) == len(old) else old for old, new in zip(before, after[1:])])


def _far_from(shapes: Shapes, axes: Collection[Axis]) -> Shapes:
    return _with_sizes(shapes, axes, lambda i, axis: far_from(shapes[i][axis]))


def _settled(tracer: Tracer, body: Function, state: list[Tensor], inner: Inner) -> tuple[Inner, set[Axis]]:
    """Traces the body until no more sizes of its state turn out to change. Also gives those that go on so."""
    changing: set[Axis] = set()
    later: list[tuple[Probe, Shapes]] = []
    while fresh := [each for each in inner.outcomes if _changes(each[1], each[2][1:]) - changing]:
        changing.update(*[_changes(before, after[1:]) for _, before, after in fresh])
        later += [(walk, _next_state(before, after)) for walk, before, after in fresh[:_MOST_LATER_STATES]]
        guessed = _far_from(_next_state(*inner.outcomes[0][1:]), _growing(inner, later) or changing)
        inner = traced(tracer, body, state, later, guessed)
    return inner, _growing(inner, later)


def _growing(inner: Inner, later: Sequence[tuple[Probe, Shapes]]) -> set[Axis]:
    again = [_changes(before, after[1:]) for walk, before, after in inner.outcomes if (walk, before) in later]
    return set().union(*again)


def record_loop(
    tracer: Tracer, condition: Tensor, body: Function, state: list[Tensor], first: Inner
) -> list[Tensor]:
    """`first` is the body's trace for the first iteration."""
    recording, count = tracer.recording, len(state)
    inner, growing = _settled(tracer, body, state, first)
    (captured, (graph,)), made = _closed(tracer, inner), inner.graph.outputs[1:]
    growing.update((i, 0) for i in range(count, len(made)))
    results = [Value(x.dtype, (None,) * (len(x.shape) + (i >= count))) for i, x in enumerate(made)]
    operands = _operands(tracer, [condition, *state])
    recording.steps.append(Step(LOOP, (*operands, *captured, graph, count), tuple(results)))
    for i, (old, new) in enumerate(zip(made, results)):
        op, args = (clone, (old,)) if i < count else (subscript, (old, (None,)))
        recording.flat_steps.append(Step(op, args, (new,)))
    with untraced():
        choices = _result_shapes(tracer, inner, growing, _last_shapes(tracer, results) if growing else None)
        recording.assume_shapes(results, choices)
        samples = [
            x if x._shape == shape else full(shape, 0, x.dtype, x._device)
            for x, shape in zip(inner.results[1:], choices[recording.sample][0])
        ]
    return tracer.stand_ins(results, samples)


def _last_shapes(tracer: Tracer, results: Sequence[Value]) -> Shapes | None:
    """Those that a run gives. The model may go on in a way that only they fit."""
    recording = tracer.recording
    if not recording.depth:
        with suppress(DygradError), limited_iterations():
            graph = pruned(recording.graph(results), ())
            shapes = tuple([x._shape for x in replayed(graph, tracer.inputs, tracer.device)])
            is_alike = all(len(shape) == len(value.shape) for shape, value in zip(shapes, results))
            return shapes if is_alike and all(map(all, shapes)) else None
    return None


def _result_shapes(
    tracer: Tracer, inner: Inner, growing: set[Axis], last: Shapes | None
) -> dict[Probe, list[Shapes]]:
    """For each walk: a guess at the shapes after the last iteration, then those after fewer or more."""
    choices: dict[Probe, list[Shapes]] = {}
    count, sample_start = len(inner.graph.inputs), None
    for walk, before, (_, *after) in inner.outcomes:
        shapes = (*after[:count], *[(2, *shape) for shape in after[count:]])
        if walk not in choices:
            start = (*_next_state(shapes[:count], ((), *before)), *[(0, *shape) for shape in after[count:]])
            sample_start = sample_start or start
            guess = partial(_last_size, tracer.recording, walk, start, sample_start, last or ())
            choices[walk] = [_with_sizes(shapes, growing, guess) if last else shapes]
            choices[walk] += [_far_from(shapes, growing), start]
        choices[walk].append(shapes)
    return choices


def _last_size(
    recording: Recording, walk: Probe, start: Shapes, sample_start: Shapes, last: Shapes, i: int, axis: int
) -> int:
    """An axis that grew by a dynamic size in the sample, such as a length, does so in the walk too."""
    with suppress(*WALK_ERRORS):
        if (expr := recording.size_equal_to(last[i][axis] - sample_start[i][axis])) is not None:
            return int(start[i][axis] + walk.number(expr))
    return last[i][axis]
