"""Sorting, statistics, products, arrangement, special functions and graphs."""

import numpy as np

from tests.parity.table import booleans, case, each, fixed, integers, normal, uniform

X, TIES, INDEX = normal(3, 4), integers(3, 6, high=3), np.array([2, 0])
GAPS = fixed(np.where(X > 0.9, np.nan, X))
NONE = {"gradient": False}

each("sort argsort msort median nanmedian nansum nanmean trace diff trapezoid cumulative_trapezoid", X)
each("cummax cummin logcumsumexp", X, 1)
each("sort argsort", TIES, 0, True, True)
case(lambda p, x: [p.topk(x, 2), p.topk(x, 2, 0, False), p.kthvalue(x, 2, 0, True)], X)
case(lambda p, x: p.topk(x, 2), np.array([5, 5, 5, 0, 5]), differs="Ties in `topk`")
case(lambda p, x: p.mode(x), np.array([[1, 1, 2, 2, 0], [3, 4, 3, 3, 0]]))
each("median nanmedian", X, 1, True, "min")
case(lambda p, x: p.median(x, dim=0), X)
each("nanmedian nansum nanmean", GAPS, 1)
each("quantile nanquantile", X, [0.2, 0.7], 1, True)
case(
    lambda p, x: [
        p.quantile(x, [0.4], 0, interpolation=how) for how in ("lower", "higher", "nearest", "midpoint")
    ],
    X,
)
case(lambda p, x: p.nanmedian(x), np.array([1, 2]), differs="Integer statistics")
case(lambda p, x: [p.unique(x, True, True, True), p.unique(x, True, True, True, 1, "int32")], TIES)
case(lambda p, x: p.unique_consecutive(x, True, True), TIES)
case(lambda p, x, y: p.isin(x, y, invert=True), TIES, INDEX)
case(lambda p, x, w: [p.bincount(x), p.bincount(x, w, 12), p.bincount(x, x)], integers(9), fixed(normal(9)))
each("histogram histogram_bin_edges", fixed(X), 5, -1.0, 1.0)
case(lambda p, x: [p.histogram(x, 4), p.histogram(x, 4, weight=x * x, density=True)], fixed(X))
case(lambda p, s, x: [p.searchsorted(s, x, True, True), p.bucketize(x, s)], np.arange(4) * 2, TIES)

case(lambda p, x, y: p.einsum("bij,...jk->...bik", x, y), normal(2, 3, 4), normal(2, 4, 2))
case(lambda p, x, y: [p.einsum("ij,kj", x, y), p.einsum("i->ii", x[0])], X, normal(2, 4))
case(lambda p, x, y: [p.tensordot(x, y, axes) for axes in (2, 0, [0], [[0, 1], [0]])], X, normal(3, 4))
each("inner kron vecdot dist cdist cross", X, normal(3, 4))
each("dist cdist", X, normal(3, 4), 3.0)
case(lambda p, x: p.pdist(x, 1.0), X)
case(lambda p, x, y: p.diff(x, 2, 0, y, y), X, normal(1, 4))
case(lambda p, x: p.trace(x, 1, 2, 1), normal(2, 3, 4))
case(lambda p, y, x: p.trapezoid(y, x, axis=0), X, normal(3))

each(
    "rank is_empty atleast_1d atleast_2d atleast_3d rot90 matrix_transpose diag_embed argwhere isreal",
    fixed(X),
)
each("dstack column_stack block_diag broadcast_tensors", [X, X])
each("tensor_split hsplit vsplit dsplit", normal(4, 2, 6), 2)
each("tril_indices triu_indices", 3, 4, 1)
each("broadcast_shape broadcast_shapes", [2, 1], [3])
case(lambda p, x: [p.crop(x, [-1, 2], [1, 1]), p.rot90(x, -1, [1, 0]), p.tensor_split(x, [1, 3], 1)], X)
case(lambda p, x: p.diag_embed(x, -1, 0, 2), fixed(X))
case(lambda p, x, i: [p.take(x, i, "wrap"), p.take(x, i, "clip")], X, np.array([-1, 20]))
case(lambda p, x, i: p.index_fill(x, i, 1, 2.0), X, INDEX)
case(lambda p, x, m, v: p.masked_scatter(x, m, v), X, booleans(4), normal(12), **NONE)
case(lambda p, x, v: p.slice_scatter(x, v, [1], [0], [4], [2]), X, normal(3, 2))
case(lambda p, x, v: [p.select_scatter(x, v, 1, 2), p.diagonal_scatter(x, v, 1)], X, normal(3), **NONE)
case(
    lambda p, x: [
        x.clone().fill_diagonal_(9.0, offset, wrap) for offset, wrap in [(0, True), (1, False), (1, True)]
    ],
    fixed(normal(7, 3)),
)

each("lgamma gammaln digamma erfinv sinc", uniform(7, low=0.1, high=0.9))
case(lambda p, x: p.polygamma(x, 2), uniform(5, low=0.5, high=4))

EDGES = np.array([0, 1, 2, 0]), np.array([1, 2, 1, 0])
for how in "sum", "mean", "max", "min":
    case(lambda p, x, *edges, how=how: p.geometric.send_u_recv(x, *edges, how, 4), X, *EDGES, label=how)
each("segment_sum segment_mean segment_max segment_min", X, np.array([0, 0, 2]), within=lambda p: p.geometric)
case(lambda p, x, y, *edges: p.geometric.send_ue_recv(x, y, *edges, "mul", "mean"), X, normal(4, 4), *EDGES)
case(lambda p, x, y, *edges: p.geometric.send_uv(x, y, *edges, "sub"), X, normal(3, 4), *EDGES)

case(lambda p, x, prior: p.nn.functional.label_smooth(x, prior, 0.2), uniform(3, 4), fixed(uniform(1, 4)))
case(lambda p, x: [p.nn.functional.sequence_mask(x), p.nn.functional.sequence_mask(x, 4, "float32")], TIES)
case(lambda p, x: p.nn.functional.gumbel_softmax(x, 0.5, True, 0), fixed(np.eye(3) * 99))
