"""The state behind random numbers: a seed, and how many draws it has served."""

import os
from _thread import RLock, _local
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.errors import (
    DygradError,
    InvalidArgumentError,
    InvalidTypeError,
    PreconditionNotMetError,
)
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.scope import Swapped, attribute_swap

__all__ = [
    "Generator",
    "GeneratorState",
    "default_generator",
    "marking_keys",
    "noting_keys",
    "present_marking",
    "repeating_keys",
]

_LIMIT = 1 << 64
_lock = RLock()  # a signal handler may use the generator while its own thread holds this


def _renew_lock() -> None:
    """The thread that held the lock during a fork does not exist in the child."""
    global _lock
    _lock = RLock()


os.register_at_fork(after_in_child=_renew_lock)


Key = tuple[int, int]


class _Tapes(_local):
    """By thread, so that draws can be repeated whatever other threads draw meanwhile."""

    noting: tuple[list[Key], ...] = ()
    repeating: Iterator[Key] | None = None
    marking: tuple[Callable[[Key], Key], ...] = ()


_tapes = _Tapes()
_swap_noting, _swap_repeating = attribute_swap(_tapes, "noting"), attribute_swap(_tapes, "repeating")


def noting_keys(keys: list[Key]) -> Swapped:
    """Append the key of each draw on this thread to `keys`."""
    return Swapped((_swap_noting, (*_tapes.noting, keys)))


def marking_keys(mark: Callable[[Key], Key]) -> Swapped:
    """Pass the key of each draw on this thread through `mark`, after any that outer blocks have given."""
    return Swapped((attribute_swap(_tapes, "marking"), (*_tapes.marking, mark)))


def present_marking() -> tuple[Any, Any]:
    """The setting for `Swapped` that marks keys as they are marked now."""
    return attribute_swap(_tapes, "marking"), _tapes.marking


def repeating_keys(keys: list[Key]) -> Swapped:
    """Make this thread's draws use `keys`, and leave the generator as it is."""
    return Swapped((_swap_noting, ()), (_swap_repeating, iter(keys)))


class GeneratorState(NamedTuple):
    seed: int
    stream: int

    def current_seed(self) -> int:
        return self.seed


def parse_seed(seed: object, op: str) -> int:
    """A seed as 64 unsigned bits. A negative one stands for its two's complement."""
    try:
        number: int = seed.__index__()  # type: ignore[attr-defined]
    except (AttributeError, TypeError):
        raise InvalidTypeError(f"{op}: seed must be an integer, but it is {seed!r}.") from None
    if not -_LIMIT // 2 <= number < _LIMIT:
        raise InvalidArgumentError(f"{op}: seed must fit in 64 bits, but it is {number}.")
    return number % _LIMIT


class Generator:
    """The source of random numbers. Each draw, of any size and from any thread, gets a stream of its own.

    As in Paddle, Generator(device) returns the generator that the device already uses.
    """

    _seed = _stream = 0

    def __new__(cls, device: PlaceLike | None = None) -> "Generator":
        try:
            as_device(device)
        except DygradError as error:
            error.args = (f"Generator: {error.args[0]}",)
            raise
        return default_generator

    def manual_seed(self, seed: int) -> "Generator":
        """Restart from `seed`, and return the generator."""
        self.set_state((parse_seed(seed, "seed"), 0))
        return self

    def seed(self) -> int:
        """Start from a seed that the operating system picks, and return it."""
        seed = int.from_bytes(os.urandom(8), "little")
        self.manual_seed(seed)
        return seed

    def initial_seed(self) -> int:
        """The seed from which it last started."""
        return self._seed

    def get_state(self) -> GeneratorState:
        """The state from which `set_state` repeats all later draws."""
        with _lock:
            return GeneratorState(self._seed, self._stream)

    def set_state(self, state: tuple[int, int]) -> None:
        """Go back to a state from `get_state`."""
        is_pair = isinstance(state, (tuple, list)) and len(state) == 2
        if not (is_pair and all(isinstance(part, int) and 0 <= part < _LIMIT for part in state)):
            raise InvalidArgumentError(
                f"set_state: state must come from get_state or get_rng_state, but it is {state!r}."
            )
        if _tapes.repeating is None:
            with _lock:
                self._seed, self._stream = state

    def _next_key(self) -> tuple[int, int]:
        """The seed and the stream for one draw."""
        if _tapes.repeating is None:
            with _lock:
                key = self._seed, self._stream
                self._stream = (self._stream + 1) % _LIMIT
        elif repeated := next(_tapes.repeating, None):
            key = repeated
        else:
            raise PreconditionNotMetError("recompute: the function drew more random numbers the second time.")
        for keys in _tapes.noting:
            keys.append(key)
        for mark in _tapes.marking:
            key = mark(key)
        return key


# One serves every device: a draw's values depend on its key, and not on where they are made.
default_generator: Generator = object.__new__(Generator)
default_generator.seed()
