"""Train a convolutional network on Fashion-MNIST, and plot its loss.

The data comes from Debian's package dataset-fashion-mnist, or from a folder of IDX files given with --data.
"""

import argparse
import math
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

import dygrad
import dygrad.nn.functional as F
from dygrad import Tensor, nn
from dygrad.vision.datasets import FashionMNIST

BATCH_SIZE = 128
REQUIRED_ACCURACY = 0.90


def find(folder: Path | None, name: str) -> Path | None:
    if folder is None:
        return None
    return folder / name if (folder / name).exists() else folder / f"{name}.gz"


def load(mode: str, folder: Path | None) -> tuple[Tensor, Tensor]:
    """All images and labels as two tensors. They are small enough to keep on the device."""
    prefix = "train" if mode == "train" else "t10k"
    dataset = FashionMNIST(
        find(folder, f"{prefix}-images-idx3-ubyte"),
        find(folder, f"{prefix}-labels-idx1-ubyte"),
        mode,
        backend="cv2",
    )
    if len(dataset) == 0 or dataset[0][0].shape != (28, 28) or dataset.labels.max() > 9:
        raise ValueError(f"{dataset.image_path} must hold images of 28 by 28 pixels, in ten classes")
    images = dygrad.to_tensor(dataset.images).reshape([-1, 1, 28, 28])
    return images.scale_(1 / 255), dygrad.to_tensor(dataset.labels[:, 0])


def stage(inputs: int, outputs: int) -> nn.Layer:
    return nn.Sequential(
        nn.Conv2D(inputs, outputs, 3, padding=1, bias_attr=False),
        nn.MaxPool2D(2),
        nn.BatchNorm2D(outputs),
        nn.ReLU(),
    )


def network() -> nn.Layer:
    return nn.Sequential(
        stage(1, 16),
        stage(16, 32),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(128, 10),
    )


def train(model: nn.Layer, images: Tensor, labels: Tensor, epochs: int) -> list[float]:
    """Returns the loss of each step."""
    starts = range(0, len(images), BATCH_SIZE)
    schedule = dygrad.optimizer.lr.CosineAnnealingDecay(2e-3, epochs * len(starts))
    optimizer = dygrad.optimizer.AdamW(schedule, parameters=model.parameters())
    losses = []
    model.train()
    for epoch in range(epochs):
        order = dygrad.randperm(len(images))
        progress = tqdm(starts, desc=f"epoch {epoch + 1}/{epochs}", unit="batch")
        for start in progress:
            batch = order[start : start + BATCH_SIZE]
            loss = F.cross_entropy(model(images[batch]), labels[batch])
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()
            losses.append(loss.item())
            progress.set_postfix(loss=f"{np.mean(losses[-50:]):.3f}", refresh=False)
    return losses


def accuracy(model: nn.Layer, images: Tensor, labels: Tensor) -> float:
    model.eval()
    correct = 0
    with dygrad.no_grad():
        for start in tqdm(range(0, len(images), BATCH_SIZE), desc="testing", unit="batch"):
            batch = slice(start, start + BATCH_SIZE)
            correct += int((model(images[batch]).argmax(1) == labels[batch]).sum())
    return correct / len(images)


def save_plot(path: Path, losses: list[float], epochs: int, result: float) -> None:
    window = math.ceil(len(losses) / 50)
    at = np.arange(1, len(losses) + 1) * epochs / len(losses)
    smooth = np.convolve(losses, np.ones(window) / window, "valid")
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(at, losses, color="0.8", linewidth=0.5, label="each batch")
    axes.plot(at[window // 2 :][: len(smooth)], smooth, color="tab:blue", label=f"mean of {window}")
    axes.set(title=f"Fashion-MNIST: {result:.1%} on the test set", xlabel="epoch", ylabel="training loss")
    axes.set_ylim(0, 1.5 * smooth.max())
    axes.legend()
    figure.savefig(path, dpi=120)


def main(arguments: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description="Train a convolutional network on Fashion-MNIST.")
    parser.add_argument("--data", type=Path, help="a folder with the four IDX files, plain or gzip")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--plot", type=Path, default=Path("fashion_mnist.png"), help="where to save the plot")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error(f"--epochs must be at least 1, not {options.epochs}")
    if not options.plot.parent.is_dir() or options.plot.suffix not in (".png", ".pdf", ".svg"):
        parser.error(f"--plot must be a .png, .pdf or .svg file in a folder that exists, not {options.plot}")
    try:
        dygrad.set_device(options.device)
        dygrad.seed(options.seed)
        training, test = load("train", options.data), load("test", options.data)
    except (OSError, ValueError, RuntimeError) as error:
        parser.error(str(error))

    model = network()
    losses = train(model, *training, options.epochs)
    result = accuracy(model, *test)
    save_plot(options.plot, losses, options.epochs, result)
    print(f"accuracy on {len(test[0])} test images: {result:.2%}")
    print(f"plot saved to {options.plot}")
    return result


if __name__ == "__main__" and main() < REQUIRED_ACCURACY:
    sys.exit(f"That is below the required {REQUIRED_ACCURACY:.0%}.")
