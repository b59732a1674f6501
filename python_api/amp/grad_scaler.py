"""Loss scaling, which keeps small float16 gradients from vanishing."""

from __future__ import annotations

import functools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import integer, positive, real
from dygrad._saved import require_state, unwrap_saved
from dygrad.amp._autocast import auto_cast
from dygrad.autograd._engine import accumulator_of, get_gradient, is_cleared, set_gradient
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import DType, bool_, float16, float32, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.copy import cast, full, on_device
from dygrad.kernels.ops.logic import choose
from dygrad.nn._gradients import clipping, l2_norm, map_values, merged, scaled, values_of

if TYPE_CHECKING:
    from dygrad.optimizer import Optimizer

__all__ = ["GradScaler"]

_OP = "GradScaler"
# The scale and its inverse stay normal float32 numbers: a scale of zero or infinity could never recover.
_SMALLEST, _LARGEST = 2.0**-126, 2.0**126
_STATE = ("_scale", "_applied_scale", "_incr_count", "_decr_count", "_changed_at", "_found_inf")


def _tensor(value: Any, dtype: DType, device: Device) -> Tensor:
    return on_device(value, device) if isinstance(value, Tensor) else full((), value, dtype, device)


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor) else value


def _multiplier(factor: Any) -> Callable[[Tensor], Tensor]:
    """In float32 if float16 would lose small values."""
    narrow = functools.cache(lambda: cast(factor, float32))

    def multiply(part: Tensor) -> Any:
        part = cast(part, float32) if part.dtype is float16 else part
        if not isinstance(factor, Tensor):
            return part * factor
        return scaled(part, factor if part.dtype is float64 else narrow())

    return multiply


