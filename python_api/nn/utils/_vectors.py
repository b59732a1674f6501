"""All of a model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import overwrite
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.split import split
from dygrad.kernels.ops.view import reshape


def _listed(parameters: Iterable[Tensor], op: str) -> list[Tensor]:
    params = [require_tensor(param, op, "each parameter") for param in parameters]
    if not params:
        raise InvalidArgumentError(f"{op}: parameters is empty.")
    return params


@api
def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """The parameters' elements, copied end to end."""
    return concat(*[reshape(p, (p._numel,)) for p in _listed(parameters, "parameters_to_vector")], 0)


@api
def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor], name: str | None = None) -> None:
    """Copy consecutive parts of `vec` into the parameters, with no history."""
    op = "vector_to_parameters"
    params = _listed(parameters, op)
    sizes = tuple(param._numel for param in params)
    if require_tensor(vec, op, "vec")._shape != (sum(sizes),):
        raise InvalidArgumentError(f"{op}: vec must be [{sum(sizes)}], but is {vec.shape}.")
    for param, part in zip(params, split(vec.detach(), sizes, 0), strict=True):
        overwrite(param, reshape(part, param._shape))
