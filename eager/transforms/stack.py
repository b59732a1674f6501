"""The levels that are open on this thread. It imports no rules, so `import dygrad` can afford it."""

from _thread import _local
from typing import Any

from dygrad.kernels.core.scope import attribute_swap


class _Open(_local):
    levels: tuple[Any, ...] = ()


opened = _Open()


def is_transforming() -> bool:
    return bool(opened.levels)


def present_levels() -> tuple[Any, Any]:
    """The setting for `Swapped` that opens the levels again that are open now, and no others."""
    return attribute_swap(opened, "levels"), opened.levels
