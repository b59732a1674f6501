"""A graph under rewriting. An edit costs time in proportion to the steps that it touches."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.graph.program import DEVICE, SEED, Graph, Pattern, SizeExpr, Step, Value, leaves

Shared = dict[Any, Any]


class _Fold:
    """A step on constants, with weak references to its outputs."""

    def __init__(self) -> None:
        self.results: list[Callable[[], Tensor | None]] = []


class Editor:
    """Knows who makes and who reads each value. A step goes away as soon as nothing reads its outputs.

    An edit replaces Step objects, so look a step up again after one.
    """

    def __init__(self, graph: Graph, device: Device, shared: Shared) -> None:
        self.device = device
        self._graph, self._shared = graph, shared
        self._outputs = list(graph.outputs)
        self._returned = _positions(graph.outputs)
        # By id, for steps of many operands or results: where each operand stands, and the results in use.
        self._operands: dict[int, dict[Value, list[int]]] = {}
        self._used: dict[int, list[Value]] = {}
        self._producers: dict[Value, Step] = {}
        self._users: dict[Value, dict[int, Step]] = {}
        # What stands in the place of each original step; and, by id, the place of each live step.
        self._places: list[list[Step]] = [[step] for step in graph.steps]
        self._place_of: dict[int, int] = {}
        for place, step in enumerate(graph.steps):
            self._link(step, place)
        self._sweep(list(graph.steps))

    def graph(self) -> Graph:
        steps = tuple([step._replace(args=tuple(step.args)) for place in self._places for step in place])
        return self._graph._replace(steps=steps, outputs=tuple(self._outputs))

    def steps(self, *ops: Op) -> Iterator[Step]:
        """The steps of these ops, or all, in order. Edits on the way show in the places still to come."""
        for place in self._places:
            for step in tuple(place):
                if (not ops or step.op in ops) and id(step) in self._place_of:
                    yield step

    def position(self, arg: object) -> int:
        """A value with a smaller position is made earlier. Inputs and constants have -1."""
        step = self.producer(arg)
        return -1 if step is None else self._place_of[id(step)]

    def producer(self, arg: object, *ops: Op) -> Step | None:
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

    def emit(self, steps: list[Step], op: Op, *args: Any, shape: Pattern) -> Value:
        """Add to `steps` one whose output has the dtype of its first argument; or fold it, on constants."""
        if all(leaf.constant is not None for leaf in args if type(leaf) is Value) and is_plain(args):
            return self.fold(op, *args)
        steps.append(Step(op, args, (like(args[0], shape),)))
        return steps[-1].outputs[0]

    def alias(self, value: Value, other: Value) -> None:
        """Let all that read `value` read `other`, which must be made before them."""
        if value in self._returned:
            _substitute(self._outputs, self._returned, value, other)
        for user in self.users(value):
            if id(user) in self._place_of and user.op.variadic:
                self._replace_operand(user, value, other)
            elif id(user) in self._place_of:
                args = tuple([other if arg is value else arg for arg in user.args])
                self.replace(user, Step(user.op, args, user.outputs))
        step = self._producers.get(value)
        self._sweep([] if step is None else [step])

    def _replace_operand(self, step: Step, value: Value, other: Value) -> None:
        """The step gets its arguments as a list, which can be edited without a copy of all the others."""
        if id(step) not in self._operands:
            old, step = step, step._replace(args=list(step.args))  # type: ignore[arg-type]
            self._operands[id(step)] = _positions(step.args)
            self.replace(old, step)
        _substitute(step.args, self._operands[id(step)], value, other)
        self._users.setdefault(other, {})[id(step)] = step
        self._drop_user(value, step)

    def derived(self, tag: Hashable, sources: tuple[Tensor | None, ...], make: Callable[[], Any]) -> Any:
        """`make()`, once for all graphs of the program. `tag` and `sources` must decide its result."""
        key = (tag, *[None if source is None else self._origin(source) for source in sources])
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def computed(self, op: Op, *args: Any) -> list[Value]:
        """The outputs of a step on constants. Graphs share them, for as long as one holds them."""
        folds = self._shared.setdefault(_Fold, {})
        fold = folds.setdefault(self.identity(op, args), _Fold())
        tensors = [result() for result in fold.results]
        if not tensors or any(tensor is None for tensor in tensors):
            plain = [self.device if arg is DEVICE else constant_of(arg, arg) for arg in args]
            results = op(*plain)
            tensors = list(results) if type(results) is tuple else [results]
            fold.results = [weakref.ref(tensor) for tensor in tensors]
            for position, tensor in enumerate(tensors):
                tensor._folded_by = fold, position
        return [Value.of(tensor) for tensor in tensors if tensor is not None]

    def fold(self, op: Op, *args: Any) -> Value:
        return self.computed(op, *args)[0]

    def identity(self, op: Op, args: tuple[Any, ...]) -> Hashable:
        """Equal for steps that surely give the same results, unless they draw random numbers."""
        return op, *map(self._frozen, args)

    def _frozen(self, arg: Any) -> Hashable:
        kind = type(arg)
        if kind is Value:
            return arg if arg.constant is None else self._origin(arg.constant)
        if kind is tuple or kind is list:
            return tuple, *map(self._frozen, arg)
        if kind is slice:
            return slice, *map(self._frozen, (arg.start, arg.stop, arg.step))
        # Python calls 1, 1.0 and True equal, and 0.0 and -0.0 too.
        return id(kind), repr(arg) if kind is float or kind is complex else arg

    def _origin(self, tensor: Tensor) -> Hashable:
        """Names a constant. A folded one has the same name each time it is made, so it need not be kept."""
        origin: Hashable = getattr(tensor, "_folded_by", None)
        if origin is None:
            origin = Tensor, id(tensor)
            self._shared[origin] = tensor  # An id is valid only while its object lives.
        return origin

    def _link(self, step: Step, place: int) -> None:
        self._place_of[id(step)] = place
        for value in step.outputs:
            self._producers[value] = step
        for value in step.inputs():
            self._users.setdefault(value, {})[id(step)] = step

    def _unlink(self, step: Step) -> None:
        del self._place_of[id(step)]
        self._operands.pop(id(step), None)
        self._used.pop(id(step), None)
        for value in step.outputs:
            if self._producers.get(value) is step:
                del self._producers[value]
        for value in set(step.inputs()):
            self._drop_user(value, step)

    def _drop_user(self, value: Value, step: Step) -> None:
        del self._users[value][id(step)]
        if not self._users[value]:
            del self._users[value]

    def _is_read(self, step: Step) -> bool:
        used = self._used.setdefault(id(step), [])
        while used and not self.is_used(used[-1]):
            used.pop()
        if not used:
            used += filter(self.is_used, step.outputs)
        return bool(used)

    def _sources(self, step: Step) -> list[Step]:
        return [self._producers[value] for value in step.inputs() if value in self._producers]

    def _sweep(self, candidates: list[Step]) -> None:
        while candidates:
            step = candidates.pop()
            if id(step) not in self._place_of or self._is_read(step):
                continue
            # An unread draw still moves the generator on.
            if any(arg is SEED for arg in step.args):
                continue
            neighbours = self._places[self._place_of[id(step)]]
            neighbours[:] = [other for other in neighbours if other is not step]
            self._unlink(step)
            candidates += self._sources(step)


def _positions(args: Sequence[Any]) -> dict[Value, list[int]]:
    found: dict[Value, list[int]] = {}
    for position, arg in enumerate(args):
        if type(arg) is Value:
            found.setdefault(arg, []).append(position)
    return found


def _substitute(args: Any, positions: dict[Value, list[int]], value: Value, other: Value) -> None:
    for position in positions.pop(value):
        args[position] = other
        positions.setdefault(other, []).append(position)


def like(value: Value, shape: Pattern | None = None) -> Value:
    """A new value with the dtype of `value`, and its shape unless another is given."""
    return Value(value.dtype, value.shape if shape is None else shape)


def constant_of(arg: Any, otherwise: Any = None) -> Any:
    return arg.constant if type(arg) is Value and arg.constant is not None else otherwise


def is_plain(args: tuple[Any, ...]) -> bool:
    """Whether arguments depend neither on the inputs' sizes nor on the random generator."""
    return not any(type(leaf) is SizeExpr or leaf is SEED for leaf in leaves(args))


def are_constant(*args: object) -> bool:
    """Whether each optional input is absent or a constant."""
    return all(arg is None or constant_of(arg) is not None for arg in args)
