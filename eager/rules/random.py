from dygrad.eager.rule import no_rule, rule
from dygrad.kernels.ops import random as ops

no_rule(ops.random_words, "it has no tensor input")
no_rule(ops.random_integers, "it has no tensor input")
no_rule(ops.random_uniform, "it has no tensor input")
no_rule(ops.random_normal, "it has no tensor input")

# The same seed and stream give the same mask, so no tensor is saved.
rule(ops.dropout, x=lambda g, threshold, scale, seed, stream: ops.dropout(g, threshold, scale, seed, stream))
