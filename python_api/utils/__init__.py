"""Utilities."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from dygrad._binding import lazy as _lazy
from dygrad._binding.api import api
from dygrad.utils import unique_name
from dygrad.utils._releases import deprecated, require_version, run_check
from dygrad.utils._structure import flatten, map_structure, pack_sequence_as

if _TYPE_CHECKING:
    from dygrad.utils import dlpack as dlpack, download as download

__all__ = [
    "deprecated", "flatten", "map_structure", "pack_sequence_as", "require_version", "run_check",
    "try_import", "unique_name",
]  # fmt: skip


@api
def try_import(module_name: str, err_msg: str | None = None) -> _ModuleType:
    """Import an optional package, or raise an ImportError that says to install it."""
    try:
        return _import_module(module_name)
    except ImportError as error:
        advice = f"try_import: cannot import {module_name} ({error}). Install the package that provides it."
        raise ImportError(err_msg or advice, name=module_name) from error


_lazy.finish_module(__name__)
