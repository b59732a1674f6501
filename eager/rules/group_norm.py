"""The gradient of group normalization."""

from dygrad.eager.rule import joint_rule
from dygrad.kernels.ops.group_norm import group_norm
from dygrad.kernels.ops.group_norm_grad import group_norm_grad

joint_rule(group_norm, lambda g, x, weight, groups, epsilon: group_norm_grad(g, x, weight, groups, epsilon))
