"""The `__all__` of a package that gathers its modules with star imports."""

from types import ModuleType
from typing import Any


def star_names(namespace: dict[str, Any]) -> list[str]:
    return sorted(
        name for name, value in namespace.items() if name[0] != "_" and not isinstance(value, ModuleType)
    )
