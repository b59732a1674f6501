"""Runs a chain of ops as one kernel, which is written from the ops' own functions.

A kernel depends on the ops, their dtypes and how many axes each operand needs. Numbers, sizes and strides are
its arguments.
"""

import hashlib
import struct
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from dygrad.kernels.core.dtype import DType, uint8
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import C_TYPES, Kernel, with_includes
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import divisor, merged_axes, words
from dygrad.kernels.cuda.runtime.replay import Launcher
from dygrad.kernels.dispatch.fusion.chain import Chain
from dygrad.kernels.ops._axes import Shape

FILE = "elementwise/chain.cu"
MOST_BYTES = 3584  # CUDA passes 4,096 to a kernel, and a reduction has arguments of its own.


class Function(NamedTuple):
    """An op for one dtype, as the structure `name` that `definitions` gives. A copy has no `inputs`."""

    name: str
    inputs: tuple[DType, ...] = ()
    definitions: Callable[[], list[str]] = list


class _Step(NamedTuple):
    """An input or an op. `rank` is that of its memory, or 0 if it has none. A number's position is None."""

    dtype: DType
    rank: int
    function: Function | None = None
    operands: tuple[int | None, ...] = ()


class Packed(NamedTuple):
    """A chain as a kernel's argument. `upload` must live until the launch."""

    steps: tuple[_Step, ...]
    argument: bytes
    upload: Tensor | None

    def kernel(self, file: str, name: str) -> Kernel:
        """`name` has {} where the chain's type goes."""
        return _kernel(file, name, self.steps, self.upload is not None)


_FUNCTIONS: dict[object, Function] = {}


def joining_chains(launcher: Callable[..., None], function: Function, cost: int) -> Launcher:
    joining = Launcher(launcher, by_value=range(1, 1 + max(len(function.inputs), 1)))
    joining.chain_runner, joining.cost, _FUNCTIONS[joining] = _RUNNER, cost, function
    return joining


def _definition(steps: tuple[_Step, ...]) -> str:
    """The members are in the order of `_pack`. Stores come last, so that no load has to wait for one."""
    members, lines, stores = [], [], []
    for i, (dtype, rank, function, operands) in enumerate(steps):
        element, args = C_TYPES[dtype.name], []
        if rank:
            members.append(f"Strided<{element}, {rank}> memory{i};")
        if function is None:
            lines.append(f"auto v{i} = memory{i}.load(first, count);")
            continue
        for k, operand in enumerate(operands):
            if operand is None:
                given = f"Input<0, {C_TYPES[function.inputs[k].name]}>"
                members.append(f"{given}::Number number{i}_{k};")
            args.append(f"{given}::repeated(number{i}_{k})" if operand is None else f"v{operand}")
        # Converting a half type there and back could change a NaN.
        is_same = not function.inputs and steps[operands[0] or 0].dtype is dtype
        call = args[0] if is_same else f"step<{function.name}, {element}>({', '.join(args)})"
        lines.append(f"auto v{i} = {call};")
        if rank:
            stores.append(f"memory{i}.store(first, count, v{i});")
    head = "DEVICE auto operator()(Int first, int count) const {"
    return "\n".join([*members, head, *lines, *stores, f"return v{len(steps) - 1};", "}"])


@cache
def _kernel(file: str, name: str, steps: tuple[_Step, ...], is_uploaded: bool) -> Kernel:
    definition = _definition(steps)
    chain = f"chain_{hashlib.sha256(definition.encode()).hexdigest()[:16]}"

    def generate() -> list[str]:
        functions = dict.fromkeys(step.function for step in steps if step.function)
        parts = [part for function in functions for part in function.definitions()]
        return [*with_includes(FILE), *parts, f"struct {chain} {{\n{definition}\n}};"]

    return Kernel(file, name.format(f"Uploaded<{chain}>" if is_uploaded else chain), generate)


@lru_cache(maxsize=4096)
def _axes(shape: Shape, strides: Shape) -> tuple[int, bytes]:
    """The rank and the Axes of chain.cu."""
    *inner, (_, outermost) = merged_axes(shape, strides)
    return len(inner) + 1, b"".join([words(*step) + divisor(size) for size, step in inner]) + words(
        *outermost
    )


def _pack(chain: Chain, like: Tensor) -> Packed:
    values, steps, members = chain.values, list[_Step](), []
    positions: dict[int, int] = {}
    for index, value in enumerate(values):
        if value.tensor is None:
            continue
        memory, rank = value.tensor if value.op is None else value.output, 0
        if memory is not None:
            rank, axes = _axes(memory._shape, memory._strides)
            members.append(words(address(memory)) + axes)
        function = _FUNCTIONS.get(value.kernel)
        # Each use of a number has its own member, or the kernel would depend on which numbers are equal.
        for operand, dtype in zip(value.operands, function.inputs if function else ()):
            if (number := values[operand].number) is not None:
                members.append(struct.pack("d", number) if dtype.is_floating_point else words(int(number)))
        positions[index] = len(steps)
        steps.append(_Step(value.tensor.dtype, rank, function, tuple(map(positions.get, value.operands))))
    argument = b"".join(members)
    if len(argument) <= MOST_BYTES:
        return Packed(tuple(steps), argument, None)
    upload = scratch(like, uint8, len(argument))
    backend_of(like).upload(upload._storage.buffer, np.frombuffer(argument, np.uint8))
    return Packed(tuple(steps), words(address(upload)), upload)


def _run(chain: Chain) -> None:
    last: Any = chain.values[-1].tensor
    packed = _pack(chain, last)
    if isinstance(chain.consumer, Launcher):
        chain.consumer.function(*chain.consumer_args, chain=packed)
    else:
        chosen = packed.kernel(FILE, "run_chain<{}>")
        backend_of(last).launch(chosen, (chain.numel + 3) // 4, packed.argument, chain.numel)


_RUNNER = Launcher(_run)
