"""Adam, and what its variants share with it."""

from __future__ import annotations

import math
import sys
from typing import Any

from dygrad._saved import load_saved
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import float32, float64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.optimizer import adam
from dygrad.optimizer._checkpoint import Record
from dygrad.optimizer._plan import Batch, Entry, ParameterState
from dygrad.optimizer._planner import GroupSettings, Setting
from dygrad.optimizer._watch import next_steps
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Optimizer, Parameters, WeightDecay

__all__ = ["Adam"]

_MOMENTS = ("moment1", "moment2", "moment2_max")
_POWERS = ("beta1_pow_acc", "beta2_pow_acc")  # a checkpoint's form of the step count: beta ** (steps + 1)


class AdamBase(Optimizer):
    _kernel = adam
    _beta1 = Setting("beta1")
    _beta2 = Setting("beta2")
    _epsilon = Setting("epsilon")
    _lazy_mode = Setting("lazy_mode")
    _amsgrad = Setting("amsgrad")
    _saved_slots: tuple[str, ...] = _MOMENTS + _POWERS
    _moment1_acc_str, _moment2_acc_str, _moment2_acc_max_str = _MOMENTS
    _beta1_pow_acc_str, _beta2_pow_acc_str = _POWERS

    def _create_accumulators(self, block: Any, parameters: Any) -> None:
        super()._create_accumulators(block, parameters)
        for param in self._update_param_group(parameters) if self._is_hooked else ():
            if param.name not in self._already_create_accumulator:
                has_master = self._multi_precision and param.dtype.itemsize == 2
                self._add_moments_pows(self._create_master_weight(param) if has_master else param)
                self._already_create_accumulator.add(param.name)

    def _add_moments_pows(self, p: Tensor) -> None:
        """A subclass adds accumulators here, in place of the moments, which are made when first used."""

    def _slots(self, settings: GroupSettings) -> tuple[str, ...]:
        return _MOMENTS if settings.get("amsgrad") else _MOMENTS[:2]

    def _options(self, settings: GroupSettings) -> tuple[Any, ...]:
        betas = settings.number("beta1"), settings.number("beta2")
        if not all(0 <= beta < 1 for beta in betas):
            raise InvalidArgumentError(f"{self._op}: beta1 and beta2 must lie in [0, 1), but are {betas}.")
        return *betas, settings.number("epsilon", 0.0)

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        moments = batch.moments
        beta1, beta2, epsilon = batch.options[:3]
        adam(
            batch.params,
            grads,
            batch.masters,
            rate,
            batch.rate_scales,
            batch.l1,
            batch.l2,
            moments["moment1"],
            moments["moment2"],
            moments.get("moment2_max", ()),
            next_steps(batch.steps),
            batch.decays,
            beta1,
            beta2,
            epsilon,
        )

    def _powers(self, entry: Entry) -> list[tuple[float, str]]:
        return [(beta, slot) for beta, slot in zip(entry.options, _POWERS) if slot in self._saved_slots]

    def _export(self, entry: Entry, state: ParameterState) -> dict[str, Tensor]:
        dtype = float64 if entry.param.dtype is float64 else float32
        powers = {
            slot: full((1,), beta ** (state.steps.value + 1), dtype, entry.param._device)
            for beta, slot in self._powers(entry)
        }
        return state.moments | powers

    def _import(self, entry: Entry, record: Record, state: ParameterState) -> None:
        beta, slot = max(self._powers(entry))  # the last one to underflow
        state.steps.value = max(self._exponent(entry, record, slot, beta, 1) - 1, 0)

    def _exponent(self, entry: Entry, record: Record, slot: str, base: float, count: int) -> int:
        """That of the power of `base` which a slot holds, `count` times over."""
        power = load_saved(record[slot], float64, CPU) if slot in record else None
        if power is None or power._numel != count or not 0 <= (first := power.numpy().max(initial=0)) <= 1:
            raise InvalidArgumentError(
                f"{self._op}.set_state_dict: {slot} of {entry.param.name} must be one number in [0, 1]. "
                "Nothing was loaded."
            )
        # With a base of zero the count has no effect. Nor has its exact value once the power is zero.
        return round(math.log(max(first, sys.float_info.min)) / math.log(base)) if base > 0 else 0


class Adam(AdamBase):
    """Adam (Kingma and Ba, 2015). Give `parameters` by keyword, since the rate comes first.

    Args:
        learning_rate: A number or an `lr.LRScheduler`.
        beta1: The decay rate of the gradient's running mean.
        beta2: The decay rate of the squared gradient's running mean.
        epsilon: Added to the root of the second moment.
        parameters: The tensors to update, or groups of them, as in `Optimizer`.
        weight_decay: An L2 coefficient or a regularizer, whose term is added to the gradient.
        grad_clip: A clipper such as `nn.ClipGradByGlobalNorm`, applied in each step.
        lazy_mode: Whether a sparse gradient updates only its own rows and their moments.
        multi_precision: Whether half-precision parameters get float32 master weights.
        use_multi_tensor: Has no effect, as the step is always fused.
        amsgrad: Whether to divide by the largest second moment so far.
        name: Unused.

    Examples:
        >>> w = dygrad.to_tensor([3.0], stop_gradient=False)
        >>> optimizer = dygrad.optimizer.Adam(0.1, parameters=[w])
        >>> (w * w).backward()
        >>> optimizer.step()
        >>> round(w.item(), 4)  # The first step moves by the rate.
        2.9
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            parameters,
            weight_decay,
            grad_clip,
            name,
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            lazy_mode=lazy_mode,
            multi_precision=multi_precision,
            amsgrad=amsgrad,
        )

    def _configure(self, entry: Entry, settings: GroupSettings) -> None:
        super()._configure(entry, settings)
        entry.lazy = bool(settings.get("lazy_mode"))
