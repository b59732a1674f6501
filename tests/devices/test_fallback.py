"""What a device lacks is NotFound, unless FLAGS_host_fallback sends it to the host."""

import warnings

import numpy as np
import pytest

import dygrad
from dygrad.errors import HostFallbackWarning, NotFoundError
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.dispatch.procedure import Procedure
from dygrad.kernels.dispatch.write import overwrite
from tests.support import assert_values, leaf

quiet = pytest.mark.filterwarnings("ignore::dygrad.errors.HostFallbackWarning")


@pytest.fixture
def lacking(variant):
    def choose(*missing, fallback=True):
        name = variant(lambda op, dtype, kernel: None if {op, dtype, (op, dtype)} & {*missing} else kernel)
        dygrad.set_flags({"FLAGS_host_fallback": fallback})
        dygrad.set_device(name)
        return f"{name}:0"

    return choose


def test_a_missing_kernel_names_the_op_the_device_the_dtype_and_what_exists(lacking):
    name = lacking(("exp", "float64"), "sin", fallback=False)
    with pytest.raises(
        NotFoundError, match=f"exp has no kernel for float64 on {name}. It has .* float32 there"
    ):
        dygrad.ones([2], "float64").exp()
    with pytest.raises(NotFoundError, match="sin has no kernel .* none there for any dtype"):
        dygrad.ones([2]).sin()


def test_a_missing_dtype_is_refused_however_it_is_reached(lacking):
    name = lacking("float64", fallback=False)
    for make in (
        lambda: dygrad.to_tensor(np.zeros(2)),
        lambda: dygrad.zeros([2], "float64"),
        lambda: dygrad.ones([2]).astype("float64"),
        lambda: dygrad.ones([2]).cpu().double().to(name),
    ):
        with pytest.raises(NotFoundError, match=f"no kernel for float64 on {name}. It has bool, "):
            make()
    assert_values(dygrad.to_tensor(np.array([1.5]), "float32"), [1.5])


def test_float_ranges_need_no_float64(lacking):
    name = lacking("float64", fallback=False)
    for values in (dygrad.arange(0.5, 2, 0.5), dygrad.linspace(0.5, 1.5, 3)):
        assert (values.device, values.dtype, values.tolist()) == (name, float32, [0.5, 1, 1.5])


def test_linear_algebra_is_optional(lacking):
    name = lacking(fallback=False)
    matrix = dygrad.to_tensor([[2.0, 0], [1, 4]])
    with pytest.raises(NotFoundError, match=f"no kernel for float32 on {name}"):
        dygrad.linalg.inv(matrix)
    dygrad.set_flags({"FLAGS_host_fallback": True})
    with pytest.warns(HostFallbackWarning):
        inverse = dygrad.linalg.inv(matrix)
    assert inverse.device == name
    assert_values(inverse, [[0.5, 0], [-0.125, 0.25]])


def test_it_warns_once_for_each_op_at_the_users_line(lacking):
    name = lacking("exp", "log")
    x = dygrad.to_tensor([1.0, 2.0])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        y = x.exp().log().double().exp().log()
    assert [(str(w.message).split()[0], w.category, w.filename) for w in caught] == [
        (op, HostFallbackWarning, __file__) for op in ("exp", "log")
    ]
    assert y.device == name
    assert_values(y, [1, 2])


@quiet
def test_what_the_host_lacks_too_is_still_not_found(lacking):
    name = lacking("matmul")
    with pytest.raises(NotFoundError, match=f"matmul has no kernel for int8 on {name}"):
        dygrad.ones([2, 2], "int8") @ dygrad.ones([2, 2], "int8")


@quiet
@pytest.mark.parametrize(
    "missing", [("add", "index_add"), dygrad.device.plugin.PRIMITIVES], ids=["some", "all"]
)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_writes_to_views_change_only_their_elements(lacking, missing, dtype):
    lacking(*missing)
    expected = np.arange(24).reshape(4, 6)
    x = dygrad.to_tensor(expected, dtype)
    x[2:0:-1, 1::2].add_(x[0, :3])
    expected[2:0:-1, 1::2] += expected[0, :3]
    x[2:].index_add_(dygrad.to_tensor([1, 1]), 0, dygrad.ones([2, 6], dtype))
    expected[3] += 2
    x[0, :2] = 9
    expected[0, :2] = 9
    assert_values(x, expected)
    with pytest.raises(IndexError, match="out of range"):
        x.index_add_(dygrad.to_tensor([0, 4]), 0, dygrad.ones([2, 6], dtype))
    assert_values(x, expected)


@quiet
def test_a_missing_dtype_can_be_stored_and_cast(lacking):
    lacking("float64")
    x = dygrad.to_tensor(np.array([1.0, 2.0**-40]))
    assert_values(((x + 1) - 1).astype("float32"), [1, 2.0**-40])


@quiet
def test_a_procedure_writes_back_what_it_declares(lacking):
    def double(targets, sources):
        for target, source in zip(targets, sources, strict=True):
            overwrite(target, source * 2)

    procedure = Procedure("double", "targets, sources", [float32], "targets", None)
    procedure.register("cpu", [float32], double)
    lacking(fallback=False)
    x, y = dygrad.zeros([4]), dygrad.to_tensor([1.0, 2.0])
    with pytest.raises(NotFoundError, match="double has no kernel"):
        procedure([x[1::2]], [y])
    dygrad.set_flags({"FLAGS_host_fallback": True})
    procedure([x[1::2]], [y])
    assert (x.tolist(), x._version, y._version) == ([0, 2, 0, 4], 1, 0)


@quiet
@pytest.mark.training
def test_a_device_with_no_kernel_at_all_trains(lacking):
    def train():
        dygrad.seed(0)
        x = leaf(dygrad.randn([3, 3]))
        optimizer = dygrad.optimizer.Adam(0.1, parameters=[x])
        (x @ x.T).tanh().sum().backward()
        optimizer.step()
        return x, x.grad

    expected = train()
    name = lacking(*dygrad.device.plugin.PRIMITIVES)
    for found, wanted in zip(train(), expected, strict=True):
        assert found.device == name
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), atol=1e-5)
