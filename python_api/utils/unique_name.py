"""Generated names, such as `linear_0`: a counter for each key."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidTypeError

__all__ = ["UniqueNameGenerator", "generate", "guard", "switch"]


@api
class UniqueNameGenerator:
    """Gives `<prefix><key>_0`, `<prefix><key>_1` and so on."""

    def __init__(self, prefix: str | None = None) -> None:
        self.prefix = prefix or ""
        self._counters: dict[str, Iterator[int]] = {}

    def __call__(self, key: str) -> str:
        return f"{self.prefix}{key}_{next(self._counters.setdefault(key, itertools.count()))}"


_generator = UniqueNameGenerator()


@api
def generate(key: str) -> str:
    """The next unused name that starts with `key`."""
    if not isinstance(key, str):
        raise InvalidTypeError(f"unique_name.generate: key must be a str, but is {key!r}.")
    return _generator(key)


@api
def switch(
    new_generator: UniqueNameGenerator | None = None, new_para_name_checker: None = None
) -> tuple[UniqueNameGenerator, None]:
    """Count with `new_generator`, or from zero. Returns the arguments that switch back."""
    global _generator
    if new_generator is not None and not isinstance(new_generator, UniqueNameGenerator):
        raise InvalidTypeError(
            f"unique_name: new_generator must be a UniqueNameGenerator, but is {new_generator!r}."
        )
    if new_para_name_checker is not None:
        raise InvalidTypeError(
            "unique_name.switch: new_para_name_checker must be None, as switch returns it."
        )
    previous, _generator = _generator, new_generator or UniqueNameGenerator()
    return previous, None


@api
@contextmanager
def guard(new_generator: UniqueNameGenerator | str | bytes | None = None) -> Iterator[None]:
    """Count from zero inside the block. A string becomes the prefix of every name."""
    if isinstance(new_generator, bytes):
        new_generator = new_generator.decode()
    if isinstance(new_generator, str):
        new_generator = UniqueNameGenerator(new_generator)
    previous = switch(new_generator)
    try:
        yield
    finally:
        switch(*previous)
