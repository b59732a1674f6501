"""OpTest: one description of an op, checked in each dtype and on each device."""

import inspect
import itertools
import unittest
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import dygrad
from dygrad import Tensor
from dygrad._binding.api import api
from dygrad.kernels.core.dtype import DType, DTypeLike, as_dtype
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.nesting import leaves, map_leaves
from dygrad.kernels.core.place import PlaceLike
from dygrad.testing._batching import BATCH_SIZE
from dygrad.testing._calls import (
    Array,
    GradcheckError,
    as_float64,
    backward,
    index_of,
    is_float_tensor,
    named_leaves,
    repeatable_recording,
)
from dygrad.testing._differences import random_weights
from dygrad.testing._gradcheck import gradcheck, gradgradcheck

# The half types get four units in the last place, which covers a few rounded steps.
_TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 4 * 2.0**-10, "bfloat16": 4 * 2.0**-7}


@api
class OpTest(unittest.TestCase):
    """A base class for tests of one op, under pytest or unittest.

    Set these in the class body or in `setUp`, then call `check_output` and `check_grad` from test methods:

    - `function`: called as `function(*inputs.values(), **attrs)`, with tensors in place of arrays.
    - `reference`: the same in NumPy, called with float64 arrays. Neither one receives `self`.
    - `inputs`: arrays, or lists of arrays, by name. Floating ones take each of `dtypes` in turn.
    - `attrs`, `dtypes` and `devices` are optional. The device None is the current one.
    """

    function: Callable[..., Any]
    reference: Callable[..., Any]
    inputs: Mapping[str, Any]
    attrs: Mapping[str, Any] = {}
    dtypes: Sequence[DTypeLike] = ("float32", "float64")
    devices: Sequence[PlaceLike | None] = (None,)

    def check_output(
        self,
        *,
        rtol: float | None = None,
        atol: float | None = None,
        check_dtype: bool = True,
        check_vmap: bool = False,
    ) -> None:
        """Compare `function` with `reference`, and check that it leaves its inputs unchanged.

        With `check_dtype`, a floating result must have the inputs' dtype, and any other the reference's.
        `check_vmap` also compares `func.vmap` of it with the reference of each example.
        """
        reference = self._required("reference")
        for dtype, device in self._targets():
            tensors = self._tensors(dtype, device)
            before = map_leaves(_to_array, tensors)
            expected = reference(*map_leaves(_to_array, tensors).values(), **self.attrs)
            results = named_leaves(self._call(*tensors.values()), "output")
            wanted = [np.asarray(value) for _, value in named_leaves(expected, "output")]
            where = f"check_output: in {_describe(dtype, device)},"
            if len(results) != len(wanted):
                self.fail(f"{where} there are {len(results)} outputs, but the reference has {len(wanted)}.")
            for (name, result), want in zip(results, wanted, strict=True):
                if not isinstance(result, Tensor):
                    self.fail(f"{where} {name} is {type(result).__name__}, not a Tensor.")
                want_dtype = dtype.name if want.dtype.kind == "f" else want.dtype.name
                if check_dtype and result.dtype.name != want_dtype:
                    self.fail(f"{where} {name} is {result.dtype.name}, but should be {want_dtype}.")
                if difference := _difference(_to_array(result), want, dtype, rtol, atol, equal_nan=True):
                    self.fail(f"{where} {name} {difference} by the reference.")
            for name, tensor in tensors.items():
                for (label, new), (_, old) in zip(
                    named_leaves(tensor, name), named_leaves(before[name], name), strict=True
                ):
                    if isinstance(new, Tensor) and _to_array(new).tobytes() != old.tobytes():
                        self.fail(f"{where} the function changed input {label}.")
            if check_vmap:
                self._check_vmap(tensors, dtype, where, rtol, atol)

    def _check_vmap(
        self, tensors: dict[str, Any], dtype: DType, where: str, rtol: float | None, atol: float | None
    ) -> None:
        """The examples are the inputs with their floats scaled a little, which few ops would refuse."""
        examples = [
            map_leaves(lambda x, i=i: x * (1 - i / 8) if is_float_tensor(x) else x, tensors)
            for i in range(BATCH_SIZE)
        ]
        batch = map_leaves(lambda *xs: dygrad.stack(xs) if isinstance(xs[0], Tensor) else xs[0], *examples)
        axes = map_leaves(lambda x: 0 if isinstance(x, Tensor) else None, tensors)
        results = dygrad.func.vmap(self._call, tuple(axes.values()), randomness="same")(*batch.values())
        for i, example in enumerate(examples):
            expected = self._required("reference")(*map_leaves(_to_array, example).values(), **self.attrs)
            for (name, result), want in zip(named_leaves(results, "output"), leaves(expected), strict=True):
                if difference := _difference(_to_array(result[i]), np.asarray(want), dtype, rtol, atol, True):
                    self.fail(f"{where} under vmap, {name} of example {i} {difference} by the reference.")

    def check_grad(
        self,
        inputs_to_check: str | Sequence[str] | None = None,
        *,
        user_defined_grads: Sequence[Any] | None = None,
        user_defined_grad_outputs: Sequence[Any] | None = None,
        order: int = 1,
        rtol: float | None = None,
        atol: float | None = None,
        check_forward_ad: bool = False,
        check_batched_grad: bool = False,
    ) -> None:
        """Check the gradients of the named inputs, by default of all floating ones.

        float64 gradients are compared with finite differences, to `order` 1 or 2, and those of each other
        dtype with float64's. `user_defined_grads`, an array for each checked one, replaces both references.
        They are the gradients for `user_defined_grad_outputs`, or for ones if that is left out.
        `check_forward_ad` and `check_batched_grad` add those checks of `gradcheck`, to each order.
        """
        names = self._checked_names(inputs_to_check)
        if order not in (1, 2) or (order == 2 and user_defined_grads is not None):
            raise InvalidArgumentError(
                f"check_grad: order must be 1 or 2, and 1 with user_defined_grads, but is {order!r}."
            )
        if user_defined_grads is not None and (check_forward_ad or check_batched_grad):
            raise InvalidArgumentError(
                "check_grad: check_forward_ad and check_batched_grad cannot be used with user_defined_grads."
            )
        targets = self._targets()
        if user_defined_grads is None:
            limits: dict[str, Any] = {k: v for k, v in (("rtol", rtol), ("atol", atol)) if v is not None}
            first = partial(
                gradcheck,
                check_forward_ad=check_forward_ad,
                check_batched_forward_grad=check_forward_ad and check_batched_grad,
            )
            second = partial(gradgradcheck, check_fwd_over_rev=check_forward_ad)
            limits["check_batched_grad"] = check_batched_grad
            for device, check in itertools.product(self.devices, (first, second)[:order]):
                tensors = self._tensors(dygrad.float64, device, names)
                try:
                    check(lambda **named: self._call(*named.values()), tensors, **limits)
                except GradcheckError as error:
                    where = _describe(dygrad.float64, device)
                    raise GradcheckError(f"check_grad: in {where}, {error}") from None
        for dtype, device in targets:
            tensors = self._tensors(dtype, device, names)
            seeds = user_defined_grad_outputs
            found, seeds = self._gradients(tensors, names, seeds, ones=user_defined_grads is not None)
            if user_defined_grads is None:
                # Both sides start from the same rounded inputs and seeds.
                expected = list(self._gradients(map_leaves(_widen, tensors), names, seeds)[0].values())
                source = "in float64"
            else:
                expected = _arrays("user_defined_grads", user_defined_grads, len(found))
                source = "in user_defined_grads"
            for (name, gradient), want in zip(found.items(), expected, strict=True):
                if difference := _difference(gradient, want, dtype, rtol, atol, equal_nan=False):
                    raise GradcheckError(
                        f"check_grad: in {_describe(dtype, device)}, the gradient of input {name} "
                        f"{difference} {source}."
                    )

    def _required(self, name: str) -> Any:
        # A static lookup, so that a function in the class body is not bound as a method.
        value = inspect.getattr_static(self, name, None)
        if value is None:
            raise InvalidArgumentError(
                f"OpTest: {type(self).__name__} must set {name}, in its body or setUp."
            )
        return getattr(self, name) if isinstance(value, (staticmethod, classmethod, property)) else value

    def _call(self, *arguments: Any) -> Any:
        with repeatable_recording():
            return self._required("function")(*arguments, **self.attrs)

    def _targets(self) -> list[tuple[DType, Any]]:
        for name, values in (("dtypes", self.dtypes), ("devices", self.devices)):
            if not isinstance(values, (list, tuple)) or not values:
                raise InvalidArgumentError(f"OpTest: {name} must be a non-empty list, but is {values!r}.")
        dtypes = [as_dtype(dtype) for dtype in self.dtypes]
        for dtype in dtypes:
            if not dtype.is_floating_point:
                raise InvalidTypeError(
                    f"OpTest: dtypes must be floating, but holds {dtype.name}. Give integer arrays as inputs."
                )
        return list(itertools.product(dtypes, self.devices))

    def _named_inputs(self) -> Mapping[str, Any]:
        inputs = self._required("inputs")
        if not isinstance(inputs, Mapping):
            raise InvalidTypeError(
                f"OpTest: inputs must be a dict of arrays, but is {type(inputs).__name__}."
            )
        return {name: map_leaves(_to_array, value) for name, value in inputs.items()}

    def _checked_names(self, requested: str | Sequence[str] | None) -> list[str]:
        floating = [
            name
            for name, value in self._named_inputs().items()
            if any(_is_float_array(item) for _, item in named_leaves(value, name))
        ]
        names = floating if requested is None else [requested] if isinstance(requested, str) else requested
        if not names or not set(names) <= set(floating):
            raise InvalidArgumentError(
                f"check_grad: inputs_to_check must name some of the floating inputs {floating}, "
                f"but is {requested!r}."
            )
        return list(names)

    def _tensors(self, dtype: DType, device: PlaceLike | None, checked: Sequence[str] = ()) -> dict[str, Any]:
        def convert(name: str, value: Any) -> Any:
            def convert_item(item: Any) -> Any:
                if _is_float_array(item):
                    return dygrad.to_tensor(item, dtype, device, stop_gradient=name not in checked)
                return dygrad.to_tensor(item, place=device) if isinstance(item, np.ndarray) else item

            return map_leaves(convert_item, value)

        return {name: convert(name, value) for name, value in self._named_inputs().items()}

    def _gradients(
        self, tensors: dict[str, Any], names: Sequence[str], seeds: Sequence[Any] | None, ones: bool = False
    ) -> tuple[dict[str, Array], list[Array]]:
        """Return the gradients by name, and the seeds as the outputs' dtypes rounded them."""
        checked = {n: x for name in names for n, x in named_leaves(tensors[name], name) if is_float_tensor(x)}
        outputs = [x for _, x in named_leaves(self._call(*tensors.values()), "output") if is_float_tensor(x)]
        if seeds is None:
            rng = np.random.default_rng(0)
            seeds = [
                np.ones(x.shape) if ones else random_weights(rng, x.size).reshape(x.shape) for x in outputs
            ]
        seed_tensors = [
            dygrad.to_tensor(seed, output.dtype, output.place)
            for seed, output in zip(
                _arrays("user_defined_grad_outputs", seeds, len(outputs)), outputs, strict=True
            )
        ]
        with repeatable_recording():
            gradients = backward(outputs, list(checked.values()), seed_tensors)
        arrays = {
            name: np.zeros(tensor.shape) if gradient is None else as_float64(gradient)
            for (name, tensor), gradient in zip(checked.items(), gradients, strict=True)
        }
        return arrays, [as_float64(seed) for seed in seed_tensors]


