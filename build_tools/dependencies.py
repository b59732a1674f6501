"""The project's files that a source reads, found from its text so that they can key a cache.

Conditions are not evaluated: an extra dependency costs a rebuild, a missing one a wrong binary.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from build_tools import sources

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"]+)"|(\w+))', re.MULTILINE)
_CYTHON_INCLUDE = re.compile(r"""^[ \t]*include[ \t]+["']([^"']+)["']""", re.MULTILINE)
_CIMPORT = re.compile(r"(?:\bfrom[ \t]+([\w.]+)[ \t]+)?\bcimport\b[ \t]*(\([^)]*\)|(?:\\\n|.)*)")


def of_c(source: Path, include_dirs: Sequence[Path]) -> list[Path]:
    def included(path: Path) -> Iterator[Path]:
        for name, macro in _INCLUDE.findall(path.read_text("utf-8")):
            for folder in (path.parent, *include_dirs):
                yield from folder.glob("*.h") if macro else [folder / name]

    return _closure([source], included)


def of_cython(source: Path) -> list[Path]:
    declarations = {sources.module_name(path): path for path in sources.find("*.pxd")}

    def cimported(path: Path) -> Iterator[Path]:
        text = path.read_text("utf-8")
        yield from (path.parent / name for name in _CYTHON_INCLUDE.findall(text))
        for origin, names in _CIMPORT.findall(text):
            if origin.startswith("."):
                raise SystemExit(f"{path}: use an absolute cimport instead of 'from {origin} cimport'.")
            modules = [f"{origin}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", names)]
            yield from (declarations[module] for module in (origin, *modules) if module in declarations)

    return _closure([source, source.with_suffix(".pxd")], cimported)


def _closure(roots: list[Path], neighbours: Callable[[Path], Iterator[Path]]) -> list[Path]:
    found: set[Path] = set()
    pending = list(roots)
    while pending:
        path = Path(os.path.normpath(pending.pop()))
        if path not in found and path.is_file():
            found.add(path)
            pending.extend(neighbours(path))
    return sorted(found)
