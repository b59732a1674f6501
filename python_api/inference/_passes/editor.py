"""A graph under rewriting. An edit costs time in proportion to the steps that it touches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from dygrad.jit._program import SEED, Graph, Pattern, Step, Value
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.op import Op
from dygrad.kernels.core.tensor import Tensor

Shared = dict[Any, Any]


class Editor:
    """Knows who makes and who reads each value. A step goes away as soon as nothing reads its outputs.

    An edit replaces Step objects, so look a step up again after one.
    """

    def __init__(self, graph: Graph, device: Device, shared: Shared) -> None:
        self.device = device
        self._graph, self._shared = graph, shared
        self._outputs = list(graph.outputs)
        self._returned = set(graph.outputs)
        self._constants: dict[int, Value] = {}
        self._producers: dict[Value, Step] = {}
        self._users: dict[Value, dict[int, Step]] = {}
        # What stands in the place of each original step; and, by id, the place of each live step.
        self._places: list[list[Step]] = [[step] for step in graph.steps]
        self._place_of: dict[int, int] = {}
        for place, step in enumerate(graph.steps):
            self._link(step, place)
        self._sweep(list(graph.steps))

    def graph(self) -> Graph:
        steps = tuple([step for place in self._places for step in place])
        return self._graph._replace(steps=steps, outputs=tuple(self._outputs))

    def steps(self, *ops: Op) -> Iterator[Step]:
        """The steps of these ops, or all, in order. Edits on the way show in the places still to come."""
        for place in self._places:
            for step in tuple(place):
                if (not ops or step.op in ops) and id(step) in self._place_of:
                    yield step

    def position(self, arg: Any) -> int:
        """A value with a smaller position is made earlier. Inputs and constants have -1."""
        step = self.producer(arg)
        return -1 if step is None else self._place_of[id(step)]

    def producer(self, arg: Any, *ops: Op) -> Step | None:
        """The step that makes `arg`, if there is one, and it runs one of `ops` (any, if none is named)."""
        step = self._producers.get(arg) if type(arg) is Value else None
        return step if step is not None and (not ops or step.op in ops) else None

    def users(self, value: Value) -> list[Step]:
        return list(self._users.get(value, {}).values())

    def is_output(self, value: Value) -> bool:
        return value in self._returned

    def is_used(self, value: Value) -> bool:
        return value in self._returned or bool(self._users.get(value))

    def sole_user(self, value: Value, *ops: Op) -> Step | None:
        """The one step that reads `value`, if the graph does not return it too, and it runs one of `ops`."""
        users = self._users.get(value, {})
        if len(users) != 1 or value in self._returned:
            return None
        (step,) = users.values()
        return step if not ops or step.op in ops else None

    def sole_producer(self, arg: Any, *ops: Op) -> Step | None:
        """As `producer`, if only one step reads `arg`: so fusing the two leaves nothing to compute twice."""
        step = self.producer(arg, *ops)
        return step if step is not None and self.sole_user(arg) is not None else None

    def replace(self, step: Step, *steps: Step) -> None:
        """Put `steps` in the place of `step`. They must make those of its outputs that are in use.

        They may also take over the outputs of later steps, which the caller must then `remove`.
        """
        place = self._place_of[id(step)]
        neighbours = self._places[place]
        at = next(i for i, other in enumerate(neighbours) if other is step)
        neighbours[at : at + 1] = steps
        self._unlink(step)
        for new in steps:
            self._link(new, place)
        self._sweep([*self._sources(step), *steps])

    def remove(self, step: Step) -> None:
        self.replace(step)

    def alias(self, value: Value, other: Value) -> None:
        """Let all that read `value` read `other`, which must be made before them."""
        if value in self._returned:
            self._outputs = [other if output is value else output for output in self._outputs]
            self._returned = set(self._outputs)
        for user in self.users(value):
            if id(user) in self._place_of:
                args = tuple([other if arg is value else arg for arg in user.args])
                self.replace(user, Step(user.op, args, user.outputs))
        step = self._producers.get(value)
        self._sweep([] if step is None else [step])

    def constant(self, tensor: Tensor) -> Value:
        """One Value for each tensor, so that equal steps on it are seen to be equal."""
        if id(tensor) not in self._constants:
            self._constants[id(tensor)] = Value.of(tensor)
        return self._constants[id(tensor)]

    def derived(self, tag: Hashable, sources: tuple[Tensor | None, ...], make: Callable[[], Any]) -> Any:
        """`make()`, once for all graphs of the program. `tag` and `sources` must decide its result."""
        key = (tag, *map(id, sources))
        if key not in self._shared:
            self._shared[key] = make(), sources  # The ids stay valid while the sources live.
        return self._shared[key][0]

    def _link(self, step: Step, place: int) -> None:
        self._place_of[id(step)] = place
        for value in step.outputs:
            self._producers[value] = step
        for value in step.inputs():
            self._users.setdefault(value, {})[id(step)] = step

    def _unlink(self, step: Step) -> None:
        del self._place_of[id(step)]
        for value in step.outputs:
            if self._producers.get(value) is step:
                del self._producers[value]
        for value in step.inputs():
            self._users[value].pop(id(step), None)

    def _sources(self, step: Step) -> list[Step]:
        return [self._producers[value] for value in step.inputs() if value in self._producers]

    def _sweep(self, suspects: list[Step]) -> None:
        while suspects:
            step = suspects.pop()
            if id(step) not in self._place_of or any(map(self.is_used, step.outputs)):
                continue
            # An unread draw still moves the generator on.
            if any(arg is SEED for arg in step.args):
                continue
            neighbours = self._places[self._place_of[id(step)]]
            neighbours[:] = [other for other in neighbours if other is not step]
            self._unlink(step)
            suspects += self._sources(step)


def like(value: Value, shape: Pattern | None = None) -> Value:
    """A new value with the dtype of `value`, and its shape unless another is given."""
    return Value(value.dtype, value.shape if shape is None else shape)


def constant_of(arg: Any) -> Tensor | None:
    return arg.constant if type(arg) is Value else None


def are_constant(*args: Any) -> bool:
    """Whether each optional input is absent or a constant."""
    return all(arg is None or constant_of(arg) is not None for arg in args)
