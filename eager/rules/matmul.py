from dygrad.eager.formulas import matmul_addend, matmul_x, matmul_y
from dygrad.eager.rule import joint_rule, rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.matmul import Matmul
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.matmul_grad import linear_grad

rule(matmul, x=matmul_x, y=matmul_y, addend=matmul_addend)


def _layer(g: Tensor, needs: tuple[bool, ...], x: Tensor, y: Tensor, transpose_y: bool) -> tuple[object, ...]:
    x_grad = matmul_x(g, y, False, transpose_y, 1.0) if needs[0] else None
    if needs[1] and needs[2]:
        return x_grad, *linear_grad(x, g, transpose_y)
    return x_grad, matmul_y(g, x, 2, False, transpose_y, 1.0) if needs[1] else None, g


# It is in no table and is never called: it only carries the other rule.
_as_layer = Matmul("matmul", matmul.dtypes)
joint_rule(_as_layer, _layer)
matmul.record_layers(_as_layer, linear_grad)
