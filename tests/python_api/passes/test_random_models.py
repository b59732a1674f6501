"""Models of random steps, in which patterns overlap and share their values."""

import os
import random

import pytest

import dygrad
import dygrad.nn.functional as F
from tests.python_api.passes.data import normal, weight

W, V, B = weight(8, 8), weight(8, 8), weight(8)


def normalized(x):
    centered = x - x.mean(-1, keepdim=True)
    return centered / dygrad.sqrt(centered.square().mean(-1, keepdim=True) + 0.1)


def heads(x):
    return x.reshape([x.shape[0], 8, 2, 4])


# Each takes values of [batch, 8, 8], and gives another.
STEPS = [
    lambda x, y: x @ W,
    lambda x, y: F.linear(x, V * 0.5, B),
    lambda x, y: (x.reshape([-1, 8]) @ W.t()).reshape(x.shape),
    lambda x, y: dygrad.baddbmm(y, x, y, alpha=0.1),
    lambda x, y: dygrad.matmul(dygrad.tanh(x), y, transpose_y=True) / 4,
    lambda x, y: F.softmax(x) @ y,
    lambda x, y: F.softmax(x @ y.mT / 8 + W) @ x,
    lambda x, y: F.scaled_dot_product_attention(heads(x @ W), heads(x @ V), heads(y @ W)).reshape(x.shape),
    lambda x, y: x + y,
    lambda x, y: x - y,
    lambda x, y: x * F.sigmoid(y),
    lambda x, y: x * (1 + dygrad.erf(y * 0.5**0.5)),
    lambda x, y: x + (dygrad.sin(x) * dygrad.cos(y)).sum(-1, keepdim=True),
    lambda x, y: x + B,
    lambda x, y: x * B,
    lambda x, y: x * 0.5,
    lambda x, y: 1 - x,
    lambda x, y: x * 1,
    lambda x, y: x.clone(),
    lambda x, y: x.mT,
    lambda x, y: x.masked_fill(y > 1e3, -1e9),
    lambda x, y: x.flatten(1).reshape([-1, 8, 8]),
    lambda x, y: F.relu(x),
    lambda x, y: normalized(x),
    lambda x, y: F.layer_norm(x, 8, epsilon=0.1),
    lambda x, y: F.batch_norm(x, B, B * B + 1, B, B, data_format="NLC"),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("DYGRAD_RANDOM_MODELS", 12))))
def test_the_passes_change_no_result(serve, seed):
    def model(x):
        rng, values = random.Random(seed), [x]
        for step in rng.choices(STEPS, k=14):
            values.append(step(*[values[-1] if rng.random() < 0.65 else rng.choice(values) for _ in "xy"]))
        return values[-1], *rng.sample(values, 2)

    serve(model, normal(3, 8, 8) / 2)(normal(1, 8, 8) / 2)
