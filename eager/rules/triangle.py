from dygrad.eager.rule import rule
from dygrad.kernels.ops.triangle import triangle

rule(triangle, x=lambda g, diagonal, lower: triangle(g, diagonal, lower), complex=True)
