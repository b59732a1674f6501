"""Checkpoint files."""

from __future__ import annotations

import os
from contextlib import nullcontext
from typing import Any

from dygrad._atomic import replacing
from dygrad.framework import _paddle_format, _safetensors_format
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError

__all__ = ["load", "save"]


def _file_name(path: Any, op: str, method: str) -> str | None:
    """The path as text, or None for a file object."""
    if isinstance(path, (str, bytes, os.PathLike)):
        name = os.fsdecode(path)
        if not os.path.basename(name):
            raise InvalidArgumentError(f"{op}: path must end in a file name, but is {name!r}.")
        return name
    if not hasattr(path, method) or hasattr(path, "encoding"):
        raise InvalidTypeError(f"{op}: path must be a path or a binary file, but is a {type(path).__name__}.")
    return None


def _is_safetensors(name: str | None) -> bool:
    return name is not None and name.lower().endswith(".safetensors")


def save(obj: Any, path: Any, protocol: int = 4) -> None:
    """Write tensors, alone or nested in other data, in Paddle's format, or as safetensors by extension.

    The old file stays whole until the new one is complete. Missing folders are made.
    """
    name = _file_name(path, "save", "write")
    if not isinstance(protocol, int) or protocol not in (2, 3, 4):
        raise InvalidArgumentError(f"save: protocol must be 2, 3 or 4, but is {protocol!r}.")
    with nullcontext(path) if name is None else replacing(name) as file:
        if _is_safetensors(name):
            _safetensors_format.write(obj, file)
        else:
            _paddle_format.write(obj, file, protocol)


def load(
    path: Any, *, return_numpy: bool = False, keep_name_table: bool = False, weights_only: bool = True
) -> Any:
    """Read what `save` or Paddle wrote, with tensors on the current device, or as arrays.

    Only arrays and plain data are read. `weights_only=False` reads any pickle, and runs the code it holds.
    """
    name = _file_name(path, "load", "read")
    if name is None:
        label = str(getattr(path, "name", "the file object"))
        return _paddle_format.read(path, label, return_numpy, keep_name_table, weights_only)
    if not os.path.exists(name):
        raise _NoSuchFileError(2, "load: no such file", name)
    with open(name, "rb") as file:
        if _is_safetensors(name):
            return _safetensors_format.read(name, return_numpy)
        return _paddle_format.read(file, name, return_numpy, keep_name_table, weights_only)


class _NoSuchFileError(FileNotFoundError, ValueError):
    """Paddle scripts catch a missing checkpoint as a ValueError."""
