"""Adam with decoupled weight decay."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from dygrad._binding.numbers import real
from dygrad.kernels.core.dtype import DType, bfloat16
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.optimizer._plan import Entry
from dygrad.optimizer._planner import GroupSettings, Setting
from dygrad.optimizer.adam import AdamBase
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Parameters

__all__ = ["AdamW"]


class AdamW(AdamBase):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019). Give `parameters` by keyword.

    Args:
        learning_rate: A number or an `lr.LRScheduler`.
        beta1: The decay rate of the gradient's running mean.
        beta2: The decay rate of the squared gradient's running mean.
        epsilon: Added to the root of the second moment.
        parameters: The tensors to update, or groups of them, as in `Optimizer`.
        weight_decay: Each step also takes `learning_rate * weight_decay * parameter` off.
        use_lowprecision_moment: Whether half-precision parameters keep their moments in bfloat16.
        lr_ratio: A function from a parameter to a factor for its rate.
        apply_decay_param_fun: A function from a parameter's `name` to whether it decays. That name is like
            "linear_0.w_0", and is not the `state_dict` key.
        grad_clip: A clipper such as `nn.ClipGradByGlobalNorm`, applied in each step.
        lazy_mode: Whether a sparse gradient updates only its own rows and their moments.
        multi_precision: Whether half-precision parameters get float32 master weights.
        amsgrad: Whether to divide by the largest second moment so far.
        name: Unused.

    Examples:
        >>> w = dygrad.to_tensor([3.0], stop_gradient=False)
        >>> optimizer = dygrad.optimizer.AdamW(0.1, parameters=[w], weight_decay=1.0)
        >>> (w * w).backward()
        >>> optimizer.step()
        >>> round(w.item(), 4)
        2.6
    """

    _weight_decay = Setting("weight_decay")
    _lr_ratio = Setting("lr_ratio")
    _apply_decay_param_fun = Setting("apply_decay_param_fun")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: float | Tensor = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        for arg, function in (("lr_ratio", lr_ratio), ("apply_decay_param_fun", apply_decay_param_fun)):
            if function is not None and not callable(function):
                raise InvalidTypeError(f"AdamW: {arg} must be a function, but is {function!r}.")
        self._use_lowprecision_moment = use_lowprecision_moment
        super().__init__(
            learning_rate,
            parameters,
            weight_decay,
            grad_clip,
            name,
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            lr_ratio=lr_ratio,
            apply_decay_param_fun=apply_decay_param_fun,
            lazy_mode=lazy_mode,
            multi_precision=multi_precision,
            amsgrad=amsgrad,
        )

    @cached_property
    def _params_name(self) -> set[str]:
        """Subclasses with a weight decay of their own note its parameters here."""
        return set()

    def _moment_dtype(self, param: Tensor) -> DType:
        # Also for float16, in which the square of a gradient under 1e-4 would vanish.
        if self._use_lowprecision_moment and param.dtype.itemsize == 2:
            return bfloat16
        return super()._moment_dtype(param)

    def _configure(self, entry: Entry, settings: GroupSettings) -> None:
        param, watch = entry.param, settings.watch
        entry.rate_scale = self._rate_scale(param, settings)
        entry.l1, entry.l2 = settings.penalties(watch.item(vars(param), "regularizer"))
        entry.lazy = bool(settings.get("lazy_mode"))
        entry.decay = settings.number("weight_decay", 0.0)
        if (decays := settings.get("apply_decay_param_fun")) is not None:
            name = watch.call(_name_of, param)
            entry.decay = entry.decay if watch.call(decays, name) else 0.0
        if (ratio := settings.get("lr_ratio")) is not None:
            entry.rate_scale *= real(watch.call(ratio, param), self._op, "the result of lr_ratio")


def _name_of(param: Tensor) -> str:
    return param.name
