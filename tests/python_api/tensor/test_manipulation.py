"""Which results share memory, and the other spellings. tests/ops/ checks the values and gradients."""

import numpy as np
import pytest

import dygrad
from dygrad import to_tensor

# Both lists are what Paddle 3.3.1 does.
VIEWS = [
    "x.reshape([3,2])",
    "x.view([3,2])",
    "x.view_as(x)",
    "x.view('int32')",
    "x.flatten()",
    "x.squeeze()",
    "x.unsqueeze(0)",
    "x.transpose([1,0])",
    "x.permute(1,0)",
    "x.T",
    "x.mT",
    "x.t()",
    "x.moveaxis(0,1)",
    "x.unbind()[1]",
    "x.slice([0],[0],[1])",
    "x.strided_slice([1],[0],[3],[2])",
    "x.narrow(0,0,1)",
    "x.unflatten(1,[3,1])",
    "x.unfold(1,2,2)",
    "x.as_strided([2],[2])",
    "x.diagonal()",
    "x[to_tensor(0)]",
    "x[to_tensor(0),1:]",
    "x.T.diagonal()",
    "x[:,1:].unfold(1,1,1)",
]
COPIES = [
    "dygrad.concat([x])",
    "dygrad.stack([x])",
    "x.split(2)[0]",
    "x.split(1)[0]",
    "x.chunk(2)[0]",
    "x.unstack()[0]",
    "x.expand([2,2,3])",
    "x.expand([2,3])",
    "x.expand_as(x)",
    "x.broadcast_to([2,3])",
    "x.tile([1,1])",
    "x.repeat(1,1)",
    "x.repeat_interleave(1)",
    "x.flip(0)",
    "x.roll(0)",
    "dygrad.cast(x,'float32')",
    "dygrad.assign(x)",
    "dygrad.clone(x)",
    "dygrad.meshgrid(x[0])[0]",
    "x.diag()",
    "x[True]",
    "x[[0]]",
    "x.T.reshape([6])",
]


def numbered(*shape):
    return dygrad.arange(1.0, np.prod(shape) + 1.0).reshape(shape).clone()


@pytest.mark.parametrize("expression", VIEWS + COPIES)
def test_which_results_share_memory(expression):
    x = numbered(2, 3)
    result = eval(expression)
    result[(0,) * result.ndim] = 77
    assert (x.numpy() != numbered(2, 3).numpy()).sum() == (expression in VIEWS)
    assert (result.numpy() == 77).sum() == 1


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        ("x.reshape(4, 3, 2)", "x.reshape([4, 3, 2])"),
        ("x.reshape(-1)", "x.ravel()"),
        ("x.reshape([to_tensor(6), np.int64(4)])", "x.reshape([6, 4])"),
        ("x.reshape(dygrad.shape(x.T))", "x.reshape([4, 3, 2])"),
        ("x.view(6, -1)", "x.reshape([6, 4])"),
        ("x.view(size=[6, 4])", "x.reshape([6, 4])"),
        ("x.flatten(start_dim=1, end_dim=2)", "x.reshape([2, 12])"),
        ("x.unsqueeze(dim=1).squeeze(dim=1)", "x"),
        ("x.transpose(dim0=0, dim1=2)", "x.T"),
        ("x.swapaxes(1, 2)", "x.mT"),
        ("x.permute(2, 0, 1)", "x.transpose([2, 0, 1])"),
        ("x.permute(dims=[2, 0, 1])", "x.transpose([2, 0, 1])"),
        ("dygrad.cat(tensors=[x, x], dim=1)", "dygrad.concat([x, x], to_tensor(1))"),
        ("dygrad.stack([x, x], dim=1)", "dygrad.stack([x, x], 1)"),
        ("x.chunk(2, dim=2)[1]", "x[..., 2:]"),
        ("x.unbind(dim=1)[2]", "x[:, 2]"),
        ("x.expand(2, -1, -1, -1)", "dygrad.stack([x, x])"),
        ("x.repeat(1, 2, 1)", "x.tile([2, 1])"),
        ("x.tile(2, 1)", "x.tile([2, 1])"),
        ("x.flip(0, 2)", "x[::-1, :, ::-1]"),
        ("x.flip(dims=[1])", "x[:, ::-1]"),
        ("x.roll(1, dims=2)", "x[..., [3, 0, 1, 2]]"),
        ("x.diagonal(dim1=1, dim2=2)", "x[:, [0, 1, 2], [0, 1, 2]]"),
        ("x.as_strided([2], [3], offset=4)", "x.ravel()[[1, 4]]"),
        ("x.index_select(2, index)", "x[..., index]"),
        ("x.index_select(dim=2, index=index)", "x[..., index]"),
        ("x[0].gather(dim=1, index=index[:, None])", "x[0, [0, 1], index][:, None]"),
        ("x[0].gather(1, index=index[:, None])", "x[0, [0, 1], index][:, None]"),
        ("dygrad.gather(input=x[0], dim=1, index=index[:, None])", "x[0, [0, 1], index][:, None]"),
        (
            "x[0].scatter(dim=1, index=index[:, None], value=0)",
            "x[0].put_along_axis(index[:, None], 0, 1, broadcast=False)",
        ),
        ("x.index_add(0, index, x, alpha=2)", "x + 2 * x.flip(0)"),
        ("x.index_add(dim=0, index=index, source=x)", "x + x.flip(0)"),
        ("x.take_along_axis(index[None, None], dim=2)", "x[..., index]"),
    ],
)
def test_spellings(spelling, plain):
    names = {**globals(), "x": numbered(2, 3, 4), "index": to_tensor([1, 0])}
    np.testing.assert_array_equal(eval(spelling, names).numpy(), eval(plain, names).numpy(), strict=True)


