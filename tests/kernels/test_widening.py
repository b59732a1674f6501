"""Half types go through the float32 kernels in blocks, and must give those kernels' results, rounded once."""

import itertools
from functools import partial

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad.kernels.ops import batch_norm, group_norm, layer_norm, loss, softmax

SHAPES = [(70, 6, 130), (3, 1200, 5), (900, 12, 1), (2, 9000, 1), (5, 6, 3), (0, 6, 3)]


def labels(x):
    return dygrad.to_tensor(np.arange(x.shape[0] * x.shape[2]).reshape(-1, x.shape[2]) % x.shape[1])


CALLS = {
    "softmax": lambda x, y, w: softmax.softmax(x, 1),
    "log_softmax": lambda x, y, w: softmax.log_softmax(x, 1),
    "logsumexp": lambda x, y, w: softmax.logsumexp(x, 1, False),
    "losses": lambda x, y, w: loss.cross_entropy(x, labels(x), 1, 2, loss.NONE),
    "mean loss": lambda x, y, w: loss.cross_entropy(x, labels(x), 1, 2, loss.MEAN),
    "soft losses": lambda x, y, w: F.cross_entropy(x, y, reduction="none", soft_label=True, axis=1),
    "layer_norm": lambda x, y, w: layer_norm.layer_norm(x.mT, w, w.detach(), 2, 1e-5),
    "rms_norm": lambda x, y, w: layer_norm.rms_norm(x.mT, w, 2, 1e-5)[0],
    "group_norm": lambda x, y, w: group_norm.group_norm(x, w, w.detach(), 3, 1e-5),
    "batch_norm": lambda x, y, w: batch_norm.batch_norm(x, w, None, y.astype("float32"), 1, 1e-5)[0],
    "batch_norm_relu": lambda x, y, w: batch_norm.batch_norm_relu(x, w, None, y, 1, 1e-5)[0],
    "fixed": lambda x, y, w: batch_norm.fixed_batch_norm(x, w.detach(), w.detach().abs(), w, None, y, 1, 0.1),
}
EACH_CALL = pytest.mark.parametrize("name", CALLS)
EACH_HALF = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


def drawn(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [dygrad.to_tensor(rng.standard_normal(shape), dtype) for shape in shapes]


def assert_rounded(narrow, wide, dtype):
    assert narrow.dtype.name == dtype
    np.testing.assert_array_equal(
        narrow.astype("float32").numpy(), wide.astype(dtype).astype("float32").numpy()
    )


@EACH_CALL
@EACH_HALF
def test_results(name, dtype):
    for shape in SHAPES:
        operands = drawn(dtype, shape, shape, shape[1:2])
        assert_rounded(CALLS[name](*operands), CALLS[name](*[x.astype("float32") for x in operands]), dtype)


@pytest.mark.training
@EACH_CALL
@EACH_HALF
def test_gradients(name, dtype):
    def gradients(working):
        x, y, w = (operand.astype(working) for operand in drawn(dtype, shape, shape, shape[1:2]))
        x.stop_gradient = w.stop_gradient = False
        out = CALLS[name](x, y, w)
        g = drawn(dtype, out.shape)[0].astype(working)
        if name.endswith("softmax"):  # These start from the result, which a half type has rounded.
            from dygrad.kernels.ops import softmax_grad

            return [getattr(softmax_grad, f"{name}_grad")(g, y, 1)]
        return [grad for grad in dygrad.grad(out, [x, w], g, allow_unused=True) if grad is not None]

    for shape in SHAPES:  # noqa: B007
        for narrow, wide in zip(gradients(dtype), gradients("float32"), strict=True):
            assert_rounded(narrow, wide, dtype)


@EACH_HALF
@pytest.mark.parametrize("shape", [(40000,), (3, 20000), (700, 300), (30, 7, 50), (2, 3000, 3), (4, 0, 2)])
def test_reductions(dtype, shape):
    """Whole numbers add up exactly in any order."""
    array = np.random.default_rng(0).integers(-8, 9, shape).astype("float32")
    signs = np.where(array < 0, -1, 1).astype("float32")
    for axis, step in itertools.product([None, 0, -1, len(shape) // 2], [1, -2]):
        x, values = dygrad.to_tensor(array, dtype)[..., ::step], array[..., ::step]
        expected = {
            x.sum: values.sum(axis),
            partial(dygrad.linalg.vector_norm, x, 2): np.sqrt((values**2).sum(axis)),
        }
        expected[dygrad.to_tensor(signs, dtype).prod] = signs.prod(axis)
        if array.size:
            expected |= {x.amax: values.max(axis), x.amin: values.min(axis), x.mean: values.mean(axis)}
        for function, result in expected.items():
            assert_rounded(function(axis), dygrad.to_tensor(result), dtype)
