"""The `__all__` of a package that gathers its modules with star imports."""

from types import ModuleType


def star_names(namespace: dict[str, object]) -> list[str]:
    return sorted(
        name for name, value in namespace.items() if name[0] != "_" and not isinstance(value, ModuleType)
    )
