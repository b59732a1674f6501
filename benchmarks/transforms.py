"""Workloads of `func`, which Paddle lacks."""

from collections.abc import Callable
from itertools import pairwise

from benchmarks.dialects import Dialect, Step, Tensor, computed
from benchmarks.workloads import workload


def weights_for(d: Dialect, widths: list[int]) -> list[Tensor]:
    return [d.tensor(d.normal(n_in, n_out, scale=n_in**-0.5)) for n_in, n_out in pairwise(widths)]


def network(d: Dialect, weights: list[Tensor], x: Tensor) -> Tensor:
    for weight in weights[:-1]:
        x = d.fw.tanh(x @ weight)
    return x @ weights[-1]


def for_each_sample(d: Dialect, loss: Callable[..., Tensor], weights: list[Tensor], *batches: Tensor) -> Step:
    gradients = d.compiled(d.fw.func.vmap(d.fw.func.grad(loss), (None, *[0] * len(batches))))
    return lambda: list(map(computed, gradients(weights, *batches)))[0]  # noqa: RUF015


@workload("transforms")
def per_sample_gradients(d: Dialect) -> Step:
    def loss(weights: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
        return ((network(d, weights, x) - y) ** 2).sum()

    return for_each_sample(d, loss, weights_for(d, [64, 128, 128, 10]), d.randn(128, 64), d.randn(128, 10))


@workload("transforms")
def per_sample_convolution(d: Dialect) -> Step:
    def loss(filters: list[Tensor], image: Tensor) -> Tensor:
        hidden = d.F.max_pool2d(d.F.relu(d.F.conv2d(image[None], filters[0], padding=1)), 2)
        return (d.F.conv2d(hidden, filters[1]) ** 2).mean()

    return for_each_sample(d, loss, [d.randn(16, 3, 3, 3), d.randn(32, 16, 3, 3)], d.randn(64, 3, 32, 32))


@workload("transforms")
def hessian_of_200_weights(d: Dialect) -> Step:
    (first, *others), x = weights_for(d, [10, 20, 16, 1]), d.randn(64, 10)
    hessian = d.compiled(d.fw.func.hessian(lambda weight: (network(d, [weight, *others], x) ** 2).mean()))
    return lambda: hessian(first)


@workload("transforms")
def forward_mode_jacobians(d: Dialect) -> Step:
    weights, points = weights_for(d, [3, 64, 64, 12]), d.randn(256, 3)
    jacobians = d.compiled(d.fw.func.vmap(d.fw.func.jacfwd(lambda point: network(d, weights, point))))
    return lambda: jacobians(points)


@workload("transforms")
def one_jvp(d: Dialect) -> Step:
    weights, x, direction = weights_for(d, [16, 64, 64, 4]), d.randn(32, 16), d.randn(32, 16)
    jvp = d.compiled(lambda x, direction: d.fw.func.jvp(lambda x: network(d, weights, x), (x,), (direction,)))
    return lambda: jvp(x, direction)[1]
