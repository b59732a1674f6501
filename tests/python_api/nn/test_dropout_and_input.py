import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import to_tensor
from dygrad.kernels.core.errors import DygradError


@pytest.fixture(autouse=True)
def seeded():
    dygrad.seed(0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("mode", "kept", "inferred"), [("upscale_in_train", 4, 3), ("downscale_in_infer", 3, 2.25)]
)
def test_dropout_modes(dtype, mode, kept, inferred):
    x = dygrad.full([40_000], 3.0, dtype)
    out = F.dropout(x, 0.25, mode=mode)
    assert out.dtype is x.dtype and set(out.tolist()) == {0, kept}
    assert abs(out.tolist().count(0) - 10_000) < 400
    assert set(F.dropout(x, 0.25, training=False, mode=mode).tolist()) == {inferred}


@pytest.mark.parametrize("axis", [None, 0])
def test_dropout_at_the_ends(axis):
    x = dygrad.ones([100])
    assert F.dropout(x, 0, axis) is x
    assert not F.dropout(x, 1, axis).numpy().any()
    assert np.isnan(F.dropout(x * np.nan, 0.5, axis).numpy()).all()


@pytest.mark.parametrize(
    ("drop", "rank", "shared"),
    [
        (lambda x: F.dropout(x, axis=-1), 3, (0, 1)),
        (lambda x: F.dropout(x, axis=[0, 2]), 3, (1,)),
        (F.dropout2d, 4, (2, 3)),
        (lambda x: F.dropout2d(x, data_format="NHWC"), 4, (1, 2)),
        (F.dropout3d, 5, (2, 3, 4)),
        (lambda x: F.dropout3d(x, data_format="NDHWC"), 5, (1, 2, 3)),
    ],
)
def test_the_mask_varies_only_along_its_axes(drop, rank, shared):
    out = drop(dygrad.ones([2 if axis in shared else 24 for axis in range(rank)])).numpy()
    assert set(out.flat) == {0, 2}
    assert tuple(axis for axis in range(rank) if not np.ptp(out, axis).any()) == shared


@pytest.mark.training
@pytest.mark.parametrize("options", [{}, {"axis": 1}, {"inplace": True}])
def test_dropout_gradient_uses_the_same_mask(options):
    x = dygrad.ones([30, 40], requires_grad=True)
    y = x * 1
    out = F.dropout(y, 0.4, **options)
    assert (out is y) == ("inplace" in options)
    dygrad.seed(5)
    out.sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), out.numpy())


def table():
    weight = to_tensor(np.arange(1.0, 9.0).reshape(4, 2))
    weight.stop_gradient = False
    return weight


@pytest.mark.training
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("by_frequency", "counts"), [(False, [1, 0, 2, 0]), (True, [1, 0, 1, 0])])
def test_embedding_gradient(sparse, by_frequency, counts):
    weight, ids = table(), to_tensor([[2, 3], [0, 2]])
    out = F.embedding(ids, weight, padding_idx=-1, sparse=sparse, scale_grad_by_freq=by_frequency)
    assert out.tolist() == [[[5, 6], [0, 0]], [[1, 2], [5, 6]]]
    out.sum().backward()
    if sparse:
        assert weight.grad.indices.tolist() == [2, 0, 2]
    assert (weight.grad.to_dense() if sparse else weight.grad).tolist() == [[count] * 2 for count in counts]


@pytest.mark.training
def test_a_sparse_gradient_does_not_follow_later_writes_to_the_ids():
    weight, ids = table(), to_tensor([2, 1])
    F.embedding(ids, weight, sparse=True).sum().backward()
    ids.zero_()
    assert weight.grad.indices.tolist() == [2, 1]


@pytest.mark.parametrize(("norm_type", "norm"), [(2, 5), (1, 7), (float("inf"), 4)])
def test_max_norm_shortens_the_rows_that_are_read(norm_type, norm):
    weight = to_tensor([[3.0, -4.0], [0.5, 0.0], [0.0, 0.0], [9.0, 9.0]])
    out = F.embedding(to_tensor([0, 1, 0, 2]), weight, max_norm=2, norm_type=norm_type)
    expected = np.array([[6 / norm, -8 / norm], [0.5, 0], [0, 0], [9, 9]])
    np.testing.assert_allclose(weight.numpy(), expected, rtol=1e-6)
    np.testing.assert_array_equal(out.numpy(), weight.numpy()[[0, 1, 0, 2]])


def test_one_hot():
    out = F.one_hot(to_tensor([[1], [0]], "int32"), 3)
    assert (out.tolist(), out.dtype) == ([[[0, 1, 0]], [[1, 0, 0]]], dygrad.float32)
    assert F.one_hot(to_tensor(2)).tolist() == [0, 0, 1]
    assert F.one_hot(dygrad.zeros([0], "int64"), 3).shape == [0, 3]


@pytest.mark.parametrize(
    ("match", "call"),
    [
        ("p must be in", lambda: F.dropout(dygrad.ones([2]), 1.5, training=False)),
        ("p must be in", lambda: F.dropout(dygrad.ones([2]), float("nan"))),
        ("mode", lambda: F.dropout(dygrad.ones([2]), mode="train")),
        ("axis", lambda: F.dropout(dygrad.ones([2]), axis=1)),
        ("float dtype", lambda: F.dropout(to_tensor([1]))),
        ("NCHW", lambda: F.dropout2d(dygrad.ones([2, 2, 2]))),
        ("data_format", lambda: F.dropout3d(dygrad.ones([1] * 5), data_format="NCHW")),
        ("embedding: .*-1", lambda: F.embedding(to_tensor([-1]), dygrad.ones([4, 2]))),
        ("padding_idx", lambda: F.embedding(to_tensor([0]), dygrad.ones([4, 2]), 4)),
        ("int32 or int64", lambda: F.embedding(dygrad.ones([1]), dygrad.ones([4, 2]))),
        ("from -1 to 2", lambda: F.one_hot(to_tensor([2, -1]), 3)),
        ("from 3 to 3", lambda: F.one_hot(to_tensor([3]), 3)),
    ],
)
def test_errors(match, call):
    with pytest.raises(DygradError, match=match):
        call()
