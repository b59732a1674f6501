"""gradcheck and gradgradcheck: turn a user's call into a function of float64 tensors, and check it."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

import dygrad
from dygrad import Tensor
from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.nesting import map_leaves
from dygrad.kernels.ops.complex import as_complex, as_real
from dygrad.testing._calls import as_float64, backward, is_float_tensor, named_leaves, repeatable_recording
from dygrad.testing._differences import Checks, Comparison, Settings, Variable, random_weights

Inputs = Tensor | Sequence[Any] | Mapping[str, Any]


@api
def gradcheck(
    function: Callable[..., Any],
    inputs: Inputs,
    *,
    eps: float = 1e-6,
    rtol: float = 1e-5,
    atol: float = 1e-6,
    full_jacobian: bool = False,
    seed: int = 0,
    check_backward_ad: bool = True,
    check_forward_ad: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
) -> bool:
    """Compare the gradients of a function with float64 central differences.

    Every float tensor among the inputs with `stop_gradient=False` is checked, against every float tensor in
    the result. The function gets float64 copies, so the inputs and their gradients do not change. A complex
    tensor counts as its real and imaginary parts.

    Args:
        function: The function to check.
        inputs: A tensor, a sequence of positional arguments, or a dict of keyword arguments.
        eps: The step is `eps * max(1, abs(x))`.
        rtol: The relative tolerance.
        atol: The absolute tolerance.
        full_jacobian: Whether to compare every entry, besides a few random directions.
        seed: The seed of those directions.
        check_backward_ad: Whether to check reverse mode.
        check_forward_ad: Whether to check `func.jvp`.
        check_batched_grad: Whether to compare reverse mode under `func.vmap` with a loop.
        check_batched_forward_grad: The same for forward mode.

    Returns:
        True. A mismatch raises `GradcheckError`.

    Examples:
        >>> dygrad.testing.gradcheck(dygrad.tanh, dygrad.randn([3], requires_grad=True))
        True
    """
    settings = _settings("gradcheck", eps, rtol, atol, full_jacobian, seed)
    if not (check_backward_ad or check_forward_ad):
        raise InvalidArgumentError("gradcheck: check_backward_ad or check_forward_ad must be True.")
    checks = Checks(check_backward_ad, check_forward_ad, check_batched_grad, check_batched_forward_grad)
    _Call("gradcheck", function, inputs).check_first_order(settings, checks, create_graph=False)
    return True


@api
def gradgradcheck(
    function: Callable[..., Any],
    inputs: Inputs,
    *,
    eps: float = 1e-6,
    rtol: float = 1e-5,
    atol: float = 1e-6,
    full_jacobian: bool = False,
    seed: int = 0,
    check_rev_over_rev: bool = True,
    check_fwd_over_rev: bool = False,
    check_batched_grad: bool = False,
) -> bool:
    """Compare the second derivatives of `function` with central differences of its gradients.

    The arguments are like those of `gradcheck`. The gradients are differentiated by the inputs and by the
    gradient that each output receives: by backward, and with `check_fwd_over_rev` by forward mode.
    Returns True, or raises GradcheckError.
    """
    settings = _settings("gradgradcheck", eps, rtol, atol, full_jacobian, seed)
    if not (check_rev_over_rev or check_fwd_over_rev):
        raise InvalidArgumentError("gradgradcheck: check_rev_over_rev or check_fwd_over_rev must be True.")
    call = _Call("gradgradcheck", function, inputs)
    # create_graph can take other code than plain backward, and the second check trusts its values.
    outputs = call.check_first_order(settings, Checks(), create_graph=True)
    seeds = [
        Variable(
            f"the gradient received by {name}",
            random_weights(settings.rng, output.size).reshape(output.shape),
            output.place,
        )
        for name, output in outputs.items()
    ]
    count = len(call.variables)

    def gradients(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        results = list(call(tensors[:count]).values())
        found = backward(results, tensors[:count], tensors[count:], create_graph=True)
        pairs = zip(call.variables, found, strict=True)
        return {f"the gradient of {variable.name}": g for variable, g in pairs if g is not None}

    checks = Checks(check_rev_over_rev, check_fwd_over_rev, check_batched_grad)
    Comparison(gradients, [*call.variables, *seeds], settings, create_graph=False).run(checks)
    return True


def _settings(caller: str, eps: float, rtol: float, atol: float, full_jacobian: bool, seed: int) -> Settings:
    for name, value in (("eps", eps), ("rtol", rtol), ("atol", atol)):
        if not isinstance(value, Real):
            raise InvalidTypeError(f"{caller}: {name} must be a number, but is {value!r}.")
        if not 0 <= float(value) < math.inf:
            raise InvalidArgumentError(f"{caller}: {name} must be finite and not negative, but is {value}.")
    if eps < 1e-14:
        raise InvalidArgumentError(f"{caller}: eps must be at least 1e-14 to survive rounding, but is {eps}.")
    if not isinstance(seed, (int, np.integer)) or seed < 0:
        raise InvalidArgumentError(f"{caller}: seed must be an integer from 0 up, but is {seed!r}.")
    return Settings(caller, eps, rtol, atol, full_jacobian, np.random.default_rng(seed))


def _is_checked(value: object) -> bool:
    return isinstance(value, Tensor) and is_float_tensor(_in_reals(value)) and not value.stop_gradient


def _in_reals(tensor: Tensor) -> Tensor:
    """A complex tensor is checked as its real and imaginary parts, on a new last axis."""
    return as_real(tensor) if tensor.dtype.is_complex else tensor


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    except (TypeError, ValueError):
        names = []
    return [f"input {i} ({names[i]})" if i < len(names) else f"input {i}" for i in range(count)]


class _Call:
    """A user's function with its arguments, as a function of the checked tensors alone."""

    def __init__(self, caller: str, function: Callable[..., Any], inputs: Inputs) -> None:
        if not callable(function):
            raise InvalidTypeError(f"{caller}: function must be callable, but is {type(function).__name__}.")
        self.caller, self.function = caller, function
        self.arguments = [inputs] if isinstance(inputs, Tensor) else inputs
        if isinstance(self.arguments, Mapping):
            named = [(f"input {key}", value) for key, value in self.arguments.items()]
        elif isinstance(self.arguments, (list, tuple)):
            named = list(zip(_argument_names(function, len(self.arguments)), self.arguments, strict=True))
        else:
            raise InvalidTypeError(
                f"{caller}: inputs must be a Tensor, list, tuple or dict, but is {type(inputs).__name__}."
            )
        items = [item for name, value in named for item in named_leaves(value, name)]
        checked = [(name, value) for name, value in items if _is_checked(value)]
        if not checked:
            raise InvalidArgumentError(
                f"{caller}: inputs holds no floating tensor with stop_gradient=False, so there is nothing to "
                "check. Set stop_gradient=False on the tensors to differentiate by."
            )
        self.originals = [tensor for _, tensor in checked]
        self.variables = [
            Variable(name, as_float64(_in_reals(tensor)), tensor.place) for name, tensor in checked
        ]

    def __call__(self, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        remaining = iter(tensors)

        def substitute(value: Any) -> Any:
            if _is_checked(value):
                return as_complex(next(remaining)) if value.dtype.is_complex else next(remaining)
            if isinstance(value, Tensor):
                wide = (
                    "complex128" if value.dtype.is_complex else "float64" if is_float_tensor(value) else None
                )
                return value.detach().cast(wide or value.dtype)
            return value

        arguments = map_leaves(substitute, self.arguments)
        result = self.function(**arguments) if isinstance(arguments, dict) else self.function(*arguments)
        return self._float_outputs(result)

    def check_first_order(self, settings: Settings, checks: Checks, create_graph: bool) -> dict[str, Tensor]:
        comparison = Comparison(self, self.variables, settings, create_graph)
        comparison.run(checks)
        self._refuse_captured_inputs(list(comparison.outputs.values()), comparison.inputs)
        return comparison.outputs

    def _float_outputs(self, result: object) -> dict[str, Tensor]:
        tensors = [
            (name, _in_reals(x)) for name, x in named_leaves(result, "output") if isinstance(x, Tensor)
        ]
        outputs = {name: tensor for name, tensor in tensors if is_float_tensor(tensor)}
        if not outputs:
            raise InvalidTypeError(
                f"{self.caller}: function must return at least one floating Tensor, but returned {result!r}."
            )
        for name, output in outputs.items():
            if output.dtype is not dygrad.float64:
                raise InvalidTypeError(
                    f"{self.caller}: {name} is {output.dtype.name} for float64 inputs, which is too coarse "
                    "for finite differences. Remove the cast, or use OpTest with user_defined_grads."
                )
        return outputs

    def _refuse_captured_inputs(self, outputs: Sequence[Tensor], copies: Sequence[Tensor]) -> None:
        """A function that reads the original instead of its argument would pass with 0 against 0."""
        seeds = [dygrad.to_tensor(np.ones(output.shape), place=output.place) for output in outputs]
        with repeatable_recording():
            gradients = backward(outputs, copies, seeds)
            for variable, original, gradient in zip(self.variables, self.originals, gradients, strict=True):
                if gradient is None and backward(outputs, [original], seeds)[0] is not None:
                    raise InvalidArgumentError(
                        f"{self.caller}: function ignores the copy of {variable.name} that it is given, and "
                        "reads the original. Compute from the argument, as in lambda w: F.linear(x, w)."
                    )
