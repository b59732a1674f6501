"""From an ONNX file to a program: the choice of input sizes, and the trace."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from dygrad._binding.numbers import integer
from dygrad._capture.paths import capture
from dygrad._capture.recording import UntraceableError
from dygrad.kernels.core.errors import (
    DygradError,
    InvalidArgumentError,
    InvalidTypeError,
    OutOfRangeError,
    UnimplementedError,
)
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_data
from dygrad.kernels.graph.program import Program
from dygrad.kernels.graph.walk import Shapes
from dygrad.onnx._model import Input, Model
from dygrad.static.input import InputSpec

Sizes = list[int | str]
_MOST_VARIED_NAMES, _MOST_NAMED_SIZES = 6, 32


def converted(path: str, shapes: object, example: object) -> Program:
    model = Model(path)
    values = {}
    if isinstance(example, Mapping):
        values = {name: from_data(x) for name, x in example.items() if isinstance(x, (Tensor, np.ndarray))}
        example = {**example, **{name: x.shape for name, x in values.items()}}
    fixed, sample = (
        _by_input(given, arg, model.inputs) for given, arg in ((shapes, "shapes"), (example, "example"))
    )
    declared = [_narrowed(each, fixed.get(each.name), "shapes") for each in model.inputs]
    specs = [
        InputSpec([size if type(size) is int else None for size in sizes], each.dtype, each.name)
        for each, sizes in zip(model.inputs, declared)
    ]
    chosen: dict[str, int] = {}
    for each, sizes in zip(model.inputs, declared):
        given = _narrowed(each._replace(shape=sizes), sample.get(each.name), "example")
        chosen |= {name: n for name, n in zip(sizes, given) if type(name) is str and type(n) is int}
    try:
        return _captured(model, specs, declared, chosen, values)
    except DygradError as error:
        text = Exception.__str__(error).replace("jit.save: ", "").removeprefix("convert: ")
        if isinstance(error, UntraceableError):  # Its line and its advice are for a model in Python.
            text = re.split(r", at\s|\. ", text)[0] + ". Fix the dynamic sizes with --shape."
        elif not isinstance(error, UnimplementedError) and any(-1 in spec.shape for spec in specs):
            text += " If the model takes only certain sizes, give some with --example."
        if isinstance(error, InvalidArgumentError) and any(spec.dtype.is_integer for spec in specs):
            text += " If it reads an input as sizes, give an array for that in convert's example=."
        error.args = (f"convert: {text}",)
        raise


def _captured(
    model: Model,
    specs: list[InputSpec],
    declared: list[Sizes],
    chosen: dict[str, int],
    values: dict[str, Tensor],
) -> Program:
    usual = _examples(declared, chosen)
    try:
        return capture(model, specs, usual, is_pure=True, values=values)
    except (InvalidArgumentError, OutOfRangeError):
        # An exporter may have frozen a size that it declares dynamic. Then a constant holds that size.
        likely = [size for size in model.named_sizes if 1 < size <= 4096][:_MOST_NAMED_SIZES]
        others = [shapes for shapes in _examples(declared, chosen, likely) if shapes not in usual]
        if not others:
            raise
    return capture(model, specs, others, is_pure=True, values=values)


def _by_input(given: object, arg: str, inputs: Sequence[Input]) -> Mapping[str, Sequence[object]]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(each, (list, tuple)) for each in given.values()):
        raise InvalidTypeError(f"convert: {arg} must be a dict from names to shapes, but it is {given!r}.")
    names = [each.name for each in inputs]
    for name in given:
        if name not in names:
            raise InvalidArgumentError(f"convert: {arg} names {name!r}, but the model's inputs are {names}.")
    return given


def _narrowed(port: Input, given: Sequence[object] | None, arg: str) -> Sizes:
    """The declared shape, with the given sizes put in, and a name for each that stays dynamic."""
    if port.shape is None and given is None:
        raise InvalidArgumentError(
            f"convert: the model does not say how many axes its input {port.name!r} has. Give its shape "
            f"with --shape {port.name}=1,3,-1,-1, where -1 stands for any size."
        )
    declared = [""] * len(given or ()) if port.shape is None else list(port.shape)
    numbers = [-1 if n is None else integer(n, "convert", arg, -1) for n in given or ()]
    if given is None:
        numbers = [-1] * len(declared)
    if len(numbers) != len(declared) or any(
        type(old) is int and new not in (old, -1) for old, new in zip(declared, numbers)
    ):
        raise InvalidArgumentError(f"convert: the input {port.name!r} is {declared}, but {arg} has {given}.")
    return [
        new if new >= 0 else f"{port.name!r}[{axis}]" if old in ("", "?") else old
        for axis, (old, new) in enumerate(zip(declared, numbers))
    ]


def _examples(declared: list[Sizes], chosen: dict[str, int], likely: Sequence[int] = ()) -> list[Shapes]:
    """Shapes in which axes of one name are equal. The tracer tries others too, but cannot know the names."""
    names = list(dict.fromkeys(size for sizes in declared for size in sizes if type(size) is str))
    # Such as "past + sequence". Some exporters write "past + 1" for that, so the sum is only a start.
    sums = {name: [part.strip() for part in name.split("+")] for name in names if "+" in name}
    sums = {name: parts for name, parts in sums.items() if all(p in names or p.isdecimal() for p in parts)}
    addends = {part for parts in sums.values() for part in parts} & {*names}
    leading = {sizes[0] for sizes in declared if sizes}

    def completed(sizes: dict[str, int]) -> dict[str, int]:
        totals = {
            name: sum(sizes[p] if p in sizes else int(p[:6]) for p in parts) for name, parts in sums.items()
        }
        return sizes | totals | chosen

    firsts = [completed({name: 2 if name in leading else 5 + i for i, name in enumerate(names)})]
    if sums:
        firsts.append(
            completed({name: 2 if name in leading else 3 if name in addends else 1 for name in names})
        )
    varied = names[:_MOST_VARIED_NAMES]
    groups = [group for count in (1, 2) for group in itertools.combinations(varied, count)]
    choices = [
        *firsts,
        *[first | {name: first[name] + 3 for name in group} for first in firsts for group in groups],
    ]
    for first, name in itertools.product(firsts, addends):
        choices.append(
            first | {name: 0} | {total: first[total] - first[name] for total in sums if name in sums[total]}
        )
    for size in likely:
        choices += [completed({name: n if name in leading else size for name in names}) for n in (2, 1)]
    shapes = [
        tuple(tuple(max(choice[n], 0) if isinstance(n, str) else n for n in sizes) for sizes in declared)
        for choice in choices
    ]
    return list(dict.fromkeys(shapes)) if names else []
