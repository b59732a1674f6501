"""Norms, reductions and the softmax family read vectors, at any alignment and length."""

import itertools

import numpy as np
import pytest

import dygrad
from dygrad.kernels.dispatch.op import OPS
from tests.cuda.test_kernels import FLOAT_DTYPES, ROUNDING, integers, normal

pytestmark = pytest.mark.training


def shifted(array, dtype, shift, place):
    """A contiguous tensor that starts `shift` elements into its memory, after NaNs, and ends with it."""
    memory = np.concatenate([np.full(shift, np.nan), array.ravel()]).astype(dtype.numpy)
    tensor = dygrad.to_tensor(memory if place == "gpu" else memory.astype("float64"), place=place)
    return tensor[shift:].reshape(array.shape)


def results(shape, dtype, shift, place):
    """Each op along axis 1. No two operands have the same alignment."""
    arrays = normal(*shape), normal(*shape)[::-1] / 2, normal(shape[1]), normal(*shape[1:]).ravel()
    x, g, weight, row = (shifted(a, dtype, (shift + i) % 4, place) for i, a in enumerate(arrays))
    label = dygrad.to_tensor(integers(shape[1], shape[0], *shape[2:]), place=place)
    loss = OPS["cross_entropy"](x, label, 1, -100, 0)
    out, *moments = OPS["batch_norm"](x, weight, weight, g, 1, 1e-3)
    return [
        *(x.sum(1), x.max(1), x.argmin(1), x.sum(0), x.argmax(0), x[:, 1:].sum([0, 1]), x[:, ::2].sum(1)),
        *(OPS["softmax"](x, 1), OPS["log_softmax_grad"](g, x, 1), loss),
        OPS["cross_entropy_grad"](g[:, 0], x, label, 1, -100, 0),
        *(OPS["layer_norm"](x, row, row, 1, 0.1), OPS["group_norm"](x, weight, weight, 1, 0.1)),
        *OPS["layer_norm_grad"](g, x, row, 1, 0.1, True, True),
        *OPS["group_norm_grad"](g, x, weight, 1, 0.1),
        *(out, *moments, *OPS["batch_norm_grad"](g, x, *moments, weight, g, 1, 1e-3, False)),
    ]


SHAPES = [
    *[(7, length) for length in (1, 2, 3, 4, 5, 8, 11, 13, 130)],
    *[(3, 5, n) for n in (2, 3, 4, 9, 18)],
]


@pytest.mark.parametrize("shape, dtype", [*zip(SHAPES, itertools.cycle(FLOAT_DTYPES))], ids=str)
def test_every_alignment_gives_the_same_bits_and_the_cpus_values(shape, dtype):
    found = [[each.numpy() for each in results(shape, dtype, shift, "gpu")] for shift in range(4)]
    for number, expected in enumerate(results(shape, dtype, 0, "cpu")):
        assert len({each[number].tobytes() for each in found}) == 1, number
        expected, rounding = expected.numpy(), ROUNDING[dtype.name] * (expected.dtype.is_floating_point)
        tolerance = rounding * np.abs(expected).max(initial=1)
        np.testing.assert_allclose(
            found[0][number].astype(expected.dtype), expected, 0, tolerance, err_msg=str(number)
        )


def test_equal_rows_give_equal_bits_wherever_they_lie():
    x = dygrad.to_tensor(np.tile(normal(1001), (4, 1)))
    for out in x.sum(1), OPS["softmax"](x, 1), OPS["layer_norm"](x, None, None, 1, 1e-5):
        assert len({row.tobytes() for row in out.numpy()}) == 1
