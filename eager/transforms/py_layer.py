"""A PyLayer inside vmap and jvp.

Forward runs once, on constants. Its results then get their derivatives a level at a time, from the real
tensors up: a node for a backward pass at that level, and under jvp their tangents.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dygrad.eager.function_node import FunctionNode
from dygrad.eager.history import edge_of
from dygrad.eager.py_layer_call import OUTSIDE, Call, is_zero, lost_write, varies
from dygrad.eager.py_layer_context import (
    INTERMEDIATE,
    PyLayerContext,
    Saved,
    no_second_derivative,
    without_derivative,
)
from dygrad.eager.transforms.batching import Batching
from dygrad.eager.transforms.level import level_of
from dygrad.eager.transforms.mapped import mapped, with_batch
from dygrad.eager.transforms.reverse import Pullback
from dygrad.eager.transforms.tangents import is_inexact
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError, UnimplementedError
from dygrad.kernels.core.modes import swap_autocast
from dygrad.kernels.core.nesting import leaves, map_leaves, replace_leaves
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import float_reads, is_grad_enabled, set_grad_mode, swap_saver
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops.copy import cast, clone, full, zeros_like

Method = Callable[..., list[Any]]


@dataclass(frozen=True)
class _Rule:
    """The derivatives of a call, as functions of flat tensors, which any level can supply.

    A call has inputs, constants, and tensors that it made: its outputs, then the intermediates that it kept.
    """

    label: str
    backward: Method  # (*kept, *a gradient for each output) -> one for each input
    jvp: Method | None  # (*kept, *a tangent for each input) -> one for each output
    kept: list[int]  # positions among the inputs, the constants and what it made
    output_count: int
    keeps_floats: bool


def _differentiable(
    rule: _Rule, inputs: list[Tensor], constants: list[Tensor], made: list[Tensor]
) -> list[Tensor]:
    """The values of `made`, with their derivatives at the highest level of these tensors, and all below."""
    device = max([x._device for x in (*inputs, *constants, *made)], key=lambda device: device.level)
    if not device.level:
        return _recorded(rule, inputs, constants, [y._alias() for y in made])
    level = level_of(device)
    values, extras = _unzipped([level.unwrap(x) for x in inputs])
    others, other_extras = _unzipped([level.unwrap(x) for x in constants])
    results, result_extras = _unzipped([level.unwrap(y) for y in made])
    if not isinstance(level, Batching):
        results = _differentiable(rule, values, others, results)
        if any(t is not None for t in extras):
            result_extras = _tangents(rule, values, others, results, extras)
    elif any(extras + other_extras + result_extras):
        # Even an output that all examples share has a gradient for each.
        results, result_extras = [with_batch(level, y) for y in made], [True] * len(made)
        flags, outputs = extras + other_extras + result_extras, [True] * rule.output_count
        kept = [flags[i] for i in rule.kept]
        backward = mapped(level, rule.backward, kept + outputs, extras)
        jvp = None if rule.jvp is None else mapped(level, rule.jvp, kept + extras, outputs)
        results = _differentiable(replace(rule, backward=backward, jvp=jvp), values, others, results)
    else:
        results = _differentiable(rule, values, others, results)
    wrapped = [
        level.wrap(y._shape, value, extra, False)._alias()
        for y, value, extra in zip(made, results, result_extras)
    ]
    return _recorded(rule, inputs, constants, wrapped)


def _unzipped(pairs: list[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _recorded(rule: _Rule, inputs: list[Tensor], constants: list[Tensor], made: list[Tensor]) -> list[Tensor]:
    edges = [edge_of(x) for x in inputs] if is_grad_enabled() else []
    if not any(edges):
        return made
    inputs_vary, count = any(map(varies, inputs)), rule.output_count

    def backward(ctx: PyLayerContext, *gradients: Any) -> list[Any]:
        if any(g is not None for g in gradients[count:]) or (inputs_vary and gradients[count:]):
            raise no_second_derivative(rule.label, INTERMEDIATE)
        return rule.backward(*ctx.saved_tensor(), *gradients[:count])

    ctx, given = PyLayerContext(rule.label), inputs + constants
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*[(given + made)[i] for i in rule.kept])
    for saved, position in zip(ctx._saved_tensors, rule.kept):
        saved.tensor, saved.slot = None, None if position < len(given) else position - len(given)
    call = Call(backward, ctx, [[x] for x in inputs], inputs)
    call.output_nesting = list(range(len(made)))
    call.inputs_vary, call.keeps_floats = inputs_vary, rule.keeps_floats
    FunctionNode(rule.label, edges, call.backward)._attach(made, [True] * len(made))
    return made


def _tangents(
    rule: _Rule, inputs: list[Tensor], constants: list[Tensor], made: list[Tensor], given: list[Any]
) -> list[Any]:
    kept, outputs = [(inputs + constants + made)[i] for i in rule.kept], made[: rule.output_count]
    method, reads = "backward" if rule.jvp is None else "jvp", float_reads()
    if len(made) > len(outputs) and any(map(varies, inputs)):
        raise no_second_derivative(rule.label, INTERMEDIATE, method)
    with Swapped((swap_autocast, None)):
        found = _from_backward(rule, kept, outputs, given) if rule.jvp is None else rule.jvp(*kept, *given)
    has_read = float_reads() != reads
    if has_read or rule.keeps_floats:
        sources = [x for x in inputs + given if x is not None] if has_read else inputs
        if any(map(varies, sources)):
            raise no_second_derivative(rule.label, OUTSIDE, method)
        edges = [edge_of(x) for x in sources]
        if is_grad_enabled() and any(edges):
            found = [
                t if t is None else without_derivative(t, rule.label, edges, OUTSIDE, method) for t in found
            ]
    found = [None if t is None else cast(t, y.dtype) for t, y in zip(found, outputs)]
    return found + [None] * (len(made) - len(outputs))


def _from_backward(rule: _Rule, kept: list[Tensor], outputs: list[Tensor], given: list[Any]) -> list[Any]:
    """As `tangents.transposed`: backward is linear in the gradients, and its own gradient is the tangent."""
    keeps_history = is_grad_enabled() and any(x is not None and edge_of(x) for x in kept + given)
    reads = float_reads()
    with Pullback([zeros_like(y) for y in outputs]) as forward:
        gradients = rule.backward(*kept, *map(clone, forward.inputs))  # It may write to them.
        used = [i for i, g in enumerate(gradients) if g is not None and given[i] is not None]
        forward.record([gradients[i] for i in used])
    left_graph = float_reads() != reads
    if not left_graph and (loose := [i for i in used if edge_of(gradients[i]) is None]):
        # A result with no history is right if it is zero for any gradients.
        again = rule.backward(*kept, *[zeros_like(y) + 1 for y in outputs])
        left_graph = not all(is_zero(again[i]) for i in loose)
    if left_graph:
        raise PreconditionNotMetError(
            f"{rule.label}: forward mode needs a static jvp(ctx, *tangents), because backward {OUTSIDE}"
        )
    return forward([given[i] for i in used], create_graph=keeps_history) if used else [None] * len(outputs)


class _Kept:
    """Stands for a tensor in a context."""

    def __init__(self, number: int, saved: Saved | None) -> None:
        self.number, self.rewritten = number, saved if saved is not None and saved.was_rewritten else None


class _Form(NamedTuple):
    """Of an input or an output, as the user's methods see it."""

    shape: tuple[int, ...]
    dtype: Any
    device: Any


