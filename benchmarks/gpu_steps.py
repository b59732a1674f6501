"""Training steps of the size that people give a card. They run only when named, or as `half` and `gpu`."""

from collections.abc import Callable

from benchmarks.dialects import Dialect, Layer, Step, Tensor
from benchmarks.sweep_recurrent import recurrent_layer
from benchmarks.workloads import gpt, workload


@workload("half")
def resnet50_bfloat16(d: Dialect, batch: int = 256, side: int = 224) -> Step:
    def unit(n_in: int, n_out: int, size: int, stride: int = 1) -> list[Layer]:
        return [d.conv(n_in, n_out, stride, size), d.batch_norm(n_out)]

    class Bottleneck(d.Module):  # type: ignore[name-defined]
        def __init__(self, n_in: int, width: int, stride: int) -> None:
            super().__init__()
            self.skip = d.nn.Sequential(*unit(n_in, 4 * width, 1, stride)) if n_in != 4 * width else None
            self.path = d.nn.Sequential(
                *(*unit(n_in, width, 1), d.nn.ReLU()),
                *(*unit(width, width, 3, stride), d.nn.ReLU()),
                *unit(width, 4 * width, 1),
            )

        def forward(self, x: Tensor) -> Tensor:
            return d.F.relu(self.path(x) + (x if self.skip is None else self.skip(x)))

    layers, channels = [*unit(3, 64, 7, 2), d.nn.ReLU(), d.max_pool(3, 2, 1)], 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(channels, width, 2 if block == 0 and width > 64 else 1))
            channels = 4 * width
    body, head = d.for_images(d.nn.Sequential(*layers)), d.linear(channels, 1000)
    images, labels = d.for_images(d.randn(batch, 3, side, side)), d.randint(1000, batch)

    def loss_of() -> Tensor:
        with d.bfloat16():
            return d.F.cross_entropy(head(body(images).mean([2, 3])), labels)

    return d.training(loss_of, d.sgd([*body.parameters(), *head.parameters()]))


@workload("half")
def gpt2_bfloat16(d: Dialect, batch: int = 16, length: Callable[[], int] = lambda: 1024) -> Step:
    """GPT-2 small, without positions, and with an output layer of its own."""
    vocabulary = 50304
    net, text = gpt(d, 12, 768, 12, vocabulary), d.randint(vocabulary, batch, 1025)

    def loss_of() -> Tensor:
        end = length()
        with d.bfloat16():
            logits = net(text[:, :end]).reshape([-1, vocabulary])
            return d.F.cross_entropy(logits, text[:, 1 : end + 1].reshape([-1]))

    return d.training(loss_of, d.adamw(net.parameters()))


@workload("gpu")
def lstm_100_steps(d: Dialect) -> Step:
    net, head = recurrent_layer(d, "LSTM", 256, 512, 2, False), d.linear(512, 10)
    x, labels = d.randn(64, 100, 256), d.randint(10, 64)
    return d.training(
        lambda: d.F.cross_entropy(head(net(x)[0][:, -1]), labels),
        d.adamw([*net.parameters(), *head.parameters()]),
    )
