"""Short-time Fourier transforms, and the framing of signals."""

from dygrad import fft
from dygrad._binding.api import api
from dygrad._binding.arguments import existing_axis
from dygrad._binding.numbers import choice, integer
from dygrad._binding.operands import floating
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops._axes import along, widen
from dygrad.kernels.ops._matrices import as_column, transposed
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.complex import conj, real_dtype, real_part
from dygrad.kernels.ops.copy import clone, concat, embed, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_add
from dygrad.kernels.ops.view import broadcast, transpose
from dygrad.tensor.slicing import unfold

__all__ = ["frame", "istft", "overlap_add", "stft"]


def _is_first(x: Tensor, axis: int, op: str) -> bool:
    existing_axis(x, axis, op)
    if axis not in (0, -1):
        raise InvalidArgumentError(f"{op}: axis must be 0 or -1, but it is {axis}.")
    return axis == 0


@api(owns_errors=True)
def frame(x: Tensor, frame_length: int, hop_length: int, axis: int = -1, name: str | None = None) -> Tensor:
    """Copies of windows: [..., length, frames] from the last axis, or [frames, length, ...] from axis 0."""
    is_first = _is_first(x, axis, "frame")
    frames = unfold(x, axis, integer(frame_length, "frame", "frame_length", 1), hop_length)
    return clone(transpose(frames, (0, x.ndim, *range(1, x.ndim))) if is_first else transposed(frames))


def _summed(frames: Tensor, hop: int, axis: int) -> Tensor:
    """`axis` counts the frames, and the next runs over one."""
    shape, device = frames._shape, frames._device
    count, length = shape[axis : axis + 2]
    size = (count - 1) * hop + length if count else 0
    total = full((*shape[:axis], size, *shape[axis + 2 :]), 0, frames.dtype, device)
    positions = as_column(arange(count, int64, device) * hop) + arange(length, int64, device)
    return index_add(total, positions, frames, axis)


@api(owns_errors=True)
def overlap_add(x: Tensor, hop_length: int, axis: int = -1, name: str | None = None) -> Tensor:
    """The sum of frames, laid out as `frame` gives them, where each starts `hop_length` after the last."""
    hop = integer(hop_length, "overlap_add", "hop_length", 1)
    existing_axis(x, 1, "overlap_add")
    return (
        _summed(x, hop, 0) if _is_first(x, axis, "overlap_add") else _summed(transposed(x), hop, x.ndim - 2)
    )


def _window(
    op: str, x: Tensor, n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[Tensor, int]:
    """The window, centred among n_fft samples, and the hop."""
    size = integer(n_fft, op, "n_fft", 1)
    length = size if win_length is None else integer(win_length, op, "win_length", 1)
    if window is None:
        window = full((length,), 1, real_dtype(x.dtype), x._device)
    if require_tensor(window, op, "window")._shape != (length,) or length > size:
        raise InvalidArgumentError(
            f"{op}: window must have win_length values, and at most n_fft, but it is {window.shape}, "
            f"win_length is {length} and n_fft is {size}."
        )
    if length < size:
        window = embed(window, (size,), (slice((size - length) // 2, (size + length) // 2),))
    return window, integer(size // 4 if hop_length is None else hop_length, op, "hop_length", 1)


def _padded(x: Tensor, amount: int, mode: str) -> Tensor:
    size = x._shape[-1]
    if choice(mode, "stft", "pad_mode", "reflect", "constant") == "constant":
        return embed(x, (*x._shape[:-1], size + 2 * amount), (..., slice(amount, amount + size)))
    if amount >= size:
        raise InvalidArgumentError(f"stft: x must be longer than n_fft / 2 to reflect, but it is {x.shape}.")
    return concat(along(x, -1, amount, 0, -1), x, along(x, -1, -2, -2 - amount, -1), -1)


@api(method=True, owns_errors=True)
def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The spectra of windowed frames of the last axis, as [..., frequencies, frames].

    The hop is n_fft / 4 and the window is flat by default. With `center`, the signal is padded so that frame
    t is centred on sample t * hop. A real signal keeps half of each spectrum, unless `onesided` is false.
    """
    existing_axis(x, -1, "stft")
    x = widen(floating(x, "stft"))
    window, hop = _window("stft", x, n_fft, hop_length, win_length, window)
    x = _padded(x, n_fft // 2, pad_mode) if center else x
    if n_fft > x._shape[-1]:
        raise InvalidArgumentError(f"stft: x must have n_fft samples or more, but it has {x._shape[-1]}.")
    frames = unfold(x, -1, n_fft, hop) * window
    if onesided and frames.dtype.is_complex:
        raise InvalidArgumentError("stft: onesided needs a real signal and a real window.")
    is_half = not frames.dtype.is_complex if onesided is None else onesided
    return transposed((fft.rfft if is_half else fft.fft)(frames, norm="ortho" if normalized else "backward"))


@api(method=True, owns_errors=True)
def istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
    name: str | None = None,
) -> Tensor:
    """The signal whose `stft` is nearest to x, cut to `length`. The windows must cover each sample."""
    if not require_tensor(x, "istft", "x").dtype.is_complex:
        raise InvalidTypeError(f"istft: x must be complex, but it is {x.dtype.name}.")
    window, hop = _window("istft", x, n_fft, hop_length, win_length, window)
    rows = n_fft // 2 + 1 if onesided else n_fft
    if x._shape[-2:-1] != (rows,) or not x._shape[-1]:
        raise InvalidArgumentError(f"istft: x must have {rows} frequencies and a frame, but it is {x.shape}.")
    if onesided if return_complex else window.dtype.is_complex:
        raise InvalidArgumentError("istft: a complex window needs return_complex, and that onesided=False.")
    inverse = fft.ifft if return_complex else fft.irfft
    frames = inverse(transposed(x), n_fft, norm="ortho" if normalized else "backward") * conj(window)
    power = broadcast(real_part(window * conj(window)), frames._shape[-2:])
    start = n_fft // 2 if center else 0
    stop = -start or None if length is None else start + integer(length, "istft", "length", 0)
    envelope = along(_summed(power, hop, 0), 0, start, stop)
    envelope = checked(
        envelope, envelope < 1e-11, "istft: the windows must cover each sample, but leave a gap."
    )
    return along(_summed(frames, hop, x.ndim - 2), -1, start, stop) / envelope
