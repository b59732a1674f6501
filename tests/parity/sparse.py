import numpy as np

from tests.parity.table import case, fixed, normal

X = np.array([[0, 0.5, 0, -0.25], [0, 0, 0, 0], [0.75, 0, 0.125, 0]])
Y = np.array([[0, 2.0, 3, 0], [0, 0, 0, 0], [-1, 0, 4, 0]])
BATCH, NONE = np.stack([X, Y]), {"gradient": False}
LAYOUTS = {"coo": lambda x: x.to_sparse_coo(x.ndim), "csr": lambda x: x.to_sparse_csr()}
REPEATED = np.array([[0, 2, 1, 0], [1, 0, 2, 1]])


def parts(x):
    places = [x.indices()] if x.is_sparse_coo() else [x.crows(), x.cols()]
    return [list(x.shape), x.nnz(), x.sparse_dim(), x.dense_dim(), *places, x.values()]


def call(name, layout, arrays, *args, **options):
    def function(p, *tensors):
        return parts(getattr(p.sparse, name)(*map(LAYOUTS[layout], tensors), *args))

    case(function, *arrays, label=f"{name}-{layout}", **options)


def leaf_gradient(p, x, layout):
    x = LAYOUTS[layout](x)
    x.stop_gradient = False
    p.sparse.sin(x).backward()
    return parts(x.grad)


for layout in LAYOUTS:
    for name in "abs asin asinh atan atanh deg2rad expm1 log1p neg rad2deg sin sinh square tan tanh".split():  # noqa: SIM905
        call(name, layout, [fixed(X)], **NONE)
    for name in ("add", "subtract", "multiply"):
        call(name, layout, [fixed(X), fixed(Y)], **NONE)
    call("divide", layout, [fixed(X), fixed(Y)], **NONE)
    call("sqrt", layout, [fixed(abs(X))], **NONE)
    call("isnan", layout, [fixed(np.where(X < 0, np.nan, X))], **NONE)
    call("pow", layout, [fixed(X)], 3, **NONE)
    call("multiply", layout, [fixed(X)], 3, **NONE)
    call("divide", layout, [fixed(X)], 4, **NONE)
    call("cast", layout, [fixed(X)], "int32", "float64", **NONE)
    call("transpose", layout, [fixed(X)], [1, 0], **NONE)
    call("transpose", layout, [fixed(BATCH)], [0, 2, 1], **NONE)
    call("reshape", layout, [fixed(BATCH)], [0, -1], **NONE)
    call("slice", layout, [fixed(BATCH)], [1, -1], [0, 1], [9, -1], **NONE)
    call("sum", layout, [fixed(X)], -1, None, True, **NONE)
    case(lambda p, x, y, to=LAYOUTS[layout]: parts(p.sparse.mask_as(x, to(y))), fixed(X), fixed(Y), **NONE)
    case(lambda p, x, layout=layout: leaf_gradient(p, x, layout), fixed(X), label=f"grad-{layout}", **NONE)

call("sum", "coo", [fixed(BATCH)], 1, **NONE)
case(lambda p, x: p.sparse.tanh(x.to_sparse_coo(2)).to_dense(), X)
case(lambda p, x: parts(x.to_sparse_coo(1)), fixed(X), **NONE)
case(lambda p, x: parts(x.to_sparse_csr().to_sparse_coo(3).to_sparse_csr()), fixed(BATCH), **NONE)
case(
    lambda p, i, v: parts(p.sparse.sparse_coo_tensor(i, v).coalesce()), REPEATED, fixed(normal(4, 2)), **NONE
)
case(
    lambda p, i, v: p.sparse.sparse_coo_tensor(i, v, stop_gradient=False).to_dense(),
    REPEATED[:, :3],
    normal(3),
)
case(lambda p: parts(p.sparse.sparse_csr_tensor([0, 1, 2, 0, 0, 1], [2, 0, 1], [1.0, 2.0, 3.0])), **NONE)
case(lambda p, x: [x.layout, x.is_sparse(), x.sparse_dim(), x.dense_dim(), x.is_same_shape(x.T)], X, **NONE)
case(
    lambda p, i, v: p.sparse.sparse_coo_tensor(i, v).to_dense(),
    REPEATED,
    fixed(normal(4)),
    differs="Repeated sparse entries",
    **NONE,
)
case(
    lambda p, x: parts(p.sparse.sum(x.to_sparse_coo(3), [0, 1])), fixed(BATCH), differs="`sparse.sum`", **NONE
)

ROW, COLPTR, NODES = np.array([3, 7, 0, 9, 1, 4, 2]), np.array([0, 2, 2, 5, 7]), np.array([3, 1, 0])
case(lambda p, *graph: p.geometric.sample_neighbors(*graph, 9), ROW, COLPTR, NODES, **NONE)
case(
    lambda p, *graph: p.geometric.sample_neighbors(*graph, 2, graph[0] + 10, True), ROW, COLPTR, NODES, **NONE
)
case(
    lambda p, *graph: p.geometric.weighted_sample_neighbors(*graph, 2),
    *(ROW, COLPTR, fixed(np.ones(7)), NODES),
    **NONE,
)
case(lambda p, *graph: p.geometric.reindex_graph(*graph), NODES, ROW, np.int32([2, 0, 5]), **NONE)
case(
    lambda p, x, ids, count: p.geometric.reindex_heter_graph(x, [ids, ids + 1], [count, count.flip(0)]),
    *(NODES, ROW, np.int32([2, 0, 5])),
    **NONE,
)
