"""Norms and gated activations that a model spells out."""

import math

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from tests.python_api.passes.data import normal, weight

G, B, BLOCK = weight(8), weight(8), weight(8, 8)
ROOT_2, SLOPE = math.sqrt(2), math.sqrt(2 / math.pi)


def number(value):
    """As an exporter stores it."""
    return dygrad.to_tensor(value, "float32")


def mean(x, axis=-1):
    return x.mean(axis, keepdim=True)


def exported_norm(x, axis=-1, other_axis=None, epsilon=1e-5):
    centered = x - mean(x, axis)
    return centered / dygrad.sqrt(mean(centered ** number(2.0), other_axis or axis) + number(epsilon))


FUSED = {
    "exported": (lambda x: exported_norm(x) * G + B, "layer_norm"),
    "no weight": (lambda x: B + exported_norm(x), "layer_norm"),
    "two axes": (lambda x: BLOCK * exported_norm(x, [1, 2]), "layer_norm"),
    "var": (lambda x: G * ((x - mean(x)) / (x.var(-1, False, True) + 1e-5).sqrt()), "layer_norm"),
    "written twice": (lambda x: (x - mean(x)) * (mean((x - mean(x)).square()) + 1e-6) ** -0.5, "layer_norm"),
    "built in": (lambda x: F.layer_norm(x, 8) * G.reshape([1, 1, 8]) + B, "layer_norm"),
    "rms": (lambda x: G * (x * dygrad.rsqrt(mean(x.pow(2)) + 1e-6)), "rms_norm"),
    "rms by a sum": (lambda x: 1 / dygrad.sqrt((x * x).sum(2, keepdim=True) / 8 + 1e-6) * x, "rms_norm"),
    "exported gelu": (lambda x: x * (dygrad.erf(x / number(ROOT_2)) + number(1.0)) * number(0.5), "gelu"),
    "gelu": (lambda x: x * 0.5 * (1 + dygrad.erf(x * ROOT_2**-1)), "gelu"),
    "gelu by halves": (lambda x: (0.5 * dygrad.erf(x / ROOT_2) + 0.5) * x, "gelu"),
    "gpt's gelu": (lambda x: 0.5 * x * (1 + dygrad.tanh(SLOPE * (x + 0.044715 * x**3))), "gelu_tanh"),
    "fast gelu": (
        lambda x: 0.5 * x * (1 + dygrad.tanh(x * 0.7978845608 * (1 + 0.044715 * x * x))),
        "gelu_tanh",
    ),
    "silu": (lambda x: F.sigmoid(x) * x, "silu"),
    "hardswish": (lambda x: x * F.hardsigmoid(x), "hardswish"),
}

NEAR_MISSES = {
    "a middle axis": lambda x: exported_norm(x, 1),
    "axes that differ": lambda x: exported_norm(x, 2, 1),
    "axes dropped": lambda x: x[0] / dygrad.sqrt((x[0] * x[0]).mean(-1) + 1e-5),
    "epsilon outside": lambda x: x / (dygrad.sqrt(mean(x * x)) + 1e-3),
    "epsilon below zero": lambda x: exported_norm(x, epsilon=-1e-3),
    "unbiased": lambda x: (x - mean(x)) / (x.var(-1, True, True) + 1e-5).sqrt(),
    "uncentered": lambda x: x / (x.var(-1, False, True) + 1e-5).sqrt(),
    "fourth powers": lambda x: x * dygrad.rsqrt(mean(x**4) + 1e-6),
    "no inverse": lambda x: x * dygrad.sqrt(mean(x * x) + 1e-6),
    "another tensor": lambda x: dygrad.sin(x) * dygrad.rsqrt(mean(x * x) + 1e-6),
    "a rough root": lambda x: x * 0.5 * (1 + dygrad.erf(x / 1.41)),
    "a shifted erf": lambda x: x * 0.5 * (2 + dygrad.erf(x / ROOT_2)),
    "another cubic": lambda x: 0.5 * x * (1 + dygrad.tanh(SLOPE * (x + 0.04 * x**3))),
    "quick gelu": lambda x: x * F.sigmoid(1.702 * x),
    "a gate on another": lambda x: x * F.sigmoid(x + 1),
    "a shifted gate": lambda x: x * (F.sigmoid(x) + 0.1),
    "another slope": lambda x: x * F.hardsigmoid(x, 0.2),
}


@pytest.mark.parametrize("name", FUSED)
def test_one_step_is_left(serve, name):
    model, op = FUSED[name]
    served = serve(model, normal(2, 8, 8) * 2 + 1)
    assert served.work == [op]
    served(np.zeros((1, 8, 8), "float32"))


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_are_left_alone(serve, name):
    fused = {op for _, op in FUSED.values()}
    assert fused.isdisjoint(serve(NEAR_MISSES[name], normal(2, 8, 8) * 2 + 1).work)


PARTS = {
    "a weight for each row": (lambda x: exported_norm(x) * G.reshape([8, 1]), ["layer_norm", "multiply"]),
    "bias, then weight": (lambda x: (exported_norm(x) + B) * G, ["layer_norm", "multiply"]),
    "rms and a bias": (lambda x: x * dygrad.rsqrt(mean(x * x) + 1e-6) * G + B, ["rms_norm", "add"]),
    "twice gelu": (lambda x: x * (1 + dygrad.erf(x / ROOT_2)), ["gelu", "multiply"]),
    "silu of a multiple": (lambda x: x * 3 * F.sigmoid(x * 3), ["multiply", "silu"]),
    "a gate read twice": (lambda x: x * (gate := F.sigmoid(x)) + gate, ["sigmoid", "multiply", "add"]),
    "after a product": (lambda x: (y := x @ BLOCK + B) * F.sigmoid(y), ["packed_linear"]),
}


@pytest.mark.parametrize("name", PARTS)
def test_only_what_fits_is_taken_in(serve, name):
    model, work = PARTS[name]
    assert serve(model, normal(2, 8, 8)).work == work


def test_constants_must_be_as_exact_as_the_dtype(serve):
    x = normal(3, 8, dtype="float64")
    assert "gelu" not in serve(lambda x: x / 2 * (1 + dygrad.erf(x / 1.4142135)), x).work
    assert serve(lambda x: x / 2 * (1 + dygrad.erf(x / ROOT_2)), x).work == ["gelu"]
