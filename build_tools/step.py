"""One command that makes one file, run only when the command or the content of an input has changed."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path


class BuildError(Exception):
    """A build command failed. The text holds the command and what it printed."""


def make(
    output: Path,
    arguments: Sequence[str | Path],
    inputs: Sequence[Path],
    *,
    tool: Sequence[str],
    tool_version: str,
    cache: str | None = None,
) -> Path:
    """Run `tool` with `arguments` to write `output`, unless it is up to date or lies in the cache."""
    digest = hashlib.sha256(repr((tool_version, [str(argument) for argument in arguments])).encode())
    for path in inputs:
        digest.update(os.fsencode(path) + hashlib.sha256(path.read_bytes()).digest())
    key = digest.hexdigest()

    stamp = output.with_name(output.name + ".key")
    if output.exists() and stamp.exists() and stamp.read_text() == key:
        return output
    output.parent.mkdir(parents=True, exist_ok=True)
    stamp.unlink(missing_ok=True)  # so that an interrupted command leaves nothing that looks finished
    output.unlink(missing_ok=True)

    cached = Path(cache, key + output.suffix) if cache else None
    if cached and cached.exists():
        shutil.copyfile(cached, output)
    else:
        _run([*tool, *map(str, arguments)])
        if cached:
            copy_atomically(output, cached)
    stamp.write_text(key)
    return output


def copy_atomically(source: Path, target: Path) -> None:
    """No reader sees half a file, and a process that has the old one loaded keeps it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, partial = tempfile.mkstemp(dir=target.parent, suffix=".partial")
    os.close(descriptor)
    shutil.copy(source, partial)
    os.replace(partial, target)


def _run(command: list[str]) -> None:
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if result.returncode:
        raise BuildError(f"{shlex.join(command)}\n{result.stdout}")
    sys.stderr.write(result.stdout)
