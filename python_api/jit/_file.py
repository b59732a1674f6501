"""The .dygrad file: safetensors, with the program in its metadata."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from contextlib import suppress

from dygrad.framework import _safetensors_format as safetensors
from dygrad.framework._streams import Array, chunks_of, on_host
from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.errors import (
    DygradError,
    InvalidArgumentError,
    PreconditionNotMetError,
    UnimplementedError,
)
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.graph import encoding
from dygrad.kernels.graph.program import Program, Value, with_inner_graphs
from dygrad.kernels.graph.stages import is_staged, stages
from dygrad.kernels.graph.walk import NeedsDataError, ShapeWalk, fits

SUFFIX = ".dygrad"
FORMAT, VERSION = "dygrad.program", 2

_MALFORMED = (
    DygradError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def _checksum(text: str, tensors: Mapping[str, Tensor | Array]) -> str:
    checksum = zlib.crc32(text.encode())
    for name in sorted(tensors):
        for chunk in chunks_of(tensors[name]):
            checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"


def _stored(value: Value) -> Tensor | Array:
    assert value.constant is not None
    if not value.dtype.is_complex:
        return value.constant
    return on_host(value.constant)[..., None].view(f"f{value.dtype.itemsize // 2}")


def write(program: Program, path: str) -> None:
    from dygrad._atomic import replacing

    data, constants = encoding.encode(program)
    text = json.dumps(data, separators=(",", ":"))
    tensors = {name: _stored(value) for name, value in constants.items()}
    checksum = _checksum(text, tensors)
    # Older releases can read a program that needs nothing of version 2.
    version = VERSION if any(map(is_staged, program.graphs)) else 1
    metadata = {"format": FORMAT, "version": str(version), "checksum": checksum, "program": text}
    with replacing(path) as file:
        safetensors.write(tensors, file, metadata)
        if _checksum(text, tensors) != checksum:
            raise PreconditionNotMetError("jit.save: another thread changed a weight meanwhile. Save a copy.")


def read(path: str, op: str, device: Device = CPU) -> Program:
    """Everything is checked here, by shape rules alone: nothing is computed from the weights."""
    try:
        with open(path, "rb") as file:
            reader = safetensors.Reader(file)
            _check_version(reader.metadata, path, op)
            tensors = reader.read(CPU)
        text = reader.metadata["program"]
        data = json.loads(text)
        constants = encoding.declared_constants(data)
        if sorted(tensors) != sorted(constants):
            raise ValueError("its tensors are not those that its program lists")
        if _checksum(text, tensors) != reader.metadata["checksum"]:
            raise ValueError("its checksum is wrong")
        for name, value in constants.items():
            value.constant = _restored(tensors.pop(name), value)
        program = encoding.decode(data, constants)
        _check_graphs(program)
    except (_NewerFileError, MemoryError):
        raise
    except _MALFORMED as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:400].rstrip(".")
        raise InvalidArgumentError(
            f"{op}: {path!r} is damaged, or is not a program from jit.save: {problem}."
        ) from None
    for value in constants.values():
        assert value.constant is not None
        value.constant = value.constant.to(device)
    return program


class _NewerFileError(UnimplementedError):
    pass


def _check_version(metadata: Mapping[str, str], path: str, op: str) -> None:
    if metadata.get("format") != FORMAT:
        raise ValueError("it holds tensors, but no program")
    version = int(metadata["version"])
    if version < 1:
        raise ValueError(f"there is no format version {version}")
    if version > VERSION:
        raise _NewerFileError(
            f"{op}: {path!r} has format version {version}, and is from a newer dygrad. This release reads up "
            f"to version {VERSION}. Upgrade dygrad."
        )


def _restored(tensor: Tensor, value: Value) -> Tensor:
    if value.dtype.is_complex and tensor._shape[-1:] == (2,) and tensor.dtype.is_floating_point:
        tensor = from_numpy(on_host(tensor).view(f"c{2 * tensor.dtype.itemsize}")[..., 0], None, CPU)
    if tensor.dtype is not value.dtype or tensor._shape != value.shape:
        raise ValueError(
            f"the tensor {value.name!r} is {tensor.dtype.name} {list(tensor._shape)}, but its program needs "
            f"{value.dtype.name} {list(value.shape)}"
        )
    return tensor


def _check_graphs(program: Program) -> None:
    for graph in [inner for outer in program.graphs for inner in with_inner_graphs(outer)]:
        stages(graph)
        if not all(fits(shape, x.shape) for shape, x in zip(graph.example, graph.inputs, strict=True)):
            raise ValueError("a graph's example does not fit the inputs")
        walk = ShapeWalk(graph.inputs, graph.example)
        with suppress(NeedsDataError):  # Later stages are checked when a run reaches them.
            if walk.follow(graph) is not None:
                raise ValueError("a graph's guards refuse its own example")
        if (value := walk.mismatch()) is not None:
            tensor = walk.tensor(value)
            raise ValueError(
                f"an op gives {tensor.dtype.name} {tensor.shape}, but the program states {value.dtype.name} "
                f"{list(value.shape)}"
            )
