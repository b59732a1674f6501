"""Train on Fashion-MNIST with differential privacy, by DP-SGD (Abadi et al., 2016).

Each step samples images independently, clips the gradient of each, and adds Gaussian noise to their sum. The
reported epsilon bounds what adding or removing one training image can change in the whole run. It assumes
ideal random numbers, and dygrad's generator is not a cryptographic one.

    python -m examples.private_training [--epochs 5] [--noise 1.0]
"""

import argparse
import math
import secrets
from pathlib import Path

import numpy as np
from tqdm import trange

import dygrad
import dygrad.nn.functional as F
from dygrad import Tensor, nn
from dygrad.func import functional_call, grad, vmap
from examples.fashion_mnist import accuracy, load

BATCH_SIZE = 500  # on average
LARGEST_NORM = 1.0
DELTA = 1e-5


def network() -> nn.Layer:
    """It has no batch normalization, through which one image would change the gradients of the others."""
    return nn.Sequential(
        nn.Conv2D(1, 16, 8, stride=2, padding=2),
        nn.Tanh(),
        nn.MaxPool2D(2, stride=1),
        nn.Conv2D(16, 32, 4, stride=2),
        nn.Tanh(),
        nn.MaxPool2D(2, stride=1),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 32),
        nn.Tanh(),
        nn.Linear(32, 10),
    )


def clipped_sums(model: nn.Layer, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """The sum of the images' gradients, each scaled down to a norm of at most LARGEST_NORM."""

    def loss(weights: dict[str, Tensor], image: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(functional_call(model, weights, image[None]), label[None])

    weights = {name: parameter.detach() for name, parameter in model.named_parameters()}
    gradients = vmap(grad(loss), in_dims=(None, 0, 0))(weights, images, labels)
    norms = dygrad.add_n([g.flatten(1).square().sum(1) for g in gradients.values()]).sqrt()
    scales = LARGEST_NORM / norms.clip(min=LARGEST_NORM)
    return {name: dygrad.tensordot(scales, g, 1) for name, g in gradients.items()}


def train(model: nn.Layer, images: Tensor, labels: Tensor, rate: float, steps: int, noise: float) -> None:
    schedule = dygrad.optimizer.lr.CosineAnnealingDecay(0.3, steps)
    optimizer = dygrad.optimizer.Momentum(schedule, 0.9, model.parameters())
    for _ in trange(steps, desc="training", unit="step"):
        chosen = dygrad.rand([len(images)], "float64") < rate
        sums = clipped_sums(model, images[chosen], labels[chosen])
        for name, parameter in model.named_parameters():
            noisy = sums[name] + noise * LARGEST_NORM * dygrad.randn(parameter.shape)
            parameter.grad = noisy / BATCH_SIZE  # The size of this batch is not public.
        optimizer.step()
        schedule.step()


def renyi_divergence(order: int, rate: float, noise: float) -> float:
    """Of one step: the binomial sum for the sampled Gaussian mechanism (Mironov et al., 2019)."""
    if rate == 1:
        return order / (2 * noise**2)
    terms = [
        math.log(math.comb(order, k))
        + k * math.log(rate)
        + (order - k) * math.log1p(-rate)
        + (k * k - k) / (2 * noise**2)
        for k in range(order + 1)
    ]
    return float(np.logaddexp.reduce(terms)) / (order - 1)


def epsilon(rate: float, steps: int, noise: float, delta: float = DELTA) -> float:
    """Divergences add up over the steps. Each order then gives a bound (Balle et al., 2020)."""
    bounds = [
        steps * renyi_divergence(order, rate, noise)
        + math.log1p(-1 / order)
        - math.log(delta * order) / (order - 1)
        for order in range(2, 129)
    ]
    return max(min(bounds), 0.0)


def main(arguments: list[str] | None = None) -> tuple[float, float]:
    parser = argparse.ArgumentParser(description="Train on Fashion-MNIST with differential privacy.")
    parser.add_argument("--data", type=Path, help="a folder with the four IDX files, plain or gzip")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--noise", type=float, default=1.0, help="its deviation, over the largest norm")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, help="for a repeatable run, which is not private")
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error(f"--epochs must be at least 1, not {options.epochs}")
    if not 0.01 <= options.noise <= 1000:
        parser.error(f"--noise must be from 0.01 to 1000, not {options.noise}")
    try:
        dygrad.set_device(options.device)
        dygrad.seed(secrets.randbits(63) if options.seed is None else options.seed)
        (images, labels), test = load("train", options.data), load("test", options.data)
    except (OSError, ValueError, RuntimeError) as error:
        parser.error(str(error))

    rate = min(BATCH_SIZE / len(images), 1.0)
    steps = math.ceil(options.epochs / rate)
    model = network()
    train(model, images, labels, rate, steps, options.noise)
    result, spent = accuracy(model, *test), epsilon(rate, steps, options.noise)
    print(f"accuracy on {len(test[0])} test images: {result:.2%}")
    print(f"privacy: epsilon = {math.ceil(spent * 100) / 100:.2f}, delta = {DELTA:g}")
    return result, spent


if __name__ == "__main__":
    main()
