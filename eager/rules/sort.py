from dygrad.eager.rule import no_rule
from dygrad.kernels.ops.sort import argsort

no_rule(argsort, "its result is an index")
