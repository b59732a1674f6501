"""The table of op samples. Each other module here adds lines to it, and test_*.py derive every check.

    cases(ops.tanh, reference=np.tanh, samples=unary_samples())

In a sample, a float64 array takes each dtype of the op and each memory layout, and is differentiated. For an
integer dtype it becomes small whole numbers of the same sign, and stays nonzero. Other arrays keep their
dtype. Lists and tuples may hold arrays. Anything else is passed as it is.
"""

import importlib
import pkgutil
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from dygrad._variant import INFERENCE_ONLY
from dygrad.kernels.core.dtype import FLOATS, as_dtype
from dygrad.kernels.dispatch.op import Op


class Placeholder:
    def __init__(self, name):
        self.name = name

    def __repr__(self):
        return self.name


DEVICE = Placeholder("DEVICE")  # The device under test.
DTYPE = Placeholder("DTYPE")  # The dtype under test. The reference receives the NumPy dtype it computes in.


@dataclass(frozen=True)
class Constant:
    array: np.ndarray


@dataclass(frozen=True)
class Sample:
    args: tuple
    kwargs: dict = field(default_factory=dict)
    gradient: bool = True
    only: tuple | None = None


@dataclass(frozen=True)
class Error:
    kind: type
    match: str
    sample: Sample


@dataclass(frozen=True)
class Case:
    name: str
    function: object
    reference: object
    samples: tuple
    errors: tuple
    dtypes: tuple
    result: object
    order: int
    tolerance: float
    invariants: object = None

    @property
    def is_op(self):
        return isinstance(self.function, Op)


# `make gpu-check` installs nothing, and NumPy alone cannot hold the references of this dtype.
HAS_BFLOAT16 = find_spec("ml_dtypes") is not None

_CASES = []
_rng = np.random.default_rng(0)


def has_reference(dtype):
    return dtype.name != "bfloat16" or HAS_BFLOAT16


def cases(
    function,
    *,
    reference,
    samples,
    errors=(),
    dtypes=None,
    result=None,
    gradient=True,
    order=2,
    tolerance=1,
    why=None,
    invariants=None,
    name=None,
):
    """Add an op or a public function to the table.

    reference: the same call in NumPy. It gets float64 for every floating dtype, and other dtypes as they are.
        A procedure's reference updates its arrays in place.
    dtypes: by default the op's, or FLOATS for a function.
    result: the result's dtype, a tuple for several outputs, or a function of the dtype under test that gives
        either. By default it is the reference's, where float64 stands for a floating dtype among the
        arguments, else the floating dtype under test, else float32.
    gradient=False, order=1 and tolerance (a factor on the usual one) each weaken a check, and need `why`.
    invariants: for outputs whose signs or order each library may choose, a function of them, as arrays or as
        tensors, that determines all the rest. Off the CPU, its results are compared in their place.
    """
    name = name or (function.name if isinstance(function, Op) else f"api.{function.__name__}")
    if (not gradient or order != 2 or tolerance != 1) and not why:
        raise ValueError(f"{name}: gradient=False, order= and tolerance= need a reason in why=")
    if not samples:
        raise ValueError(f"{name} has no samples")
    dtypes = tuple(map(as_dtype, dtypes or (function.dtypes if isinstance(function, Op) else FLOATS)))
    dtypes = tuple(dtype for dtype in dtypes if has_reference(dtype))
    order = order if gradient else 0
    checks = dtypes, result, order, tolerance, invariants
    _CASES.append(Case(name, function, reference, tuple(samples), tuple(errors), *checks))
    _rewind()


def sample(*args, gradient=True, only=None, **kwargs):
    """One call. `gradient=False` marks a point with no derivative, such as a tie; `only` lists dtypes."""
    # Arithmetic on a 0-d array gives a NumPy scalar, which still stands for a tensor.
    args = tuple(np.asarray(arg) if isinstance(arg, np.float64) else arg for arg in args)
    return Sample(args, kwargs, gradient, only and tuple(map(as_dtype, only)))


def error(kind, match, *args, **kwargs):
    """A call that must raise a dygrad error of type `kind` whose text matches the pattern `match`."""
    return Error(kind, match, sample(*args, **kwargs))


def constant(array):
    """A float64 array that takes each dtype but is not differentiated, such as a label."""
    return Constant(np.asarray(array, np.float64))


def normal(*shape):
    return np.asarray(_rng.standard_normal(shape))


def uniform(*shape, low=0.0, high=1.0):
    return np.asarray(_rng.uniform(low, high, shape))


def integers(*shape, low=0, high=10, dtype=np.int64):
    """Whole numbers from `low` up to, but not including, `high`."""
    return np.asarray(_rng.integers(low, high, shape)).astype(dtype)


def unary_samples(low=-3.0, high=3.0):
    # 67 elements fill whole vectors of every width, and leave a tail.
    return [sample(uniform(*shape, low=low, high=high)) for shape in [(), (67,), (2, 3, 5), (0, 3)]]


def binary_samples(x=(-3.0, 3.0), y=(-3.0, 3.0)):
    shapes = [((67,), (67,)), ((3, 5), (5,)), ((2, 1, 4), (3, 1)), ((), (3, 2)), ((19,), ()), ((), ())]
    return [
        sample(uniform(*x_shape, low=x[0], high=x[1]), uniform(*y_shape, low=y[0], high=y[1]))
        for x_shape, y_shape in [*shapes, ((0, 3), (1, 3))]
    ]


def _rewind():
    """Each line of the table draws the same numbers, whatever is added before it."""
    _rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


def load():
    """Import every table, and return all cases."""
    if not INFERENCE_ONLY:  # Which checks apply to an op depends on its rule.
        importlib.import_module("dygrad.eager.start").load_rules()
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        is_table = not module.name.startswith("test_") and module.name not in ("conftest", "harness", "table")
        needs_training = module.name.endswith("_grad") or module.name.startswith("optimizer")
        if is_table and not (INFERENCE_ONLY and needs_training):
            _rewind()
            importlib.import_module(f"tests.ops.{module.name}")
    return list(_CASES)
