"""Watches a model run. The dispatcher hands it each op, and tensors tell it of everything else."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from dygrad._capture.memory import Memory, Sources
from dygrad._capture.recording import (
    CONSTANTS,
    DATA,
    DATA_SIZES,
    Recording,
    UntraceableError,
    is_inexact,
    refusal_here,
    untraced,
)
from dygrad._capture.size import Count, Size, apply
from dygrad.kernels.core import layout
from dygrad.kernels.core.device import Device, as_device, current_device
from dygrad.kernels.core.dtype import DType, DTypeLike, as_dtype, bool_, int32, int64
from dygrad.kernels.core.generator import Key, noting_keys
from dygrad.kernels.core.modes import Mode, add_observer, current_tracer, remove_observer, swap_tracer
from dygrad.kernels.core.place import Place, PlaceLike
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode, swap_saver
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import read_watchers
from dygrad.kernels.dispatch import interop, nan_check
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.write import InPlace, assign, overwrite, update
from dygrad.kernels.graph import structure
from dygrad.kernels.graph.encoding import is_storable
from dygrad.kernels.graph.program import DEVICE, SEED, STREAM, Graph, Step, Value, constants_in, mapped
from dygrad.kernels.graph.pruning import data_steps
from dygrad.kernels.graph.stages import is_small
from dygrad.kernels.graph.walk import WALK_ERRORS
from dygrad.kernels.ops import copy
from dygrad.kernels.ops._late_checks import LATE_CHECKS
from dygrad.kernels.ops.view import as_strided, broadcast, reshape, subscript, unbind
from dygrad.kernels.variant import INFERENCE_ONLY

Proceed = Callable[[Op, tuple[Any, ...]], Any]
Signature = tuple[Any, list[str]]  # how the outputs nest, and their names
Method = TypeVar("Method", bound=Callable[..., Any])


def _untraced(method: Method) -> Method:
    @wraps(method)
    def run_untraced(*args: Any) -> Any:
        with untraced():
            return method(*args)

    return cast(Method, run_untraced)


def _sample(leaf: object) -> Any:
    return leaf.sample if isinstance(leaf, Size) else leaf


def _source(recording: Recording, value: Value, position: int) -> tuple[Value, int]:
    """Where an element of the data was before it was moved. It may be a size that was joined with others."""
    while recording.depends_on.get(value) == DATA and (step := recording.makers.get(value)) is not None:
        inputs = list(step.inputs())
        if not all(is_small(x) and x.dtype in (int32, int64) for x in (*inputs, value)):
            break
        if step.op in (reshape, copy.clone) or (step.op is copy.cast and value.dtype is int64):
            value = inputs[0]
        elif step.op is copy.concat and len(value.shape) == 1:
            value, position = [(x, i) for x in inputs for i in range(x.shape[0] or 0)][position]
        else:
            break
    return value, position


class Tracer(Mode):
    def __init__(self, recording: Recording, sources: Sources, has_gradients: bool = False) -> None:
        self.recording, self._sources, self._has_gradients = recording, sources, has_gradients
        self.memory = Memory(recording, sources, has_gradients)
        self.drawn_keys: list[Key] = []
        self.inputs: list[Tensor] = []
        self._thread = threading.get_ident()

    @property
    def device(self) -> Device:
        return self.inputs[0]._device if self.inputs else current_device()

    def trace(self, model: Callable[[list[Tensor]], Any], inputs: list[Tensor]) -> tuple[Graph, Signature]:
        """The graph of one call."""
        recording, kept = self.recording, set(self._sources.kept)
        self.inputs = inputs
        self.memory.device = self.device
        for tensor, value in zip(inputs, recording.inputs):
            if self._has_gradients and is_inexact(value.dtype):
                recording.differentiable.add(value)
            self.memory.add(tensor, value)
        outputs: dict[str, Tensor] = {}

        def place(leaf: object, key: str) -> int | None:
            if not isinstance(leaf, (Tensor, Size)):
                if isinstance(leaf, structure.LITERALS):
                    return None
                raise UntraceableError(
                    "jit.save: the model must return tensors, numbers or strings, in tuples, lists or dicts "
                    f"with str keys, but it returns a {type(leaf).__name__}."
                )
            name = structure.unused_name(key or f"output_{len(outputs)}", outputs)
            outputs[name] = leaf if isinstance(leaf, Tensor) else interop.from_data(leaf)
            return len(outputs) - 1

        def refuse_backward(*_: str) -> NoReturn:
            recording.refuse("the model computes a gradient", "A saved program holds a forward pass only.")

        def saver(_: Tensor) -> Callable[..., NoReturn]:  # No backward will run, so nothing is kept for one.
            return refuse_backward

        modes = (set_grad_mode, self._has_gradients), (swap_saver, saver), (swap_tracer, self)
        add_observer(self._watch)
        read_watchers.append(self._watch_read)
        try:
            with Swapped(*modes), noting_keys(self.drawn_keys), nan_check.suspended():
                nested = structure.structure_of(model(inputs), place)
                recording.failure = None
                with untraced():
                    values = [self.memory.operand(tensor) for tensor in outputs.values()]
        except Exception:
            if recording.refusal is None:
                raise
        finally:
            remove_observer(self._watch)
            read_watchers.remove(self._watch_read)
            recording.is_open = False
            self.memory.note_kept()
        if (refusal := recording.refusal or recording.refusal_if_caught) is not None:
            raise refusal
        if not outputs:
            raise UntraceableError("jit.save: the model returns no tensor.")
        graph = recording.graph(values)
        for value in constants_in(graph._replace(steps=tuple(data_steps(graph)))) if kept else ():
            if value.constant is not None and value.constant._storage.serial in kept:
                raise UntraceableError(
                    "jit.save: a second call of the model uses a tensor that an earlier one drew, or made "
                    "from its inputs. A program has no state: take it as an input, and return the new one."
                )
        return graph, (nested, list(outputs))

    def _watch(self, op: Op, args: tuple[Any, ...], proceed: Proceed) -> Any:
        if threading.get_ident() != self._thread:
            for arg in args:
                self._watch_read(arg)
        return proceed(op, args)

    def _watch_read(self, tensor: object) -> None:
        if not isinstance(tensor, Tensor):
            return
        if threading.get_ident() != self._thread and self.memory.is_traced(tensor):
            self.recording.refusal = self.recording.refusal or refusal_here(
                "the model computes on another thread", "Only the thread that calls jit.save is traced."
            )
        elif current_tracer() is self and self.holds_traced(tensor):
            items = self.items_of(tensor, "numpy")
            if any(isinstance(item, Size) for item in items):
                advice = "Use x.shape, item() or tolist() for sizes."
                self.recording.refuse("the model gives NumPy a size that can vary", advice)

    def __call__(self, op: Op, args: tuple[Any, ...]) -> Any:
        with Swapped((swap_tracer, self)):  # The ops that prepare the arguments are part of the program.
            return self._call(op, args)

    def _call(self, op: Op, args: tuple[Any, ...]) -> Any:
        if op is overwrite:
            with Swapped((set_grad_mode, False)):
                return assign(*args)
        if isinstance(op, InPlace):
            return update(op.name, op.op, args, {})
        if op is assign:
            return self._assign(*self._as_tensors(args))
        if not is_storable(op) and op is not copy.transfer:
            self.recording.refuse(f"the op {op.name} is for training", "A program holds a forward pass only.")
        count = len(args) - len(op.attrs)
        if isinstance(op, Elementwise):
            args = self._as_tensors(args)
        args = args[:count] + mapped(args[count:], self._attribute)
        with untraced():
            stored = self._stored(op, args)
            device = next((arg._device for arg in args if isinstance(arg, Tensor)), self.device)
            try:
                result = op(*mapped(args, _sample))
                if device.kind in LATE_CHECKS:  # The trace must know which op fails.
                    device.backend.synchronize()
            except Exception as error:
                if (result := self._zeros_for(op, stored, error, device)) is None:
                    self.recording.note_failure(op, stored, error)
                    raise
            self._record(op, args, stored, result if type(result) is tuple else (result,))
        return result

    def _zeros_for(self, op: Op, stored: tuple[Any, ...], error: Exception, device: Device) -> Any:
        """In a branch that is not taken, or after a made-up size, an op may fail on data it never gets."""
        if not self.recording.is_staged or isinstance(error, (MemoryError, TypeError, NotImplementedError)):
            return None
        try:
            made = self.recording.sample.results(Step(op, stored, ()))
        except WALK_ERRORS:
            return None
        zeros = tuple([copy.full(x._shape, 0, x.dtype, device) for x in made])
        return zeros if len(op.outputs) > 1 else zeros[0]

    @_untraced
    def stand_ins(self, values: Sequence[Value], samples: Sequence[Tensor]) -> list[Tensor]:
        """New tensors for values that no op made: those that enter or leave an inner graph."""
        tensors = []
        for value, sample in zip(values, samples):
            if self._has_gradients and is_inexact(value.dtype):
                self.recording.differentiable.add(value)
            tensors.append(copy.clone(sample))
            self.memory.add(tensors[-1], value)
        return tensors

    def _as_tensors(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Arrays and lists become tensors."""
        device = next((arg._device for arg in args if isinstance(arg, Tensor)), None)
        return tuple(
            interop.from_data(arg, None, device) if isinstance(arg, (np.ndarray, list, tuple)) else arg
            for arg in args
        )

    def _attribute(self, leaf: object) -> Any:
        """Tensors, arrays and ranges in an attribute become numbers."""
        if isinstance(leaf, (Tensor, np.ndarray)):
            return mapped(leaf.tolist(), self._attribute)
        return tuple(leaf) if isinstance(leaf, range) else leaf

    def _stored(self, op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
        stored = list(mapped(args, self._stored_leaf))
        for position, name in enumerate(op.attrs, len(args) - len(op.attrs)):
            if name == "device":
                stored[position] = DEVICE
            elif name == "dtype":
                stored[position] = as_dtype(args[position])
            elif name == "seed" and args[position : position + 2] in reversed(self.drawn_keys):
                stored[position : position + 2] = SEED, STREAM
        return tuple(stored)

    def _stored_leaf(self, leaf: object) -> Any:
        if isinstance(leaf, Tensor):
            return self.memory.operand(leaf)
        if isinstance(leaf, Size):
            return leaf.expr if leaf.recording is self.recording else leaf.sample
        if isinstance(leaf, np.generic):
            return float(leaf) if leaf.dtype.name == "bfloat16" else leaf.item()
        if isinstance(leaf, (Device, Place)):
            return DEVICE
        # A subclass, such as that of `x.size` or an enum, is stored as its number.
        return next((kind(leaf) for kind in (bool, int, float) if isinstance(leaf, kind)), leaf)

    def _record(
        self, op: Op, args: tuple[Any, ...], stored: tuple[Any, ...], results: tuple[Tensor, ...]
    ) -> None:
        if op is copy.transfer:  # a program runs on one device
            op, stored = copy.clone, stored[:1]
        elif op is unbind and type(self.recording.sizes_of(stored[0])[stored[1]]) is not int:
            self.recording.refuse(
                "the model takes apart an axis whose size can vary, as a loop over it does",
                "Use an op or a layer that takes the whole axis, or put a number in place of None in "
                "input_spec.",
            )
        elif isinstance(op, Elementwise) and is_inexact(results[0].dtype):
            stored = self._with_float_operand(op, stored, results[0].dtype)
        values = self.recording.add(op, stored, len(results))
        if op in (reshape, as_strided) and self.memory.aliasing_varies(args[0], op, stored[1:]):
            self.memory.add_possible_alias(results[0], values[0], args[0])
        elif results and isinstance(args[0], Tensor) and results[0]._storage is args[0]._storage:
            self.memory.add_views(results, values, args[0], op, stored[1:])
        else:
            for result, value in zip(results, values):
                self.memory.add(result, value)

    def _with_float_operand(self, op: Elementwise, stored: tuple[Any, ...], dtype: DType) -> tuple[Any, ...]:
        """Spell out a promotion to the default dtype, which may be another where the program runs."""
        positions = [i for i, operand in enumerate(op.operands) if not operand.endswith("bool")]
        tensors = [i for i in positions if type(stored[i]) is Value]
        if any(is_inexact(stored[i].dtype) for i in tensors):
            return stored
        promoted = list(stored)
        for i in tensors:
            (promoted[i],) = self.recording.add(copy.cast, (stored[i], dtype))
        if not tensors:
            first = positions[0]
            (promoted[first],) = self.recording.add(copy.full, ((), stored[first], dtype, DEVICE))
        return tuple(promoted)

    @_untraced
    def _assign(self, target: Tensor, value: Any) -> Any:
        # Tried on a copy, for its errors; and recorded before it happens, since it may be refused.
        try:
            with Swapped((set_grad_mode, False)):
                assign(copy.clone(target), _sample(value))
        except ValueError as error:
            if isinstance(value, Tensor):
                shape = self.recording.sizes_of(self.memory.value_of(target))
                self.recording.note_failure(broadcast, (self.memory.value_of(value), shape), error)
            raise
        self.memory.write(target, self._stored_leaf(value))
        return assign(target, _sample(value))

    # What follows is called by tensors, and by the functions that parse sizes.

    @_untraced
    def shape_of(self, tensor: Tensor) -> tuple[Any, ...]:
        value, recording = self.memory.peek(tensor), self.recording
        if value is None:
            return tensor._shape
        return tuple(
            size if type(size) is int else Size(recording, size, sample)
            for size, sample in zip(recording.sizes_of(value), tensor._shape)
        )

    def numel_of(self, tensor: Tensor) -> Any:
        return math.prod(self.shape_of(tensor))

    def element_count(self, tensor: Tensor) -> Count:
        numel = self.numel_of(tensor)
        count = Count(self.recording, numel.expr, numel.sample)
        count.shape = self.shape_of(tensor)
        return count

    @_untraced
    def share(self, tensor: Tensor, source: Tensor) -> None:
        self.memory.share(tensor, source)

    @_untraced
    def detach(self, tensor: Tensor, source: Tensor) -> None:
        self.memory.detach(tensor, source)

    @_untraced
    def rebind(self, tensor: Tensor, source: Tensor) -> None:
        """`tensor` takes the memory of `source`, and keeps its own history."""
        is_alike = (tensor._shape, tensor.dtype) == (source._shape, source.dtype)
        has_history = is_alike and not tensor.stop_gradient
        self.memory.detach(tensor, source, self.memory.value_of(tensor) if has_history else None)

    @_untraced
    def stop_gradient(self, tensor: Tensor) -> None:
        """The tensor's stop_gradient has been set."""
        self.memory.follow_stop_gradient(tensor)

    @_untraced
    def custom_gradient(self, tensors: list[Tensor], what: str, inputs: Sequence[Tensor] = ()) -> None:
        """Python code, which `what` names, decides the gradient of `tensors`, or passes it on to `inputs`."""
        sources = [self.memory.operand(x) for x in inputs if not x.stop_gradient]
        for tensor in tensors:
            would_record = INFERENCE_ONLY and sources and is_inexact(tensor.dtype)
            if (tensor.stop_gradient and not would_record) or not self._has_gradients:
                continue
            if sources:
                self.memory.refuse_gradient(tensor, sources, what, any(tensor is x for x in inputs))
            else:
                self.recording.refusals[self.memory.value_of(tensor)] = what

    def contiguous(self, tensor: Tensor) -> Tensor:
        with untraced():
            varies = self.memory.aliasing_varies(tensor)
        if not varies:
            return copy.contiguous(tensor)
        made = copy.clone(tensor)
        self.stand_for_view(made, tensor)
        return made

    @_untraced
    def stand_for_view(self, made: Tensor, tensor: Tensor) -> None:
        """`made` is a copy of a part of `tensor`, where eager code can get a view."""
        self.memory.add_possible_alias(made, self.memory.value_of(made), tensor)

    @_untraced
    def _dependence(self, tensor: Tensor) -> int:
        value = self.memory.peek(tensor)
        return CONSTANTS if value is None else self.recording.depends_on.get(value, CONSTANTS)

    def depends_on_data(self, tensor: Tensor) -> bool:
        return self._dependence(tensor) == DATA

    def varies_with_data(self, tensor: Tensor) -> bool:
        """Also true if it only follows from sizes that depend on data."""
        return self._dependence(tensor) >= DATA_SIZES

    def holds_traced(self, data: object) -> bool:
        """Whether a number, a tensor, or lists of them hold anything that is not a constant."""
        if isinstance(data, Tensor):
            return self._dependence(data) != CONSTANTS
        if isinstance(data, (list, tuple)):
            return any(map(self.holds_traced, data))
        return isinstance(data, Size) and data.recording is self.recording

    def read_strides(self, tensor: Tensor) -> None:
        if self.holds_traced(tensor):
            self.recording.refuse("the model reads strides", "A saved program lays out memory as it likes.")

    def items_of(self, tensor: Tensor, reader: str) -> list[Any]:
        """The elements of a tensor that is computed from sizes: a Size for each that varies."""
        if self.depends_on_data(tensor) or tensor.dtype.is_complex:
            use = {"bool": "branches on", "numpy": "gives NumPy"}.get(reader, "reads into Python")
            self.recording.refuse(
                f"the model {use} the value of a tensor that depends on its input, which would be fixed",
                "Keep values in tensors. Choose with dygrad.where() or static.nn.cond, and repeat with "
                "static.nn.while_loop.",
            )
        return self.numbers_of(tensor)

    def numbers_of(self, tensor: Tensor) -> list[Any]:
        """The elements of any real tensor. Where they depend on data, a stage of the program ends."""
        recording, items = self.recording, list[Any]()
        for position in range(self.numel_of(tensor)):
            with untraced():
                value, place = _source(recording, self.memory.value_of(tensor), position)
                expr = recording.expr("item", value, place)
                if recording.depends_on.get(value) == DATA:
                    number = recording.read(expr, subscript(reshape(tensor, (-1,)), (position,)).item())
                    items.append(Size(recording, expr, number))
                    continue
                size = Size(recording, expr, recording.sample.number(expr))
                varies = any(number != size.sample for number in recording.evaluate(expr))
            # A number that seems fixed is given plain, and comparing with it leaves a guard that checks that.
            is_fixed = not varies and size == size.sample
            items.append(bool(size) if tensor.dtype is bool_ else size.sample if is_fixed else size)
        return items

    def count(self, tensor: Tensor) -> Any:
        """How many elements an op selects. 0 and 1 are special cases, so the sample has more."""
        if self.depends_on_data(tensor):
            with untraced():
                expr = self.recording.expr("item", self.memory.value_of(tensor), 0)
                return Size(self.recording, expr, self.recording.read(expr, max(tensor.item(), 2)))
        return self.numbers_of(tensor)[0]

    def integer(self, value: object) -> Any:
        """`value` as parse_int wants it: a Size for a tensor that holds one, and no Size of a float."""
        if isinstance(value, Tensor) and value.dtype.is_integer and self.holds_traced(value):
            value = self.numbers_of(reshape(value, ()))[0] if self.numel_of(value) == 1 else value.item()
        if isinstance(value, Size) and (value.recording is not self.recording or type(value.sample) is float):
            return value.sample
        return value

    def broadcast_shapes(self, op: str, shapes: Sequence[Any]) -> tuple[Any, ...]:
        shapes = [layout.parse_shape(shape, op) for shape in shapes]
        with untraced():
            result: list[Any] = [1] * len(layout.broadcast_shapes(op, *mapped(shapes, _sample)))
        for shape in shapes:
            for axis, size in enumerate(shape, len(result) - len(shape)):
                known = result[axis]
                if type(known) is int and type(size) is int:
                    result[axis] = size if known == 1 else known
                elif type(known) is int or type(size) is int:
                    fixed, varying = (known, size) if type(known) is int else (size, known)
                    result[axis] = varying if fixed == 1 else fixed
                elif known.expr is not size.expr:
                    result[axis] = apply("broadcast", known, size)
        return tuple(result)

    def from_data(self, data: Any, dtype: DTypeLike | None, device: PlaceLike | None) -> Tensor:
        """to_tensor of traced tensors and sizes, in ops."""
        if isinstance(data, Tensor):
            made = copy.cast(data.detach(), data.dtype if dtype is None else as_dtype(dtype))
            return made if device is None else copy.transfer(made, as_device(device))
        with untraced():
            sample = interop.from_data(mapped(data, _sample), dtype, device)
        return self._assembled(data, sample.dtype, sample._device)

    def _assembled(self, data: Any, dtype: DType, device: Device) -> Tensor:
        if not self.holds_traced(data) or isinstance(data, Tensor):
            return interop.from_data(data, dtype, device)
        if isinstance(data, Size):
            return copy.full((), data, dtype, device)
        return copy.concat(*[subscript(self._assembled(item, dtype, device), (None,)) for item in data], 0)
