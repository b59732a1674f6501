import itertools
import math
from fractions import Fraction

import numpy as np

import dygrad
import dygrad.nn.functional as F
from dygrad.kernels.core.dtype import REALS
from dygrad.kernels.ops import grid as grid_ops
from tests.ops.table import cases, error, normal, sample, uniform

NUMPY_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(x, amounts, mode="constant", value=0, data_format=None, pad_from_left_axis=True):
    pairs = list(zip(amounts[::2], amounts[1::2]))
    if len(pairs) < x.ndim or not pad_from_left_axis:
        pairs = [(0, 0)] * (data_format in ("NLC", "NHWC", "NDHWC")) + pairs
        pairs = [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]
    options = {"constant_values": value} if mode == "constant" else {}
    out = np.pad(x, np.maximum(pairs, 0), NUMPY_MODES[mode], **options)
    return out[tuple(slice(max(-a, 0), n + min(b, 0)) for (a, b), n in zip(pairs, out.shape))]


cases(
    F.pad,
    reference=pad,
    dtypes=REALS,
    samples=[
        *[sample(normal(2, 1, 3, 4), [3, 1, 0, 2], mode, 1) for mode in NUMPY_MODES],
        *[sample(normal(1, 4, 2), [-1, 2], mode, data_format="NLC") for mode in NUMPY_MODES],
        sample(normal(2, 3), [1, 0, 2, 1]),
        sample(normal(2, 3), [1, 0, 2, 1], pad_from_left_axis=False),
        sample(normal(2, 3), [0, 0]),
        sample(normal(3), [-4, 3], value=1),
        sample(normal(3), [3, -4], value=1),
        sample(normal(1, 1, 2), [5, 3], "circular"),
        sample(normal(2, 0), [1, 1], value=1),
        sample(normal(0, 2, 3), [1, 1], "reflect"),
    ],
    errors=[
        error(ValueError, "pairs", normal(2, 3), [1, 2, 3]),
        error(ValueError, "at most 2", normal(2, 3), [1] * 6),
        error(ValueError, "at most 2", normal(2, 2, 3, 3), [1] * 6, "reflect"),
        error(ValueError, "too short to reflect 3", normal(1, 1, 3), [3, 0], "reflect"),
        error(ValueError, "too short", normal(1, 1, 0), [1, 0], "circular"),
        error(ValueError, "cuts more", normal(3), [-2, -2]),
        error(ValueError, "mode", normal(3), [1, 1], "mirror"),
        error(ValueError, "data_format", normal(1, 1, 3), [1, 1], data_format="NCHW"),
        error(MemoryError, "too large", normal(1, 4, 3), [2**62, 0], "circular"),
        error(TypeError, "value", normal(3), [1, 1], value="0"),
    ],
)


def cubic(d, a):
    d, a = Fraction(abs(d)), Fraction(a)
    near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)
    return float(near if d < 1 else far if d < 2 else 0)


