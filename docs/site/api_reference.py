"""Writes the API reference from the imported package.

Much of dygrad is compiled, or attached at run time, so its source alone would not give the signatures.
"""

import contextlib
import enum
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property, partial
from types import ModuleType
from typing import Any, NamedTuple

import dygrad
from tests.public_api import public_members, public_modules, public_names

MODULES = {module.__name__: module for module in public_modules()}
EXPORTS = {
    path: {
        name: getattr(module, name)
        for name in public_names(module)
        if not isinstance(getattr(module, name), ModuleType)
    }
    for path, module in MODULES.items()
}
MOST_ON_A_PAGE = 100
# These repeat names that are better known elsewhere.
SECOND_HOMES = ("dygrad.base", "dygrad.cuda", "dygrad.functional", "dygrad.hapi", "dygrad.random")


class Entry(NamedTuple):
    """A public object, under the name that the reference gives it."""

    value: Any
    module: str
    name: str
    section: str  # the submodule under whose heading it stands
    aliases: list[str]

    @property
    def path(self) -> str:
        return f"{self.module}.{self.name}"


@cache
def front(path: str) -> str:
    """The module that users import in place of this one: `dygrad.nn` for `dygrad.nn.layer.conv`."""
    parent = path.rpartition(".")[0]
    if parent in ("", "dygrad", "dygrad.vision") and path not in ("dygrad.tensor", "dygrad.framework"):
        return path
    shared = [name for name, value in EXPORTS[path].items() if EXPORTS[front(parent)].get(name) is value]
    return front(parent) if 2 * len(shared) >= len(EXPORTS[path]) else path


def _identity(name: str, value: Any) -> object:
    return id(value) if callable(value) else (name, id(value))


def _entry(value: Any, places: list[tuple[str, str]]) -> Entry:
    defined = getattr(value, "__module__", "")

    def distance(place: tuple[str, str]) -> tuple[object, ...]:
        path, name = place
        is_home = f"{defined}.".startswith(f"{front(path)}.")
        depth = front(path).count(".")
        is_alias = name != getattr(value, "__name__", name)
        is_obscure = path.startswith(SECOND_HOMES) or (front(path), name) not in places
        is_elsewhere = path != defined
        return is_obscure, not is_home, -depth if is_home else depth, is_alias, is_elsewhere, -path.count(".")

    section, name = min(places, key=distance)
    module = front(section) if (front(section), name) in places else section
    aliases = [f"{path}.{each}" for path, each in places if path == front(path)]
    return Entry(value, module, name, section, [each for each in aliases if each != f"{module}.{name}"])


def _entries() -> dict[object, Entry]:
    places = defaultdict(list)
    for path, exports in EXPORTS.items():
        for name, value in exports.items():
            places[_identity(name, value)].append((path, name))
    return {key: _entry(EXPORTS[found[0][0]][found[0][1]], found) for key, found in places.items()}


ENTRIES = _entries()
FRONTS = [path for path in MODULES if front(path) == path]


def _link(entry: Entry, text: str = "") -> str:
    return f"{{py:obj}}`{text or entry.path} <{entry.path}>`"


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def _annotation(annotation: Any, scope: dict[str, Any]) -> Any:
    """A type without module names. Aliases are spelled out, unless they exist only for type checkers."""
    if annotation is inspect.Parameter.empty:
        return annotation
    if isinstance(annotation, str):
        with contextlib.suppress(NameError, TypeError, AttributeError):
            annotation = eval(annotation, dict(scope))
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"ForwardRef\('(.*?)'\)|~(\w+)", r"\1\2", text)
    text = re.sub(r"\b(?:[A-Za-z_]\w*\.)+(?=\w)", "", text).replace("NoneType", "None")
    return _Text(text.replace("DType | str | dtype | type", "DType | str"))


def _default(value: Any) -> Any:
    if value is inspect.Parameter.empty or "<" not in repr(value):
        return value
    return _Text(value if isinstance(value, enum.Enum) else getattr(value, "__name__", "..."))


def signature(value: Any, *, is_method: bool = False) -> str:
    if isinstance(value, enum.EnumMeta):
        return ""
    target = partial(value.__init__, None) if value is dygrad.Tensor else value
    try:
        found = inspect.signature(target)
    except ValueError:
        if isinstance(value, type):  # an exception, which takes any arguments
            return ""
        raise
    function = inspect.unwrap(value.__init__ if isinstance(value, type) else value)
    annotation = partial(_annotation, scope=getattr(function, "__globals__", {}))
    parameters = list(found.parameters.values())
    if is_method and parameters[0].kind is not parameters[0].VAR_POSITIONAL:
        del parameters[0]
    shown = [p.replace(annotation=annotation(p.annotation), default=_default(p.default)) for p in parameters]
    returns = found.empty if isinstance(value, type) else annotation(found.return_annotation)
    return str(found.replace(parameters=shown, return_annotation=returns))


def _section(match: re.Match[str]) -> str:
    title, body = match[1], textwrap.dedent(match[2]).strip("\n")
    if title in ("Args", "Attributes", "Raises", "Shape"):
        body = re.sub(r"^(\S[^:\n]*):", r"- `\1`:", body, flags=re.M)
    return f"\n**{title}**\n\n{body}\n\n"


def markdown(docstring: str | None) -> str:
    """A docstring with Google-style sections and doctest examples, as Markdown."""
    text = re.sub(r"^([A-Z][a-z]+):\n((?: +.*\n|\n)+)", _section, f"{docstring or ''}\n", flags=re.M)
    parts = re.split(r"(^>>>.*\n(?:.+\n)*)", text, flags=re.M)
    for index, part in enumerate(parts):
        # Outside code, these would start emphasis or a tag.
        escaped = re.sub(r"`[^`]*`|^\*\*\w+\*\*$|([*_<])", _escape, part, flags=re.M)
        parts[index] = f"```pycon\n{part}```\n" if index % 2 else escaped
    return "".join(parts).strip()


