"""MNIST and Fashion-MNIST."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dygrad._binding.numbers import choice
from dygrad._paths import as_path
from dygrad.io import Dataset
from dygrad.kernels.core.dtype import default_dtype
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.vision._images import pillow
from dygrad.vision.datasets._idx import read_idx
from dygrad.vision.image import get_image_backend

__all__ = ["MNIST", "FashionMNIST"]

_SYSTEM_HOME = Path("/usr/share/datasets")


class MNIST(Dataset):
    """Handwritten digits from IDX files, plain or gzip. An item is an image and an int64 label of shape [1].

    The image is PIL's, or under backend="cv2" a float array from 0 to 255. Without paths, the files are
    looked for in Paddle's cache and in /usr/share/datasets. They are never downloaded.
    """

    NAME = "mnist"
    _SOURCE = "Get the files from https://dataset.bj.bcebos.com/mnist/"

    def __init__(
        self,
        image_path: str | os.PathLike[str] | None = None,
        label_path: str | os.PathLike[str] | None = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        op = type(self).__name__
        self.mode, self.transform = choice(str(mode).lower(), op, "mode", "train", "test"), transform
        self.backend = choice(backend or get_image_backend(), op, "backend", "pil", "cv2")
        if self.backend == "pil":
            pillow()
        self.image_path = Path(as_path(image_path or self._find("images-idx3-ubyte"), op))
        self.label_path = Path(as_path(label_path or self._find("labels-idx1-ubyte"), op))
        images, labels = read_idx(self.image_path, 3, op), read_idx(self.label_path, 1, op)
        if len(images) != len(labels):
            raise InvalidArgumentError(
                f"{op}: {self.image_path} has {len(images)} images, but {self.label_path} has {len(labels)} "
                "labels."
            )
        self._size, self.dtype = images.shape[1:], default_dtype().numpy
        self.images = images.reshape(len(images), images.shape[1] * images.shape[2]).astype(np.float32)
        self.labels = labels[:, None].astype(np.int64)

    def _find(self, suffix: str) -> Path:
        name = f"{'train' if self.mode == 'train' else 't10k'}-{suffix}"
        cache, system = Path.home() / ".cache" / "paddle" / "dataset" / self.NAME, _SYSTEM_HOME / self.NAME
        for folder in (cache, system):
            for path in (folder / f"{name}.gz", folder / name):
                if path.is_file():
                    return path
        raise FileNotFoundError(
            f"{type(self).__name__}: {name}.gz is in neither {cache} nor {system}, and dygrad does not "
            f"download datasets. {self._SOURCE} and put them in the first folder, or pass image_path and "
            "label_path."
        )

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        pixels = np.reshape(self.images[idx], self._size)
        image = pillow().fromarray(pixels.astype(np.uint8)) if self.backend == "pil" else pixels.copy()
        if self.transform is not None:
            image = self.transform(image)
        if self.backend == "cv2":
            image = image.astype(self.dtype)
        return image, np.array(self.labels[idx], np.int64)

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Pictures of clothes in ten classes. All else is as for `MNIST`."""

    NAME = "fashion-mnist"
    _SOURCE = (
        "Install Debian's package dataset-fashion-mnist, or get the files from "
        "https://github.com/zalandoresearch/fashion-mnist"
    )
