import copy
import operator
import pickle
import weakref

import numpy as np
import pytest

import dygrad
from dygrad import errors
from dygrad.kernels.core.dtype import ALL
from tests.support import assert_values, const


def test_users_can_extend_tensors():
    class Tagged(dygrad.Tensor):
        def doubled(self):
            return self * 2

    x = const([1.0, 2.0])
    x.note = "kept"
    dygrad.Tensor.tripled = lambda self: self * 3
    try:
        assert_values(Tagged(x).doubled().tripled(), [6, 12])
    finally:
        del dygrad.Tensor.tripled
    assert vars(x) == {"note": "kept"}
    assert weakref.ref(x)() is x
    assert {x: 1}[x] == 1
    assert Tagged.__new__(Tagged).shape == [0]


def test_shape_is_a_fresh_list_and_size_is_a_number_that_can_be_called():
    x = dygrad.zeros([2, 3])
    x.shape.append(9)
    assert (x.shape, x.size, x.size(), x.size(-1), len(x)) == ([2, 3], 6, [2, 3], 3, 2)


def test_augmented_assignment_rebinds():
    a = b = const([1.0])
    a += 1
    assert (a.item(), b.item()) == (2, 1)


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (("int64", [1]), ("float32", [1]), "float32"),
        (("int64", [1]), ("float16", [1]), "float16"),
        (("uint8", [1]), ("int8", [1]), "int16"),
        (("bool", [1]), ("int32", [1]), "int32"),
        (("float16", [1]), ("bfloat16", [1]), "float32"),
        (("float32", [1]), ("float64", [1]), "float64"),
        (("float32", [1]), ("float64", 1), "float32"),
        (("int32", [1]), ("int64", 1), "int32"),
        (("int32", [1]), ("float64", 1), "float64"),
        (("float32", 1), ("float64", 1), "float64"),
        (("float16", [1]), 1.0, "float16"),
        (("float32", [1]), np.float64(1), "float32"),
        (("int8", [1]), 1, "int8"),
        (("int8", [1]), 1.0, "float32"),
        (("bool", [1]), 1, "int64"),
        (("float32", [1]), np.ones(1), "float64"),
    ],
)
def test_promotion(left, right, expected):
    a, b = [const(item[1], item[0]) if isinstance(item, tuple) else item for item in (left, right)]
    for result in (a + b, b + a):
        assert (result.dtype.name, result.item()) == (expected, 2)


def test_an_operand_is_not_lost_by_casting_it_to_a_narrow_dtype():
    assert (const([2.0**-10], "float16") * const(65536.0)).item() == 64
    assert (const([2.0**-10], "float16") * 65536.0).item() == 64
    assert (const([1], "uint8") == 257).tolist() == [False]
    assert (const([1], "int32") < const(2**40, "int64")).tolist() == [True]
    assert (const([1.0]) * 10**30).item() == np.float32(1e30)
    with pytest.raises(ValueError, match="300 does not fit in uint8"):
        const([1], "uint8") + 300


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_a_tensor_equals_the_number_it_was_made_from(dtype):
    for number in (0.1, -3.3e-6, 1001, float("inf")):
        assert (const([number], dtype) == number).item()


def test_operators_refuse_other_objects():
    x = const([1.0])
    assert operator.eq(x, None) is False
    for other in ("text", None, [1.0]):
        with pytest.raises(TypeError):
            x + other


def test_python_numbers():
    x = const([[1.5, 2.5], [3.5, 4.5]], "bfloat16")
    assert (x.item(2), x.item(-1), x.item(0, 1), float(x[0, :1]), int(x[1, 1])) == (3.5, 4.5, 2.5, 1.5, 4)
    assert f"{x[0, 0]:.2f} {x[0, 0]}" == "1.50 1.5"
    assert [row.tolist() for row in x] == x.tolist() == [[1.5, 2.5], [3.5, 4.5]]
    assert "abc"[const(1, "int64")] == "b"
    assert 2.5 in x
    with pytest.raises(ValueError, match=r"exactly one element.*\[2, 2\]"):
        bool(x)
    for action in (len, iter, operator.index):
        with pytest.raises(TypeError):
            action(const(1.0))