def _multiply(param: Tensor, grad: Any, multiply: Callable[[Tensor], Tensor], op: str) -> Any:
    product = map_values(grad, multiply)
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
    """Scales the loss up and the gradients back down, so that small float16 gradients do not vanish.

    A step whose gradients hold an infinity or a NaN is skipped. On a GPU, the device decides that and the
    next scale, so the host does not wait.

    Args:
        enable: False turns scaling and skipping off.
        init_loss_scaling: The first scale.
        incr_ratio: The factor by which the scale grows.
        decr_ratio: The factor by which it shrinks.
        incr_every_n_steps: It grows after this many good steps in a row.
        decr_every_n_nan_or_inf: It shrinks after this many skipped steps in a row.
        use_dynamic_loss_scaling: False keeps the scale fixed.

    Examples:
        >>> w = dygrad.ones([1], requires_grad=True)
        >>> optimizer, scaler = dygrad.optimizer.SGD(0.25, [w]), dygrad.amp.GradScaler()
        >>> scaler.scale(w.sum()).backward()
        >>> scaler.step(optimizer)
        >>> scaler.update()
        >>> w.tolist()
        [0.75]
    """

    # The values that _STATE names are numbers, or 0-d tensors once a GPU has decided them.
    _scale: Any
    _applied_scale: Any = None  # by the latest scale(), and so the one that gradients carry
    _changed_at: Any = 0  # the newest storage serial when that scale was first applied
    _changed_by = 0  # a serial that is at least as new, which the host always knows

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
        self._incr_count: Any = 0
        self._decr_count: Any = 0
        self._found_inf: Any = False  # by the latest unscaling
        self._overflowed: dict[Optimizer, Any] = {}  # by the optimizers unscaled since update()
        self._stepped: set[Optimizer] = set()
        # For each optimizer that gets scaled gradients, the versions of those that it unscaled last.
        self._unscaled: weakref.WeakKeyDictionary[Any, set[tuple[int, int]]] = weakref.WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        left_out = ("_unscaled", "_changed_at", "_changed_by")
        return {key: value for key, value in vars(self).items() if key not in left_out}

    def _settle(self) -> None:
        """Bring the state to the host."""
        vars(self).update({key: _number(getattr(self, key)) for key in _STATE})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _unscaled=weakref.WeakKeyDictionary())

    def scale(self, var: Tensor) -> Tensor:
        """`var` times the scale, in float32 if `var` is of a half type."""
        var = require_tensor(var, f"{_OP}.scale", "var")
        if not self._enable:
            return var
        if not var.stop_gradient:
            self._note_optimizers(var)
        with auto_cast(False):
            self._follow_scale()
            var, scale = cast(var, float32) if var.dtype.itemsize == 2 else var, self._scale
            if isinstance(scale, Tensor):
                scale = cast(
                    on_device(scale, var._device.real), float64 if var.dtype.itemsize > 4 else float32
                )
            return var * scale

    def _follow_scale(self) -> None:
        old, new = self._applied_scale, self._scale
        if old is not None and old is not new:
            if device := next((each._device for each in (new, old) if isinstance(each, Tensor)), None):
                old, new = _tensor(old, float64, device), _tensor(new, float64, device)
                self._changed_at = _tensor(self._changed_at, int64, device)
            if device or old != new:
                self._rescale(new / old)
                self._changed_by = newest_serial()
                self._changed_at = choose(old != new, self._changed_by, self._changed_at)
        self._applied_scale = self._scale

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
            first = accumulator_of(param)._first_serial
            if 0 < first <= self._changed_by and first <= _number(self._changed_at):
                raise PreconditionNotMetError(
                    f"{op}: the gradient of {param.name} is older than the present scale, and had no "
                    "optimizer when the scale changed. Build the optimizer before backward, or clear the "
                    "gradient with clear_grad()."
                )
            pairs.append((param, grad))
        return pairs

    def _rescale(self, factor: Any) -> None:
        """Bring gradients that still wait for their step to the new scale, as more may be added to them."""
        op, done = f"{_OP}.scale", set().union(*self._unscaled.values())
        waiting = [optimizer for optimizer in self._unscaled if optimizer not in self._overflowed]
        params = (param for each in waiting for param in each._parameter_list if not is_cleared(param))
        multiply = _multiplier(factor)
        for param, grad in self._gradients(params, op):
            if _version(grad) not in done:
                with clipping(op):
                    _multiply(param, grad, multiply, op)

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
            inverse = _multiplier(1 / (self._scale if self._applied_scale is None else self._applied_scale))
            done = set().union(*self._unscaled.values())  # Optimizers may share a parameter.
            unscaled = [
                grad if done and _version(grad) in done else _multiply(param, grad, inverse, op)
                for param, grad in self._gradients(optimizer._parameter_list, op)
            ]
            self._unscaled[optimizer] = set(map(_version, unscaled))
            norm: Any = l2_norm(unscaled) if unscaled else 0.0
            is_on_gpu = isinstance(norm, Tensor) and norm._device.kind == "gpu"
            self._found_inf = ~(norm < math.inf) if is_on_gpu else not math.isfinite(float(norm))
        self._overflowed[optimizer] = self._found_inf

    def _step(self, optimizer: Optimizer, method: str, *args: Any, **kwargs: Any) -> Any:
        if not callable(getattr(optimizer, method, None)):
            raise InvalidTypeError(f"{_OP}.{method}: optimizer must be an Optimizer, but is {optimizer!r}.")
        step = functools.partial(getattr(optimizer, method), *args, **kwargs)
        if not self._enable:
            return step()
        if optimizer in self._stepped:
            raise PreconditionNotMetError(
                f"{_OP}.{method}: this optimizer has already stepped. Call update() after each step."
            )
        if optimizer not in self._overflowed:
            self.unscale_(optimizer)
        overflowed = self._overflowed[optimizer]
        if self._use_dynamic_loss_scaling:
            self._stepped.add(optimizer)
        else:  # update() is optional
            del self._overflowed[optimizer]
        # By its type, since a wrapper may forward attributes and do more in its own step.
        is_offered = isinstance(overflowed, Tensor) and hasattr(type(optimizer), "_can_skip_on")
        if is_offered and optimizer._can_skip_on(overflowed._device, method):
            return optimizer._skipping_if(overflowed, step)
        return (None, None) if overflowed else step()

    def step(self, optimizer: Optimizer) -> None:
        """Unscale the gradients, and step the optimizer if they are all finite."""
        self._step(optimizer, "step")

    def minimize(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """`step` and `update` in one, through `optimizer.minimize(*args, **kwargs)`."""
        result = self._step(optimizer, "minimize", *args, **kwargs)
        self.update()
        return result

    def update(self) -> None:
        """Adjust the scale, once all optimizers have stepped."""
        overflows = list(self._overflowed.values())
        self._overflowed.clear()
        self._stepped.clear()
        if not self._use_dynamic_loss_scaling or not overflows:
            return
        scale, good, bad = state = self._scale, self._incr_count, self._decr_count
        with clipping(f"{_OP}.update"):
            if device := next((x._device for x in (*overflows, *state) if isinstance(x, Tensor)), None):
                overflows = [_tensor(each, bool_, device) for each in overflows]
                scale, good, bad = map(_tensor, state, (float64, int64, int64), [device] * 3)
            overflowed = functools.reduce(operator.or_, overflows)
            good, bad = choose(overflowed, 0, good + 1), choose(overflowed, bad + 1, 0)
            grows, shrinks = good >= self._incr_every_n_steps, bad >= self._decr_every_n_nan_or_inf
            scale = choose(grows, scale * self._incr_ratio, choose(shrinks, scale * self._decr_ratio, scale))
            self._scale = scale.clip(_SMALLEST, _LARGEST) if device else min(max(scale, _SMALLEST), _LARGEST)
            self._incr_count, self._decr_count = choose(grows, 0, good), choose(shrinks, 0, bad)

    def is_enable(self) -> bool:
        """Whether the scaler is enabled."""
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        """Whether the scale adapts to overflows."""
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        """The scale that it started from."""
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Set the initial scale, and the present one."""
        scale = real(new_init_loss_scaling, _OP, "init_loss_scaling", _SMALLEST, _LARGEST)
        self._init_loss_scaling = self._scale = scale

    def get_incr_ratio(self) -> float:
        """The factor by which the scale grows."""
        return self._incr_ratio

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        """Set the factor by which the scale grows."""
        self._incr_ratio = real(new_incr_ratio, _OP, "incr_ratio", 1.0)

    def get_decr_ratio(self) -> float:
        """The factor by which the scale shrinks."""
        return self._decr_ratio

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        """Set the factor by which the scale shrinks."""
        self._decr_ratio = real(positive(new_decr_ratio, _OP, "decr_ratio"), _OP, "decr_ratio", 0.0, 1.0)

    def get_incr_every_n_steps(self) -> int:
        """The number of good steps in a row after which the scale grows."""
        return self._incr_every_n_steps

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        """Set the number of good steps in a row after which the scale grows."""
        self._incr_every_n_steps = integer(new_incr_every_n_steps, _OP, "incr_every_n_steps", 1)

    def get_decr_every_n_nan_or_inf(self) -> int:
        """The number of skipped steps in a row after which the scale shrinks."""
        return self._decr_every_n_nan_or_inf

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        """Set the number of skipped steps in a row after which the scale shrinks."""
        self._decr_every_n_nan_or_inf = integer(
            new_decr_every_n_nan_or_inf, _OP, "decr_every_n_nan_or_inf", 1
        )

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings and the counts; empty if the scaler is not enabled."""
        if not self._enable:
            return {}
        self._settle()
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
