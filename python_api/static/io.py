"""Reading the files of Paddle's static graphs."""

from __future__ import annotations

import os
from typing import Any

from dygrad._binding.api import api
from dygrad._paths import as_path
from dygrad.framework.io import load
from dygrad.kernels.core.errors import UnimplementedError

__all__ = ["load_program_state"]


@api
def load_program_state(model_path: str | os.PathLike[str], var_list: object = None) -> dict[str, Any]:
    """The arrays in `<model_path>.pdparams`, and in `<model_path>.pdopt` if there is one, by name."""
    path = as_path(model_path, "load_program_state")
    stem, suffix = os.path.splitext(path)
    prefix = stem if suffix in (".pdparams", ".pdopt", ".pdmodel") else path
    if not os.path.exists(prefix + ".pdparams") and (var_list is not None or os.path.isdir(path)):
        raise UnimplementedError(
            f"load_program_state: there is no {prefix}.pdparams, and older formats are not read."
        )
    state: dict[str, Any] = load(prefix + ".pdparams", return_numpy=True)
    if os.path.exists(prefix + ".pdopt"):
        state.update(load(prefix + ".pdopt", return_numpy=True))
    return state
