"""Which files make up which modules, in each variant. Paths are relative to the project's root."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

PACKAGE_DIRS = {"dygrad": "python_api", "dygrad.eager": "eager", "dygrad.kernels": "kernels"}
BUILD_DIR = Path("build")
# Holds the code of every module under kernels/, and the support code that all Cython modules share.
LIBRARY_MODULE = "dygrad.kernels.libdygrad"
# A long table that only scripts run as `paddle` read. Wheels hold it as a gzip file.
COMPRESSED = "dygrad/_paddle/import_only.txt"
FLAG = "DYGRAD_INFERENCE_ONLY"

_TRAINING_PATHS = (
    "eager",
    "python_api/func",
    "python_api/optimizer",
    "python_api/testing",
    "python_api/distributed/_drift.py",
    "python_api/distributed/_reducer.py",
)
# Under kernels/, a file says so itself: in the declarations of its ops, or at the start of its first comment.
_TRAINING_MARK = re.compile(r'\btraining=True\b|\A(/\* |// |""")Training only\.')


def inference_only_requested() -> bool:
    value = os.environ.get(FLAG, "")
    if value.lower() in ("1", "true", "yes", "on"):
        return True
    if value.lower() in ("", "0", "false", "no", "off"):
        return False
    raise SystemExit(f"{FLAG} must be 1 (leave out autograd) or 0 (the full build), but it is {value!r}.")


def is_training_only(path: Path) -> bool:
    if any(path.is_relative_to(folder) for folder in _TRAINING_PATHS):
        return True
    return path.parts[0] == "kernels" and says_training_only(path)


def says_training_only(path: Path) -> bool:
    return path.suffix in (".py", ".c", ".cu") and bool(_TRAINING_MARK.search(path.read_text("utf-8")))


def is_built_per_isa(path: Path) -> bool:
    return path.name.endswith("_simd.c")


def find(pattern: str, inference_only: bool = False) -> list[Path]:
    """The files of a variant, in any of the source folders, whose name matches `pattern`."""
    paths = (path for folder in PACKAGE_DIRS.values() for path in Path(folder).rglob(pattern))
    return sorted(path for path in paths if not (inference_only and is_training_only(path)))


def installed_path(path: Path) -> Path:
    """Where a source file lies in the installed package: eager/rule.py is dygrad/eager/rule.py."""
    package = next(name for name, folder in PACKAGE_DIRS.items() if folder == path.parts[0])
    return Path(*package.split("."), *path.parts[1:])


def module_name(path: Path) -> str:
    installed = installed_path(path)
    return ".".join((*installed.parent.parts, installed.name.partition(".")[0])).removesuffix(".__init__")


def mirror(patterns: tuple[str, ...], target: Path) -> None:
    """Lay the matching files out under `target` as they are installed, for tools that look modules up."""
    wanted = {target / installed_path(path): path for pattern in patterns for path in find(pattern)}
    for stale in list(_files_under(target)):
        if stale not in wanted:
            stale.unlink()
    for copy, original in wanted.items():
        content = original.read_bytes()
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)


def _files_under(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if path.is_file())