def _escape(match: re.Match[str]) -> str:
    return f"\\{match[1]}" if match[1] else match[0]


def _directive(kind: str, head: str, *body: str, option: str = "") -> str:
    fence = ":" * (4 if kind == "class" else 3)
    return "\n\n".join(filter(None, [f"{fence}{{py:{kind}}} {head}\n{option}".strip(), *body, fence]))


def _members(cls: type) -> Iterator[str]:
    """What a public base class defines is described there, and what Python defines is not described."""
    bases = [base for base in cls.__mro__[1:] if id(base) in ENTRIES or "dygrad" not in base.__module__]
    for name in public_members(cls):
        value, stored = getattr(cls, name), inspect.getattr_static(cls, name)
        if any(inspect.getattr_static(base, name, ...) is stored for base in bases):
            continue
        if isinstance(value, type) or not callable(value):
            is_property = inspect.isdatadescriptor(stored) or isinstance(stored, cached_property)
            yield _directive("attribute", name, markdown(inspect.getdoc(value) if is_property else ""))
            continue
        is_static = isinstance(stored, staticmethod | classmethod)
        text = markdown(inspect.getdoc(value))
        overridden = [getattr(base, name) for base in bases if hasattr(base, name)]
        if any(value.__doc__ in (None, each.__doc__) for each in overridden):
            if name != "forward":  # its parameters are those of a call of the layer
                continue
            text = ""
        if id(value) in ENTRIES:
            text = f"The method form of {_link(ENTRIES[id(value)])}."
        option = f":{type(stored).__name__}:" if is_static else ""
        yield _directive("method", name + signature(value, is_method=not is_static), text, option=option)


def describe(entry: Entry) -> str:
    value, option = entry.value, f":module: {entry.module}"
    also = ", ".join(f"`{alias}`" for alias in entry.aliases)
    also = also and f"Also named {also}."
    if not callable(value):
        return _directive("data", entry.name, also, option=option)
    head, text = entry.name + signature(value), markdown(inspect.cleandoc(value.__doc__ or ""))
    if not isinstance(value, type):
        return _directive("function", head, text, also, option=option)
    base = next((ENTRIES[id(base)] for base in value.__mro__[1:] if id(base) in ENTRIES), None)
    derives = f"A subclass of {_link(base)}." if base else ""
    return _directive("class", head, text, f"{derives} {also}".strip(), *_members(value), option=option)


def _heading(path: str) -> str:
    return f"# {path}\n\n{markdown(inspect.getdoc(MODULES[path]))}"


def toctree(names: list[str], caption: str = "") -> str:
    options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
    return "\n".join(["```{toctree}", *options, "", *names, "```"])


def _pages_of(module: str) -> Iterator[tuple[str, list[str]]]:
    """A module's page. A large module has a further page for each of its submodules."""
    sections: dict[str, list[Entry]] = {path: [] for path in MODULES if front(path) == module}
    for entry in sorted(ENTRIES.values(), key=lambda entry: entry.name.lower()):
        if entry.section in sections and entry.value is not dygrad.Tensor:
            sections[entry.section].append(entry)
    is_large = sum(map(len, sections.values())) > MOST_ON_A_PAGE
    links = {
        name: _link(ENTRIES[_identity(name, value)], name)
        for name, value in sorted(EXPORTS[module].items(), key=lambda item: item[0].lower())
    }
    rows, body, children = [], [], []
    for path, entries in sections.items():
        if path != module and entries and is_large:
            title = path.rpartition(".")[2]
            children.append(f"{title} <{path}>")
            names = [links.pop(entry.name, _link(entry, entry.name)) for entry in entries]
            rows.append(f"**[{title}]({path}.md):** {', '.join(names)}")
            yield path, [_heading(path), f"**Names:** {', '.join(names)}", *map(describe, entries)]
        else:
            # A submodule's docstring holds what its names have in common.
            body += [markdown(inspect.getdoc(MODULES[path]))] if path != module and len(entries) > 1 else []
            body += map(describe, entries)
    rows.append(f"**{'Other names' if rows else 'Names'}:** {', '.join(links.values())}")
    if submodules := [f"`{path.removeprefix(f'{module}.')}`" for path in sections if path != module]:
        body += ["## Submodules", f"These also hold some of the names: {', '.join(submodules)}."]
    yield module, [_heading(module), *rows, *body, toctree(children) if children else ""]


def pages() -> dict[str, str]:
    """The text of each page, by its name."""
    members = ", ".join(f"{{py:obj}}`~dygrad.Tensor.{name}`" for name in public_members(dygrad.Tensor))
    found = {"Tensor": ["# dygrad.Tensor", f"**Names:** {members}", describe(ENTRIES[id(dygrad.Tensor)])]}
    for module in FRONTS:
        found.update(_pages_of(module))
    return {name: "\n\n".join(parts) + "\n" for name, parts in found.items()}


def contents(folder: str) -> str:
    """A table of the modules, for the page above those of `folder`."""
    described = {"Tensor": dygrad.Tensor} | {path: MODULES[path] for path in FRONTS}
    rows = ["| module | holds |", "| --- | --- |"]
    for name, value in described.items():
        summary = markdown(inspect.getdoc(value)).partition("\n\n")[0].replace("\n", " ")
        rows.append(f"| []({folder}/{name}.md) | {summary} |")
    return "\n".join(["", *rows, "", toctree([f"{folder}/{name}" for name in described]), ""])
