"""Save five models, with their results at sizes other than the traced: `python -m tests.deploy.save DIR`."""

import sys
from pathlib import Path

import numpy as np

import dygrad
from dygrad import nn
from dygrad.static import InputSpec
from examples.deepfefm import FIELDS, DeepFEFM


class Tagger(nn.Layer):
    def __init__(self, encoder, width):
        super().__init__()
        self.words, self.encoder, self.head = nn.Embedding(100, 32), encoder, nn.Linear(width, 5)

    def forward(self, ids):
        x = self.words(ids)
        if isinstance(self.encoder, nn.LSTM):
            return self.head(self.encoder(x)[0])
        batch, length = ids.shape
        positions = dygrad.sin(dygrad.arange(length, dtype="float32")).reshape([length, 1])
        return self.head(self.encoder(x + positions, (ids != 0).reshape([batch, 1, 1, length])))


def floats(*shape):
    return lambda batch, length: dygrad.randn([batch, *shape])


def tokens(batch, length):
    return dygrad.randint(0, 100, [batch, length])


def models():
    """Each with its input_spec, and a function that makes an input."""
    text = InputSpec([None, None], "int64")
    mlp = nn.Sequential(nn.Linear(20, 64), nn.BatchNorm1D(64), nn.ReLU(), nn.Dropout(), nn.Linear(64, 10))
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, activation="gelu"), 2)
    return {
        "mlp": (mlp, InputSpec([None, 20]), floats(20)),
        "resnet18": (dygrad.vision.models.resnet18(), InputSpec([None, 3, 64, 64]), floats(3, 64, 64)),
        "lstm": (Tagger(nn.LSTM(32, 24, 2, direction="bidirect"), 48), text, tokens),
        "transformer": (Tagger(encoder, 32), text, tokens),
        "deepfefm": (DeepFEFM(100), InputSpec([None, FIELDS], "int64"), lambda n, _: tokens(n, FIELDS)),
    }


def main(folder):
    dygrad.seed(0)
    for name, (model, spec, make_input) in models().items():
        # Some training, so that biases and batch norm's statistics are not their first values.
        optimizer = dygrad.optimizer.SGD(0.01, parameters=model.parameters())
        for _ in range(3):
            (model(make_input(8, 6)) - 1).square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
        with dygrad.no_grad():  # until those statistics fit the data, as in a trained model
            for _ in range(30):
                model(make_input(8, 6))
        dygrad.jit.save(model, folder / name, [spec])
        model.eval()
        for batch, length in (1, 1), (11, 19), (35, 50):
            x = make_input(batch, length)
            np.savez(folder / f"{name}-{batch}.npz", x=x.numpy(), y=model(x).numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
