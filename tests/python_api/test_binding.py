import importlib
import inspect
import pickle
import pydoc
from types import FunctionType

import pytest

import dygrad
from dygrad._binding.api import api
from dygrad._paddle.missing import ELSEWHERE
from tests.public_api import public_members, public_modules, public_names

pytestmark = pytest.mark.training  # It names every module.


def public_callables():
    found = {}
    for module in public_modules():
        for name in public_names(module):
            value = getattr(module, name)
            found[id(value)] = f"{module.__name__}.{name}", value
    for path, value in list(found.values()):
        for name in public_members(value) if isinstance(value, type) else ():
            home = next(kind for kind in value.__mro__ if name in vars(kind))
            if home.__module__.startswith("dygrad") and not isinstance(getattr(value, name), type):
                found[id(vars(home)[name])] = f"{path}.{name}", getattr(value, name)
    return [
        (path, value) for path, value in found.values() if callable(value) and not inspect.ismodule(value)
    ]


def pickles_as_itself(value):
    assert pickle.loads(pickle.dumps(value)) == value


def has_one_signature(value):
    is_exception = isinstance(value, type) and issubclass(value, BaseException)  # Python's own have none.
    if not is_exception:
        spec = inspect.getfullargspec(value)
        assert set(inspect.signature(value).parameters) <= {*spec.args, *spec.kwonlyargs, *spec[1:3]}


def has_help(value):
    assert "(" in pydoc.render_doc(value, renderer=pydoc.plaintext)


@pytest.mark.parametrize("check", [pickles_as_itself, has_one_signature, has_help])
def test_every_public_callable(check):
    faults, found = [], public_callables()
    for path, value in found:
        try:
            check(value)
        except (AssertionError, AttributeError, TypeError, ValueError, pickle.PicklingError) as error:
            faults.append(f"{path}: {error!r}")
    assert len(found) > 1500 and not faults, "\n".join(faults)


def test_a_module_holds_its_own_names_and_those_that_paddle_has_there():
    assert not hasattr(dygrad.tensor.random, "matmul") and not hasattr(dygrad.nn.layer.conv, "Linear")
    for path, names in ELSEWHERE.items():
        module, package = (importlib.import_module(name) for name in (path, path.rpartition(".")[0]))
        assert all(getattr(module, name) is getattr(package, name) for name in names.split())


def interpolated(steps: list[int], values: list[float], count: int = 1) -> float:
    return sum(steps) + len(values) + len(range(count)) + values[len(steps)]


# As one of dygrad's own, since the errors of users' code pass unchanged.
_own = FunctionType(interpolated.__code__, {"__name__": "dygrad.example"}, argdefs=(1,))
_own.__annotations__ = interpolated.__annotations__
interpolated = api(_own)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1.5], None), "values must be a list"),
        (([1.5], 0.1), "values must be a list"),
        (([1], [1, 2], 0.5), "count must be an integer"),
        (([1.5], [1, 2], 0.5), r"one of these cannot be used .* steps is \[1.5\], count is 0.5"),
        (([1.5], [1]), "the arguments cannot be used as they are: list index out of range"),
    ],
)
def test_an_argument_that_works_is_not_blamed(arguments, message):
    assert interpolated([1.5], [1, 2]) == 6.5
    with pytest.raises(dygrad.errors.DygradError, match=message):
        interpolated(*arguments)


def test_float_boundaries_are_not_blamed_for_missing_values():
    with pytest.raises(TypeError, match="PiecewiseDecay: values must be"):
        dygrad.optimizer.lr.PiecewiseDecay([1.5, 2.5], None)


def test_keywords_mean_the_same_at_every_call():
    x, y = dygrad.to_tensor([[5.0, 7.0]]), dygrad.to_tensor([[1.0, 2.0]])
    for _ in range(2):
        assert dygrad.maximum(x, other=y).tolist() == [[5, 7]]
        for difference in (
            dygrad.subtract(x, y=y),
            dygrad.subtract(y=y, x=x),
            dygrad.subtract(input=x, other=y),
        ):
            assert difference.tolist() == [[4, 5]]
        assert dygrad.concat([x, y], dim=1).shape == dygrad.concat(axis=1, x=(x, y)).shape == [1, 4]
        assert dygrad.concat([x] * 40, 0).shape == [40, 2]
        with pytest.raises(TypeError):
            dygrad.subtract(x, x=y)
        with pytest.raises(ValueError, match="twice"):
            dygrad.concat([x], dim=0, axis=0)
        with pytest.raises(ValueError, match="at least one"):
            dygrad.concat([], 0)
