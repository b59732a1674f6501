# mypy: disallow-any-generics, disallow-subclassing-any, disallow-untyped-calls, disallow-untyped-decorators
# mypy: warn-return-any
"""A script that trains and predicts. With the project's settings, those above make up `mypy --strict`."""

import sys
from typing import Any

import numpy as np

import dygrad
import dygrad.nn.functional as F
from dygrad import Tensor, nn
from dygrad.io import DataLoader, Dataset


class Blobs(Dataset[tuple[np.ndarray[Any, Any], int]]):
    def __len__(self) -> int:
        return 32

    def __getitem__(self, index: int) -> tuple[np.ndarray[Any, Any], int]:
        return np.full((1, 4, 4), index % 2, "float32"), index % 2


class Net(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2D(1, 4, 3, padding=1), nn.BatchNorm2D(4), nn.MaxPool2D(2))
        self.scale = self.create_parameter([1], default_initializer=nn.initializer.Constant(1.0))
        self.head = nn.Linear(16, 2, weight_attr=dygrad.ParamAttr(learning_rate=0.5))

    def forward(self, x: Tensor) -> Tensor:
        hidden = F.relu(self.features(x)).reshape([-1, 16]) * self.scale
        return self.head(F.dropout(hidden, 0.1, training=self.training))


class Doubled(dygrad.autograd.PyLayer):
    @staticmethod
    def forward(ctx: dygrad.autograd.PyLayerContext, x: Tensor) -> Tensor:
        ctx.factor = 2
        return x * 2

    @staticmethod
    def backward(ctx: dygrad.autograd.PyLayerContext, gradient: Tensor) -> Tensor:
        return gradient.scale(ctx.factor)


def train(model: Net) -> float:
    schedule = dygrad.optimizer.lr.CosineAnnealingDecay(0.05, T_max=20)
    clip = nn.ClipGradByGlobalNorm(1.0)
    optimizer = dygrad.optimizer.AdamW(schedule, parameters=model.parameters(), grad_clip=clip)
    criterion, largest = nn.CrossEntropyLoss(), 0.0
    for _ in range(5):
        for images, labels in DataLoader(Blobs(), batch_size=8, shuffle=True):
            with dygrad.amp.auto_cast(dtype="bfloat16"):
                loss = criterion(Doubled.apply(model(images)), labels)
            loss.backward()
            largest = max(largest, float(model.head.weight.grad.abs().max()))
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()
    return largest


@dygrad.no_grad()
def predict(model: Net, x: Tensor) -> list[int]:
    _, best = F.softmax(model.eval()(x), axis=-1).topk(1)
    return [int(label) for label in best.view(1, -1).squeeze(0).numpy()]


@dygrad.no_grad
def mistakes(model: Net, x: Tensor) -> None:
    """mypy reports an `ignore` that it did not need, so each line must be an error."""
    x.reshap([1])  # type: ignore[attr-defined]
    x.sum(axes=1)  # type: ignore[call-arg]
    x.cholesky(upper="yes")  # type: ignore[arg-type]
    x.add_()  # type: ignore[call-arg]
    dygrad.tpk(x, 1)  # type: ignore[attr-defined]
    dygrad.topk(x, "one")  # type: ignore[arg-type]
    dygrad.optimizer.Adma()  # type: ignore[attr-defined]
    nn.Linear(2)  # type: ignore[call-arg]
    model(x, x)  # type: ignore[call-arg]
    model(x).softmaxx()  # type: ignore[attr-defined]


if __name__ == "__main__":
    dygrad.seed(0)
    trained, loaded = Net(), Net()
    assert train(trained) > 0
    dygrad.save(trained.state_dict(), sys.argv[1])
    with dygrad.no_grad():
        loaded.set_state_dict(dygrad.load(sys.argv[1]))
    print(predict(loaded, dygrad.stack([dygrad.zeros([1, 4, 4]), dygrad.ones([1, 4, 4])])))
