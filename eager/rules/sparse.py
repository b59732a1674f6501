from dygrad.eager.rule import rule
from dygrad.kernels.ops.sparse import sampled_matmul, sparse_matmul

rule(
    sparse_matmul,
    values=lambda g, dense, rows, columns: sampled_matmul(g, dense, rows, columns),
    dense=lambda g, values, rows, columns, dense_shape: sparse_matmul(
        values, g, columns, rows, dense_shape[0]
    ),
    rows=None,
    columns=None,
)
rule(
    sampled_matmul,
    x=lambda g, y, rows, columns, x_shape: sparse_matmul(g, y, rows, columns, x_shape[0]),
    y=lambda g, x, rows, columns, y_shape: sparse_matmul(g, x, columns, rows, y_shape[0]),
    rows=None,
    columns=None,
)
