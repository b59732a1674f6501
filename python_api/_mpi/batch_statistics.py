"""The mean and variance of a batch that is spread over the ranks, with derivatives of every order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dygrad._mpi import messages
from dygrad._mpi.host import Array, as_tensor, describe, flat_values, full_precision
from dygrad._mpi.job import world
from dygrad.autograd._engine import PyLayer
from dygrad.kernels.core.dtype import float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import cast, concat, full

_OP = "SyncBatchNorm"


def _values(x: Tensor) -> Array:
    """Inside jvp, without the tangent, which _SumOverRanks carries. A batch of vmap is refused."""
    return _values(x._device.backend.values_of(x)) if x._device.level else flat_values(x)


def _gathered(details: str, parts: Sequence[Tensor], count: int) -> tuple[list[int], list[Array] | None]:
    """Each rank's count, and its parts joined. None for those if NCCL can sum them, which does not wait."""
    channel, first = world(), parts[0]
    is_on_gpu = channel.nccl is not None and channel.nccl.can_reduce(first, messages.SUM)

    def own() -> Array:
        return np.concatenate([_values(part) for part in parts])

    blank = np.zeros(len(parts) * first._numel, first.dtype.numpy) if is_on_gpu else own()
    votes, found = messages.gather_now(channel, _OP, details, blank, 2 * count + is_on_gpu)
    counts, on_gpus = [vote // 2 for vote in votes], [vote % 2 for vote in votes]
    if all(on_gpus) and channel.run(_OP, channel.nccl.connect(first._device)):
        return counts, None
    return counts, messages.gather_now(channel, _OP, details, own())[1] if any(on_gpus) else found


def _sum_on_gpus(x: Tensor) -> Tensor:
    total: Tensor = world().nccl.all_reduce(x, messages.SUM)
    return total


class _SumOverRanks(PyLayer):
    """Its gradient is the same sum. `call` numbers the forward pass, so ranks cannot mix up layers."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, call: int, known: Callable[[], Tensor] | None = None) -> Tensor:
        ctx.call = call
        if known is not None:
            return known()
        _, parts = _gathered(f"backward, for call {call}", [x], 0)
        if parts is None:
            return _sum_on_gpus(x)
        total = np.empty_like(parts[0])
        messages.combine(parts, messages.SUM, total)
        return as_tensor(total, x._shape, x._device.real)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return _SumOverRanks.apply(gradient, ctx.call)

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Any:
        return _SumOverRanks.apply(tangent, ctx.call)


def over_all_ranks(mean: Tensor, variance: Tensor, count: int) -> tuple[Tensor, Tensor] | None:
    """From this rank's statistics of `count` values a channel. None if the whole batch has fewer than two."""
    channel, channels = world(), mean._numel
    details = f"of {describe(mean)}{'' if mean.stop_gradient else ' with a gradient'}"
    counts, parts = _gathered(details, [mean, variance], count)
    total = sum(counts)
    if total < 2:
        return None
    if parts is None:
        with full_precision():
            own = [
                cast(x.detach(), float64) if count else full(x._shape, 0, float64, x._device)
                for x in (mean, variance)
            ]
            center = _sum_on_gpus(own[0] * (count / total))
            spread = _sum_on_gpus((own[1] + (own[0] - center) ** 2) * (count / total))
            known = [cast(x, mean.dtype) for x in (center, spread)]
    else:
        with np.errstate(all="ignore"):
            shares = [(n / total, part.astype(np.float64)) for n, part in zip(counts, parts) if n]
            middle = sum(share * part[:channels] for share, part in shares)
            width = sum(share * (part[channels:] + (part[:channels] - middle) ** 2) for share, part in shares)
            values = np.array([middle, width], parts[0].dtype)
        known = [as_tensor(row, (channels,), mean._device.real) for row in values]
    fixed = known[0]
    if mean.stop_gradient:
        return fixed, known[1]
    with full_precision():
        # The moments about a constant are sums over the ranks. The terms that are zero here have derivatives.
        offset = mean - fixed
        moments = concat(mean, variance + offset * offset, 0) * (count / total)
        moments = _SumOverRanks.apply(moments, channel.started, lambda: concat(*known, 0))
        offset = moments[:channels] - fixed
        return moments[:channels], moments[channels:] - offset * offset
