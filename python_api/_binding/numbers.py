"""Checks for hyperparameters: the plain numbers that layers, initializers and optimizers take."""

from __future__ import annotations

import math
from typing import Any

from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tracing import Symbol


def real(value: Any, op: str, arg: str, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a float in [low, high]. NaN is refused."""
    try:
        if isinstance(value, (str, bytes)):
            raise TypeError
        number = value * 1.0 if isinstance(value, Symbol) else float(value)
    except (TypeError, ValueError):
        raise InvalidTypeError(f"{op}: {arg} must be a number, but is {value!r}.") from None
    except OverflowError:
        raise InvalidArgumentError(f"{op}: {arg} is an integer too large for a float.") from None
    if not low <= number <= high:
        raise InvalidArgumentError(f"{op}: {arg} must lie in [{low:g}, {high:g}], but is {number}.")
    return number


def positive(value: object, op: str, arg: str) -> float:
    number = real(value, op, arg)
    if number <= 0:
        raise InvalidArgumentError(f"{op}: {arg} must be positive, but is {number}.")
    return number


def integer(value: object, op: str, arg: str, low: int) -> int:
    number: int = parse_int(value, op, arg)
    if number < low:
        raise InvalidArgumentError(f"{op}: {arg} must be at least {low}, but is {number}.")
    return number


def choice(value: str, op: str, arg: str, *allowed: str) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise InvalidArgumentError(f"{op}: {arg} must be one of {list(allowed)}, but is {value!r}.")
    return value
