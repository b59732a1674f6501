"""vmap. A batched payload has the batch as its first axis, and True as its extra part."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from dygrad.eager.history import edge_of
from dygrad.eager.transforms import wrapping
from dygrad.eager.transforms.level import Level, register_kernels, written_through
from dygrad.eager.transforms.payloads import Payload, is_whole
from dygrad.kernels.core.device import Device, joint_device
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.generator import Key, marking_keys
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.reduction import Reduction
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.copy import clone, concat
from dygrad.kernels.ops.view import broadcast, reshape, subscript, unbind


class Call:
    """An op on a batch. `batched` says for each argument whether it has the batch as its first axis."""

    __slots__ = ("batched", "op", "outs", "size", "varies")

    def __init__(self, op: Op, size: int, batched: Sequence[Any], outs: tuple[Tensor, ...]) -> None:
        self.op, self.size, self.batched = op, size, batched
        self.outs = outs  # for their shapes and dtypes, which are those of one example
        self.varies = False  # whether its random numbers differ from one example to the next

    def spread(self, position: int, x: Any) -> Any:
        """An input with the batch in front, whether it had it or not. None stays None."""
        return x if x is None or self.batched[position] else broadcast(x, (self.size, *x._shape))

    def aligned(self, position: int, x: Any, rank: int) -> Any:
        """An input that broadcasts against others with `rank` axes for each example."""
        return with_rank(x, rank) if self.batched[position] else x


# rule(call, *args) gives each result with the batch first and the right elements in order, in any shape.
# It returns NotImplemented to leave a case to the op's composite.
Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[Op, Callable[..., Any]] = {}


def batching_rule(*ops: Op) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def with_rank(x: Tensor, rank: int) -> Tensor:
    """A batch of examples that have `rank` axes."""
    missing = rank + 1 - x.ndim
    return subscript(x, (slice(None),) + (None,) * missing) if missing else x


def _elementwise(call: Call, *operands: Any) -> Any:
    rank = call.outs[0].ndim
    return call.op(*[with_rank(x, rank) if batched else x for x, batched in zip(operands, call.batched)])


def _reduction(call: Call, x: Tensor, axes: Shape, keepdim: bool) -> Any:
    return call.op(x, [axis + 1 for axis in axes], keepdim) if axes else call.op(with_rank(x, 1), 1, False)


def in_a_loop(call: Call, *args: Any) -> Any:
    if call.size == 0:
        return [0] * len(call.outs)
    columns = [unbind(x, 0) if batched else [x] * call.size for x, batched in zip(args, call.batched)]
    rows = [call.op(*example) for example in zip(*columns)]
    results = zip(*rows) if isinstance(rows[0], tuple) else [rows]
    return [concat(*[subscript(x, (None,)) for x in result], 0) for result in results]


_CLASS_RULES: dict[type, Callable[..., Any]] = {Elementwise: _elementwise, Reduction: _reduction}


def rule_for(op: Op) -> Callable[..., Any] | None:
    return RULES.get(op) or _CLASS_RULES.get(type(op))


class Seed(int):
    """Of a draw that differs across the batches of `levels`. A gradient repeats a draw by its seed."""

    levels: tuple[Batching, ...]

    def __new__(cls, value: int, levels: tuple[Batching, ...]) -> Seed:
        seed = super().__new__(cls, value)
        seed.levels = levels
        return seed

    # A draw by rejection derives a seed for each attempt.
    def __add__(self, step: int) -> Seed:
        return Seed(int(self) + step, self.levels)

    def __mod__(self, limit: int) -> Seed:
        return Seed(int(self) % limit, self.levels)

    def device_for(self, device: Device) -> Device | None:
        return joint_device(device, self.levels[-1].device_for(device.real))


class Batching(Level):
    kind = "vmap"

    def __init__(self, size: int, randomness: str) -> None:
        super().__init__((size,))
        self.size, self.randomness = size, randomness

    def __enter__(self) -> Any:
        self.blocks = ExitStack()
        self.blocks.enter_context(marking_keys(self.mark))
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        self.blocks.close()

    def mark(self, key: Key) -> Key:
        if self.randomness == "error":
            raise PreconditionNotMetError(
                "vmap: the function draws random numbers. Pass randomness='different' to draw them for each "
                "example, or 'same' to share them."
            )
        if self.randomness == "same":
            return key
        return Seed(key[0], (*getattr(key[0], "levels", ()), self)), key[1]

    def pass_gradient(self, is_plain: bool, node: object, gradients: list[Any]) -> list[Any]:
        if is_plain:
            return gradients
        raise PreconditionNotMetError(
            "backward: inside vmap, a gradient cannot flow through a batched argument to what that was made "
            "from. Differentiate outside vmap, or use dygrad.func.grad inside it."
        )

    def store(self, out: Tensor, value: Any, extra: Any, operands: Sequence[Any] = ()) -> None:
        if extra and isinstance(value, Tensor):
            value = with_rank(value, out.ndim)
        if self.fill(out, value, extra, operands):
            return
        payload = self.payload_of(out)
        if extra and is_whole(out) and not wrapping.is_shared(out):  # No old value stays, so none is copied.
            out._storage.payload = None
            return self.store(out, value, extra, operands)
        if extra and not payload.extra:
            if wrapping.is_shared(out):
                raise _unbatched_error("assign")
            payload.value, payload.extra = (
                clone(broadcast(payload.value, self.lead + payload.value._shape)),
                True,
            )
        payload.value = written_through(out, payload.value, self.lead if payload.extra else (), value)

    def run(self, op: Op, outs: tuple[Tensor, ...], args: tuple[Any, ...]) -> None:
        values, batched, is_batched = self.unwrap_all(args)
        call = Call(op, self.size, batched, outs)
        if "Seed" in op.attr_kinds:
            values = self.without_own_seed(call, values)
        if not (call.varies or is_batched):
            results = op(*values)
            for out, result in zip(outs, results if type(results) is tuple else (results,)):
                self.store(out, result, None)
            return
        rule = rule_for(op)
        results = NotImplemented if rule is None else rule(call, *values)
        if results is NotImplemented:
            if op.composite is not None:
                return self.run_composite(op, outs, args)
            results = in_a_loop(call, *values)
        for out, result in zip(outs, (results,) if isinstance(results, Tensor) else results, strict=True):
            shape = (self.size, *out._shape)
            is_shaped = not isinstance(result, Tensor) or result._shape == shape
            self.store(out, result if is_shaped else reshape(result, shape), True, values)

    def without_own_seed(self, call: Call, values: tuple[Any, ...]) -> tuple[Any, ...]:
        position = len(values) - len(call.op.attrs) + call.op.attr_kinds.index("Seed")
        levels = getattr(values[position], "levels", ())
        if self not in levels:
            return values
        call.varies = True
        seed = Seed(values[position], levels[:-1]) if len(levels) > 1 else int(values[position])
        return (*values[:position], seed, *values[position + 1 :])

    def detached(self, payload: Payload) -> Payload:
        return Payload(self, payload.value.detach(), payload.extra)

    def values_of(self, tensor: Tensor) -> Tensor:
        if self.payload_of(tensor).extra:
            raise PreconditionNotMetError(
                "vmap: the values of a batched tensor cannot be read, since each example has its own. So "
                "there is no item(), numpy(), branch on a tensor, or shape that depends on values. Use "
                "where() in place of a branch or a mask."
            )
        return super().values_of(tensor)

    def admit(self, target: Tensor, source: Tensor, op: str) -> Any:
        if self.payload_of(source).extra or edge_of(source):
            raise _unbatched_error(op)
        return self.lowered_for(target, source, op)


def _unbatched_error(op: str) -> PreconditionNotMetError:
    return PreconditionNotMetError(
        f"{op}: inside vmap, a batched tensor cannot be written into one that is not batched. Compute out of "
        "place, or make the target with zeros_like() or new_zeros() of a batched tensor."
    )


register_kernels(Batching.kind)