class _Methods:
    """The user's backward and jvp, as a rule has them. Nodes hold this, so it holds no tensor."""

    def __init__(
        self, layer: Any, call: Call, arguments: Any, inputs: list[Tensor], returned: list[Tensor]
    ) -> None:
        self.layer, self.call, self.arguments = layer, call, arguments
        self.inputs, self.outputs = (
            [_Form(x._shape, x.dtype, x._device.real) for x in xs] for xs in (inputs, returned)
        )
        self.slots: list[int] = []  # of the differentiable outputs
        self.needs: list[bool] = []  # whether each input has a derivative
        self.state: dict[int, int] = {}  # the storage of each older tensor among the attributes
        self.kept_count = 0

    def context(self, saved: Any, kept: Sequence[Tensor]) -> PyLayerContext:
        def restore(each: _Kept) -> Tensor:
            if each.rewritten is not None:
                each.rewritten.check_unchanged(self.call.label)
            return kept[each.number]

        ctx = copy.copy(self.call.ctx)
        ctx._saved = replace_leaves(saved, restore, _Kept)
        vars(ctx).update(replace_leaves(vars(ctx), restore, _Kept))
        return ctx

    def materialized(self, given: Sequence[Any], forms: list[_Form]) -> list[Any]:
        level = max(
            [x._device for x in given if x is not None], key=lambda device: device.level, default=None
        )
        return [
            full(form.shape, 0, form.dtype, level if level and level.real is form.device else form.device)
            if x is None and self.call.ctx._materialize
            else x
            for x, form in zip(given, forms)
        ]

    def checked(self, results: list[Any], forms: list[_Form], method: str) -> list[Any]:
        """Checked here, while the shapes are still those of one example."""
        results = [y.to_dense() if hasattr(y, "_pieces") else y for y in results]
        for y, form in zip(results, forms):
            if y is not None and not (isinstance(y, Tensor) and y._shape == form.shape):
                found = f"the shape {y.shape}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
                raise InvalidArgumentError(
                    f"{self.call.label}: {method} gave {found} for a tensor of shape {list(form.shape)}."
                )
        return results

    def backward(self, *args: Any) -> list[Any]:
        by_slot = dict(zip(self.slots, args[self.kept_count :]))
        gradients = self.materialized([by_slot.get(i) for i in range(len(self.outputs))], self.outputs)
        ctx = self.context(self.call.ctx._saved, args)
        copies = [
            (args[i], args[i]._version) for i, at in self.state.items() if args[i]._storage.serial != at
        ]
        result = self.layer.backward(
            ctx, *replace_leaves(self.call.output_nesting, gradients.__getitem__, int)
        )
        if any(x._version != version for x, version in copies):
            raise lost_write(self.call.label)
        wanted = [y if needs else None for y, needs in zip(self.call.per_input(result), self.needs)]
        return self.checked(wanted, self.inputs, "backward")

    def jvp(self, *args: Any) -> list[Any]:
        tangents, own = self.materialized(args[self.kept_count :], self.inputs), self.call.ctx
        tangents = [clone(t) if is_inexact(t) else None for t in tangents]  # It may write to them.
        ctx = self.context(own._saved if own._saved_for_forward is None else own._saved_for_forward, args)
        results = leaves(self.layer.jvp(ctx, *replace_leaves(self.arguments, tangents.__getitem__, int)))
        if len(results) != len(self.outputs):
            raise InvalidArgumentError(
                f"{self.call.label}: jvp must return a tangent or None for each of the {len(self.outputs)} "
                f"tensors that forward returned, but it returned {len(results)}."
            )
        return self.checked([results[i] for i in self.slots], [self.outputs[i] for i in self.slots], "jvp")


