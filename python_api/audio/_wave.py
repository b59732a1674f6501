"""WAV files of 16-bit samples."""

import os
import wave
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, BinaryIO, NamedTuple

import numpy as np

import dygrad
from dygrad._atomic import replacing
from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad._paths import as_path
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor

__all__ = ["info", "load", "save"]

File = str | os.PathLike[str] | BinaryIO


class AudioInfo(NamedTuple):
    sample_rate: int
    num_samples: int
    num_channels: int
    bits_per_sample: int
    encoding: str


@contextmanager
def _reading(file: Any, op: str) -> Iterator[wave.Wave_read]:
    try:
        with wave.open(file if hasattr(file, "read") else as_path(file, op, "filepath"), "rb") as reader:
            yield reader
    except (wave.Error, EOFError) as error:
        raise InvalidArgumentError(f"{op}: {file!r} is not a WAV file of integer samples.") from error


def _writing(file: Any) -> AbstractContextManager[BinaryIO]:
    return nullcontext(file) if hasattr(file, "write") else replacing(as_path(file, "save", "filepath"))


@api
def info(filepath: File) -> AudioInfo:
    """What the header of a WAV file says."""
    with _reading(filepath, "info") as reader:
        channels, width, rate, frames, *_ = reader.getparams()
    return AudioInfo(rate, frames, channels, 8 * width, "PCM_S" if width > 1 else "PCM_U")


@api
def load(
    filepath: File,
    frame_offset: int = 0,
    num_frames: int = -1,
    normalize: bool = True,
    channels_first: bool = True,
) -> tuple[Tensor, int]:
    """The float32 samples of a 16-bit WAV file, and their rate. With `normalize` they lie in [-1, 1)."""
    start, count = (
        integer(frame_offset, "load", "frame_offset", 0),
        integer(num_frames, "load", "num_frames", -1),
    )
    with _reading(filepath, "load") as reader:
        channels, width, rate, frames, *_ = reader.getparams()
        if width != 2:
            raise InvalidArgumentError(f"load: samples must have 16 bits, but they have {8 * width}.")
        reader.setpos(min(start, frames))
        data = reader.readframes(frames if count < 0 else min(count, frames))
    whole = len(data) // (2 * channels) * channels  # A file may have been cut short.
    samples = np.frombuffer(data, np.int16, whole).reshape(-1, channels) / (2**15 if normalize else 1)
    return dygrad.to_tensor(samples.T if channels_first else samples, "float32"), rate


@api
def save(
    filepath: File,
    src: Tensor,
    sample_rate: int,
    channels_first: bool = True,
    encoding: str | None = None,
    bits_per_sample: int | None = 16,
) -> None:
    """Write a 16-bit WAV file. Floats range from -1 to 1, integers are the samples, and both are clipped."""
    if bits_per_sample not in (None, 16) or encoding not in (None, "PCM_S", "PCM_16"):
        raise InvalidArgumentError("save: only signed samples of 16 bits can be written.")
    if require_tensor(src, "save", "src").ndim != 2 or not 0 < src._shape[0 if channels_first else 1] < 2**15:
        raise InvalidArgumentError(f"save: src must be a matrix of channels, but it is {src.shape}.")
    samples = (src.T if channels_first else src).detach().astype("float64")
    samples = (samples * (2**15 if src.dtype.is_floating_point else 1)).clip(-(2**15), 2**15 - 1)
    channels, rate = samples._shape[1], integer(sample_rate, "save", "sample_rate", 1)
    if 2 * channels * rate >= 2**32:
        raise InvalidArgumentError(f"save: a WAV file cannot have a sample_rate of {rate}.")
    data = samples.astype("int16").numpy().tobytes()
    with _writing(filepath) as file, wave.open(file, "wb") as writer:
        writer.setparams((channels, 2, rate, samples._shape[0], "NONE", ""))
        writer.writeframes(data)
