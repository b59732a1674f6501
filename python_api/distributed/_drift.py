"""Notices parameters that are no longer the same on all ranks, from a few values of each."""

from collections.abc import Sequence

import numpy as np

from dygrad._mpi.host import Array, full_precision, view
from dygrad.distributed._nccl import NcclGroup
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.copy import on_device
from dygrad.kernels.ops.view import reshape

VALUES = 8
# Different processors may round the same update differently, and that adds up over a long job.
RELATIVE, RELATIVE_FOR_HALVES, ABSOLUTE = 1e-3, 3e-2, 1e-5


_ADVICE = (
    "After wrapping, every rank must load the same state and take the same steps, at the same learning "
    "rate and not on gradients from no_sync(). If it is meant to differ, set its no_sync to True "
    "before wrapping."
)


def _values(parameter: Tensor) -> Tensor:
    # The odd step keeps the values from all lying in one column.
    step = parameter._numel // (VALUES - 1) | 1
    values: Tensor = reshape(parameter.detach(), (parameter._numel,))[::step][: VALUES - 1]
    return values


def _tolerance(parameter: Tensor) -> float:
    return RELATIVE_FOR_HALVES if parameter.dtype.itemsize == 2 else RELATIVE


def sample(parameters: Sequence[Tensor]) -> Array:
    """A float32 row for each parameter, with its tolerance and a few values, viewed as int64."""
    rows = np.zeros((len(parameters), VALUES), np.float32)
    with np.errstate(all="ignore"):
        for row, parameter in zip(rows, parameters):
            values = view(on_device(_values(parameter), CPU)).real
            row[0] = _tolerance(parameter)
            row[1 : 1 + values.size] = values
    return rows.view(np.int64).ravel()


def require_equal(
    samples: Sequence[Array], names: Sequence[str | None], ranks: Sequence[int], op: str
) -> None:
    """Raises, on all ranks alike, if a parameter that has a name here differs."""
    if all(other.tobytes() == samples[0].tobytes() for other in samples[1:]):
        return
    rows = np.stack(samples).view(np.float32).reshape(len(ranks), -1, VALUES)
    values = rows[..., 1:]
    with np.errstate(all="ignore"):
        tolerances = rows[0, :, 0] * np.abs(values[0]).max(1) + ABSOLUTE
        differs = np.abs(values - values[0]).max(2) > tolerances
    for position, index in np.argwhere(differs):
        if names[index] is not None:
            raise PreconditionNotMetError(
                f"{op}: {names[index]} differs between rank {ranks[0]} and rank {ranks[position]}. {_ADVICE}"
            )


def require_equal_later(parameter: Tensor, name: str, nccl: NcclGroup, op: str) -> None:
    """The same check on the GPUs. A rank that differs from the first raises at its next wait."""
    with full_precision():
        own = on_device(_values(parameter), nccl.device).astype("float32")
        first = nccl.broadcast(own, 0)
        if own._numel:
            differs = abs(own - first) > abs(first).max() * _tolerance(parameter) + ABSOLUTE
            message = f"{op}: {name} differs between the first rank and this one. {_ADVICE}"
            checked(own, differs, message, PreconditionNotMetError)