def test_reshape_of_an_empty_tensor_reads_zero_as_a_size():
    assert dygrad.zeros([2, 0, 3]).reshape([0, -1]).shape == [0, 6]
    assert dygrad.zeros([2, 0]).reshape([0, 5]).shape == [0, 5]
    assert dygrad.zeros([0, 3]).reshape([-1, 3]).shape == [0, 3]


def test_views_refuse_what_needs_a_copy():
    x = numbered(2, 3)
    with pytest.raises(ValueError, match="Use reshape"):
        x.T.view([6])
    with pytest.raises(ValueError, match="contiguous"):
        x.T.as_strided([2], [1])
    with pytest.raises(ValueError, match="bytes"):
        x.as_strided([2], [1], 1)


def test_tile_of_a_high_rank():
    array = np.arange(2**7).reshape((2,) * 7)
    np.testing.assert_array_equal(to_tensor(array).tile([2] * 7).numpy(), np.tile(array, [2] * 7))


def test_inplace_forms_change_the_tensor_itself():
    x = numbered(2, 3)
    assert x.reshape_([3, 2]) is x and x.shape == [3, 2]
    assert x.unsqueeze_([0, -1]).shape == [1, 3, 2, 1]
    assert x.squeeze_().transpose_([1, 0]) is x
    assert x.flatten_().tolist() == x.tolist() == [1, 3, 5, 2, 4, 6]


@pytest.mark.training
def test_inplace_forms_keep_the_history():
    x = dygrad.ones([2, 3], requires_grad=True)
    y = x * 2
    y.transpose_([1, 0]).flatten_().unsqueeze_(0)
    (y * numbered(6)).sum().backward()
    assert x.grad.tolist() == [[2, 6, 10], [4, 8, 12]]


@pytest.mark.training
@pytest.mark.parametrize("cut", [lambda x: x.split(3), lambda x: x.unbind(), lambda x: x.unstack()])
def test_unused_pieces_get_zero_gradient(cut):
    x = dygrad.ones([3, 2], requires_grad=True)
    (cut(x)[1] * 5).sum().backward()
    assert x.grad.tolist() == [[0, 0], [5, 5], [0, 0]]


def test_gather_and_scatter_write_to_out():
    x, index, out = numbered(2, 2), to_tensor([1]), dygrad.zeros([1])
    assert dygrad.gather(x, index, 0, None, out) is out and out.tolist() == [[3, 4]]
    assert dygrad.gather(x, 1, index[None], out=out) is out and out.tolist() == [[2]]
    assert dygrad.scatter(x, index, x[:1], out=out) is out and out.tolist() == [[1, 2], [1, 2]]
    assert dygrad.scatter(x, 1, index[None], value=0, out=out) is out and out.tolist() == [[1, 0], [3, 4]]
