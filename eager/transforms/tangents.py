"""jvp. A payload's extra part is its tangent, with the shape of its value, or None for zero."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dygrad.eager.function_node import with_history
from dygrad.eager.history import edge_of
from dygrad.eager.transforms import wrapping
from dygrad.eager.transforms.level import Level, register_kernels, written_through
from dygrad.eager.transforms.payloads import Payload, is_whole
from dygrad.eager.transforms.reverse import Pullback
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops.copy import full, transfer, zeros_like

# rule(op, tangents, out, *args) gives each output's tangent, which may broadcast to it, or None for zero.
# `tangents` has one for each argument, or None. NotImplemented leaves a case to the derived rule.
Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[Op, Callable[..., Any]] = {}


def tangent_rule(*ops: Op) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def is_inexact(value: object) -> bool:
    return isinstance(value, Tensor) and (value.dtype.is_floating_point or value.dtype.is_complex)


def total(*terms: Tensor | None) -> Tensor | None:
    result = None
    for term in terms:
        if term is not None:
            result = term if result is None else result + term
    return result


def _elementwise(op: Op, tangents: Sequence[Any], out: Tensor, *args: Any) -> Tensor | None:
    """Its Jacobian is diagonal, so each formula for the gradient also gives a term of the tangent."""
    return total(*[op.rule.apply_formula(i, t, args, out) for i, t in enumerate(tangents) if t is not None])


def _linear(op: Op, tangents: Sequence[Any], out: Any, *args: Any) -> Any:
    return op(
        *[t if t is not None else zeros_like(x) if is_inexact(x) else x for x, t in zip(args, tangents)]
    )


def transposed(function: Callable[..., Any], tangents: Sequence[Any], *args: Any) -> list[Tensor | None]:
    """The gradient is linear in the cotangents, and the gradient of that linear map is the tangent."""
    varying = [i for i, t in enumerate(tangents) if t is not None]
    given = [tangents[i] for i in varying]
    keeps_history = is_grad_enabled() and any(isinstance(x, Tensor) and edge_of(x) for x in (*args, *given))
    with Pullback([args[i] for i in varying]) as backward:
        inputs = dict(zip(varying, backward.inputs))
        results = function(*[inputs.get(i, x) for i, x in enumerate(args)])
        results = (results,) if isinstance(results, Tensor) else results
        outputs = [y for y in results if is_inexact(y)]
        backward.record(outputs)
        with Pullback([zeros_like(y) for y in outputs]) as forward:
            forward.record(backward(forward.inputs, create_graph=True))
    found = iter(forward(given, create_graph=keeps_history))
    return [next(found) if is_inexact(y) else None for y in results]


def _derived(op: Op, tangents: Sequence[Any], out: Any, *args: Any) -> Any:
    if type(op) is Elementwise and not op.rule.joint:
        return _elementwise(op, tangents, out, *args)
    return _linear(op, tangents, out, *args) if op.linear else transposed(op, tangents, *args)


class Tangents(Level):
    kind = "jvp"

    def __init__(self) -> None:
        super().__init__()
        self.newest_before = newest_serial()

    def store(self, out: Tensor, value: Any, extra: Any, operands: Sequence[Any] = ()) -> None:
        if extra is not None and not is_inexact(out):
            extra = None
        if self.fill(out, value, extra, operands):
            return
        payload = self.payload_of(out)
        payload.value = written_through(out, payload.value, (), value)
        if extra is not None or payload.extra is not None:
            tangent = payload.extra
            if tangent is None:
                tangent = full(payload.value._shape, 0, out.dtype, extra._device)
            elif extra is not None and extra._device.level > tangent._device.level:
                tangent = transfer(tangent, extra._device)  # Unlike the value, it is never the caller's.
            payload.extra = written_through(out, tangent, (), 0 if extra is None else extra)

    def run(self, op: Op, outs: tuple[Tensor, ...], args: tuple[Any, ...]) -> None:
        values, tangents, varies = self.unwrap_all(args)
        varies = varies and not op.constant and any(map(is_inexact, outs))
        if varies and op.rule is None and op.composite is not None and not op.linear:
            return self.run_composite(op, outs, args)
        out = op(*values)
        results = out if type(out) is tuple else (out,)
        found = RULES[op](op, tangents, out, *values) if varies and op in RULES else NotImplemented
        if varies and found is NotImplemented:
            found = _derived(op, tangents, out, *values)
        if not varies or found is None:
            found = (None,) * len(outs)
        for target, result, tangent in zip(outs, results, (found,) if isinstance(found, Tensor) else found):
            self.store(target, result, tangent, values + tangents)

    def detached(self, payload: Payload) -> Payload:
        return Payload(self, payload.value.detach(), None)

    def admit(self, target: Tensor, source: Tensor, op: str) -> Any:
        """A tensor that was made inside, such as a buffer of zeros, joins this level with its views."""
        base, storage = wrapping.base_of(target), target._storage
        is_own = storage.serial > self.newest_before and is_whole(base)
        is_constant = self.payload_of(source).extra is None and edge_of(source) is None
        if is_constant:
            return self.lowered_for(target, source, op)
        if not is_own:
            raise PreconditionNotMetError(
                f"{op}: inside jvp, a tensor with a tangent cannot be written into one from outside. Pass "
                "that as an argument, write to a clone(), or write a detach()."
            )
        members = [base] if target is base else [base, target]
        # Beside those, this frame refers to the storage. Looking for other views is slow.
        if wrapping.holder_count(target) > len(members) + 1:
            members += [x for x in gc.get_referrers(base) if isinstance(x, Tensor) and x._storage is storage]
        value = with_history(base._alias(), edge_of(base))
        joined = self.wrap(base._shape, value, None, False)._storage
        for member in members:
            wrapping.set_storage(member, joined)
        return source


register_kernels(Tangents.kind)
