from dygrad.eager.rule import no_rule
from dygrad.kernels.ops.creation import arange

no_rule(arange, "it has no tensor input")
