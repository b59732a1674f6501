"""The work that is timed. Each workload builds its data and returns a step.

compare.py checks the tensor that a step returns, and all gradients and weight changes, across frameworks.
It waits for that tensor. A step passes any other result to `computed`, so that no work goes untimed.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from benchmarks.dialects import Dialect, Layer, Step, Tensor, computed

Build = Callable[[Dialect], Step]


class Workload(NamedTuple):
    group: str
    build: Build


class LargeStep(NamedTuple):
    build: Callable[[Dialect, int], Step]  # with the batch scaled by a factor
    operations: float  # in its matrix products and convolutions, as they are defined


WORKLOADS: dict[str, Workload] = {}
LARGE_STEPS: dict[str, LargeStep] = {}


def workload(group: str) -> Callable[[Callable[..., Step]], Callable[..., Step]]:
    def register(build: Callable[..., Step]) -> Callable[..., Step]:
        WORKLOADS[build.__name__] = Workload(group, build)
        return build

    return register


def large(operations: float) -> Callable[[Callable[..., Step]], Callable[..., Step]]:
    def register(build: Callable[..., Step]) -> Callable[..., Step]:
        WORKLOADS[build.__name__] = Workload("large", lambda d: build(d, 1))
        LARGE_STEPS[build.__name__] = LargeStep(build, operations)
        return build

    return register


def mlp(d: Dialect, widths: list[int], activation: Callable[[], Layer]) -> Layer:
    layers = []
    for n_in, n_out in pairwise(widths):
        layers += [d.linear(n_in, n_out), activation()]
    return d.nn.Sequential(*layers[:-1])


@workload("overhead")
def record_1000_ops(d: Dialect) -> Step:
    x, w = d.randn(8, grad=True), d.randn(8, grad=True)

    def step() -> Tensor:
        for _ in range(500):
            y = x * w + x
        return y

    step().sum().backward()
    return step


@workload("overhead")
def chain_600_ops_backward(d: Dialect) -> Step:
    def chain(w: Tensor, x: Tensor) -> Tensor:
        rate = w * 0.01  # small residual steps, so that the gradient does not underflow
        for _ in range(200):
            x = x + rate * d.fw.tanh(x)
        return x

    return d.forward_backward(chain, d.randn(8, grad=True), d.randn(8, grad=True))


@workload("small")
def policy_mlp(d: Dialect) -> Step:
    net, x, y = mlp(d, [16, 64, 64, 4], d.nn.Tanh), d.randn(32, 16), d.randint(4, 32)
    return d.training(lambda: d.F.cross_entropy(net(x), y), d.adamw(net.parameters()))


@workload("small")
def handwritten_gru(d: Dialect) -> Step:
    cells = d.List([d.linear(48, 32) for _ in range(3)])
    update, reset, candidate = cells
    xs, start, target = d.randn(32, 8, 16), d.randn(8, 32), d.randn(8, 32)

    def loss_of() -> Tensor:
        h = start
        for t in range(32):
            x = xs[t]
            both = d.cat([x, h], 1)
            z, r = d.F.sigmoid(update(both)), d.F.sigmoid(reset(both))
            h = (1 - z) * h + z * d.fw.tanh(candidate(d.cat([x, r * h], 1)))
        return d.F.mse_loss(h, target)

    return d.training(loss_of, d.adamw(cells.parameters()))


@workload("small")
def pinn_second_order(d: Dialect) -> Step:
    net, points = mlp(d, [1, 32, 32, 32, 1], d.nn.Tanh), d.normal(128, 1)

    def loss_of() -> Tensor:
        x = d.tensor(points, grad=True)
        u = net(x)
        residual = d.derivative(d.derivative(u, x), x) + u - d.fw.sin(x)
        return (residual * residual).mean()

    return d.training(loss_of, d.adamw(net.parameters()))


@workload("small")
def deepfm_sparse(d: Dialect) -> Step:
    parts = d.List([d.embedding(1_000_000, 8, sparse=True), mlp(d, [208, 64, 32, 1], d.nn.ReLU)])
    table, deep = parts
    ids = d.randint(1_000_000, 128, 26)
    clicks = d.tensor((d.normal(128, 1) > 0).astype("float32"))

    def loss_of() -> Tensor:
        e = table(ids)
        total = e.sum(1)
        pairs = 0.5 * (total * total - (e * e).sum(1)).sum(1, keepdim=True)
        return d.F.binary_cross_entropy_with_logits(pairs + deep(e.reshape([128, 208])), clicks)

    return d.training(loss_of, d.sgd(parts.parameters()))


@large(operations=2.45e9)
def wide_mlp(d: Dialect, scale: int) -> Step:
    net = mlp(d, [784, 1024, 1024, 10], d.nn.ReLU)
    x, y = d.randn(256 * scale, 784), d.randint(10, 256 * scale)
    return d.training(lambda: d.F.cross_entropy(net(x), y), d.adamw(net.parameters()))


@large(operations=12.8e9)
def resnet8(d: Dialect, scale: int, wrap: Callable[[Layer], Layer] = lambda model: model) -> Step:
    def unit(n_in: int, n_out: int, stride: int = 1) -> Layer:
        return d.nn.Sequential(d.conv(n_in, n_out, stride), d.batch_norm(n_out), d.nn.ReLU())

    downs = [unit(3, 32), unit(32, 64, 2), unit(64, 128, 2)]
    blocks = [d.nn.Sequential(unit(c, c), unit(c, c)) for c in (32, 64, 128)]
    head = d.linear(128, 10)
    images, labels = d.randn(32 * scale, 3, 32, 32), d.randint(10, 32 * scale)

    class Network(d.Module):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.parts = d.List([*downs, *blocks, head])

        def forward(self, x: Tensor) -> Tensor:
            for down, block in zip(downs, blocks):
                x = down(x)
                x = x + block(x)
            return head(x.mean([2, 3]))

    model = wrap(Network())
    return d.training(lambda: d.F.cross_entropy(model(images), labels), d.sgd(model.parameters()))


def gpt(d: Dialect, layers: int, width: int, heads: int, vocabulary: int) -> Layer:
    class Block(d.Module):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.norm2 = d.nn.LayerNorm(width), d.nn.LayerNorm(width)
            self.qkv, self.out = d.linear(width, 3 * width), d.linear(width, width)
            self.mlp = mlp(d, [width, 4 * width, width], d.nn.GELU)

        def forward(self, x: Tensor) -> Tensor:
            batch, length, _ = x.shape
            q, k, v = self.qkv(self.norm1(x)).reshape([batch, length, 3, heads, -1]).unbind(2)
            x = x + self.out(d.attention(q, k, v).reshape([batch, length, width]))
            return x + self.mlp(self.norm2(x))

    parts = [d.embedding(vocabulary, width), *[Block() for _ in range(layers)], d.nn.LayerNorm(width)]
    return d.placed(d.nn.Sequential(*parts, d.linear(width, vocabulary)))


@large(operations=23.4e9)
def gpt_4_layers(d: Dialect, scale: int) -> Step:
    batch, length, vocabulary = 8 * scale, 128, 2048
    net = gpt(d, 4, 256, 4, vocabulary)
    tokens, following = d.randint(vocabulary, batch, length), d.randint(vocabulary, batch * length)
    return d.training(
        lambda: d.F.cross_entropy(net(tokens).reshape([-1, vocabulary]), following),
        d.adamw(net.parameters()),
    )


@workload("kernel")
def accumulate_8_gradients(d: Dialect) -> Step:
    x = d.randn(1024, 1024, grad=True)
    seeds = [d.randn(1024, 1024) for _ in range(8)]

    def step() -> Tensor:
        d.clear(x)
        d.fw.autograd.backward([computed(x + 1.0) for _ in seeds], seeds)
        return x.grad

    return step


@workload("kernel")
def logsumexp(d: Dialect) -> Step:
    return d.forward_backward(lambda x: d.fw.logsumexp(x, 1), d.randn(1024, 2048, grad=True))


@workload("kernel")
def baddbmm(d: Dialect) -> Step:
    inputs = [d.randn(32, 128, 128, grad=True) for _ in range(3)]
    return d.forward_backward(lambda x, c, y: d.fw.baddbmm(c, x, y, beta=0.5, alpha=2.0), *inputs)


@workload("kernel")
def causal_attention(d: Dialect) -> Step:
    return d.forward_backward(d.attention, *[d.randn(2, 1024, 4, 64, grad=True) for _ in range(3)])


@workload("kernel")
def adamw_amsgrad(d: Dialect) -> Step:
    parameters = [d.parameter(d.normal(256, 256)) for _ in range(64)]
    for parameter in parameters:
        (parameter * d.randn(256, 256)).sum().backward()
    update, _ = d.adamw(parameters, amsgrad=True)

    def step() -> Tensor:
        update()
        return parameters[-1]

    return step