def resizing_matrix(n, count, step, mode, align_corners, align_mode, antialias):
    matrix = np.zeros((count, n))
    for i, row in enumerate(matrix):
        at = i * (n - 1) / max(count - 1, 1) if align_corners else (i + 0.5) * step - 0.5
        at = i * step if align_mode else at
        if mode == "nearest":
            row[int(i * step)] = 1
        elif mode == "area":
            row[i * n // count : -(-(i + 1) * n // count)] = 1
        elif antialias:
            distances = (np.arange(n) - at) / max(step, 1)
            row[:] = [cubic(d, -0.5) if mode == "bicubic" else max(1 - abs(d), 0) for d in distances]
        else:
            for j in range(-3, n + 3):
                weight = cubic(j - at, -0.75) if mode == "bicubic" else max(1 - abs(j - at), 0)
                row[min(max(j, 0), n - 1)] += weight
    return matrix / matrix.sum(1, keepdims=True)


def interpolate(
    x,
    size=None,
    scale_factor=None,
    mode="nearest",
    align_corners=False,
    align_mode=0,
    data_format="NC",
    antialias=False,
):
    for k in range(x.ndim - 2):
        axis = k + (2 if data_format[1] == "C" else 1)
        n = x.shape[axis]
        count, step = (size[k], n / size[k]) if size else (int(n * scale_factor), 1 / scale_factor)
        matrix = resizing_matrix(n, count, step, mode, align_corners, align_mode, antialias)
        x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
    return x


cases(
    F.interpolate,
    reference=interpolate,
    samples=[
        *[
            sample(normal(2, 1, 5, 3), [2, 7], None, mode)
            for mode in ("nearest", "area", "bilinear", "bicubic")
        ],
        sample(normal(1, 3, 4, 2), None, 1.7, "bilinear", data_format="NHWC"),
        sample(normal(1, 2, 3, 4), [1, 6], None, "bicubic", True),
        sample(normal(1, 2, 3, 4), [1, 4], None, "bilinear"),
        sample(normal(1, 2, 5), [8], None, "linear", False, 1),
        sample(normal(1, 1, 2, 3, 1), [3, 2, 2], None, "trilinear", True),
        sample(normal(1, 1, 9, 3), [2, 5], None, "bilinear", antialias=True),
        sample(normal(1, 1, 9, 3), [4, 5], None, "bicubic", antialias=True),
        sample(normal(0, 2, 3, 3), None, 2, "bilinear"),
    ],
    errors=[
        error(ValueError, "one of size and scale_factor", normal(1, 1, 2, 2)),
        error(ValueError, "one of size and scale_factor", normal(1, 1, 2, 2), 3, 2),
        error(ValueError, "size must", normal(1, 1, 2, 2), [0, 2]),
        error(ValueError, "size must", normal(1, 1, 2, 2), [2, 2, 2]),
        error(TypeError, "size", normal(1, 1, 2, 2), [2.5, 2]),
        error(MemoryError, "too large", normal(1, 1, 2, 2), [2**40, 2**40]),
        error(ValueError, "scale_factor", normal(1, 1, 2, 2), None, 0.1),
        error(ValueError, "scale_factor", normal(1, 1, 2, 2), None, math.inf),
        error(ValueError, "must have 4 axes", normal(1, 1, 2), 3, None, "bilinear"),
        error(ValueError, "align_corners", normal(1, 1, 2), 3, None, "nearest", True),
        error(ValueError, "align_mode", normal(1, 1, 2), 3, None, "linear", False, 2),
        error(ValueError, "empty spatial", normal(1, 1, 0), 3),
    ],
)


def affine_grid(theta, shape, align_corners=True):
    ends = [(n > 1) * (1 if align_corners else 1 - 1 / n) for n in shape[2:]]
    axes = np.meshgrid(*[np.linspace(-end, end, n) for end, n in zip(ends, shape[2:])], indexing="ij")
    return np.einsum("...j,nij->n...i", np.stack([*axes[::-1], np.ones(shape[2:])], -1), theta)


cases(
    F.affine_grid,
    reference=affine_grid,
    samples=[
        sample(normal(2, 2, 3), [2, 1, 3, 4]),
        sample(normal(1, 2, 3), [1, 1, 1, 2]),
        sample(normal(1, 3, 4), [1, 1, 2, 3, 2], False),
    ],
    errors=[error(ValueError, "theta must be", normal(2, 2, 3), [1, 1, 3, 4])],
)


def pixel_point(point, sizes, padding_mode, align_corners):
    point = point[::-1]
    while padding_mode == "reflection" and (abs(point) > 1).any():
        point = np.where(abs(point) > 1, 2 * np.sign(point) - point, point)
    at = (point + 1) / 2 * (sizes - 1) if align_corners else ((point + 1) * sizes - 1) / 2
    return at if padding_mode == "zeros" else np.clip(at, 0, sizes - 1)


def value_at(image, at):
    pixels = itertools.product(*map(range, image.shape[1:]))
    return sum(np.maximum(1 - abs(at - pixel), 0).prod() * image[(slice(None), *pixel)] for pixel in pixels)


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=True):
    sizes, out = np.array(x.shape[2:]), np.zeros((len(x), x.shape[1], *grid.shape[1:-1]))
    for n, *where in np.ndindex(grid.shape[:-1]):
        at = pixel_point(grid[(n, *where)], sizes, padding_mode, align_corners)
        out[(n, slice(None), *where)] = value_at(x[n], np.rint(at) if mode == "nearest" else at)
    return out


