"""Limited-memory BFGS."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from dygrad._binding.numbers import choice, integer, real
from dygrad._saved import check_saved, load_saved, unwrap_saved
from dygrad.kernels.core.dtype import float32, float64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.modes import swap_autocast
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops.math import multiply_add
from dygrad.optimizer._checkpoint import SCHEDULER
from dygrad.optimizer._line_search import Point, strong_wolfe
from dygrad.optimizer._objective import Objective
from dygrad.optimizer._plan import Entry
from dygrad.optimizer._planner import GroupSettings
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Optimizer, Parameters, WeightDecay
from dygrad.tensor.linalg import dot

__all__ = ["LBFGS"]

_LEAST_CURVATURE = 1e-10


def _largest(vector: Tensor) -> float:
    return float(reduction.max(abs(vector), None, False))


class LBFGS(Optimizer):
    """A quasi-Newton method over all parameters at once, for a loss that has no noise.

    Each `step(closure)` runs up to `max_iter` iterations, and stops early after `max_eval` calls of the
    closure, or when the gradient or the change falls under its tolerance. `line_search_fn` is None, for
    steps of `learning_rate`, or "strong_wolfe". The history holds `2 * history_size` flat vectors.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 1.0,
        max_iter: int = 20,
        max_eval: float | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Parameters = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        self.max_iter = integer(max_iter, "LBFGS", "max_iter", 0)
        self.max_eval = self.max_iter * 5 // 4 if max_eval is None else real(max_eval, "LBFGS", "max_eval", 0)
        self.tolerance_grad = real(tolerance_grad, "LBFGS", "tolerance_grad")
        self.tolerance_change = real(tolerance_change, "LBFGS", "tolerance_change")
        self.history_size = integer(history_size, "LBFGS", "history_size", 1)
        if line_search_fn is not None:
            choice(line_search_fn, "LBFGS", "line_search_fn", "strong_wolfe")
        self.line_search_fn = line_search_fn
        # The keys are Paddle's: the last direction `d` and step length `alpha`, the changes of gradient and
        # position `old_yk` and `old_sk`, their inverse products `ro`, and the first guess's scale `H_diag`.
        self.state: dict[str, Any] = {"func_evals": 0, "n_iter": 0}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    @property
    def learning_rate(self) -> float:
        """The learning rate, which can be assigned."""
        return self.get_lr()

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        self.set_lr(value)

    def _configure(self, entry: Entry, settings: GroupSettings) -> None:
        super()._configure(entry, settings)
        if entry.rate_scale != 1:
            raise InvalidArgumentError(
                f"LBFGS: parameters share one step length, but {entry.param.name} has its own learning_rate."
            )

    def _direction(self, gradient: Tensor) -> Tensor:
        """Add the last step to the history, and multiply the negative gradient by the inverse Hessian."""
        state = self.state
        if "d" not in state or state["d"]._shape != gradient._shape:  # or other parameters are now frozen
            state.update(old_yk=[], old_sk=[], ro=[], H_diag=1.0)
            return -gradient
        y, s = gradient - state["prev_flat_grad"], state["d"] * state["alpha"]
        curvature = float(dot(y, s))
        if curvature > _LEAST_CURVATURE:
            for key, item in (("old_yk", y), ("old_sk", s), ("ro", 1 / curvature)):
                state[key] = [*state[key], item][-self.history_size :]
            state["H_diag"] = curvature / float(dot(y, y))
        history = list(zip(state["old_yk"], state["old_sk"], state["ro"], strict=True))
        direction, weights = -gradient, []
        for y, s, inverse in reversed(history):
            weights.append(dot(s, direction) * -inverse)
            direction = multiply_add(y, weights[-1], direction)
        direction = direction * state["H_diag"]
        for y, s, inverse in history:
            direction = multiply_add(s, dot(y, direction) * -inverse - weights.pop(), direction)
        return direction

    def _search(self, objective: Objective, start: Point, direction: Tensor, length: float) -> Point:
        origin = objective.position()

        def evaluate(length: float) -> Point:
            objective.move_to(multiply_add(direction, length, origin))
            loss, gradient = objective.evaluate()
            return Point(length, loss, float(dot(gradient, direction)), gradient)

        best = start
        try:
            best = strong_wolfe(evaluate, start, length, _largest(direction))
        finally:  # an error in the closure must not leave the parameters at a trial point
            objective.move_to(multiply_add(direction, best.length, origin))
        return best

    def _iterate(self, objective: Objective) -> None:
        state = self.state
        loss, gradient = objective.evaluate()
        for left in reversed(range(self.max_iter)):
            if _largest(gradient) <= self.tolerance_grad:
                return
            direction, length = self._direction(gradient), self.get_lr()
            if not state["n_iter"]:
                length /= max(1.0, float(reduction.sum(abs(gradient), None, False)))
            state.update(n_iter=state["n_iter"] + 1, d=direction, alpha=length)
            state.update(prev_flat_grad=gradient, prev_loss=loss)
            slope = float(dot(gradient, direction))
            if not slope <= -self.tolerance_change:
                return
            if self.line_search_fn is not None:
                start = Point(0.0, loss, slope, gradient)
                state["alpha"], loss, _, gradient = self._search(objective, start, direction, length)
            else:
                objective.move_to(multiply_add(direction, length, objective.position()))
                if left:
                    loss, gradient = objective.evaluate()
            if (
                objective.evaluations >= self.max_eval
                or _largest(direction) * abs(state["alpha"]) <= self.tolerance_change
                or abs(loss - state["prev_loss"]) < self.tolerance_change
            ):
                return

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Optimize, and return the first loss.

        `closure()` clears the gradients, runs backward and returns the loss.
        """
        if not callable(closure):
            raise InvalidTypeError(f"LBFGS.step: closure must be a function, but is {closure!r}.")
        objective = Objective(self._make_plan(), closure)
        with Swapped((set_grad_mode, False), (swap_autocast, None)):
            if not any(param._numel for param in objective.plan.params):
                return objective.call_closure()
            try:
                self._iterate(objective)
            finally:
                self.state["func_evals"] += objective.evaluations
        return objective.first_result

    def minimize(self, *args: Any, **kwargs: Any) -> Any:
        raise UnimplementedError("LBFGS.minimize: it must evaluate the loss again. Use step(closure).")

    def state_dict(self) -> dict[str, Any]:
        """The counts `n_iter` and `func_evals`, and the history, all under the key "state"."""
        return {**super().state_dict(), "state": dict(self.state)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace the state with a copy of a saved one. If any of it does not fit, nothing changes."""
        op = "LBFGS.set_state_dict"
        saved = state_dict.get("state") if isinstance(state_dict, Mapping) else None
        if not isinstance(saved, Mapping):
            raise InvalidArgumentError(f"{op}: state_dict must be a dict that holds a dict under 'state'.")
        state: dict[str, Any] = {
            key: integer(saved.get(key, 0), op, key, 0) for key in ("func_evals", "n_iter")
        }
        if saved.get("d") is not None:
            state |= self._read_history(op, saved)
        super().set_state_dict({key: state_dict[key] for key in state_dict.keys() & {SCHEDULER}})
        self.state = state

    load_state_dict = set_dict = set_state_dict

    def _read_history(self, op: str, saved: Mapping[str, Any]) -> dict[str, Any]:
        params = self._make_plan().params
        shape = (sum(param._numel for param in params),)
        dtype = float64 if any(param.dtype is float64 for param in params) else float32

        def vector(value: object, key: str) -> Tensor:
            return load_saved(check_saved(value, shape, dtype, op, key), dtype, params[0]._device, copy=True)

        def number(value: Any, key: str) -> float:
            value = unwrap_saved(value, op, key)
            return real(value.item() if value.size == 1 else value, op, key)

        state: dict[str, Any] = {key: vector(saved.get(key), key) for key in ("d", "prev_flat_grad")}
        state |= {key: number(saved.get(key), key) for key in ("alpha", "H_diag", "prev_loss")}
        for key, read in (("old_yk", vector), ("old_sk", vector), ("ro", number)):
            state[key] = [read(item, key) for item in saved.get(key) or ()]
        if not len(state["old_yk"]) == len(state["old_sk"]) == len(state["ro"]):
            raise InvalidArgumentError(f"{op}: old_yk, old_sk and ro differ in length. Nothing was loaded.")
        return state
