"""The .dygrad file: safetensors, with the program in its metadata."""

from __future__ import annotations

import errno
import json
import os
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from dygrad.jit import _encoding as encoding
from dygrad.jit._program import Program, Value
from dygrad.jit._walk import ShapeWalk, fits, made_values
from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.dtype import bfloat16, bool_
from dygrad.kernels.core.errors import DygradError, InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.interop import from_numpy, to_numpy

Array = np.ndarray[Any, Any]

SUFFIX = ".dygrad"
FORMAT, VERSION = "dygrad.program", 1

_PADDLE_SUFFIXES = (".json", ".pdmodel", ".pdiparams")
_MALFORMED = (
    DygradError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def as_path(path: Any, op: str) -> str:
    if not isinstance(path, (str, os.PathLike)) or "\0" in os.fsdecode(path):
        raise InvalidTypeError(f"{op}: the path must be a str or a Path, but it is {path!r}.")
    return os.fsdecode(path)


def file_for(path: str) -> str:
    """The file that is meant by its own name, by its prefix, or by Paddle's names for that prefix."""
    prefix, suffix = os.path.splitext(path)
    if suffix == SUFFIX:
        return path
    if suffix in _PADDLE_SUFFIXES and not os.path.exists(path + SUFFIX):
        return prefix + SUFFIX
    return path if os.path.isfile(path) and not os.path.exists(path + SUFFIX) else path + SUFFIX


def _checksum(text: str, arrays: Mapping[str, Array]) -> str:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"


def _stored(value: Value) -> Array:
    assert value.constant is not None
    array = to_numpy(value.constant)
    return np.stack([array.real, array.imag], -1) if value.dtype.is_complex else array


def write(program: Program, path: str) -> None:
    from safetensors.numpy import save

    from dygrad._atomic import replacing

    data, constants = encoding.encode(program)
    text = json.dumps(data, separators=(",", ":"))
    arrays = {name: _stored(value) for name, value in constants.items()}
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "checksum": _checksum(text, arrays),
        "program": text,
    }
    content = save(arrays, metadata)
    with replacing(path) as file:
        file.write(content)


def read(path: str, op: str, device: Device = CPU) -> Program:
    """Everything is checked here, by shape rules alone: nothing is computed from the weights."""
    from safetensors import SafetensorError, safe_open

    if not os.path.isfile(path):
        paddles = any(os.path.exists(path.removesuffix(SUFFIX) + suffix) for suffix in _PADDLE_SUFFIXES)
        advice = ". Paddle's own programs cannot be read: save the model again with dygrad" if paddles else ""
        raise FileNotFoundError(errno.ENOENT, f"{op}: there is no saved program{advice}", path)
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_version(metadata, path, op)
            text = metadata["program"]
            data = json.loads(text)
            constants = encoding.declared_constants(data)
            if any(value.dtype is bfloat16 for value in constants.values()):
                _ = bfloat16.numpy  # teaches NumPy the name
            if sorted(file.keys()) != sorted(constants):
                raise ValueError("its tensors are not those that its program lists")
            arrays = {name: file.get_tensor(name) for name in constants}
        if _checksum(text, arrays) != metadata["checksum"]:
            raise ValueError("its checksum is wrong")
        for name, value in constants.items():
            value.constant = from_numpy(_restored(arrays.pop(name), value), None, CPU)
        program = encoding.decode(data, constants)
        _check_graphs(program)
    except _NewerFileError:
        raise
    except (SafetensorError, *_MALFORMED) as error:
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


def _restored(array: Array, value: Value) -> Array:
    if value.dtype.is_complex and array.shape[-1:] == (2,) and array.dtype.kind == "f":
        array = array.view(f"c{2 * array.itemsize}")[..., 0]
    if array.dtype.name != value.dtype.name or array.shape != value.shape:
        raise ValueError(
            f"the tensor {value.name!r} is {array.dtype.name} {list(array.shape)}, but its program needs "
            f"{value.dtype.name} {list(value.shape)}"
        )
    return array.view(np.uint8) != 0 if value.dtype is bool_ else array


def _check_graphs(program: Program) -> None:
    for graph in program.graphs:
        if not all(
            fits(shape, port.shape) for shape, port in zip(graph.example, program.inputs, strict=True)
        ):
            raise ValueError("a graph's example does not fit the inputs")
        walk = ShapeWalk(graph.inputs, graph.example)
        if walk.follow(graph) is not None:
            raise ValueError("a graph's guards refuse its own example")
        if (value := walk.mismatch(made_values(graph))) is not None:
            tensor = walk.tensor(value)
            raise ValueError(
                f"an op gives {tensor.dtype.name} {tensor.shape}, but the program states {value.dtype.name} "
                f"{list(value.shape)}"
            )
