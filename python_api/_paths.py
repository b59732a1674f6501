"""Paths as users give them."""

import os

from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError


def as_path(path: object, op: str, arg: str = "the path") -> str:
    """The path as text, with a leading `~` or `~user` expanded. Every path in the public API passes here."""
    if not isinstance(path, (str, bytes, os.PathLike)) or "\0" in os.fsdecode(path):
        raise InvalidTypeError(f"{op}: {arg} must be a str or a Path, but it is {path!r}.")
    text = os.path.expanduser(os.fsdecode(path))
    first, separator, _ = text.partition(os.sep)
    if separator and first.startswith("~") and not os.path.isdir(first):
        raise InvalidArgumentError(
            f"{op}: {arg} is {text!r}, but {first!r} is nobody's home folder. "
            f"For a folder of that name, write './{text}'."
        )
    return text
