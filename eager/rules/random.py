from dygrad.eager.rule import no_rule, rule
from dygrad.kernels.ops import random as ops

for _op in ops.random_words, ops.random_integers, ops.random_uniform, ops.random_normal:
    no_rule(_op, "it has no tensor input")

# The same seed and stream give the same mask, so no tensor is saved.
rule(ops.dropout, x=lambda g, threshold, scale, seed, stream: ops.dropout(g, threshold, scale, seed, stream))
