"""Every kernel that can be launched. A launcher gets its kernels from here, so tests can compile them all."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from dygrad.kernels.core.dtype import DType

C_TYPES = {
    **{"bool": "bool", "uint8": "unsigned char", "int8": "signed char", "int16": "short", "int32": "int"},
    **{"int64": "Int", "float16": "Float16", "bfloat16": "BFloat16", "float32": "float", "float64": "double"},
    **{"complex64": "Complex<float>", "complex128": "Complex<double>"},
}
# Kernels that only move elements serve every dtype of a size.
WORDS = {1: "unsigned char", 2: "short", 4: "int", 8: "Int", 16: "Complex<double>"}

FOLDER = Path(__file__).parent
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


class Kernel:
    """One instance of a template in `file`, within FOLDER. `generate` gives any further definitions."""

    __slots__ = ("file", "generate", "name")

    def __init__(self, file: str, name: str, generate: Callable[[], list[str]] = list) -> None:
        self.file, self.name, self.generate = file, name, generate

    def __repr__(self) -> str:
        return self.name


KERNELS: dict[str, Kernel] = {}


def kernel(file: str, name: str, generate: Callable[[], list[str]] = list) -> Kernel:
    return KERNELS.setdefault(name, Kernel(file, name, generate))


def by_dtype(file: str, name: str, dtypes: Iterable[DType]) -> dict[DType, Kernel]:
    """`name` has {} where the element type goes."""
    return {dtype: kernel(file, name.format(C_TYPES[dtype.name])) for dtype in dtypes}


def by_itemsize(file: str, name: str) -> dict[int, Kernel]:
    return {size: kernel(file, name.format(word)) for size, word in WORDS.items()}


@cache
def with_includes(file: str) -> tuple[str, ...]:
    """The file's text, after those of the headers that it needs."""
    text = (FOLDER / file).read_text("utf-8")
    headers = [part for header in _INCLUDE.findall(text) for part in with_includes(header)]
    return (*headers, f'#line 1 "{file}"\n' + _INCLUDE.sub("", text).replace("#pragma once", ""))


def program(kernels: Iterable[Kernel]) -> str:
    """A text that defines the kernels and includes nothing, so that it alone decides what is compiled."""
    parts = (part for each in kernels for part in (*with_includes(each.file), *each.generate()))
    return "\n".join(dict.fromkeys(parts))
