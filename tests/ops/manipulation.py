"""The public shape functions."""

import numpy as np

import dygrad
from tests.ops.table import cases, error, normal, sample

DTYPES = ["bool", "int32", "bfloat16", "float32", "float64"]


def shape_cases(function, reference, samples, errors=()):
    cases(function, reference=reference, samples=samples, errors=errors, dtypes=DTYPES)


def reshape(x, shape):
    return x.reshape([x.shape[axis] if size == 0 and x.size else size for axis, size in enumerate(shape)])


def flatten(x, start=0, stop=-1):
    start, stop = start % max(x.ndim, 1), stop % max(x.ndim, 1) + 1
    return x.reshape(*x.shape[:start], np.prod(x.shape[start:stop], dtype=int), *x.shape[stop:])


def squeeze(x, axis=None):
    return x.squeeze(None if axis is None else tuple(one for one in np.ravel(axis) if x.shape[one] == 1))


def unsqueeze(x, axis):
    for one in np.ravel(axis):
        x = np.expand_dims(x, int(one))
    return x


def sliced(x, axes, *bounds):
    key = [slice(None)] * x.ndim
    for axis, *parts in zip(axes, *bounds, strict=True):
        key[axis] = slice(*parts)
    return x[tuple(key)]


def unfold(x, axis, size, step):
    windows = np.lib.stride_tricks.sliding_window_view(x, size, axis)
    return sliced(windows, [axis % x.ndim], [0], [None], [step])


def split(x, sections, axis=0):
    if isinstance(sections, int):
        return np.split(x, sections, axis)
    sizes = [x.shape[axis] - sum(sections) - 1 if size == -1 else size for size in sections]
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def expand(x, shape):
    added = len(shape) - x.ndim
    return np.broadcast_to(
        x, [x.shape[axis - added] if size == -1 else size for axis, size in enumerate(shape)]
    )


def unbind(x, axis=0):
    return list(np.moveaxis(x, axis, 0))


shape_cases(
    dygrad.reshape,
    reshape,
    [
        sample(normal(2, 3, 4), [0, -1]),
        sample(normal(2, 3), (3, 2)),
        sample(normal(1), []),
        sample(normal(0, 3), [3, 0]),
    ],
    [
        error(ValueError, "copies the size", normal(2), [0, 0]),
        error(ValueError, "reshape", normal(2, 3), [4, -1]),
        error(TypeError, "integers", normal(2), [2.0]),
    ],
)
shape_cases(
    dygrad.flatten,
    flatten,
    [sample(normal(2, 3, 4)), sample(normal(2, 3, 4), 1), sample(normal(2, 3, 4), 0, -2), sample(normal())],
    [error(ValueError, "start_axis", normal(2, 3), 1, 0)],
)
shape_cases(
    dygrad.unflatten,
    lambda x, axis, shape: x.reshape(*x.shape[:axis], *shape, *x.shape[axis + 1 :]),
    [sample(normal(2, 6), 1, [-1, 2])],
    [error(ValueError, "multiply to 6", normal(6), 0, [4, -1])],
)
shape_cases(
    dygrad.squeeze,
    squeeze,
    [sample(normal(1, 3, 1)), sample(normal(1, 3, 1), -1), sample(normal(1, 3, 1), [0, 1])],
    [error(IndexError, "axis", normal(1), 1)],
)
shape_cases(
    dygrad.unsqueeze,
    unsqueeze,
    [sample(normal(2, 3), -1), sample(normal(2, 3), [2, 0]), sample(normal(), 0)],
    [error(IndexError, "axis", normal(2), 2)],
)
shape_cases(
    dygrad.transpose,
    lambda x, *axes: np.swapaxes(x, *axes) if len(axes) == 2 else np.transpose(x, *axes),
    [sample(normal(2, 3, 4), [2, 0, -2]), sample(normal(2, 3, 4), 0, -1)],
    [error(ValueError, "perm", normal(2, 3), [0, 0])],
)
shape_cases(
    dygrad.moveaxis,
    np.moveaxis,
    [sample(normal(2, 3, 4), 0, -1), sample(normal(2, 3, 4, 5), [3, 0], [1, 0])],
    [error(ValueError, "distinct", normal(2, 3), [0, 1], [1, 1])],
)
shape_cases(
    dygrad.t,
    np.transpose,
    [sample(normal(2, 3)), sample(normal(3))],
    [error(ValueError, "two axes", normal(1, 1, 1))],
)

