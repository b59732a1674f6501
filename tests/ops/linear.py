from dygrad.nn import functional as F
from tests.ops.table import cases, error, normal, sample

cases(
    F.linear,
    reference=lambda x, weight, bias=0: x @ weight + bias,
    samples=[
        sample(normal(4, 3), normal(3, 5), normal(5)),
        sample(normal(2, 4, 3), normal(3, 5), normal(5)),
        sample(normal(3), normal(3, 5), normal(5)),
        sample(normal(4, 3), normal(3, 5)),
        sample(normal(4, 3), normal(3), normal(1)),
        sample(normal(3), normal(3)),
        sample(normal(2, 0), normal(0, 5), normal(5)),
    ],
    errors=[
        error(ValueError, "last axis of x", normal(4, 2), normal(3, 5)),
        error(ValueError, "last axis of x", normal(), normal(3, 5)),
        error(ValueError, "broadcast", normal(4, 3), normal(3, 5), normal(4)),
    ],
)
