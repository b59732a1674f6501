"""The table of calls that `make parity` runs in both dygrad and real Paddle.

    case(lambda p, x, y: p.matmul(x, y, transpose_y=True), normal(2, 3), normal(4, 3))
    layer(lambda p: p.nn.Linear(3, 4, bias_attr=False), normal(2, 3))

`p` is each framework in turn. A float64 array becomes a float32 tensor and is differentiated; `fixed(array)`
is one that is not; other arrays keep their dtype; anything else is passed as it is. A result may nest
tensors, arrays, numbers and strings in lists, tuples and dicts. Shapes, dtypes, values and gradients must
all agree. A case may build anything that it likes, such as an optimizer that takes a few steps.
"""

import importlib
import pkgutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_CASES = []
_rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Fixed:
    array: np.ndarray


@dataclass(frozen=True)
class Case:
    name: str
    function: object
    inputs: tuple
    is_layer: bool
    gradient: bool = True
    dtype: str = "float32"
    tolerance: float = 2e-5
    differs: str | None = None
    training: bool = True
    call: object = None


def case(function, *inputs, **options):
    """Compare `function(p, *inputs)`.

    gradient=False: where Paddle has no gradient for the call.
    dtype: for the float64 arrays, in place of float32.
    tolerance: relative to the largest value of each result.
    label: a name for the test, where the function does not show one.
    differs: the topic of a documented correction. The case then passes only if dygrad gives a result and
        Paddle gives another, or the error that PADDLE_ERRORS in test_parity.py lists for the topic.
    """
    _add(function, inputs, False, options)


def layer(build, *inputs, **options):
    """Compare the layer `build(p)`: its state_dict's keys, parameter names and constant initial values; then,
    from equal random weights, its outputs, all gradients and its buffers afterwards.

    Takes the options of `case`, `training=False`, and `call=lambda layer, *inputs: ...`.
    """
    _add(build, inputs, True, options)


def each(names, *inputs, within=lambda p: p, **options):
    """One case for each function named in a string, all with the same arguments."""
    for name in names.split():
        call = lambda p, *args, name=name: getattr(within(p), name)(*args)  # noqa: E731
        _add(call, inputs, False, {"label": name, **options})


def functional(p):
    return p.nn.functional


def _add(function, inputs, is_layer, options):
    frame = sys._getframe(2)
    place = f"{Path(frame.f_code.co_filename).stem}:{frame.f_lineno}"
    called = [name for name in function.__code__.co_names if name not in ("nn", "functional")][:2]
    called = [options.pop("label")] if "label" in options else called
    _CASES.append(Case("-".join([place, *called]), function, inputs, is_layer, **options))
    _rewind()


def fixed(array):
    return Fixed(np.asarray(array))


def normal(*shape):
    return np.asarray(_rng.standard_normal(shape))


def uniform(*shape, low=0.0, high=1.0):
    return np.asarray(_rng.uniform(low, high, shape))


def integers(*shape, low=0, high=10):
    return np.asarray(_rng.integers(low, high, shape))


def booleans(*shape):
    return np.asarray(_rng.random(shape) < 0.5)


def _rewind():
    """Each line of the table draws the same numbers, whatever is added before it."""
    _rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


def load():
    """Import every table, and return all cases."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not module.name.startswith("test_") and module.name not in ("conftest", "table"):
            importlib.import_module(f"tests.parity.{module.name}")
    return list(_CASES)
