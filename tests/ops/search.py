"""The public gather and scatter functions."""

import numpy as np

import dygrad
from tests.ops.table import cases, error, integers, normal, sample

DTYPES = ["int64", "float16", "float32", "float64"]
ROWS = np.array([2, 0, 2, -1])


def index_cases(function, reference, samples, errors=()):
    cases(function, reference=reference, samples=samples, errors=errors, dtypes=DTYPES)


def along(x, index, axis, broadcast):
    """The key that take_along_axis stands for."""
    key = list(np.indices(x.shape if broadcast else index.shape, sparse=True))
    key[axis] = index
    return tuple(np.broadcast_arrays(*key))


def take_along_axis(x, index, axis, broadcast=True):
    return x[along(x, index, axis, broadcast)]


def gather(x, index, axis=0):
    if isinstance(index, int):
        return take_along_axis(x, axis, index, False)
    return np.take(x, index.ravel() if index.ndim else index, axis)


def put_along_axis(x, index, values, axis, reduce="assign", include_self=True, broadcast=True):
    key, groups, out = along(x, index, axis, broadcast), {}, x.copy()
    if not broadcast and np.ndim(values):
        values = values[tuple(map(slice, index.shape))]
    places = np.arange(x.size).reshape(x.shape)[key]
    for place, value in zip(places.flat, np.broadcast_to(values, places.shape).flat, strict=True):
        groups.setdefault(place, [x.flat[place]] if include_self else []).append(value)
    mean = np.mean if x.dtype.kind == "f" else lambda group: sum(group) // len(group)
    combine = {
        "assign": lambda group: group[-1],
        "add": sum,
        "mul": np.prod,
        "mean": mean,
        "amin": np.min,
        "amax": np.max,
    }
    for place, group in groups.items():
        out.flat[place] = combine[reduce](group)
    return out


def scatter(x, index, updates, overwrite=True):
    if isinstance(index, int):
        return put_along_axis(x, updates, overwrite, index, broadcast=False)
    out, rows = x.copy(), updates[: index.size] if index.ndim else updates[None]
    out[index.ravel()] = 0
    for row, update in zip(index.flat, rows, strict=True):
        out[row] = update if overwrite else out[row] + update
    return out


def added(x, key, values):
    out = x.copy()
    np.add.at(out, key, values)
    return out


def index_put(x, key, value, accumulate=False):
    if accumulate:
        return added(x, key, value)
    out = x.copy()
    out[key] = value
    return out


index_cases(
    dygrad.gather,
    gather,
    [
        sample(normal(3, 2), ROWS),
        sample(normal(2, 3), ROWS[:, None], -1),
        sample(normal(3, 2), np.array(1)),
        sample(normal(3, 3), 1, np.array([[2], [0]])),
    ],
    [
        error(IndexError, "gather: .*out of range", normal(2), ROWS),
        error(ValueError, "vector", normal(3), integers(2, 2, high=3)),
        error(TypeError, "index", normal(3), [0]),
    ],
)
index_cases(
    dygrad.index_select,
    np.take,
    [sample(normal(2, 3), ROWS, 1)],
    [error(IndexError, "index_select", normal(2), ROWS)],
)
index_cases(
    dygrad.gather_nd,
    lambda x, index: (
        x[tuple(np.moveaxis(index, -1, 0))]
        if index.shape[-1]
        else np.broadcast_to(x, index.shape[:-1] + x.shape)
    ),
    [sample(normal(3, 4, 2), integers(2, 3, depth, low=-2, high=2)) for depth in range(4)],
    [
        error(IndexError, "out of range", normal(3, 2), np.array([[0, 2]])),
        error(ValueError, "at most 1", normal(3), np.array([0, 0])),
    ],
)
index_cases(
    dygrad.take_along_axis,
    take_along_axis,
    [
        sample(normal(2, 3, 4), integers(2, 5, 4, low=-3, high=3), 1),
        sample(normal(2, 3), np.array([[2, 0, 2, 1]], np.int32), -1),
        sample(normal(1, 3), np.array([[2], [0]]), 1),
        sample(normal(3, 4), np.array([[2, 0]]), 0, False),
    ],
    [
        error(IndexError, "out of range", normal(2, 3), np.array([[3], [0]]), 1),
        error(ValueError, "broadcast", normal(2, 3), np.array([[1, 1]]), 0),
        error(ValueError, "rank", normal(2, 3), np.array([1]), 0),
    ],
)
index_cases(
    dygrad.index_sample,
    lambda x, index: np.take_along_axis(x, index, 1),
    [sample(normal(3, 4), integers(3, 2, high=4))],
    [error(ValueError, "equally many rows", normal(3, 4), integers(2, 2, high=4))],
)
index_cases(
    dygrad.masked_select,
    lambda x, mask: np.extract(*np.broadcast_arrays(mask, x)),
    [
        sample(normal(3, 4), normal(3, 4) > 0),
        sample(normal(2, 1), np.array([True, False, True])),
        sample(normal(2), np.zeros(2, bool)),
    ],
    [error(TypeError, "bool", normal(2), np.array([0, 1]))],
)
cases(
    dygrad.nonzero,
    reference=lambda x, as_tuple=False: np.nonzero(x) if as_tuple else np.argwhere(x),
    samples=[
        sample(normal(2, 3, 4) * (normal(2, 3, 4) > 0)),
        sample(np.array([[0, np.nan], [-0.0, 2]]), True),
        sample(normal()),
        sample(np.zeros(3)),
    ],
    dtypes=["bool", *DTYPES],
    gradient=False,
    why="its result is an index",
)