def _constant(tensor: Tensor) -> Tensor:
    """Forward may ask an input for its stop_gradient, and gets the true answer."""
    if not tensor._device.level or tensor.stop_gradient:
        return tensor
    alias = tensor.detach()
    alias.stop_gradient = False
    return alias


def apply_inside(
    layer: Any, args: tuple[Any, ...], keywords: dict[str, Any], groups: list[list[Tensor]]
) -> Any:
    """`layer.apply`, for arguments that hold these `groups` of inputs."""
    inputs = [x for group in groups for x in group]
    needs = [varies(x) or (is_grad_enabled() and not x.stop_gradient) for x in inputs]
    ctx, numbers = PyLayerContext(layer.__name__, any(needs)), iter(range(len(inputs)))
    positions = [[next(numbers) for _ in group] for group in groups]
    ctx.needs_input_grad = tuple([any(needs[i] for i in group) for group in positions])
    ctx._is_inside_transform = True
    aliases = {id(x): _constant(x) for x in inputs}
    args, keywords = replace_leaves((args, keywords), lambda x: aliases.get(id(x), x))
    arguments, seen = (*args, *keywords.values()), [aliases[id(x)] for x in inputs]
    call = Call(layer.backward, ctx, groups, seen)
    with Swapped((set_grad_mode, False), (swap_saver, None)):
        result = layer.forward(ctx, *args, **keywords)
    if not any(needs):
        return replace_leaves(result, lambda y: y.detach() if varies(y) else y)

    returned = call.note_result(arguments, result)
    written = call.written_inputs(inputs, returned, seen)
    marked = {*map(id, ctx._constants)}
    nesting = [_numbered(argument, group) for argument, group in zip(arguments, positions)]
    methods = _Methods(layer, call, nesting, inputs, returned)
    methods.needs = needs
    methods.slots = [i for i, y in enumerate(returned) if is_inexact(y) and id(y) not in marked]
    # A copy, since an output may be an input, or another output.
    made = [clone(returned[i].detach()) for i in methods.slots]
    constants: list[Tensor] = []
    places = {id(returned[slot]): (made, i) for i, slot in enumerate(methods.slots)}
    places |= {id(x): (inputs, i) for i, x in enumerate(seen) if id(x) not in written}
    kept: list[tuple[list[Tensor], int]] = []

    def keep(value: Tensor | Saved) -> _Kept:
        saved, tensor = (value, value.tensor) if isinstance(value, Saved) else (None, value)
        assert tensor is not None
        if id(tensor) not in places:
            # It has a history if forward recorded a graph for backward to go through.
            is_own, has_history = call.is_own(tensor, seen), edge_of(tensor) is not None
            if is_own and has_history and tensor._device.level:
                raise UnimplementedError(
                    f"{call.label}: inside {tensor._device.kind}, forward cannot keep a graph for backward. "
                    "Save the inputs, and call dygrad.func.vjp in backward."
                )
            is_own = is_own and not has_history
            group = made if is_own and is_inexact(tensor) and id(tensor) not in marked else constants
            places[id(tensor)] = group, len(group)
            group.append(tensor.detach() if is_own else tensor)
        if saved is not None:
            saved.was_rewritten = tensor._version != saved.version
        elif places[id(tensor)][0] is not made:
            methods.state[len(kept)] = tensor._storage.serial
        kept.append(places[id(tensor)])
        return _Kept(len(kept) - 1, saved)

    ctx._saved, ctx._saved_for_forward = replace_leaves((ctx._saved, ctx._saved_for_forward), keep, Saved)
    vars(ctx).update(replace_leaves(vars(ctx), keep))
    ctx._saved_tensors, ctx._constants, methods.kept_count = [], [], len(kept)
    starts = {id(inputs): 0, id(constants): len(inputs), id(made): len(inputs) + len(constants)}
    rule = _Rule(
        call.label,
        methods.backward,
        methods.jvp if hasattr(layer, "jvp") else None,
        [starts[id(group)] + i for group, i in kept],
        len(methods.slots),
        call.keeps_floats,
    )
    found = dict(zip(methods.slots, _differentiable(rule, inputs, constants, made))) if methods.slots else {}
    outputs = [found[i] if i in found else y.detach() for i, y in enumerate(returned)]
    targets = {id(alias): x for alias, x in zip(seen, inputs) if id(alias) in written}
    remaining = iter(
        [assign(targets[id(y)], z) if id(y) in targets else z for y, z in zip(returned, outputs)]
    )
    return replace_leaves(result, lambda _: next(remaining))


def _numbered(argument: object, positions: list[int]) -> Any:
    """The argument with the position of each input in its place, and None for all else."""
    remaining = iter(positions)
    return (
        map_leaves(lambda x: next(remaining) if isinstance(x, Tensor) else None, argument)
        if positions
        else None
    )
