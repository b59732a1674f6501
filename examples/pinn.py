"""A physics-informed network: solve a damped oscillator from its equation alone.

    u'' + 2 d u' + w^2 u = 0,   u(0) = 1,   u'(0) = 0,   0 <= t <= 1

The loss is the equation's residual, so each step differentiates through a second derivative. The exact
solution is used only to measure the result.

    python examples/pinn.py [--steps 6000] [--plot pinn.png]
"""

import argparse
import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from tqdm import trange

import dygrad as paddle
from dygrad import nn

DAMPING, FREQUENCY = 1.5, 12.0


def exact_solution(t: NDArray[np.float64]) -> NDArray[np.float64]:
    ringing = math.sqrt(FREQUENCY**2 - DAMPING**2)
    return np.exp(-DAMPING * t) * (np.cos(ringing * t) + DAMPING / ringing * np.sin(ringing * t))


class Solution(nn.Layer):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(1, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )

    def forward(self, t: paddle.Tensor) -> paddle.Tensor:
        # The factor and its slope vanish at 0, so the initial conditions hold for any weights.
        return 1 + paddle.tanh(6 * t) ** 2 * self.body(FREQUENCY * (t - 0.5))


def residual(model: Solution, t: paddle.Tensor) -> paddle.Tensor:
    u = model(t)
    (velocity,) = paddle.grad(u, t, create_graph=True)
    (acceleration,) = paddle.grad(velocity, t, create_graph=True)
    return (acceleration + 2 * DAMPING * velocity) / FREQUENCY**2 + u


def train(steps: int, points: int = 64) -> Solution:
    model = Solution()
    optimizer = paddle.optimizer.Adam(parameters=model.parameters(), beta2=0.99)
    progress = trange(steps, desc="training", unit="step")
    for step in progress:
        optimizer.set_lr(0.005 * (1 + math.cos(math.pi * step / steps)))
        # One random point in each of `points` equal intervals.
        t = (paddle.arange(points, dtype="float32") + paddle.rand([points])).unsqueeze(1) / points
        t.stop_gradient = False
        loss = residual(model, t).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        if step % 100 == 0:
            progress.set_postfix(residual=f"{loss.item():.1e}", refresh=False)
    return model


def save_plot(path: Path, t: NDArray[np.float64], predicted: NDArray[np.float64]) -> None:
    figure = Figure(figsize=(7, 5), layout="constrained")
    curves, errors = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    curves.plot(t, exact_solution(t), color="0.75", linewidth=5, label="exact")
    curves.plot(t, predicted, color="tab:blue", label="network")
    curves.set(title="A damped oscillator, learned from its equation", ylabel="u(t)")
    curves.legend()
    errors.plot(t, predicted - exact_solution(t), color="tab:red")
    errors.set(xlabel="t", ylabel="error")
    figure.savefig(path, dpi=120)


def main(arguments: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description="Solve a damped oscillator with a physics-informed network.")
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--plot", type=Path, default=Path("pinn.png"), help="where to save the plot")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.steps < 1:
        parser.error(f"--steps must be at least 1, not {options.steps}")
    if not options.plot.parent.is_dir() or options.plot.suffix not in (".png", ".pdf", ".svg"):
        parser.error(f"--plot must be a .png, .pdf or .svg file in a folder that exists, not {options.plot}")
    try:
        paddle.set_device(options.device)
    except (ValueError, RuntimeError) as error:
        parser.error(str(error))
    paddle.seed(options.seed)

    model = train(options.steps)
    t = np.linspace(0.0, 1.0, 401)
    with paddle.no_grad():
        predicted = model(paddle.to_tensor(t[:, None], "float32")).numpy()[:, 0]
    largest_error = float(np.abs(predicted - exact_solution(t)).max())
    save_plot(options.plot, t, predicted)
    print(f"largest error against the exact solution: {largest_error:.5f}")
    print(f"plot saved to {options.plot}")
    return largest_error


if __name__ == "__main__":
    main()
