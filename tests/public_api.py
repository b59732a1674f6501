"""The public names and their signatures. `python -m tests.public_api` prints them, to pin a release."""

import importlib
import inspect
import pkgutil
from enum import EnumMeta
from functools import partial
from types import ModuleType

import dygrad

_PRIVATE_PACKAGES = ("dygrad.kernels", "dygrad.eager")


def public_modules(package=dygrad):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}."):
        if "._" not in found.name and found.name not in _PRIVATE_PACKAGES:
            yield from public_modules(importlib.import_module(found.name))


def public_names(module):
    if module is not dygrad:
        return sorted(getattr(module, "__all__", ()))
    return [name for name in dir(dygrad) if name[0] != "_" and f"dygrad.{name}" not in _PRIVATE_PACKAGES]


def public_members(cls):
    return [name for name in dir(cls) if name[0] != "_" and hasattr(cls, name)]


def plain_signature(value):
    """The signature with no annotations, and `...` for a default that is no literal. None if it has none."""
    if isinstance(value, ModuleType | EnumMeta):
        return None
    if value is dygrad.Tensor:  # Python 3.10 stops at its compiled __new__
        value = partial(value.__init__, None)
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    return inspect.Signature([item.replace(annotation=item.empty, default=_default(item)) for item in found])


def _default(parameter):
    is_literal = isinstance(parameter.default, None | bool | int | float | str | tuple | list)
    return parameter.default if is_literal or parameter.default is parameter.empty else ...


def _entry(name, value):
    return f"{name}{plain_signature(value) or ''}".replace(", ", ",")


def _is_own(cls):
    return cls.__module__.startswith("dygrad")


def snapshot():
    """A line for each module and class: its path, then its names. A signature stands at its first name."""
    described, classes = {}, {}

    def line(path, owner, names):
        entries = []
        for name in names:
            value = getattr(owner, name)
            entries.append(name if id(value) in described else _entry(name, value))
            described[id(value)] = value
            if isinstance(value, type) and _is_own(value):
                classes.setdefault(value, f"{path}:{name}")
        return "\t".join([path, *entries])

    modules = list(public_modules())
    for module in modules:
        yield line(module.__name__, module, public_names(module))
    for cls, path in list(classes.items()):
        # What comes from a public base class is listed there, and what comes from Python not at all.
        bases = [base for base in cls.__mro__[1:] if base in classes or not _is_own(base)]
        members = {name: inspect.getattr_static(cls, name) for name in public_members(cls)}
        names = [
            name
            for name, member in members.items()
            if not any(inspect.getattr_static(base, name, ...) is member for base in bases)
        ]
        if names:
            yield line(path, cls, names)


if __name__ == "__main__":
    print(*snapshot(), sep="\n")
