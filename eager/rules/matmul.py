from dygrad.eager.formulas import matmul_addend, matmul_x, matmul_y
from dygrad.eager.rule import rule
from dygrad.kernels.ops.matmul import matmul

rule(matmul, x=matmul_x, y=matmul_y, addend=matmul_addend)
