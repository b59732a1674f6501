"""Loss scaling, which keeps small float16 gradients from vanishing."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import integer, positive, real
from dygrad._saved import require_state, unwrap_saved
from dygrad.amp._autocast import auto_cast
from dygrad.autograd._engine import accumulator_of, get_gradient, set_gradient
from dygrad.kernels.core.dtype import float16, float32
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.copy import cast
from dygrad.nn._gradients import clipping, l2_norm, map_values, merged, values_of

if TYPE_CHECKING:
    from dygrad.optimizer import Optimizer

__all__ = ["GradScaler"]

_OP = "GradScaler"
# The scale and its inverse stay normal float32 numbers: a scale of zero or infinity could never recover.
_SMALLEST, _LARGEST = 2.0**-126, 2.0**126


def _multiply(param: Tensor, grad: Any, factor: float, op: str) -> Any:
    """Set the gradient to a multiple of `grad`, in float32 if float16 would lose its small values."""
    product = map_values(grad, lambda part: (cast(part, float32) if part.dtype is float16 else part) * factor)
    set_gradient(param, product := merged(product, op))  # A sum of rows can overflow where no row does.
    accumulator_of(param)._first_serial = 0
    return product


def _nodes_of(loss: Tensor) -> set[object]:
    pending = [loss.grad_fn or accumulator_of(loss)]
    found: set[object] = set()
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += node.next_functions
    return found


def _version(grad: Any) -> tuple[int, int]:
    storage = values_of(grad)._storage
    return storage.serial, storage.version


@api
class GradScaler:
    """Multiplies the loss by a scale, and divides the gradients by it before the optimizer's step.

    A step whose gradients hold an infinity or a NaN is skipped. With `use_dynamic_loss_scaling`, the scale is
    multiplied by `decr_ratio` after `decr_every_n_nan_or_inf` such steps in a row, and by `incr_ratio` after
    `incr_every_n_steps` good ones in a row.
    """

    _scale: float
    _applied_scale: float | None = None  # by the latest scale(), and so the one that gradients carry
    _changed_at = 0  # the newest storage serial when that scale was first applied

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 65536.0,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        self._enable = bool(enable)
        self._use_dynamic_loss_scaling = bool(use_dynamic_loss_scaling) and self._enable
        self.set_init_loss_scaling(init_loss_scaling if enable else 1.0)
        self.set_incr_ratio(incr_ratio)
        self.set_decr_ratio(decr_ratio)
        self.set_incr_every_n_steps(incr_every_n_steps)
        self.set_decr_every_n_nan_or_inf(decr_every_n_nan_or_inf)
        self._incr_count = self._decr_count = 0
        self._found_inf = False  # by the latest unscaling
        self._overflowed: dict[Optimizer, bool] = {}  # by the optimizers unscaled since update()
        self._stepped: set[Optimizer] = set()
        # For each optimizer that gets scaled gradients, the versions of those that it unscaled last.
        self._unscaled: weakref.WeakKeyDictionary[Any, set[tuple[int, int]]] = weakref.WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_unscaled", "_changed_at")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _unscaled=weakref.WeakKeyDictionary())

    def scale(self, var: Tensor) -> Tensor:
        """`var` times the scale, in float32 if `var` is of a half type."""
        var = require_tensor(var, f"{_OP}.scale", "var")
        if not self._enable:
            return var
        if not var.stop_gradient:
            self._note_optimizers(var)
        if self._applied_scale is not None and self._applied_scale != self._scale:
            self._rescale(self._scale / self._applied_scale)
            self._changed_at = newest_serial()
        self._applied_scale = self._scale
        with auto_cast(False):
            return (cast(var, float32) if var.dtype.itemsize == 2 else var) * self._scale

    def _note_optimizers(self, loss: Tensor) -> None:
        """Note the optimizers that `loss` reaches, as the scale may change before they first step."""
        from dygrad.optimizer._planner import LIVE  # The inference build has no optimizers.

        unknown = [each for ref in LIVE.valuerefs() if (each := ref()) and each not in self._unscaled]
        reached = _nodes_of(loss) if unknown else set()
        for optimizer in unknown:
            trainable = (param for param in optimizer._parameter_list if not param.stop_gradient)
            if any(param.is_leaf and accumulator_of(param) in reached for param in trainable):
                self._unscaled[optimizer] = set()

    def _gradients(self, params: Iterable[Tensor], op: str) -> list[tuple[Tensor, Any]]:
        """The trainable parameters that have gradients, with them. None may have missed a change of scale."""
        pairs = []
        for param in dict.fromkeys(params):
            if param.stop_gradient or (grad := get_gradient(param)) is None:
                continue
            if 0 < accumulator_of(param)._first_serial <= self._changed_at:
                raise PreconditionNotMetError(
                    f"{op}: the gradient of {param.name} is older than the present scale, and had no "
                    "optimizer when the scale changed. Build the optimizer before backward, or clear the "
                    "gradient with clear_grad()."
                )
            pairs.append((param, grad))
        return pairs

    def _rescale(self, factor: float) -> None:
        """Bring gradients that still wait for their step to the new scale, as more may be added to them."""
        op, done = f"{_OP}.scale", set().union(*self._unscaled.values())
        waiting = [optimizer for optimizer in self._unscaled if optimizer not in self._overflowed]
        for param, grad in self._gradients((p for each in waiting for p in each._parameter_list), op):
            if _version(grad) not in done:
                with clipping(op):
                    _multiply(param, grad, factor, op)

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale now, so that they can be read before `step`.

        The gradient of a float16 parameter is float32 afterwards.
        """
        if not self._enable:
            return
        op = f"{_OP}.unscale_"
        if not hasattr(optimizer, "_parameter_list"):
            raise InvalidTypeError(f"{op}: optimizer must be an Optimizer, but is {optimizer!r}.")
        if optimizer in self._overflowed:
            raise PreconditionNotMetError(
                f"{op}: this optimizer's gradients have been unscaled since the last update()."
            )
        with clipping(op):
            inverse = 1 / (self._applied_scale or self._scale)
            done = set().union(*self._unscaled.values())  # Optimizers may share a parameter.
            unscaled = [
                grad if done and _version(grad) in done else _multiply(param, grad, inverse, op)
                for param, grad in self._gradients(optimizer._parameter_list, op)
            ]
            self._unscaled[optimizer] = set(map(_version, unscaled))
            self._found_inf = bool(unscaled) and not math.isfinite(float(l2_norm(unscaled)))
        self._overflowed[optimizer] = self._found_inf

    def _may_step(self, optimizer: Optimizer, method: str) -> bool:
        if not callable(getattr(optimizer, method, None)):
            raise InvalidTypeError(f"{_OP}.{method}: optimizer must be an Optimizer, but is {optimizer!r}.")
        if not self._enable:
            return True
        if optimizer in self._stepped:
            raise PreconditionNotMetError(
                f"{_OP}.{method}: this optimizer has already stepped. Call update() after each step."
            )
        if optimizer not in self._overflowed:
            self.unscale_(optimizer)
        if not self._use_dynamic_loss_scaling:  # then update() is optional
            return not self._overflowed.pop(optimizer)
        self._stepped.add(optimizer)
        return not self._overflowed[optimizer]

    def step(self, optimizer: Optimizer) -> None:
        """Unscale the gradients, and step the optimizer if they are all finite."""
        if self._may_step(optimizer, "step"):
            optimizer.step()

    def minimize(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """`step` and `update` in one, through `optimizer.minimize(*args, **kwargs)`."""
        result = (
            optimizer.minimize(*args, **kwargs) if self._may_step(optimizer, "minimize") else (None, None)
        )
        self.update()
        return result

    def update(self) -> None:
        """Adjust the scale, once all optimizers have stepped."""
        overflows = list(self._overflowed.values())
        self._overflowed.clear()
        self._stepped.clear()
        if not self._use_dynamic_loss_scaling or not overflows:
            return
        if any(overflows):
            self._incr_count, self._decr_count = 0, self._decr_count + 1
            if self._decr_count >= self._decr_every_n_nan_or_inf:
                self._scale, self._decr_count = max(self._scale * self._decr_ratio, _SMALLEST), 0
        else:
            self._incr_count, self._decr_count = self._incr_count + 1, 0
            if self._incr_count >= self._incr_every_n_steps:
                self._scale, self._incr_count = min(self._scale * self._incr_ratio, _LARGEST), 0

    def is_enable(self) -> bool:
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Also sets the present scale."""
        scale = real(new_init_loss_scaling, _OP, "init_loss_scaling", _SMALLEST, _LARGEST)
        self._init_loss_scaling = self._scale = scale

    def get_incr_ratio(self) -> float:
        return self._incr_ratio

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        self._incr_ratio = real(new_incr_ratio, _OP, "incr_ratio", 1.0)

    def get_decr_ratio(self) -> float:
        return self._decr_ratio

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        self._decr_ratio = real(positive(new_decr_ratio, _OP, "decr_ratio"), _OP, "decr_ratio", 0.0, 1.0)

    def get_incr_every_n_steps(self) -> int:
        return self._incr_every_n_steps

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        self._incr_every_n_steps = integer(new_incr_every_n_steps, _OP, "incr_every_n_steps", 1)

    def get_decr_every_n_nan_or_inf(self) -> int:
        return self._decr_every_n_nan_or_inf

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        self._decr_every_n_nan_or_inf = integer(
            new_decr_every_n_nan_or_inf, _OP, "decr_every_n_nan_or_inf", 1
        )

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings and the counts; empty if the scaler is not enabled."""
        if not self._enable:
            return {}
        state = {key: getattr(self, f"_{key}") for key in (*_SETTINGS, *_COUNTS)}
        return {"scale": np.array([self._scale], np.float32), **state}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore what `state_dict` gave. If any of it does not fit, nothing changes."""
        if not self._enable:
            return
        op = f"{_OP}.load_state_dict"
        require_state(state_dict, op)
        missing = [key for key in ("scale", *_SETTINGS, *_COUNTS) if key not in state_dict]
        if missing:
            raise InvalidArgumentError(
                f"{op}: the state lacks {missing}. A scaler that is not enabled saves nothing."
            )
        scale = state_dict["scale"]
        if not isinstance(scale, (int, float)):
            scale = unwrap_saved(scale, op, "scale")
            scale = scale.item() if scale.size == 1 else scale
        loaded = GradScaler(True, scale, **{key: state_dict[key] for key in _SETTINGS})
        loaded._incr_count, loaded._decr_count = (integer(state_dict[key], op, key, 0) for key in _COUNTS)
        vars(self).update(vars(loaded), _unscaled=self._unscaled)


_SETTINGS = (
    "incr_ratio",
    "decr_ratio",
    "incr_every_n_steps",
    "decr_every_n_nan_or_inf",
    "use_dynamic_loss_scaling",
)
_COUNTS = ("incr_count", "decr_count")