shape_cases(
    dygrad.slice,
    sliced,
    [sample(normal(4, 5), [1, 0], [-3, 1], [10**9, 3]), sample(normal(4), [0], [3], [1])],
    [
        error(ValueError, "twice", normal(4), [0, -1], [0, 0], [1, 1]),
        error(ValueError, "ends", normal(4), [0], [0], [1, 1]),
    ],
)
shape_cases(
    dygrad.strided_slice,
    sliced,
    [sample(normal(4, 5), [0, 1], [0, -1], [4, -6], [2, -2])],
    [error(ValueError, "zero", normal(4), [0], [0], [4], [0])],
)
shape_cases(
    dygrad.narrow,
    lambda x, axis, start, length: np.take(x, range(start, start + length), axis),
    [sample(normal(3, 5), 1, -3, 2)],
    [error(IndexError, "leave", normal(3), 0, 2, 2)],
)
shape_cases(
    dygrad.unfold,
    unfold,
    [sample(normal(6), 0, 3, 1), sample(normal(2, 7, 2), -2, 2, 3), sample(normal(3), 0, 3, 10**18)],
    [error(ValueError, "size", normal(3), 0, 4, 1), error(ValueError, "step", normal(3), 0, 2, 0)],
)
shape_cases(
    dygrad.diagonal,
    np.diagonal,
    [
        sample(normal(3, 4)),
        sample(normal(3, 2, 4), 1, -1, 0),
        sample(normal(3, 4), -1),
        sample(normal(2, 2), 5),
    ],
    [error(ValueError, "differ", normal(2, 2), 0, 1, -1)],
)

shape_cases(
    dygrad.concat,
    np.concatenate,
    [sample([normal(2, 3), normal(1, 3)]), sample((normal(2, 3), normal(2, 0), normal(2, 1)), -1)],
    [error(TypeError, "list of tensors", normal(2, 2)), error(ValueError, "at least one", [])],
)
shape_cases(
    dygrad.stack,
    np.stack,
    [*[sample([normal(2, 3), normal(2, 3)], axis) for axis in (0, 1, -1)], sample([normal(), normal()])],
    [error(ValueError, "one shape", [normal(1, 3), normal(3, 3)])],
)
shape_cases(
    dygrad.hstack, np.hstack, [sample([normal(), normal(2)]), sample([normal(2, 1, 2), normal(2, 3, 2)])]
)
shape_cases(dygrad.vstack, np.vstack, [sample([normal(3), normal(2, 3)])])
shape_cases(
    dygrad.split,
    split,
    [sample(normal(4, 3), 2), sample(normal(2, 6), [1, -1, 2], -1), sample(normal(3), 1)],
    [
        error(ValueError, "divides 3", normal(3), 2),
        error(ValueError, "positive", normal(3), 0),
        error(ValueError, "add up", normal(3), [4, -1]),
        error(TypeError, "axis=", normal(4), 2, dim=0),
    ],
)
shape_cases(dygrad.chunk, np.split, [sample(normal(2, 6), 3, 1)], [error(ValueError, "chunks", normal(5), 2)])
shape_cases(dygrad.unbind, unbind, [sample(normal(2, 3)), sample(normal(2, 3, 2), -2)])
shape_cases(
    dygrad.unstack,
    unbind,
    [sample(normal(3)), sample(normal(2, 3, 2), 1)],
    [error(ValueError, "num", normal(3), 0, 2)],
)

shape_cases(
    dygrad.expand,
    expand,
    [sample(normal(3, 1), [2, -1, 4]), sample(normal(), [2]), sample(normal(1), [0])],
    [
        error(ValueError, "broadcast", normal(3), [2]),
        error(ValueError, "broadcast", normal(3), [-1, 3]),
        error(ValueError, "broadcast", normal(1, 3), [3]),
    ],
)
shape_cases(dygrad.broadcast_to, expand, [sample(normal(1, 3), [2, 3])])
shape_cases(
    dygrad.tile,
    np.tile,
    [
        sample(normal(2, 3), [2]),
        sample(normal(3), [2, 1, 2]),
        sample(normal(2), [0]),
        sample(normal(), []),
        sample(normal(2, 2), [1, 1]),
    ],
    [error(ValueError, "repeat_times", normal(2), [-1])],
)
shape_cases(
    dygrad.repeat_interleave,
    np.repeat,
    [
        sample(normal(2, 3), 2),
        sample(normal(2, 3, 2), 3, -2),
        sample(normal(2, 5), np.array([0, 2, 0, 1, 0], np.int32), 1),
        sample(normal(2), 0),
    ],
    [
        error(ValueError, "negative", normal(2), np.array([1, -1])),
        error(ValueError, "each of 2", normal(2), np.array([1, 1, 1])),
        error(ValueError, "output_size", normal(2), 2, output_size=3),
    ],
)
shape_cases(
    dygrad.flip, np.flip, [sample(normal(2, 3), -1), sample(normal(2, 3, 2), [0, 2]), sample(normal(3), [])]
)
shape_cases(
    dygrad.roll,
    np.roll,
    [
        sample(normal(2, 3), 1),
        sample(normal(3, 4), [-1, 9], [0, -1]),
        sample(normal(3), 3, 0),
        sample(normal(), 1),
    ],
    [error(ValueError, "one entry", normal(2, 2), [1, 1], 0)],
)
