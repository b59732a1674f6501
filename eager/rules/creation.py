from dygrad.eager.rule import no_rule
from dygrad.kernels.ops.creation import arange, linspace, progression

no_rule(arange, "it has no tensor input")
no_rule(linspace, "it has no tensor input")
no_rule(progression, "it has no tensor input")
