import gc

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.dtype import ALL, bfloat16
from tests.support import assert_values, const


@pytest.mark.parametrize("dtype", ALL, ids=str)
@pytest.mark.parametrize("key", [..., (slice(None, None, -1), slice(1, None)), (0, 0, ...), slice(0, 0)])
def test_arrays_go_in_and_out_as_copies(dtype, key):
    array = (np.arange(6).reshape(2, 3) % 4).astype(dtype.numpy)[key]
    expected = array.copy()
    tensors = [dygrad.to_tensor(array), dygrad.from_numpy(array)]
    array[...] = 1
    for tensor in tensors:
        tensor.numpy()[...] = 1
        assert tensor.dtype is dtype
        np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


def test_unusual_arrays():
    packed = np.array([(1, 2.5), (3, 4.5)], dtype=[("a", "u1"), ("b", "f4")])
    assert_values(dygrad.to_tensor(packed["b"]), [2.5, 4.5])
    assert_values(dygrad.to_tensor(np.array([1.5], ">f8")), [1.5])
    assert_values(dygrad.to_tensor(np.broadcast_to(np.float32(2), (2, 2))), [[2, 2], [2, 2]])
    assert dygrad.to_tensor(np.array([2**32 - 1], "uint32")).tolist() == [2**32 - 1]
    assert dygrad.to_tensor(np.array([0x3FC0], "uint16")).tolist() == [1.5]
    assert dygrad.to_tensor(np.array([0x3FC0], "uint16"), "int64").tolist() == [0x3FC0]


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (1, "int64"),
        (True, "bool"),
        ([1, 2.5], "float32"),
        ([], "float32"),
        (1j, "complex64"),
        (np.float64(1), "float64"),
        ([np.ones(2)], "float32"),
        ([const(1.0, "float64")], "float64"),
        (range(3), "int64"),
    ],
)
def test_default_dtypes(data, name):
    assert dygrad.to_tensor(data).dtype.name == name


def test_python_floats_reach_float64_unrounded():
    assert dygrad.to_tensor([0.1], "float64").item() == 0.1
    dygrad.set_default_dtype("float64")
    try:
        assert dygrad.to_tensor(0.1).item() == 0.1
    finally:
        dygrad.set_default_dtype("float32")


@pytest.mark.parametrize(
    ("args", "error"),
    [
        (([[1], [2, 3]],), ValueError),
        (("text",), TypeError),
        ((None,), TypeError),
        ((2**63,), ValueError),
        ((2**70,), ValueError),
        (([300], "uint8"), ValueError),
        ((np.zeros([1] * 13),), ValueError),
    ],
)
def test_bad_data_is_refused(args, error):
    with pytest.raises(error, match="to_tensor"):
        dygrad.to_tensor(*args)


@pytest.mark.parametrize("dtype", [dtype for dtype in ALL if dtype is not bfloat16], ids=str)
def test_dlpack_shares_both_ways_and_keeps_memory_alive(dtype):
    array = np.zeros((3, 4), dtype.numpy)
    tensor = dygrad.from_dlpack(array[::-1, 1::2])
    back = np.from_dlpack(tensor[0])
    tensor[0, 1] = 1
    assert array[2, 3] == 1
    del array, tensor
    gc.collect()
    assert back.tolist() == [0, 1]


def test_a_capsule_is_used_once_and_frees_its_memory():
    allocator = const(0.0)._device.allocator
    before = allocator.allocated
    capsule = const([1.5], "bfloat16").__dlpack__()
    assert dygrad.from_dlpack(capsule).tolist() == [1.5]
    with pytest.raises(TypeError, match="unused capsule"):
        dygrad.from_dlpack(capsule)
    const([1.0]).__dlpack__(max_version=(1, 0))
    assert allocator.allocated == before


@pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy cannot export read-only memory"
)
def test_read_only_memory_is_never_written():
    array = np.ones(2, "float32")
    array.flags.writeable = False
    with pytest.raises(RuntimeError, match="read-only"):
        dygrad.from_dlpack(array)[:1].zero_()
    assert_values(dygrad.from_dlpack(array, copy=True).zero_(), [0, 0])


def test_two_imports_of_one_array_are_seen_to_overlap():
    array = np.arange(100.0)
    dygrad.from_dlpack(array[1:]).add_(dygrad.from_dlpack(array[:-1]))
    assert array.tolist() == [0, *range(1, 199, 2)]
