"""Checkpoint files."""

from __future__ import annotations

import os
import pickle
from contextlib import nullcontext, suppress
from typing import Any, BinaryIO

from dygrad._atomic import replacing
from dygrad._binding.api import api
from dygrad._paths import as_path
from dygrad.framework import _paddle_format, _safetensors_format
from dygrad.framework._pickle_stream import HEAD_BYTES, Source
from dygrad.framework._streams import read_up_to
from dygrad.kernels.core import flags
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError

__all__ = ["load", "save"]


class _DefaultTrue(int):
    def __repr__(self) -> str:
        return "True"


_BY_DEFAULT: Any = _DefaultTrue(True)  # told apart from a True that the caller gives


def _file_name(path: object, op: str, method: str) -> str | None:
    """The path as text, or None for a file object."""
    if isinstance(path, (str, bytes, os.PathLike)):
        name = as_path(path, op, "path")
        if not os.path.basename(name):
            raise InvalidArgumentError(f"{op}: path must end in a file name, but is {name!r}.")
        return name
    if not hasattr(path, method) or hasattr(path, "encoding"):
        raise InvalidTypeError(f"{op}: path must be a path or a binary file, but is a {type(path).__name__}.")
    return None


def _asks_for_safetensors(name: str | None, option: bool | None) -> bool:
    return (name or "").lower().endswith(".safetensors") if option is None else option


@api
def save(
    obj: object,
    path: Any,
    protocol: int = 4,
    *,
    safetensors: bool | None = None,
    pickle_protocol: int | None = None,
    use_binary_format: bool = False,
) -> None:
    """Write tensors to a file with a checksum, in Paddle's format or as safetensors.

    An old file stays whole until the new one is complete. Missing folders are made.

    Args:
        obj: A tensor, or nested data that holds tensors, such as a `state_dict`.
        path: A file name, or a binary file object.
        protocol: The pickle protocol, which is 2, 3 or 4.
        safetensors: Whether to write safetensors. By default the extension decides.
        pickle_protocol: Overrides `protocol`.
        use_binary_format: Must be False.

    Examples:
        >>> dygrad.save(nn.Linear(2, 3).state_dict(), "model.pdparams")
        >>> list(dygrad.load("model.pdparams"))
        ['weight', 'bias']
    """
    name = _file_name(path, "save", "write")
    protocol = protocol if pickle_protocol is None else pickle_protocol
    if not isinstance(protocol, int) or protocol not in (2, 3, 4):
        raise InvalidArgumentError(f"save: protocol must be 2, 3 or 4, but is {protocol!r}.")
    if use_binary_format:
        raise UnimplementedError("save: use_binary_format is for static graphs. Leave it out.")
    with nullcontext(path) if name is None else replacing(name) as file:
        if _asks_for_safetensors(name, safetensors):
            _safetensors_format.write(obj, file)
        else:
            _paddle_format.write(obj, file, protocol)


@api
def load(
    path: Any,
    *,
    return_numpy: bool = False,
    keep_name_table: bool = False,
    weights_only: bool = _BY_DEFAULT,
    safetensors: bool | None = None,
) -> Any:
    """Read a file that `save` or Paddle wrote. By default it reads only arrays and plain data.

    Args:
        path: A file name, or a binary file object.
        return_numpy: Whether to return arrays in place of tensors.
        keep_name_table: Whether a `state_dict` keeps the file's table of parameter names.
        weights_only: False reads any pickle and runs the code in it, so use it only for files that you trust.
            `FLAGS_trust_checkpoints` makes that the default.
        safetensors: Whether the file is meant to be safetensors. By default the extension says. Such a file
            never runs code.

    Returns:
        The saved object, with its tensors on the current device.

    Examples:
        >>> dygrad.save({"epoch": 3, "mean": dygrad.ones([2])}, "state.pdparams")
        >>> state = dygrad.load("state.pdparams")
        >>> state["epoch"], state["mean"].tolist()
        (3, [1.0, 1.0])
    """
    name = _file_name(path, "load", "read")
    if name is not None:
        try:
            os.stat(name)
        except (FileNotFoundError, NotADirectoryError):
            raise _NoSuchFileError(2, "load: no such file", name) from None
    label = name or str(getattr(path, "name", "the file object"))
    is_expected = _asks_for_safetensors(name, safetensors)
    with nullcontext(path) if name is None else open(name, "rb") as file:
        head, ahead = _peek(file)
        if _safetensors_format.is_safetensors(head) or (is_expected and not head.startswith(pickle.PROTO)):
            return _read_safetensors(file, ahead, label, return_numpy)
        if head.startswith(b"PK\x03\x04"):
            raise InvalidArgumentError(
                f"load: {label!r} is a zip archive, as PyTorch's .pt and NumPy's .npz files are, and not a "
                "checkpoint of dygrad's or Paddle's. Save PyTorch's state as safetensors to load it here."
            )
        is_trusted = flags.get("FLAGS_trust_checkpoints") if weights_only is _BY_DEFAULT else not weights_only
        is_plain = is_expected or not is_trusted
        return _paddle_format.read(Source(file, head, ahead), label, return_numpy, keep_name_table, is_plain)


def _peek(file: BinaryIO) -> tuple[bytes, bytes]:
    """The first bytes, and those of them that could not be put back."""
    head = read_up_to(file, HEAD_BYTES)
    with suppress(OSError, AttributeError):
        if file.seekable():
            file.seek(file.tell() - len(head))
            return head, b""
    return head, head


def _read_safetensors(file: BinaryIO, ahead: bytes, name: str, return_numpy: bool) -> dict[str, Any]:
    device = None if return_numpy else as_device(None)
    try:
        return _safetensors_format.Reader(file, ahead).read(device)
    except _safetensors_format.UnsupportedTensor as error:
        raise InvalidArgumentError(f"load: in {name!r}, {str(error).rstrip('.')}.") from None
    except ValueError as error:
        raise InvalidArgumentError(f"load: {name!r} is damaged, or is not safetensors: {error}.") from None


class _NoSuchFileError(FileNotFoundError, ValueError):
    """Paddle scripts catch a missing checkpoint as a ValueError."""
