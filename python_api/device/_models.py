"""Small models for the conformance suite, which trains them and also replays their calls one by one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import dygrad
from dygrad import nn
from dygrad._variant import INFERENCE_ONLY
from dygrad.kernels.core.tensor import Tensor

_STEPS, _BATCH, _CLASSES = 3, 6, 4


def _perceptron() -> tuple[nn.Layer, Tensor]:
    layers = nn.Linear(5, 8), nn.GELU(), nn.Dropout(0.25), nn.Linear(8, _CLASSES), nn.Softmax()
    return nn.Sequential(*layers), dygrad.randn([_BATCH, 5])


def _sparse_embedding() -> tuple[nn.Layer, Tensor]:
    layers = nn.Embedding(9, 3, sparse=True), nn.Flatten(), nn.Tanh(), nn.Linear(6, _CLASSES)
    return nn.Sequential(*layers), dygrad.randint(0, 9, [_BATCH, 2])


def _convolution() -> tuple[nn.Layer, Tensor]:
    features = nn.Conv2D(2, 3, 3, padding=1), nn.BatchNorm2D(3), nn.MaxPool2D(2), nn.ReLU(), nn.AvgPool2D(2)
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(3, _CLASSES)), dygrad.rand([_BATCH, 2, 4, 4])


def _transformer() -> tuple[nn.Layer, Tensor]:
    layers = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0), nn.Flatten(), nn.Linear(12, _CLASSES)
    return nn.Sequential(*layers), dygrad.randn([_BATCH, 3, 4])


MODELS: dict[str, tuple[Callable[[], tuple[nn.Layer, Tensor]], str]] = {
    "perceptron": (_perceptron, "AdamW"),
    "sparse embedding": (_sparse_embedding, "SGD"),
    "convolution": (_convolution, "Momentum"),
    "transformer": (_transformer, "Momentum"),
}


def losses(name: str, device: str) -> list[float]:
    """The loss at each of a few training steps. An inference-only build only runs the model forward."""
    build, optimizer_name = MODELS[name]
    with dygrad.device.device_guard(device):
        dygrad.seed(0)
        model, inputs = build()
        labels = dygrad.to_tensor(np.arange(_BATCH) % _CLASSES)
        if INFERENCE_ONLY:
            return [float(nn.functional.cross_entropy(model(inputs), labels))]
        optimizer = getattr(dygrad.optimizer, optimizer_name)(
            0.05, parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0)
        )
        found = []
        for _ in range(_STEPS):
            loss = nn.functional.cross_entropy(model(inputs), labels)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            found.append(float(loss))
        return found
