"""Windows, the mel scale, and the matrices that turn spectra into features."""

import math
from typing import Any, TypeVar

import numpy as np

import dygrad
from dygrad._binding.api import api
from dygrad._binding.numbers import choice, integer, positive, real
from dygrad._binding.operands import floating, in_dtype
from dygrad.audio._windows import WINDOWS
from dygrad.kernels.core.dtype import DTypeLike, as_dtype
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import cos, exp, expm1, log, log1p, log10, maximum, minimum

__all__ = [
    "compute_fbank_matrix", "create_dct", "fft_frequencies", "get_window", "hz_to_mel", "mel_frequencies",
    "mel_to_hz", "power_to_db",
]  # fmt: skip

Pitch = TypeVar("Pitch", Tensor, float)
Window = str | tuple[Any, ...]

_HTK = 2595 / math.log(10)
_SLANEY = 27 / math.log(6.4)  # Slaney's scale is linear up to 1000 Hz, which is 15 mels.


def _operand(value: Tensor | float, op: str, arg: str) -> Tensor:
    if isinstance(value, Tensor):
        return floating(value, op, arg)
    return dygrad.to_tensor(real(value, op, arg), "float64", "cpu")


@api(owns_errors=True)
def hz_to_mel(freq: Pitch, htk: bool = False) -> Pitch:
    """Frequencies on Slaney's mel scale, or on HTK's."""
    x = _operand(freq, "hz_to_mel", "freq") / 1000
    mels = _HTK * log1p(x / 0.7) if htk else where(x > 1, 15 + _SLANEY * log(maximum(x, 1)), 15 * x)
    return mels if isinstance(freq, Tensor) else float(mels)


@api(owns_errors=True)
def mel_to_hz(mel: Pitch, htk: bool = False) -> Pitch:
    """The inverse of `hz_to_mel`."""
    x = _operand(mel, "mel_to_hz", "mel")
    hertz = 700 * expm1(x / _HTK) if htk else 1000 * where(x > 15, exp((x - 15) / _SLANEY), x / 15)
    return hertz if isinstance(mel, Tensor) else float(hertz)


@api(owns_errors=True)
def mel_frequencies(
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float = 11025.0,
    htk: bool = False,
    dtype: DTypeLike = "float32",
) -> Tensor:
    """`n_mels` frequencies from `f_min` to `f_max`, evenly spaced in mels."""
    mels = dygrad.linspace(hz_to_mel(f_min, htk), hz_to_mel(f_max, htk), n_mels, "float64")
    return in_dtype(mel_to_hz(mels, htk), as_dtype(dtype))


@api(owns_errors=True)
def fft_frequencies(sr: float, n_fft: int, dtype: DTypeLike = "float32") -> Tensor:
    """The frequency of each row of a one-sided spectrum."""
    size = integer(n_fft, "fft_frequencies", "n_fft", 1)
    step = positive(sr, "fft_frequencies", "sr") / size
    return in_dtype(dygrad.arange(size // 2 + 1, dtype="float64") * step, as_dtype(dtype))


@api(owns_errors=True)
def compute_fbank_matrix(
    sr: float,
    n_fft: int,
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float | None = None,
    htk: bool = False,
    norm: str | float | None = "slaney",
    dtype: DTypeLike = "float32",
) -> Tensor:
    """Triangular mel filters, one in each row. `norm` scales each to unit area ("slaney") or unit p-norm."""
    op, rows = "compute_fbank_matrix", fft_frequencies(sr, n_fft, "float64")
    f_max = sr / 2 if f_max is None else f_max
    if not f_min < f_max:
        raise InvalidArgumentError(f"{op}: f_min must be below f_max, but they are {f_min} and {f_max}.")
    corners = mel_frequencies(integer(n_mels, op, "n_mels", 1) + 2, f_min, f_max, htk, "float64")[:, None]
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    weights = maximum(minimum((rows - low) / (peak - low), (high - rows) / (high - peak)), 0)
    if isinstance(norm, str):
        choice(norm, op, "norm", "slaney")
        weights = weights * 2 / (high - low)
    elif norm is not None:
        weights = weights / maximum(dygrad.norm(weights, norm, -1, True), 1e-12)
    return in_dtype(weights, as_dtype(dtype))


@api(owns_errors=True)
def power_to_db(
    spect: Tensor, ref_value: float = 1.0, amin: float = 1e-10, top_db: float | None = 80.0
) -> Tensor:
    """Powers as decibels relative to `ref_value`.

    Powers below `amin` count as `amin`, and no result is more than `top_db` below the greatest.
    """
    op = "power_to_db"
    least, reference = positive(amin, op, "amin"), positive(ref_value, op, "ref_value")
    levels = 10 * (log10(maximum(floating(spect, op, "spect"), least)) - math.log10(max(reference, least)))
    return levels if top_db is None else maximum(levels, levels.max() - real(top_db, op, "top_db", 0))


@api(owns_errors=True)
def create_dct(n_mfcc: int, n_mels: int, norm: str | None = "ortho", dtype: DTypeLike = "float32") -> Tensor:
    """The [n_mels, n_mfcc] matrix of the cosine transform of type II."""
    k = dygrad.arange(integer(n_mfcc, "create_dct", "n_mfcc", 1), dtype="float64")
    n = dygrad.arange(integer(n_mels, "create_dct", "n_mels", 1), dtype="float64")[:, None]
    matrix = 2 * cos((n + 0.5) * k * (math.pi / n_mels))
    if norm is not None:
        choice(norm, "create_dct", "norm", "ortho")
        matrix = where(k == 0, matrix / 2, matrix / math.sqrt(2)) / math.sqrt(n_mels)
    return in_dtype(matrix, as_dtype(dtype))


@api(owns_errors=True)
def get_window(window: Window, win_length: int, fftbins: bool = True, dtype: DTypeLike = "float64") -> Tensor:
    """A window by SciPy's name, or by a tuple of that and its parameters. With `fftbins` it is periodic."""
    name: Any
    name, *settings = window if isinstance(window, tuple) and window else [window]
    shape_of = WINDOWS[choice(name, "get_window", "window", *WINDOWS)]
    size = integer(win_length, "get_window", "win_length", 0)
    if size <= 1:
        return dygrad.ones([size], dtype)
    distances = abs(dygrad.linspace(-1, 1, size + bool(fftbins), "float64", device="cpu")).numpy()
    try:
        values = shape_of(distances, *settings)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise InvalidArgumentError(
            f"get_window: {settings} are not the parameters of a {name} window."
        ) from error
    return dygrad.to_tensor(np.asarray(values[:size]), dtype)
