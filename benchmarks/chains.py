"""The `fusion` group: formulas that are written out op by op, on tensors that are too large for the cache."""

from collections.abc import Callable

from benchmarks.dialects import Dialect, Step, Tensor
from benchmarks.workloads import workload


def trained(d: Dialect, formula: Callable[..., Tensor], *shapes: tuple[int, ...]) -> Step:
    return d.forward_backward(formula, *[d.randn(*shape, grad=True) for shape in shapes])


@workload("fusion")
def spelled_out_gelu_loss(d: Dialect) -> Step:
    def loss(x: Tensor, y: Tensor) -> Tensor:
        z = 0.5 * x * (1 + d.fw.tanh(0.79788 * (x + 0.044715 * x * x * x)))
        return ((z - y) * (z - y) + d.fw.exp(-y * y)).mean()

    return trained(d, loss, (2048, 1024), (2048, 1024))


@workload("fusion")
def gaussian_mixture(d: Dialect) -> Step:
    points = d.randn(2048, 64)

    def log_likelihood(mean: Tensor, log_scale: Tensor) -> Tensor:
        z = (points[:, None] - mean) * d.fw.exp(-0.1 * log_scale)
        return d.fw.logsumexp((-0.5 * z * z - 0.1 * log_scale).sum(-1), 1).mean()

    return trained(d, log_likelihood, (32, 64), (32, 64))


@workload("fusion")
def reaction_diffusion(d: Dialect) -> Step:
    def simulate(u: Tensor, rate: Tensor) -> Tensor:
        for _ in range(4):
            inner, rate = u[1:-1, 1:-1], rate[1:-1, 1:-1]
            spread = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner
            u = inner + 0.1 * spread + 0.01 * rate * inner * (1 - inner * inner)
        return u

    return trained(d, simulate, (1024, 1024), (1024, 1024))


@workload("fusion")
def gated_image_block(d: Dialect) -> Step:
    def block(x: Tensor, scale: Tensor, shift: Tensor, skip: Tensor) -> Tensor:
        centred = x - x.mean([2, 3], keepdim=True)
        y = centred * d.fw.rsqrt((centred * centred).mean([2, 3], keepdim=True) + 1e-5) * scale + shift
        y = y * d.fw.clip(y + 3, 0, 6) / 6
        return skip + y * d.F.sigmoid(y.mean([2, 3], keepdim=True))

    images, channels = (16, 64, 56, 56), (1, 64, 1, 1)
    return trained(d, block, images, channels, channels, images)


@workload("fusion")
def focal_loss(d: Dialect) -> Step:
    is_object = d.tensor(d.normal(24_000, 80) > 2)

    def loss(logits: Tensor) -> Tensor:
        p = d.F.sigmoid(logits)
        right = d.fw.where(is_object, p, 1 - p)
        weight = 0.75 - 0.5 * is_object.float()
        return (-weight * (1 - right) ** 2 * d.fw.log(d.fw.clip(right, 1e-6, 1))).sum()

    return trained(d, loss, (24_000, 80))


@workload("fusion")
def spelled_out_layer_norm(d: Dialect) -> Step:
    def normalize(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        centred = x - x.mean(-1, keepdim=True)
        return centred / d.fw.sqrt((centred**2).mean(-1, keepdim=True) + 1e-5) * weight + bias

    return trained(d, normalize, (16, 197, 768), (768,), (768,))


@workload("fusion")
def spelled_out_lstm_cell(d: Dialect) -> Step:
    def cell(from_input: Tensor, from_hidden: Tensor, bias: Tensor, state: Tensor) -> Tensor:
        enter, forget, candidate, leave = (from_input + from_hidden + bias).chunk(4, 1)
        state = d.F.sigmoid(forget) * state + d.F.sigmoid(enter) * d.fw.tanh(candidate)
        return d.F.sigmoid(leave) * d.fw.tanh(state)

    return trained(d, cell, (512, 4096), (512, 4096), (4096,), (512, 1024))
