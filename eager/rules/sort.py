from dygrad.eager.rule import no_rule
from dygrad.kernels.ops.sort import argsort, insertion_points, top_positions

for _op in argsort, top_positions, insertion_points:
    no_rule(_op, "its result is an index")
