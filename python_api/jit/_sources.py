"""Which files a name stands for: a program of dygrad's, or one of Paddle's with its weights.

Note: Paddle's names. Deployment scripts look for `<prefix>.json` and `<prefix>.pdiparams`, and people copy
just those. So `jit.save` also writes them: the second is the whole program again, and the first says so.
"""

from __future__ import annotations

import errno
import json
import os
from contextlib import suppress
from typing import NamedTuple

from dygrad.jit import _file
from dygrad.jit._file import SUFFIX
from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.graph.program import Program

PROGRAM_SUFFIXES = (SUFFIX, ".json", ".pdmodel")
_WEIGHTS = ".pdiparams"
_NOTICE = json.dumps({"format": _file.FORMAT, "note": f"The program is in the {_WEIGHTS} file."}).encode()


class Source(NamedTuple):
    program: str
    weights: str = ""  # only for a program of Paddle's


def _start(path: str) -> bytes:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(200)
    return b""


def _is_ours(path: str) -> bool:
    """A safetensors file has its JSON after 8 bytes. Paddle's weights start with 16 zeros."""
    return _start(path)[8:9] == b"{"


def prefix_of(path: str) -> str:
    prefix, suffix = os.path.splitext(path)
    return prefix if suffix in (*PROGRAM_SUFFIXES, _WEIGHTS) and not os.path.exists(path + SUFFIX) else path


def source_of(path: str, weights: str = "") -> Source:
    """A file that exists stands for itself. Any other name stands for the first program with its prefix."""
    prefix = prefix_of(path)
    names = [path] if prefix != path and not path.endswith(_WEIGHTS) else []
    names += [prefix + suffix for suffix in PROGRAM_SUFFIXES] + [path] * (prefix == path)
    program = path if path.endswith(SUFFIX) else next(filter(os.path.isfile, names), prefix + SUFFIX)
    if program.endswith(SUFFIX) or (program == prefix and not weights):
        return Source(program)
    weights = weights or prefix + _WEIGHTS
    if _is_ours(weights):
        return Source(weights)
    # dygrad 0.2 wrote neither of Paddle's names, so a .json beside its file may be anything.
    start = _start(program)
    is_paddles = not program.endswith(".json") or b"base_code" in start
    if start == _NOTICE or (not is_paddles and os.path.exists(prefix + SUFFIX)):
        return Source(prefix + SUFFIX)
    return Source(program, weights)


def read(source: Source, op: str, device: Device = CPU) -> Program:
    if source.weights:
        from dygrad._paddle_programs import model

        return model.read(*source, op, device)
    if not os.path.isfile(source.program):
        raise FileNotFoundError(errno.ENOENT, f"{op}: there is no saved program", source.program)
    return _file.read(source.program, op, device)


def write(program: Program, prefix: str) -> None:
    """A `<prefix>.json` that holds anything but a program is someone's settings, and is left alone."""
    from dygrad._atomic import duplicate, replacing

    _file.write(program, prefix + SUFFIX)
    if not os.path.isfile(prefix + SUFFIX):
        return
    duplicate(prefix + SUFFIX, prefix + _WEIGHTS)
    if not os.path.lexists(prefix + ".json") or b"base_code" in _start(prefix + ".json"):
        with replacing(prefix + ".json") as file:
            file.write(_NOTICE)