REPEATS = np.array([[1, 1, 0, -2, 1, 1], [2, 0, 0, 2, 2, 0]])
index_cases(
    dygrad.put_along_axis,
    put_along_axis,
    [
        *[
            sample(normal(2, 3), REPEATS, normal(2, 6), 1, reduce, include_self)
            for reduce in ("assign", "add", "mul", "mean", "amin", "amax")
            for include_self in (True, False)
        ],
        sample(normal(2, 3), np.array([[1]]), 9, 0),
        sample(normal(3, 3), np.array([[1, 2]]), normal(2, 3), 0, "add", True, False),
    ],
    [
        error(ValueError, "reduce", normal(2), np.array([0]), 1, 0, "sum"),
        error(ValueError, "put_along_axis: value", normal(2), np.array([0]), normal(3), 0),
        error(IndexError, "out of range", normal(2), np.array([0, 2]), 1, 0),
    ],
)
index_cases(
    dygrad.scatter,
    scatter,
    [
        sample(normal(4, 2), ROWS, normal(4, 2)),
        sample(normal(4, 2), ROWS, normal(5, 2), False),
        sample(normal(4, 2), np.array(1), normal(2)),
        sample(normal(2, 3), 1, REPEATS, normal(2, 6)),
    ],
    [
        error(ValueError, "updates must have shape", normal(4, 2), ROWS, normal(3, 2)),
        error(IndexError, "scatter", normal(2, 2), ROWS, normal(4, 2)),
    ],
)
index_cases(
    dygrad.scatter_add,
    lambda x, axis, index, values: put_along_axis(x, index, values, axis, "add", broadcast=False),
    [sample(normal(3, 3), 1, REPEATS, normal(2, 6))],
)
index_cases(
    dygrad.scatter_nd_add,
    lambda x, index, updates: added(x, tuple(np.moveaxis(index, -1, 0)), updates),
    [sample(normal(2, 3, 2), integers(7, 2, low=-2, high=2), normal(7, 2))],
    [error(ValueError, "updates", normal(2, 3), np.array([[0]]), normal(1))],
)
index_cases(
    dygrad.scatter_nd,
    lambda index, updates, shape: added(np.zeros(shape, updates.dtype), tuple(index.T), updates),
    [sample(integers(5, 2, high=2), normal(5), [2, 3])],
)
index_cases(
    dygrad.index_add,
    lambda x, index, axis, value, alpha=1: added(
        x, (slice(None),) * (axis % x.ndim) + (index,), alpha * value
    ),
    [sample(normal(3, 2), ROWS, 0, normal(4, 2)), sample(normal(2, 3), ROWS, -1, normal(2, 4), 2)],
    [error(ValueError, "value must have shape", normal(3, 2), ROWS, 0, normal(4))],
)
index_cases(
    dygrad.index_put,
    index_put,
    [sample(normal(3, 3, 2), (ROWS, ROWS), normal(4, 2), accumulate) for accumulate in (False, True)]
    + [sample(normal(2, 3), (normal(2, 3) > 0,), normal())],
)
