from dygrad.eager.formulas import concat_pieces
from dygrad.eager.rule import joint_rule, no_rule, rule, unchanged
from dygrad.kernels.ops.copy import cast, clone, concat, embed, full, on_device, transfer
from dygrad.kernels.ops.view import subscript

rule(cast, x=unchanged, complex=True)
rule(clone, x=unchanged, complex=True)
rule(transfer, x=lambda g, x_device: on_device(g, x_device), complex=True)
rule(embed, x=lambda g, key: subscript(g, key), complex=True)
joint_rule(concat, concat_pieces, complex=True)
no_rule(full, "it has no tensor input")
