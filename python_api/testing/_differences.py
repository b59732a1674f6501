"""Comparing both modes with central differences, and tracing a mismatch to one Jacobian entry."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import dygrad
from dygrad import Tensor
from dygrad.kernels.core.place import Place
from dygrad.testing._batching import BATCH_SIZE, compare_with_a_loop
from dygrad.testing._calls import Array, GradcheckError, as_float64, backward, index_of, repeatable_recording

_DIRECTIONS = 2


@dataclass(frozen=True)
class Variable:
    """An input to differentiate by, with its float64 values."""

    name: str
    values: Array
    place: Place

    def leaf(self, values: Array | None = None) -> Tensor:
        values = self.values if values is None else values.reshape(self.values.shape)
        return dygrad.to_tensor(values, dtype="float64", place=self.place, stop_gradient=False)


@dataclass(frozen=True)
class Settings:
    caller: str
    eps: float
    rtol: float
    atol: float
    full_jacobian: bool
    rng: np.random.Generator


@dataclass(frozen=True)
class Checks:
    """Each mode is compared with differences, and each batched mode with a loop."""

    backward: bool = True
    forward: bool = False
    batched_backward: bool = False
    batched_forward: bool = False


# Takes one tensor for each variable, and returns float64 tensors by name.
FlatFunction = Callable[[Sequence[Tensor]], dict[str, Tensor]]


def random_weights(rng: np.random.Generator, size: int) -> Array:
    """Random values of both signs. None is near zero, which would hide a fault at its index."""
    draws = rng.uniform(-1.0, 1.0, size)
    return np.asarray(draws + np.copysign(0.5, draws))


class Comparison:
    """One function at one point. Arrays are flat here, and get their shapes back in messages."""

    def __init__(
        self, function: FlatFunction, variables: Sequence[Variable], settings: Settings, create_graph: bool
    ) -> None:
        self.function, self.variables, self.settings = function, variables, settings
        self.create_graph = create_graph
        self.inputs = [variable.leaf() for variable in variables]
        with repeatable_recording():
            self.outputs = function(self.inputs)

    def run(self, checks: Checks) -> None:
        # Overflow and NaN are reported as mismatches, so NumPy need not warn of them.
        with np.errstate(all="ignore"):
            self._require_finite_outputs()
            if checks.backward:
                self._compare_backward()
            if checks.forward:
                self._compare_forward()
            if checks.batched_backward:
                self._compare_batched("gradient", self._gradients, list(self.outputs.values()))
            if checks.batched_forward:
                self._compare_batched(
                    "tangent", lambda *given: self._tangents(dict(enumerate(given))), self.inputs
                )

    def _compare_backward(self) -> None:
        if self.settings.full_jacobian:
            self._compare_jacobians()
        # The Jacobian's seeds are all 0 or 1, so it alone would pass a backward that misuses its seed.
        for _ in range(_DIRECTIONS):
            self._compare_in_a_random_direction()

    def _gradients(self, *seeds: Tensor) -> dict[str, Tensor]:
        found = backward(list(self.outputs.values()), self.inputs, seeds, self.create_graph)
        return {f"the gradient of {v.name}": g for v, g in zip(self.variables, found) if g is not None}

    def _tangents(self, directions: dict[int, Tensor]) -> dict[str, Tensor]:
        """By forward mode, when the variables at these positions move."""
        inputs = [variable.leaf() for variable in self.variables]

        def of_moving(moving: dict[int, Tensor]) -> dict[str, Tensor]:
            return self.function([moving.get(i, x) for i, x in enumerate(inputs)])

        primals = {i: inputs[i] for i in directions}
        if not self.outputs:  # as when a function's gradient is always zero
            return {}
        return dygrad.func.jvp(of_moving, (primals,), (directions,))[1]

    def _compare_batched(
        self, what: str, function: Callable[..., dict[str, Tensor]], like: list[Tensor]
    ) -> None:
        settings = self.settings
        examples = [
            [
                dygrad.to_tensor(random_weights(settings.rng, x.size).reshape(x.shape), place=x.place)
                for x in like
            ]
            for _ in range(BATCH_SIZE)
        ]
        caller = f"{settings.caller}: in a batch of {what}s"
        compare_with_a_loop(function, examples, caller, settings.rtol, settings.atol)

    def _forward(self, which: int, direction: Array) -> dict[str, Array]:
        with repeatable_recording():
            found = self._tangents({which: self.variables[which].leaf(direction).detach()})
        return {name: as_float64(tangent).ravel() for name, tangent in found.items()}

    def _compare_forward(self) -> None:
        for which, variable in enumerate(self.variables):
            size = variable.values.size
            for column in range(size if self.settings.full_jacobian else 0):
                self._compare_forward_column(which, column)
            for _ in range(_DIRECTIONS):
                direction = random_weights(self.settings.rng, size) * self._step_scales(which)
                found = self._forward(which, direction)
                for name, numeric in self._numeric(which, direction).items():
                    for row in np.flatnonzero(~self._agree(found[name], numeric, np.abs(numeric)))[:1]:
                        self._find_wrong_tangent(name, row, which, direction)

    def _compare_forward_column(self, which: int, column: int, length: float = 1.0) -> None:
        found = self._forward(which, length * _one_hot(column, self.variables[which].values.size))
        for name, numeric in self._numeric_column(which, column).items():
            analytic = found[name] / length
            for row in np.flatnonzero(~self._agree(analytic, numeric, np.abs(numeric)))[:1]:
                raise self._mismatch(name, row, which, column, analytic[row], numeric[row], "forward mode")

    def _find_wrong_tangent(self, name: str, row: int, which: int, direction: Array) -> None:
        """Raise for an input element whose tangent is wrong. If none is, only rounding had added up."""

        def error_within(part: slice) -> float:
            moved = _only(part, direction)
            return float(self._forward(which, moved)[name][row] - self._numeric(which, moved)[name][row])

        for column in itertools.chain([_bisect(error_within, direction.size)], range(direction.size)):
            self._compare_forward_column(which, column, direction[column])
        # Rounding grows with the sum of the terms. Beyond that, the rule is not linear in its tangent.
        terms = [
            self._forward(which, _only(slice(i, i + 1), direction))[name][row] for i in range(direction.size)
        ]
        if not self._agree(self._forward(which, direction)[name][row], sum(terms), np.abs(terms).sum()):
            raise GradcheckError(
                f"{self.settings.caller}: by forward mode, the tangent of {name} at index "
                f"{index_of(row, self.outputs[name].shape)} is not linear in that of "
                f"{self.variables[which].name}."
            )

    def _require_finite_outputs(self) -> None:
        for name, output in self.outputs.items():
            values = as_float64(output).ravel()
            for row in np.flatnonzero(~np.isfinite(values))[:1]:
                raise GradcheckError(
                    f"{self.settings.caller}: {name} is {values[row]} at index "
                    f"{index_of(row, output.shape)}, where it has no derivative. "
                    "Choose inputs at which the function is finite."
                )

    def _analytic(self, name: str, seed: Array) -> list[Array]:
        """What backward gives each variable when output `name` receives `seed`."""
        output = self.outputs[name]
        seed_tensor = dygrad.to_tensor(seed.reshape(output.shape), dtype="float64", place=output.place)
        with repeatable_recording():
            gradients = backward([output], self.inputs, [seed_tensor], self.create_graph)
        return [
            np.zeros(variable.values.size) if gradient is None else as_float64(gradient).ravel()
            for variable, gradient in zip(self.variables, gradients, strict=True)
        ]

    def _evaluate(self, which: int, values: Array) -> dict[str, Array]:
        inputs = [v.leaf(values if i == which else None) for i, v in enumerate(self.variables)]
        with repeatable_recording():
            outputs = self.function(inputs)
        if [(n, o.shape) for n, o in outputs.items()] != [(n, o.shape) for n, o in self.outputs.items()]:
            raise GradcheckError(
                f"{self.settings.caller}: a small step in {self.variables[which].name} changes the number or "
                "the shapes of the outputs, so there is no derivative here. Choose other inputs."
            )
        return {name: as_float64(output).ravel() for name, output in outputs.items()}

    def _numeric(self, which: int, direction: Array) -> dict[str, Array]:
        """The derivative of every output along `direction` of one variable."""
        values, step = self.variables[which].values.ravel(), self.settings.eps
        above = self._evaluate(which, values + step * direction)
        below = self._evaluate(which, values - step * direction)
        return {name: (above[name] - below[name]) / (2 * step) for name in above}

    def _step_scales(self, which: int) -> Array:
        """A large value takes a step in proportion, since rounding would swallow a fixed one."""
        values = self.variables[which].values.ravel()
        return np.where(np.isfinite(values), np.maximum(np.abs(values), 1.0), 1.0)

    def _numeric_column(self, which: int, column: int) -> dict[str, Array]:
        scales = self._step_scales(which)
        derivatives = self._numeric(which, scales * _one_hot(column, scales.size))
        return {name: derivative / scales[column] for name, derivative in derivatives.items()}

    def _agree(self, analytic: Any, numeric: Any, scale: Any) -> Any:
        error = np.abs(analytic - numeric)
        return np.isfinite(error) & (error <= self.settings.atol + self.settings.rtol * scale)

    def _compare_jacobians(self) -> None:
        rows = {
            name: [self._analytic(name, _one_hot(row, output.size)) for row in range(output.size)]
            for name, output in self.outputs.items()
        }
        for which, variable in enumerate(self.variables):
            jacobians = {name: np.array([row[which] for row in rows[name]]) for name in rows if rows[name]}
            for column in range(variable.values.size):
                derivatives = self._numeric_column(which, column)
                for name, jacobian in jacobians.items():
                    analytic, numeric = jacobian[:, column], derivatives[name]
                    for row in np.flatnonzero(~self._agree(analytic, numeric, np.abs(numeric)))[:1]:
                        raise self._mismatch(name, row, which, column, analytic[row], numeric[row])

    def _compare_in_a_random_direction(self) -> None:
        rng = self.settings.rng
        seeds = {name: random_weights(rng, output.size) for name, output in self.outputs.items()}
        gradients = {name: self._analytic(name, seed) for name, seed in seeds.items()}
        for which, variable in enumerate(self.variables):
            direction = random_weights(rng, variable.values.size) * self._step_scales(which)
            for name, derivative in self._numeric(which, direction).items():
                seed, gradient = seeds[name], gradients[name][which]
                if not self._agree(gradient @ direction, seed @ derivative, np.linalg.norm(derivative)):
                    self._find_wrong_column(name, which, seed, gradient, direction)

    def _find_wrong_column(
        self, name: str, which: int, seed: Array, gradient: Array, direction: Array
    ) -> None:
        """Raise for an input element whose gradient is wrong. If none is, only rounding had added up."""

        def error_within(part: slice) -> float:
            numeric = seed @ self._numeric(which, _only(part, direction))[name]
            return float(gradient[part] @ direction[part] - numeric)

        suspect = _bisect(error_within, gradient.size)
        for column in itertools.chain([suspect], range(gradient.size)):
            derivative = self._numeric_column(which, column)[name]
            if not self._agree(gradient[column], seed @ derivative, np.linalg.norm(derivative)):
                raise self._find_wrong_row(name, which, column, seed, gradient[column], derivative)

    def _find_wrong_row(
        self, name: str, which: int, column: int, seed: Array, weighted: float, derivative: Array
    ) -> GradcheckError:
        def error_within(part: slice) -> float:
            analytic = self._analytic(name, _only(part, seed))[which][column]
            return float(analytic - seed[part] @ derivative[part])

        if seed.size:
            row = _bisect(error_within, seed.size)
            analytic = self._analytic(name, _one_hot(row, seed.size))[which][column]
            if not self._agree(analytic, derivative[row], abs(derivative[row])):
                return self._mismatch(name, row, which, column, analytic, derivative[row])
        return self._mismatch(name, None, which, column, weighted, float(seed @ derivative))

    def _mismatch(
        self,
        name: str,
        row: int | None,
        which: int,
        column: int,
        analytic: float,
        numeric: float,
        mode: str = "backward",
    ) -> GradcheckError:
        variable, settings = self.variables[which], self.settings
        if row is None:
            subject = f"a randomly weighted sum of {name}"
            advice = "Check that backward is linear in the gradient that it receives."
        else:
            subject = f"{name} at index {index_of(row, self.outputs[name].shape)}"
            advice = "If the function has a kink or a jump there, choose other inputs."
        if mode == "backward" and self.outputs[name].stop_gradient:
            advice = f"Nothing was recorded for {name}: look for detach(), numpy() or no_grad()."
        return GradcheckError(
            f"{settings.caller}: the derivative of {subject} with respect to {variable.name} at index "
            f"{index_of(column, variable.values.shape)} is {analytic:.9g} by {mode}, but {numeric:.9g} by "
            f"finite differences (rtol={settings.rtol:g}, atol={settings.atol:g}). "
            f"The input is {variable.values.flat[column]:.9g} there. {advice}"
        )


def _one_hot(position: int, size: int) -> Array:
    result = np.zeros(size)
    result[position] = 1.0
    return result


def _only(part: slice, values: Array) -> Array:
    result = np.zeros_like(values)
    result[part] = values[part]
    return result


def _bisect(error_within: Callable[[slice], float], size: int) -> int:
    """Follow the half with the larger error down to one position."""
    start, stop = 0, size
    while stop - start > 1:
        middle = (start + stop) // 2
        left, right = abs(error_within(slice(start, middle))), abs(error_within(slice(middle, stop)))
        start, stop = (start, middle) if np.isnan(left) or left >= right else (middle, stop)
    return start
