"""LSTM and GRU layers, forward and backward, at the shapes of real networks."""

from functools import partial

from benchmarks.dialects import Dialect, Layer, Step, Torch
from benchmarks.workloads import WORKLOADS, Workload


def recurrent_layer(d: Dialect, kind: str, size: int, units: int, layers: int, both: bool) -> Layer:
    if isinstance(d, Torch):
        net = d.placed(getattr(d.nn, kind)(size, units, layers, batch_first=True, bidirectional=both))
    else:
        net = getattr(d.nn, kind)(size, units, layers, "bidirect" if both else "forward")
    for weight in net.parameters():
        values = d.normal(*weight.shape, scale=0.5 * units**-0.5)
        weight.data.copy_(d.tensor(values)) if isinstance(d, Torch) else weight.set_value(values)
    return net


def recurrent(
    d: Dialect, kind: str, shape: tuple[int, int, int], units: int, layers: int = 1, both: bool = False
) -> Step:
    """`shape` is [batch, steps, input size]."""
    net = recurrent_layer(d, kind, shape[2], units, layers, both)
    weights = list(net.parameters())
    d.leaves += weights
    return d.forward_backward(lambda x, *_: net(x)[0], d.randn(*shape, grad=True), *weights)


SHAPES = {
    "lstm_ptb_medium": partial(recurrent, kind="LSTM", shape=(20, 35, 650), units=650, layers=2),
    "lstm_sentiment": partial(recurrent, kind="LSTM", shape=(64, 100, 128), units=128),
    "lstm_crnn_ocr": partial(recurrent, kind="LSTM", shape=(32, 25, 288), units=48, layers=2, both=True),
    "lstm_one_sample": partial(recurrent, kind="LSTM", shape=(1, 200, 40), units=256),
    "gru_recommender": partial(recurrent, kind="GRU", shape=(128, 50, 36), units=36),
    "gru_speech": partial(recurrent, kind="GRU", shape=(8, 100, 161), units=512, both=True),
}
WORKLOADS.update({name: Workload("sweep", build) for name, build in SHAPES.items()})
