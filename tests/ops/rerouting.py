from dygrad.kernels.ops.rerouting import reroute
from tests.ops.table import cases, error, normal, sample

cases(
    reroute,
    reference=lambda x, *rest: x,
    samples=[sample(normal(2, 3), normal(2, 3), "")],
    errors=[error(ValueError, "x's shape", normal(2), normal(3), "")],
    gradient=False,
    why="its gradient goes to another input by design, which the tests of saved programs check",
)