def _describe(dtype: DType, device: PlaceLike | None) -> str:
    return f"{dtype.name} on {dygrad.get_device() if device is None else device}"


def _is_float_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and (value.dtype.kind == "f" or value.dtype.name == "bfloat16")


def _to_array(value: Any) -> Any:
    if isinstance(value, Tensor):
        return as_float64(value) if is_float_tensor(value) else value.numpy()
    return value


def _widen(value: Any) -> Any:
    if not is_float_tensor(value):
        return value
    return dygrad.to_tensor(as_float64(value), place=value.place, stop_gradient=value.stop_gradient)


def _arrays(argument: str, values: Sequence[Any], count: int) -> list[Array]:
    if not isinstance(values, (list, tuple)) or len(values) != count:
        raise InvalidArgumentError(
            f"check_grad: {argument} must be a list of {count} arrays, but is {values!r}."
        )
    return [np.asarray(_to_array(value), np.float64) for value in values]


def _difference(
    actual: Array, expected: Array, dtype: DType, rtol: float | None, atol: float | None, equal_nan: bool
) -> str | None:
    """Describe the first element that is out of tolerance, if there is one."""
    if actual.shape != expected.shape:
        return f"has shape {list(actual.shape)}, but {list(expected.shape)}"
    if expected.dtype.kind in "fc":
        tolerance = _TOLERANCES[dtype.name]
        # An element that cancels to near zero keeps the rounding error of its larger terms.
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=1.0))
        rtol, atol = tolerance if rtol is None else rtol, tolerance * largest if atol is None else atol
        close = np.isclose(actual, expected, rtol, atol, equal_nan)
    else:
        close = actual == expected
    for position in np.flatnonzero(~close)[:1]:
        index = index_of(position, actual.shape)
        return f"at index {index} is {actual.flat[position]}, but {expected.flat[position]}"
    return None
