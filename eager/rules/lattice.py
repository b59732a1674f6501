"""Gradients of the dynamic programs over sequences."""

from dygrad.eager.rule import no_rule, rule
from dygrad.kernels.ops.lattice import path_sum, viterbi
from dygrad.kernels.ops.lattice_grad import path_sum_grad

rule(
    path_sum,
    scores=lambda g, scores, moves, steps, last: path_sum_grad(g, scores, moves, steps, last),
    moves=None,
    steps=None,
    last=None,
)
no_rule(viterbi, "it decodes, and as in Paddle its scores are constants")
