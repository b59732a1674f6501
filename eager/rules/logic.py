"""The gradient of `where`. The other ops of the family have none."""

from dygrad.eager.rule import no_rule, rule
from dygrad.kernels.ops import logic as ops

# Selecting rather than multiplying gives an exact zero even where the gradient is infinite.
rule(
    ops.where,
    condition=None,
    x=lambda g, condition: ops.where(condition, g, 0),
    y=lambda g, condition: ops.where(condition, 0, g),
)

for _op in (
    *(ops.equal, ops.not_equal, ops.less_than, ops.less_equal, ops.greater_than, ops.greater_equal),
    *(ops.isnan, ops.isinf, ops.isfinite, ops.signbit, ops.isclose),
):
    no_rule(_op, "the result is bool")
for _op in ops.bitwise_and, ops.bitwise_or, ops.bitwise_xor, ops.bitwise_not, ops.left_shift, ops.right_shift:
    no_rule(_op, "the inputs are integers")
