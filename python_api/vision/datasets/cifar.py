"""CIFAR-10 and CIFAR-100."""

from __future__ import annotations

import io
import os
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dygrad._binding.numbers import choice
from dygrad._paths import as_path
from dygrad.framework.io import load
from dygrad.io import Dataset
from dygrad.kernels.core.dtype import default_dtype
from dygrad.kernels.core.errors import DygradError, InvalidArgumentError
from dygrad.vision._images import pillow
from dygrad.vision.image import get_image_backend

__all__ = ["Cifar10", "Cifar100"]


def _samples(pickled: bytes) -> list[tuple[NDArray[np.uint8], int]]:
    batch = load(io.BytesIO(pickled), return_numpy=True)
    batch = {key.decode() if isinstance(key, bytes) else key: value for key, value in dict(batch).items()}
    images, labels = np.asarray(batch.get("data")), np.asarray(batch.get("labels", batch.get("fine_labels")))
    if labels.ndim != 1 or labels.dtype.kind not in "iu" or images.shape != (len(labels), 3 * 32 * 32):
        raise ValueError("a batch lacks images of 3072 values with a label each")
    return list(zip(images, labels.tolist()))


class Cifar10(Dataset):
    """Colour images of 32 by 32 in ten classes, from the archive for Python. An item is an image and a label.

    The image is PIL's, or under backend="cv2" an HWC float array from 0 to 255. Without `data_file`, the
    archive is looked for in Paddle's cache. It is never downloaded, and its pickles cannot run code.
    """

    _ARCHIVE, _TRAIN, _TEST = "cifar-10-python.tar.gz", "data_batch", "test_batch"

    def __init__(
        self,
        data_file: str | os.PathLike[str] | None = None,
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
        self.data_file, self.dtype = as_path(data_file or self._find(), op), default_dtype().numpy
        prefix = self._TRAIN if self.mode == "train" else self._TEST
        try:
            with tarfile.open(self.data_file) as archive:
                batches = {
                    member.name: _samples(file.read())
                    for member in archive
                    if member.isfile() and Path(member.name).name.startswith(prefix)
                    if (file := archive.extractfile(member))
                }
            if not batches:
                raise ValueError(f"it has no file whose name starts with {prefix}")
        except (tarfile.TarError, zlib.error, EOFError, TypeError, ValueError, DygradError) as error:
            raise InvalidArgumentError(
                f"{op}: {self.data_file} cannot be read as {self._ARCHIVE}: {error}"
            ) from None
        self.data = [sample for name in sorted(batches) for sample in batches[name]]

    def _find(self) -> Path:
        path = Path.home() / ".cache" / "paddle" / "dataset" / "cifar" / self._ARCHIVE
        if not path.is_file():
            raise FileNotFoundError(
                f"{type(self).__name__}: {path} does not exist, and dygrad does not download datasets. Get "
                "the file from https://dataset.bj.bcebos.com/cifar/ and put it there, or pass data_file."
            )
        return path

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        values, label = self.data[idx]
        pixels = np.reshape(values, (3, 32, 32)).transpose(1, 2, 0).copy()
        image = pillow().fromarray(pixels.astype(np.uint8)) if self.backend == "pil" else pixels
        if self.transform is not None:
            image = self.transform(image)
        return image if self.backend == "pil" else image.astype(self.dtype), np.array(label, np.int64)

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """As `Cifar10`, with a hundred classes."""

    _ARCHIVE, _TRAIN, _TEST = "cifar-100-python.tar.gz", "train", "test"
