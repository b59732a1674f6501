"""Times transforms of byte images beside OpenCV, on one thread, and what a DataLoader costs for each batch.

It needs opencv-python. Usage: python -m benchmarks.pipelines [part of a name ...]
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import dygrad
from benchmarks.dialects import computed
from dygrad import io
from dygrad.vision import transforms as T

Call = Callable[[], object]


def microseconds(call: Call, clock: Callable[[], float] = time.process_time) -> float:
    def mean(count: int) -> float:
        start = clock()
        for _ in range(count):
            if isinstance(result := call(), dygrad.Tensor):
                computed(result)
        return (clock() - start) / count

    call()
    count = int(0.001 / max(mean(1), 1e-6)) + 1
    return 1e6 * min(mean(count) for _ in range(4))


def transforms(x: Any) -> dict[str, tuple[Call, Call]]:
    """For each transform, dygrad's call, and the one that Paddle's "cv2" backend makes."""
    cv2 = import_module("cv2")

    cv2.setNumThreads(1)
    side, is_grey, corners = len(x), x.ndim == 2, np.array([[0, 0], [1, 0], [1, 1], [0, 1]], "f") * len(x)
    moved, size = corners * np.array([[1], [0.9], [0.8], [1]], "f") + 2, (side, side)
    turn, cut, mean = cv2.getRotationMatrix2D((side / 2, side / 2), 20, 1), side // 8, [99.0] * x[0, 0].size
    filters = {"nearest": 0, "bilinear": 1, "bicubic": 2, "area": 3}
    borders = {"constant": 0, "edge": 1, "symmetric": 2, "reflect": 4}

    def grey() -> Any:
        return x.copy() if is_grey else cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)

    def scaled(offset: float) -> Any:
        return cv2.LUT(x, (np.arange(256) * 1.2 + offset).clip(0, 255).astype("uint8"))

    def hue() -> Any:
        h, s, v = cv2.split(cv2.cvtColor(x, cv2.COLOR_RGB2HSV_FULL))
        return cv2.cvtColor(cv2.merge([h + 25, s, v]), cv2.COLOR_HSV2RGB_FULL)

    def projected(flag: int) -> Any:
        return cv2.warpPerspective(x, cv2.getPerspectiveTransform(corners, moved), size, flags=flag)

    pairs: dict[str, tuple[Call, Call]] = {
        "hflip": (lambda: T.hflip(x), lambda: cv2.flip(x, 1)),
        "vflip": (lambda: T.vflip(x), lambda: cv2.flip(x, 0)),
        "crop and resize": (
            lambda: T.resize(T.crop(x, 1, 1, 6 * cut, 5 * cut), size),
            lambda: cv2.resize(x[1 : 1 + 6 * cut, 1 : 1 + 5 * cut], size),
        ),
        "erase": (
            lambda: T.erase(x, 1, 1, cut, cut, 0),
            lambda: cv2.rectangle(x.copy(), (1, 1, cut, cut), 0, -1),
        ),
        "brightness": (lambda: T.adjust_brightness(x, 1.2), lambda: scaled(0)),
        "contrast": (lambda: T.adjust_contrast(x, 1.2), lambda: scaled(-0.2 * cv2.mean(grey())[0])),
        "to_tensor": (lambda: T.to_tensor(x), lambda: cv2.dnn.blobFromImage(x, 1 / 255)),
        "normalize": (
            lambda: T.normalize(x, mean, mean, "HWC"),
            lambda: cv2.dnn.blobFromImage(x, 0.1, None, mean),
        ),
    }
    if not is_grey:
        pairs["grayscale"] = lambda: T.to_grayscale(x), grey
        pairs["hue"] = lambda: T.adjust_hue(x, 0.1), hue
        pairs["saturation"] = (
            lambda: T.adjust_saturation(x, 1.2),
            lambda: cv2.addWeighted(x, 1.2, cv2.cvtColor(grey(), cv2.COLOR_GRAY2RGB), -0.2, 0),
        )
    for name, flag in borders.items():
        pairs[f"pad {name}"] = partial(T.pad, x, 4, 0, name), partial(cv2.copyMakeBorder, x, 4, 4, 4, 4, flag)
    for name, flag in filters.items():
        for to in (3 * cut, 4 * cut, 7 * cut, 13 * cut):
            theirs = partial(cv2.resize, x, (to, to), interpolation=flag)
            pairs[f"resize {name} {to}"] = partial(T.resize, x, (to, to), name), theirs
        if flag < 2:
            theirs = partial(cv2.warpAffine, x, turn, size, flags=flag)
            pairs[f"rotate {name}"] = partial(T.rotate, x, 20, name), theirs
            pairs[f"affine {name}"] = partial(T.affine, x, 20, (1, 2), 1.1, 3, name), theirs
            ours = partial(T.perspective, x, corners.tolist(), moved.tolist(), name)
            pairs[f"perspective {name}"] = ours, partial(projected, flag)
    return pairs


class Rows(io.Dataset[Any]):
    def __init__(self, x: Any, y: Any) -> None:
        self.x, self.y = x, y

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, i: int) -> Any:
        return self.x[i], self.y[i]


class Stream(Rows, io.IterableDataset[Any]):
    def __iter__(self) -> Any:
        return zip(self.x, self.y)


def loaders() -> dict[str, Callable[[], io.DataLoader]]:
    """Each gives 128 batches of 32 rows of 16 floats, and their labels."""
    x, y = np.ones((4096, 16), "float32"), np.arange(4096)
    tensors = io.TensorDataset([dygrad.to_tensor(x), dygrad.to_tensor(y)])
    loader = partial(io.DataLoader, batch_size=32)
    workers = partial(loader, num_workers=2, persistent_workers=True)
    return {
        "TensorDataset": partial(loader, tensors),
        "TensorDataset shuffled": partial(loader, tensors, shuffle=True),
        "TensorDataset of arrays": partial(loader, io.TensorDataset([x, y]), shuffle=True),
        "Subset": partial(loader, io.random_split(tensors, [1])[0], shuffle=True),
        "distributed sampler": partial(
            io.DataLoader, tensors, batch_sampler=io.DistributedBatchSampler(y, 32)
        ),
        "rows of arrays": partial(loader, Rows(x, y), shuffle=True),
        "rows of arrays and ints": partial(loader, Rows(list(x), y.tolist())),
        "rows of tensors": partial(loader, Rows(*tensors.tensors)),
        "dicts": partial(loader, [{"x": row, "y": 1.0} for row in x]),
        "stream": partial(loader, Stream(x, y)),
        "rows from workers": partial(workers, Rows(x, y)),
        "images from workers": partial(workers, Rows(np.broadcast_to(x[0, 0], (4096, 3, 32, 32)), y)),
    }


def per_batch(loader: io.DataLoader) -> float:
    clock = time.perf_counter if loader.num_workers else time.process_time
    return microseconds(lambda: sum(1 for _ in loader), clock) / 128


def main(parts: list[str]) -> None:
    def is_wanted(name: str) -> bool:
        return not parts or any(part in name for part in parts)

    dygrad.set_num_threads(1)
    for name, make in loaders().items():
        if is_wanted(f"loader {name}"):
            print(f"loader {name:30}{per_batch(make()):8.1f} us a batch")
    for shape in [(256, 256, 3), (256, 256), (32, 32, 3)]:
        pairs = transforms(np.random.default_rng(0).integers(0, 256, shape, "uint8"))
        for name, calls in pairs.items():
            if is_wanted(name := f"image {'x'.join(map(str, shape))} {name}"):
                ours, theirs = map(microseconds, calls)
                print(f"{name:40}{ours:8.1f} us, {ours / theirs:5.2f} times OpenCV's {theirs:.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
