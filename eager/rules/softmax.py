"""Gradients of the softmax family."""

from dygrad.eager.rule import rule
from dygrad.kernels.ops.softmax import log_softmax, logsumexp, softmax
from dygrad.kernels.ops.softmax_grad import log_softmax_grad, logsumexp_grad, softmax_grad

rule(softmax, x=lambda g, out, axis: softmax_grad(g, out, axis))
rule(log_softmax, x=lambda g, out, axis: log_softmax_grad(g, out, axis))
rule(logsumexp, x=lambda g, x, axis: logsumexp_grad(g, x, axis))
