"""The mean and variance of a batch that is spread over the ranks, with derivatives of every order."""

from typing import Any

import numpy as np

from dygrad._mpi import messages
from dygrad._mpi.host import Array, as_tensor, describe, flat_values, full_precision
from dygrad._mpi.job import world
from dygrad.autograd._engine import PyLayer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import concat

_OP = "SyncBatchNorm"


def _values(x: Tensor) -> Array:
    """Inside jvp, without the tangent, which _SumOverRanks carries. A batch of vmap is refused."""
    return _values(x._device.backend.values_of(x)) if x._device.level else flat_values(x)


class _SumOverRanks(PyLayer):
    """Its gradient is the same sum. `call` numbers the forward pass, so ranks cannot mix up layers."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, call: int, known: Array | None = None) -> Tensor:
        ctx.call = call
        if known is None:
            _, parts = messages.gather_now(world(), _OP, f"backward, for call {call}", _values(x))
            known = np.empty_like(parts[0])
            messages.combine(parts, messages.SUM, known)
        return as_tensor(known, x._shape, x._device.real)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return _SumOverRanks.apply(gradient, ctx.call)

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Any:
        return _SumOverRanks.apply(tangent, ctx.call)


def over_all_ranks(mean: Tensor, variance: Tensor, count: int) -> tuple[Tensor, Tensor] | None:
    """From this rank's statistics of `count` values a channel. None if the whole batch has fewer than two."""
    channel, channels = world(), mean._numel
    own = np.concatenate([_values(mean), _values(variance)])
    details = f"of {describe(mean)}{'' if mean.stop_gradient else ' with a gradient'}"
    counts, parts = messages.gather_now(channel, _OP, details, own, count)
    total = sum(counts)
    if total < 2:
        return None
    with np.errstate(all="ignore"):
        shares = [(n / total, part.astype(np.float64)) for n, part in zip(counts, parts) if n]
        center = sum(share * part[:channels] for share, part in shares)
        spread = sum(share * (part[channels:] + (part[:channels] - center) ** 2) for share, part in shares)
        known = np.concatenate([center, spread]).astype(own.dtype)
    fixed = as_tensor(known[:channels], (channels,), mean._device.real)
    if mean.stop_gradient:
        return fixed, as_tensor(known[channels:], (channels,), mean._device.real)
    with full_precision():
        # The moments about a constant are sums over the ranks. The terms that are zero here have derivatives.
        offset = mean - fixed
        moments = concat(mean, variance + offset * offset, 0) * (count / total)
        moments = _SumOverRanks.apply(moments, channel.started, known)
        offset = moments[:channels] - fixed
        return moments[:channels], moments[channels:] - offset * offset
