"""Datasets of the files under a folder. Hidden files and folders are skipped."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dygrad._binding.api import api
from dygrad._paths import as_path
from dygrad.io import Dataset
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError
from dygrad.vision._images import Image
from dygrad.vision._modes import in_rgb
from dygrad.vision.image import get_image_backend, image_load

__all__ = ["IMG_EXTENSIONS", "DatasetFolder", "ImageFolder", "default_loader"]

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
_TOOL_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir")


@api
def default_loader(path: str) -> Image:
    """An image in RGB: an array under the "cv2" backend, and otherwise a PIL image."""
    if get_image_backend() == "cv2":
        return np.ascontiguousarray(image_load(path)[..., ::-1])
    return in_rgb(image_load(path, "pil"), f"default_loader: {path}")


def _visible(folder: str) -> list[os.DirEntry[str]]:
    """The entries, without those that systems and tools leave, such as ._a.jpg and .ipynb_checkpoints."""
    return [entry for entry in os.scandir(folder) if entry.name[0] != "." and entry.name not in _TOOL_FOLDERS]


def _files_under(folder: str, parents: frozenset[str] = frozenset()) -> Iterator[tuple[str, str]]:
    """Each file's folder and name. Links are followed, except those back to an enclosing folder."""
    real = os.path.realpath(folder)
    if real not in parents:
        for entry in _visible(folder):
            if entry.is_dir():
                yield from _files_under(entry.path, parents | {real})
            else:
                yield folder, entry.name


class _Folder(Dataset):
    samples: list[Any]

    def __init__(
        self,
        root: str | os.PathLike[str],
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Callable[[Any], Any] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        op = type(self).__name__
        if extensions is not None and is_valid_file is not None:
            raise InvalidArgumentError(f"{op}: give extensions or is_valid_file, but not both.")
        self.root, self.loader, self.transform = as_path(root, op), loader or default_loader, transform
        self.extensions = IMG_EXTENSIONS if extensions is None else extensions
        listed = [self.extensions] if isinstance(self.extensions, str) else self.extensions
        endings = tuple(ending.lower() for ending in listed)
        accepts = is_valid_file or (lambda path: path.lower().endswith(endings))

        def find(folder: str) -> list[str]:
            return list(filter(accepts, (os.path.join(*parts) for parts in sorted(_files_under(folder)))))

        self.samples = self._collect(find)
        if not self.samples:
            wanted = "that is_valid_file accepts" if is_valid_file else f"that end in {', '.join(endings)}"
            raise PreconditionNotMetError(f"{op}: found no files {wanted} in the folders under {self.root}.")

    def _collect(self, find: Callable[[str], list[str]]) -> list[Any]:
        return find(self.root)

    def _load(self, path: str) -> Any:
        sample = self.loader(path)
        return sample if self.transform is None else self.transform(sample)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(_Folder):
    """All images under `root`, without labels. An item is a list of one image."""

    def __getitem__(self, index: int) -> list[Any]:
        return [self._load(self.samples[index])]


class DatasetFolder(_Folder):
    """A folder for each class under `root`, numbered in sorted order. An item is an image and its class."""

    def _collect(self, find: Callable[[str], list[str]]) -> list[Any]:
        self.classes = sorted(entry.name for entry in _visible(self.root) if entry.is_dir())
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        folders = [os.path.join(self.root, name) for name in self.classes]
        samples = [(path, index) for index, folder in enumerate(folders) for path in find(folder)]
        self.targets = [index for _, index in samples]
        return samples

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, target = self.samples[index]
        return self._load(path), target