cases(
    F.grid_sample,
    reference=grid_sample,
    samples=[
        *[
            sample(
                normal(2, 2, 3, 4), uniform(2, 2, 3, 2, low=-reach, high=reach), "bilinear", padding, corners
            )
            for padding, reach in [("zeros", 1.6), ("border", 1.6), ("reflection", 5)]
            for corners in (False, True)
        ],
        sample(normal(1, 2, 3, 4), uniform(1, 3, 3, 2, low=-1.5, high=1.5), "nearest"),
        sample(normal(1, 1, 2, 1, 3), uniform(1, 1, 2, 2, 3, low=-2, high=2), "bilinear", "reflection"),
        sample(normal(0, 1, 2, 2), normal(0, 2, 2, 2)),
    ],
    errors=[
        error(ValueError, "x and grid must be", normal(2, 1, 3, 3), normal(1, 2, 2, 2)),
        error(ValueError, "x and grid must be", normal(1, 1, 3, 3), normal(1, 2, 2, 3)),
        error(ValueError, "padding_mode", normal(1, 1, 3, 3), normal(1, 2, 2, 2), "nearest", "wrap"),
        error(TypeError, "grid must have a float", normal(1, 1, 3, 3), np.zeros((1, 2, 2, 2), np.int64)),
    ],
)


def sampled(x, grid, is_nearest, padding, align_corners):
    mode = "nearest" if is_nearest else "bilinear"
    return grid_sample(x, grid, mode, grid_ops.PADDINGS[padding], align_corners)


SAMPLINGS = [
    (normal(2, 2, 3, 4), uniform(2, 1, 3, 2, low=-1.6, high=1.6), False, 0, True),
    (normal(1, 1, 3, 1), uniform(1, 2, 9, 2, low=-1.3, high=1.3), False, 1, False),
    (normal(1, 2, 2, 2, 3), uniform(1, 1, 2, 2, 3, low=-3, high=3), False, 2, False),
    (normal(1, 2, 3, 2), uniform(1, 2, 3, 2, low=-1.6, high=1.6), True, 0, False),
    (normal(1, 0, 2, 2), normal(1, 2, 1, 2), False, 0, True),
    (normal(1, 1, 2, 2), normal(1, 0, 1, 2), False, 0, True),
]
cases(
    grid_ops.grid_sample,
    reference=sampled,
    samples=[sample(*args) for args in SAMPLINGS],
    errors=[error(ValueError, "settings", *SAMPLINGS[0][:2], False, 3, True)],
)


def in_any_format(function):
    def reference(x, factor, data_format="NCHW"):
        if data_format == "NCHW":
            return function(x, factor)
        return function(x.transpose(0, 3, 1, 2), factor).transpose(0, 2, 3, 1)

    return reference


def pixel_shuffle(x, r):
    out = np.zeros((len(x), x.shape[1] // r**2, x.shape[2] * r, x.shape[3] * r), x.dtype)
    for i, j in np.ndindex(r, r):
        out[:, :, i::r, j::r] = x[:, i * r + j :: r * r]
    return out


def pixel_unshuffle(x, r):
    planes = [x[:, c, i::r, j::r] for c, i, j in np.ndindex(x.shape[1], r, r)]
    return np.stack(planes, 1)


def channel_shuffle(x, groups):
    return x[:, np.arange(x.shape[1]).reshape(groups, -1).T.ravel()]


for shuffle, reference in [
    (F.pixel_shuffle, pixel_shuffle),
    (F.pixel_unshuffle, pixel_unshuffle),
    (F.channel_shuffle, channel_shuffle),
]:
    cases(
        shuffle,
        reference=in_any_format(reference),
        samples=[sample(normal(2, 8, 2, 4), 2), sample(normal(1, 4, 2, 8), 2, "NHWC")],
        errors=[
            error(ValueError, "multiple of", normal(1, 4, 2, 2), 3),
            error(ValueError, "at least 1", normal(1, 4, 2, 2), 0),
            error(ValueError, "4 axes", normal(4, 2, 2), 2),
        ],
    )


def random_crop(x, shape, seed):
    """A seed picks the same elements on every device as on the CPU."""
    numbered = dygrad.to_tensor(np.arange(x.size).reshape(x.shape), place="cpu")
    return x.ravel()[dygrad.random_crop(numbered, shape, seed).numpy()]


cases(
    dygrad.random_crop,
    reference=random_crop,
    samples=[
        sample(normal(2, 3, 4, 5), [2, 3], 7),
        sample(normal(4, 6), [1], 0),
        sample(normal(0, 3), [2], 1),
    ],
    errors=[
        error(ValueError, "shape must fit", normal(2, 3), [4]),
        error(ValueError, "shape must fit", normal(3), [1, 1]),
        error(TypeError, "seed", normal(3), [1], 0.5),
    ],
)
