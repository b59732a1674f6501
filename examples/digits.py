"""Train a classifier on scikit-learn's 8x8 handwritten digits, and test it on held-out images."""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import dygrad
import dygrad.nn.functional as F
from dygrad import Tensor, nn

EPOCHS = 60
BATCH_SIZE = 32
REQUIRED_ACCURACY = 0.96


def train(model: nn.Layer, images: Tensor, labels: Tensor) -> None:
    optimizer = dygrad.optimizer.AdamW(learning_rate=2e-3, parameters=model.parameters())
    model.train()
    progress = trange(EPOCHS, desc="Training", unit="epoch")
    for _ in progress:
        order = dygrad.randperm(len(images))
        losses = []
        for start in range(0, len(images), BATCH_SIZE):
            batch = order[start : start + BATCH_SIZE]
            loss = F.cross_entropy(model(images[batch]), labels[batch])
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            losses.append(loss.item())
        progress.set_postfix(loss=f"{np.mean(losses):.4f}", refresh=False)


def accuracy(model: nn.Layer, images: Tensor, labels: Tensor) -> float:
    model.eval()
    with dygrad.no_grad():
        predictions = dygrad.argmax(model(images), axis=1)
    return float(np.mean(predictions.numpy() == labels.numpy()))


def main() -> int:
    dygrad.seed(0)
    pixels, digits = load_digits(return_X_y=True)
    parts = train_test_split(
        (pixels / 16).astype("float32"),
        digits.astype("int64"),
        test_size=0.25,
        stratify=digits,
        random_state=0,
    )
    train_images, test_images, train_labels, test_labels = (dygrad.to_tensor(part) for part in parts)

    model = nn.Sequential(
        nn.Linear(64, 256), nn.ReLU(), nn.Dropout(0.2), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    train(model, train_images, train_labels)

    result = accuracy(model, test_images, test_labels)
    print(f"Accuracy on {len(test_images)} held-out images: {result:.1%}")
    if result < REQUIRED_ACCURACY:
        print(f"That is below the required {REQUIRED_ACCURACY:.0%}.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
