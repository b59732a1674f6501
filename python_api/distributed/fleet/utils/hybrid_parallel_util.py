"""Averaging gradients by hand, as scripts do after a backward under no_sync."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dygrad._binding.api import api
from dygrad._mpi import messages
from dygrad.autograd._engine import get_gradient
from dygrad.distributed import _buckets
from dygrad.distributed._groups import resolve
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor, require_tensor

__all__ = ["fused_allreduce_gradients"]


@api
def fused_allreduce_gradients(parameter_list: Iterable[Tensor], hcg: Any = None) -> None:
    """Replace each gradient by the average over the ranks, where a missing one counts as zeros."""
    op = "fused_allreduce_gradients"
    group = resolve(None if hcg is None else hcg.get_data_parallel_group(), op)
    tensors = {id(item): require_tensor(item, op, "each of parameter_list") for item in parameter_list}
    parameters = [tensor for tensor in tensors.values() if not getattr(tensor, "no_sync", False)]
    if group.nranks == 1:
        return
    own = [_buckets.state_of(tensor, get_gradient(tensor) is not None, group) for tensor in parameters]
    _, parts = messages.gather_now(group._channel, op, f"of {len(own)} parameters", np.array(own, np.int64))
    states = _buckets.GradientStates(parts, [tensor.name for tensor in parameters], op)
    with Swapped((set_grad_mode, False)):
        _buckets.average(group, op, parameters, range(len(parameters)), states, 25 << 20)
