"""Gradient clipping, for an optimizer's `grad_clip`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.numbers import real
from dygrad.kernels.core.errors import InvalidTypeError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn._gradients import Gradient, all_merged, clamped, clipping, l2_norm, scaled, shrink_factor

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]

_Pairs = list[tuple[Tensor, Any]]


@api
class ClipGradBase:
    """Maps (parameter, gradient) pairs to clipped ones, and leaves the given gradients as they are.

    A parameter with `need_clip=False` is passed through, and does not count towards a norm.
    """

    def __call__(self, params_grads: Iterable[tuple[Tensor, Any]]) -> _Pairs:
        pairs = list(params_grads)
        if not all(isinstance(pair, (tuple, list)) for pair in pairs):
            raise InvalidTypeError(
                f"{type(self).__name__}: params_grads must hold (parameter, gradient) pairs."
            )
        with clipping(type(self).__name__):
            return self._dygraph_clip(pairs)

    def _dygraph_clip(self, params_grads: _Pairs) -> _Pairs:
        pairs = [(param, grad) for param, grad in params_grads if grad is not None]
        chosen = [i for i, (param, _) in enumerate(pairs) if getattr(param, "need_clip", True)]
        if chosen:
            clipped = self._clip(all_merged([pairs[i][1] for i in chosen], type(self).__name__))
            for i, grad in zip(chosen, clipped, strict=True):
                pairs[i] = (pairs[i][0], grad.clone() if grad is pairs[i][1] else grad)
        return pairs

    def _clip_at(self, grads: list[Any], positions: list[int]) -> None:
        """Replace some items of a list, for a caller that will only read them."""
        op = type(self).__name__
        with clipping(op):
            for i, grad in zip(positions, self._clip(all_merged([grads[i] for i in positions], op))):
                grads[i] = grad

    def _clip(self, grads: list[Gradient]) -> list[Gradient]:
        """A gradient that needs no clipping may be returned itself."""
        raise UnimplementedError(f"{type(self).__name__} does not define _dygraph_clip().")


class ClipGradByValue(ClipGradBase):
    """Holds each element within [min, max]. `min` is `-max` by default."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.min = (
            -real(max, "ClipGradByValue", "max", 0.0) if min is None else real(min, "ClipGradByValue", "min")
        )
        self.max = real(max, "ClipGradByValue", "max", self.min)

    def _clip(self, grads: list[Gradient]) -> list[Gradient]:
        return [clamped(grad, self.min, self.max) for grad in grads]

    def __repr__(self) -> str:
        return f"ClipGradByValue(max={self.max}, min={self.min})"


class ClipGradByNorm(ClipGradBase):
    """Scales down each gradient whose own 2-norm exceeds `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = real(clip_norm, "ClipGradByNorm", "clip_norm", 0.0)

    def _clip(self, grads: list[Gradient]) -> list[Gradient]:
        return [scaled(grad, shrink_factor(l2_norm([grad]), self.clip_norm)) for grad in grads]

    def __repr__(self) -> str:
        return f"ClipGradByNorm(clip_norm={self.clip_norm})"


class ClipGradByGlobalNorm(ClipGradBase):
    """Scales all gradients by one factor, so that their joint 2-norm is at most `clip_norm`.

    Give it to an optimizer as `grad_clip`. It acts inside `step`, on each parameter group by itself.

    Args:
        clip_norm: The largest norm.
        group_name: Has no effect.
        auto_skip_clip: Has no effect.

    Examples:
        >>> w = dygrad.zeros([1], requires_grad=True)
        >>> (8 * w).backward()
        >>> dygrad.optimizer.SGD(1.0, [w], grad_clip=nn.ClipGradByGlobalNorm(2.0)).step()
        >>> w.tolist()
        [-2.0]
    """

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        self.clip_norm = real(clip_norm, "ClipGradByGlobalNorm", "clip_norm", 0.0)
        self.group_name = group_name
        self.auto_skip_clip = auto_skip_clip

    def _clip(self, grads: list[Gradient]) -> list[Gradient]:
        factor = shrink_factor(l2_norm(grads), self.clip_norm)
        return [scaled(grad, factor) for grad in grads]

    def __repr__(self) -> str:
        return f"ClipGradByGlobalNorm(clip_norm={self.clip_norm})"
