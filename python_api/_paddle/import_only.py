"""Names that Paddle has and dygrad lacks. Under the name `paddle` they import, and raise when they are used.

Projects import many such names at the top of a file and never call them. Each line of import_only.txt is a
module of `paddle`, then its names: `name` only imports, `name@package` is the same object as in that public
package, and `*` stands for any other name. `python -m tests.parity.import_only` writes the table.
"""

import dis
import os
import sys
from functools import cache, cached_property
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

from dygrad.kernels.core.errors import UnimplementedError


def _full_name(module: str) -> str:
    return f"paddle.{module}".rstrip(".")


@cache
def table() -> dict[str, str]:
    path = __file__.rpartition(".")[0] + ".txt"
    is_plain = os.path.exists(path)  # A wheel holds it compressed.
    opener: Any = open if is_plain else import_module("gzip").open
    with opener(path if is_plain else path + ".gz", "rt", encoding="utf-8") as file:
        rows = [line.rstrip().partition(" ") for line in file]
    return {_full_name(module): names for module, _, names in rows}


@cache
def submodules() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for package, _, name in (module.rpartition(".") for module in table()):
        found.setdefault(package, []).append(name)
    return found


@cache
def _names(module: str) -> dict[str, str]:
    return {
        name: home for name, _, home in (entry.partition("@") for entry in table().get(module, "").split())
    }


def look_up(module: str, name: str) -> object | None:
    """What `module.name` is, where dygrad's own module has no such name. A `__getattr__` must call this.

    `hasattr`, and `getattr` with a default, ask whether a feature is there. They do not find a placeholder.
    """
    found = _entry(module, name)
    if isinstance(found, Placeholder) and not found:
        asker = sys._getframe(2)
        if _is_probe(asker.f_code, asker.f_lasti):
            return None
    return found


@cache
def _is_probe(code: CodeType, offset: int) -> bool:
    """Python calls `__getattr__` alike for a probe and for a use, so only the bytecode tells them apart."""
    if "CALL" not in dis.opname[code.co_code[offset]]:
        return False
    latest = [step for step in dis.get_instructions(code) if step.offset <= offset][::-1]
    function = next((step.argval for step in latest if step.argval in ("hasattr", "getattr")), None)
    return function == "hasattr" or (function == "getattr" and latest[0].arg == 3)


@cache
def _entry(module: str, name: str) -> object | None:
    names, path = _names(module), f"{module}.{name}"
    if names.get(name):
        return getattr(import_module(_full_name(names[name])), name)
    if path in table():
        return import_module(path)
    is_open = "*" in names or module not in table()
    return Placeholder(path) if name in names or (is_open and not name.startswith("__")) else None


class Placeholder(ModuleType):
    """Stands for a module, a class or a function. It can be subclassed, and used in isinstance."""

    def __init__(self, path: str) -> None:
        super().__init__(path, "Paddle has this, and dygrad does not implement it.")

    def __getattr__(self, name: str) -> Any:
        if (found := look_up(self.__name__, name)) is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return found

    def __bool__(self) -> bool:
        """Only a module is there, since it may hold names that work."""
        return self.__name__ in table()

    def _refuse(self, *args: object, **keywords: object) -> NoReturn:
        raise UnimplementedError(f"Paddle has {self.__name__}, but dygrad does not implement it.")

    def __call__(self, *args: object, **keywords: object) -> "Placeholder":
        is_definition = args and isinstance(args[0], (FunctionType, type)) and args[0].__name__.isidentifier()
        if len(args) != 1 or keywords or not is_definition:
            self._refuse()
        return self  # As a decorator: what it decorates raises when that is used.

    __iter__ = __enter__ = __exit__ = __int__ = __float__ = _refuse

    @cached_property
    def _class(self) -> type:
        # A plain class, so that no metaclass can conflict with those of a subclass's other bases.
        return type(self.__name__.rpartition(".")[2], (), {"__init__": self._refuse})

    def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[type]:
        return (self._class,)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self._class)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self._class)

    def __or__(self, other: Any) -> Any:
        return self._class | getattr(other, "_class", other)

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"<{self.__name__}, which dygrad does not implement>"