def test_printing():
    assert repr(const([[1.5, 2.0], [3.0, 4.0]])) == (
        "Tensor(shape=[2, 2], dtype=float32, place=Place(cpu), stop_gradient=True,\n"
        "       [[1.5, 2. ],\n"
        "        [3. , 4. ]])"
    )
    assert "..." in repr(dygrad.arange(2000))
    dygrad.set_printoptions(precision=2, sci_mode=True)
    try:
        assert "[1.23e+02]" in repr(const([123.4], "float16"))
    finally:
        dygrad.set_printoptions(precision=8, sci_mode=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_copies_are_whole_and_separate(duplicate, dtype):
    x = const([[1, 0], [1, 1]], dtype).T
    x.note = ["kept"]
    twin = duplicate(x)
    x[0, 0] = 0
    assert (twin.dtype, twin.tolist(), twin.note) == (dtype, [[1, 1], [0, 1]], ["kept"])


@pytest.mark.parametrize(
    ("action", "error", "text"),
    [
        (
            lambda x: x + dygrad.ones([4]),
            errors.InvalidArgumentError,
            r"^\(InvalidArgument\) add: .*\[2, 3\].*\[4\]",
        ),
        (lambda x: x @ x, ValueError, r"matmul: .*x is \[2, 3\] and y is \[2, 3\]"),
        (lambda x: x[2], IndexError, r"2 is out of range for axis 0 of shape \[2, 3\]"),
        (lambda x: x[10**30], IndexError, "out of range"),
        (lambda x: x[0, 0, 0], IndexError, "too many"),
        (lambda x: x[::0], ValueError, "step"),
        (lambda x: x[(None,) * 11], ValueError, "at most 12 axes"),
        (lambda x: x.sum(2), errors.AxisError, r"sum: axis must be in \[-2, 1\]"),
        (lambda x: x.reshape([4, -1]), ValueError, "6 elements"),
        (lambda x: x.astype("float128"), TypeError, "dtype must be"),
        (lambda x: x & x, errors.NotFoundError, r"no kernel for float32 on cpu. It has bool, .* there"),
        (lambda x: x.to("tpu"), errors.NotFoundError, "tpu"),
        (lambda x: dygrad.zeros([2**40, 2**40]), MemoryError, "too large"),
        (lambda x: dygrad.zeros([2**50]), MemoryError, "cannot allocate"),
        (lambda x: dygrad.tanh("text"), TypeError, "tanh: x must be a Tensor"),
        (lambda x: dygrad.set_flags({"FLAGS_nonsense": 1}), ValueError, "no flag 'FLAGS_nonsense'"),
        (lambda x: dygrad.set_num_threads(0), ValueError, "count must be"),
    ],
)
def test_errors_are_typed_and_say_what_came(action, error, text):
    with pytest.raises(error, match=text):
        action(dygrad.ones([2, 3]))


@pytest.mark.parametrize("method", ["detach", "is_contiguous", "numpy", "__dlpack__", "__dlpack_device__"])
@pytest.mark.parametrize("other", [None, np.ones(3)])
def test_a_method_refuses_what_is_not_a_tensor(method, other):
    with pytest.raises(TypeError):
        getattr(dygrad.Tensor, method)(other)


def test_the_layout_in_memory():
    x = dygrad.zeros([2, 3, 4], "float16")
    part = x.transpose([2, 0, 1])[1:, 1]
    assert (part.stride(), part.stride(-1), part.itemsize) == ([1, 4], 4, 2)
    assert x.data_ptr() == np.from_dlpack(x).ctypes.data == part.data_ptr() - 13 * 2
    assert x.pin_memory().data_ptr() == x.data_ptr() != x.clone().data_ptr()
    with pytest.raises(IndexError, match="stride"):
        part.stride(2)
