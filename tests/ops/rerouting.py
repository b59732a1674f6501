from dygrad.kernels.ops.rerouting import reroute
from tests.ops.table import cases, error, normal, sample

cases(
    reroute,
    reference=lambda x, *rest: x,
    # By design its gradient is not its derivative. The tests of saved programs check it.
    samples=[sample(normal(2, 3), normal(2, 3), "", gradient=False)],
    errors=[error(ValueError, "x's shape", normal(2), normal(3), "")],
)
