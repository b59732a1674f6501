import numpy as np

from tests.parity.table import booleans, case, each, fixed, integers, layer, normal

X = normal(2, 3, 4)
MATRIX = normal(3, 4)

each("flatten ravel squeeze clone assign numel shape unbind unstack", normal(2, 1, 3))
each("zeros_like ones_like t tril triu diag diagonal diagflat nonzero", MATRIX)
each("tril triu diag diagonal flip unsqueeze unbind unstack roll repeat_interleave", MATRIX, 1)
each("concat cat stack hstack vstack", [MATRIX, MATRIX * 2])
each("concat stack", [MATRIX, MATRIX * 2], -1)
each("expand broadcast_to tile", normal(3, 1), [2, 3, 4])
each("reshape view", X, [4, -1])
each("transpose permute", X, [2, 0, 1])
each("moveaxis swapaxes", X, 0, 2)
each("split chunk", X, 2, -1)
each("view_as", X, fixed(normal(6, 4)))
each("expand_as", normal(3, 1), fixed(MATRIX))
case(lambda p, x: [p.reshape(x, [0, -1]), p.flatten(x, 1), x.T, x.transpose(0, 1)], X)
case(lambda p, x: [p.split(x, [1, -1], 1), p.unsqueeze(x, [0, 2]), p.squeeze(x[:1], [0, 1])], X)
case(lambda p, x: [p.roll(x, [1, -1], [0, 2]), p.flip(x, [0, 1]), p.expand(x, [2, -1, -1, 4])], X)
case(lambda p, x: [p.slice(x, [0, 2], [1, -3], [9, 3]), p.strided_slice(x, [2], [3], [0], [-2])], X)
case(lambda p, x: [p.narrow(x, 2, 1, 2), p.unflatten(x, 2, [2, 2]), p.cast(x, "float64")], X)
case(lambda p, x: [p.unfold(x, 2, 2, 2), p.as_strided(x, [2, 3], [6, 1])], X)
case(lambda p, x, counts: p.repeat_interleave(x, counts, 0), MATRIX, np.array([2, 0, 1]))
case(lambda p, x, y: p.meshgrid(x, y), normal(2), normal(3))
case(lambda p, x: [p.diag(x, -1, 2.0), x.tile([2]), x.repeat(2, 2)], normal(3))
case(lambda p, x: [x[1], x[..., ::-1], x[:, None, 1:], x[[1, 0], :, [2, 3]], x[x > 0], x[-1, [0, 0]]], X)

ROWS = np.array([2, 0])
each("gather index_select", MATRIX, ROWS, 1)
each("gather_nd", X, np.array([[1, 2], [0, 0], [1, 2]]))
each("index_sample", MATRIX, integers(3, 2, high=4))
each("take_along_axis", MATRIX, integers(3, 2, high=4), 1)
each("masked_select", MATRIX, booleans(3, 4))
each("scatter", MATRIX, ROWS, normal(2, 4))
each("scatter", MATRIX, np.array([1, 1]), normal(2, 4), False)
each("scatter_nd_add", MATRIX, np.array([[1], [1]]), normal(2, 4))
each("scatter_nd", np.array([[1], [1]]), normal(2, 4), [3, 4])
each("scatter_add", MATRIX, 0, integers(2, 4, high=3), normal(2, 4))
each("index_add", MATRIX, ROWS, 0, normal(2, 4))
each("index_put", MATRIX, (ROWS, ROWS), normal(2))
for reduce in ("assign", "add", "mul"):
    each("put_along_axis", MATRIX, np.array([[0], [3], [1]]), normal(3, 1), 1, reduce)
case(lambda p, x: p.nonzero(x, as_tuple=True), booleans(3, 4))

each("zeros ones", [2, 3])
each("zeros ones", [], "int32")
each("arange eye", 3)
each("arange linspace", 1, 10, 4)
case(lambda p: [p.arange(0.5, 2), p.arange(3, dtype="float64"), p.eye(2, 3, "int32"), p.linspace(0, 1, 1)])
case(lambda p: [p.full([2], 1), p.full([2], 1.5, "int64"), p.full([1], True), p.tensor([1.0], "float64")])
case(lambda p, x: [p.full_like(x, 2), p.full_like(x, 2, "int32"), p.to_tensor(x, "float64")], fixed(MATRIX))
case(
    lambda p: [
        p.from_numpy(np.arange(3.0)),
        p.from_dlpack(np.arange(3)),
        p.to_tensor([[1, 2.5]]),
        p.Tensor([1]),
    ]
)
each("is_tensor is_floating_point is_integer is_complex", fixed(MATRIX))

layer(lambda p: p.nn.Unflatten(1, [2, -1]), normal(2, 6))
case(lambda p: [p.logspace(-2, 1, 5), p.logspace(0, 3, 4, base=2, dtype="int32")])
case(lambda p, x: p.nn.functional.temporal_shift(x, 3), normal(6, 6, 2, 1))
case(lambda p, x: p.nn.functional.temporal_shift(x, 2, 0.4, data_format="NHWC"), normal(4, 1, 2, 5))
case(lambda p, x: p.nn.functional.temporal_shift(x, 1), normal(2, 4, 1, 1))
