"""Run-time flags. Each starts from the environment variable of its name."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from dygrad.kernels.core.errors import InvalidArgumentError

_TRUTHS = {
    "1": True,
    "true": True,
    "on": True,
    "yes": True,
    "0": False,
    "false": False,
    "off": False,
    "no": False,
}


class Flag(NamedTuple):
    default: bool | int
    doc: str
    on_change: Callable[[Any], None] | None


FLAGS: dict[str, Flag] = {}
_values: dict[str, Any] = {}


def define(name: str, default: bool | int, doc: str, on_change: Callable[[Any], None] | None = None) -> None:
    FLAGS[name] = Flag(default, doc, on_change)
    _values[name] = default
    if os.environ.get(name):
        set(name, os.environ[name])


def parse(name: str, value: object) -> bool | int:
    """The value as the flag's own type."""
    text = str(value).strip().lower()
    if isinstance(_find(name).default, bool):
        if text in _TRUTHS:
            return _TRUTHS[text]
        raise InvalidArgumentError(f"{name} must be true or false, but it is {value!r}.")
    if text.isascii() and text.isdigit() and len(text) <= 12:
        return int(text)
    raise InvalidArgumentError(f"{name} must be a whole number of at most 12 digits, but it is {value!r}.")


def get(name: str) -> Any:
    _find(name)
    return _values[name]


def set(name: str, value: object) -> None:
    parsed = parse(name, value)
    on_change = FLAGS[name].on_change
    if on_change is not None and parsed != _values[name]:
        on_change(parsed)
    _values[name] = parsed


def _find(name: str) -> Flag:
    if not isinstance(name, str) or name not in FLAGS:
        raise InvalidArgumentError(f"there is no flag {name!r}. The flags are: {', '.join(sorted(FLAGS))}.")
    return FLAGS[name]
