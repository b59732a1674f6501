"""The public functions. They import the rest, and with it the onnx package, when they are called."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad._paths import as_path
from dygrad.jit._file import SUFFIX, write
from dygrad.kernels.core.errors import InvalidArgumentError, UnavailableError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor

_USUAL_OPSET = 17


def _require_onnx(op: str) -> None:
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise UnavailableError(
            f"{op}: it needs the onnx package ({error}). Install that with: pip install onnx"
        ) from None


def _file_name(path: str | os.PathLike[str], suffix: str, op: str) -> str:
    prefix = as_path(path, op).removesuffix(suffix)
    if not os.path.basename(prefix):
        raise InvalidArgumentError(f"{op}: path must end in a file's prefix, but it is {path!r}.")
    return prefix + suffix


@api
def convert(
    model: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    example: Mapping[str, Sequence[int] | np.ndarray | Tensor] | None = None,
) -> str:
    """Write the ONNX file `model` as the program `<path>.dygrad`, and return that name.

    Both options give shapes by the name of an input. `shapes` fixes sizes that the model leaves dynamic, with
    None for one that stays so. `example` holds sizes that the model takes, for when the usual ones fail.
    An array in it also gives values, for an input that is read as sizes.
    """
    _require_onnx("convert")
    from dygrad.onnx._conversion import converted

    target = _file_name(path, SUFFIX, "convert")
    write(converted(as_path(model, "convert"), shapes, example), target)
    return target


@api
def export(
    layer: Callable[..., Any],
    path: str | os.PathLike[str],
    input_spec: Sequence[Any] | None = None,
    opset_version: int | None = None,
    **configs: Any,
) -> None:
    """Trace a layer or a function as `jit.save` does, and write it to `<path>.onnx`.

    A None in `input_spec` becomes a dynamic axis. `opset_version` is 17 unless it is given.
    """
    _require_onnx("onnx.export")
    from dygrad.onnx._export.model import export_model

    target = _file_name(path, ".onnx", "onnx.export")
    opset = (
        _USUAL_OPSET if opset_version is None else integer(opset_version, "onnx.export", "opset_version", 0)
    )
    for option, value in configs.items():
        # A model is always checked, and nothing is pruned.
        is_default = option in ("output_spec", "input_names_after_prune") and value is None
        if not is_default and option != "enable_onnx_checker":
            raise UnimplementedError(f"onnx.export: the option {option} is not supported.")
    export_model(layer, input_spec, opset, target)
