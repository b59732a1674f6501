import gc
import pickle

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


@pytest.mark.parametrize("code", ["<u2", ">u2", "<u4", ">u4", "<u8", ">u8"])
def test_unsigned_arrays_are_numbers(code):
    values = [1000, 50256]
    array = np.array(values, code)
    assert dygrad.to_tensor(array).dtype is (dygrad.int32 if array.itemsize == 2 else dygrad.int64)
    sliced, picked, replaced = (dygrad.zeros([2]) for _ in range(3))
    sliced[:] = picked[[0, 1]] = array
    replaced.set_value(array)
    made = [dygrad.to_tensor(array, dtype) for dtype in (None, "float32", "int64")]
    made += [dygrad.to_tensor(list(array)), dygrad.Tensor(array), dygrad.assign(array)]
    made += [dygrad.zeros([2]) + array, array * dygrad.ones([2]), dygrad.arange(60000)[array]]
    for tensor in (sliced, picked, replaced, *made):
        assert tensor.tolist() == values


def test_uint64_beyond_int64_converts_only_to_floats():
    array = np.array([2**63], "uint64")
    assert dygrad.to_tensor(array, "float32").tolist() == [2.0**63]
    with pytest.raises(ValueError, match="does not fit in int64"):
        dygrad.to_tensor(array)


@pytest.mark.parametrize("code", ["<u2", ">u2"])
def test_uint16_is_bits_where_bfloat16_is_named(code):
    bits, target = np.array([0x3FC0], code), dygrad.zeros([1], bfloat16)
    target.set_value(bits)
    assigned = dygrad.assign(bits, dygrad.zeros([1], bfloat16))
    for tensor in (target, assigned, dygrad.to_tensor(bits, bfloat16), pickle.loads(pickle.dumps(target))):
        assert (tensor.dtype, tensor.tolist()) == (bfloat16, [1.5])


@pytest.mark.parametrize("spelling", ["uint16", np.uint16, np.dtype("uint16")])
def test_uint16_is_no_name_for_bfloat16(spelling):
    with pytest.raises(TypeError, match="Use int32 for whole numbers, or bfloat16"):
        dygrad.to_tensor([50256], spelling)


def test_lists_of_bfloat16_scalars():
    two = dygrad.to_tensor(2.0, bfloat16)
    stacked = dygrad.to_tensor([[two], [two]])
    assert (stacked.dtype, stacked.tolist()) == (bfloat16, [[2.0], [2.0]])
    assert dygrad.to_tensor([two, 0.5], "float32").tolist() == [2.0, 0.5]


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


def test_from_dlpack_asks_a_card_for_a_copy_on_the_host():
    class OnCard:
        def __dlpack__(self, *, dl_device=None, copy=None, **_):
            assert (dl_device, copy) == ((1, 0), True)
            return np.ones(2).__dlpack__()

    assert dygrad.from_dlpack(OnCard(), device="cpu", copy=True).tolist() == [1, 1]


def test_from_dlpack_copies_unaligned_memory_only_when_asked():
    unaligned = np.frombuffer(bytearray(17), "float32", 4, 1)
    unaligned[:] = [1, 2, 3, 4]
    assert dygrad.from_dlpack(unaligned, copy=True).tolist() == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="copy=True"):
        dygrad.from_dlpack(unaligned)


def test_a_uint16_view_of_bfloat16_is_bits():
    bits = np.array([1.5, -2], dygrad.bfloat16.numpy).view("uint16")
    for tensor in dygrad.to_tensor(bits), dygrad.Tensor(bits[:], zero_copy=True):
        assert tensor.dtype is dygrad.bfloat16 and tensor.tolist() == [1.5, -2]
    assert dygrad.to_tensor(bits, "int32").tolist() == dygrad.to_tensor(bits.copy()).tolist() == bits.tolist()


def test_zero_copy_shares_an_array():
    array = np.zeros(2, "float32")
    shared, copied = dygrad.Tensor(array, zero_copy=True), dygrad.Tensor(array)
    array[0] = 1
    assert shared.tolist() == [1, 0] and copied.tolist() == [0, 0]
