"""Arguments as recipes, which are built anew for each trial, and the ways in which they are spoiled."""

import math
from dataclasses import dataclass, replace

import numpy as np

import dygrad
from dygrad._variant import INFERENCE_ONLY
from dygrad.kernels.core.dtype import ALL, DType
from dygrad.kernels.core.layout import MAX_RANK
from dygrad.kernels.ops import view

SMALL = (-7, -3, -2, -1, 0, 0, 1, 1, 2, 3, 4, 5, 13, 17)
HUGE = (2**31 - 1, 2**31, 2**32, 2**32 + 1, 2**40, 2**62, 2**63 - 1, -(2**31) - 1, -(2**62), -(2**63))
BEYOND_64_BITS = (2**63, 2**64, 2**64 + 1, -(2**63) - 1, 10**400)
REALS = (0.0, -0.0, 0.5, 1.0, -1.0, 2.0, 2.5, 1e-320, 1e30, -1e30, 1e308, math.inf, -math.inf, math.nan)
WORDS = (
    "",
    "junk",
    "mean",
    "none",
    "same",
    "NHWC",
    "NCL",
    "float64",
    "int32",
    "cpu",
    "reflect",
    "\0",
    "\udc80",
)
LAYOUTS = ("contiguous", "reversed", "transposed", "stepped", "broadcast")


class Recipe:
    def build(self):
        raise NotImplementedError


@dataclass(repr=False)
class Made(Recipe):
    label: str
    make: object

    def build(self):
        return self.make()

    def __repr__(self):
        return self.label


@dataclass(repr=False)
class Array(Recipe):
    """A tensor, whose elements repeat `values` as often as its shape needs."""

    values: np.ndarray
    shape: tuple
    dtype: DType
    trains: bool = False
    layout: str = "contiguous"

    @staticmethod
    def of(tensor):
        values = tensor.astype("float32") if tensor.dtype is dygrad.bfloat16 else tensor
        return Array(values.numpy().ravel(), tuple(tensor.shape), tensor.dtype, not tensor.stop_gradient)

    def build(self):
        count = math.prod(self.shape)
        values = self.values if self.values.size == count else np.resize(self.values, count)
        tensor = view.reshape(dygrad.to_tensor(values, self.dtype), self.shape)
        tensor = (laid_out(tensor, self.layout) if count and self.shape else tensor).detach()
        tensor.stop_gradient = INFERENCE_ONLY or not self.trains
        return tensor

    def __repr__(self):
        notes = " trains" * self.trains + f" {self.layout}" * (self.layout != "contiguous")
        return f"<{self.dtype.name}{list(self.shape)}{notes} {self.values[:3]}>"


@dataclass
class Sparse(Recipe):
    dense: Array
    depth: int
    is_csr: bool

    def build(self):
        x = self.dense.build()
        x = x if x.ndim else x[None]
        return (
            x.to_sparse_csr()
            if self.is_csr and x.ndim in (2, 3)
            else x.to_sparse_coo(min(self.depth, x.ndim))
        )

    def spoiled(self, rng):
        return Sparse(_spoiled_array(self.dense, rng), rng.randint(1, 3), rng.random() < 0.5)


def laid_out(x, layout):
    if layout == "reversed":
        return x[::-1].clone()[::-1]
    if layout == "transposed":
        order = list(reversed(range(x.ndim)))
        return view.transpose(view.transpose(x, order).clone(), order)
    if layout == "stepped":
        return dygrad.concat([x, x], -1)[..., ::2]
    return view.broadcast(x[:1].clone(), x.shape) if layout == "broadcast" else x


def build(value):
    if isinstance(value, Recipe):
        return value.build()
    if type(value) in (list, tuple):
        return type(value)(map(build, value))
    return {key: build(item) for key, item in value.items()} if type(value) is dict else value


def nested(depth):
    value = [1.0]
    for _ in range(depth):
        value = [value]
    return value


def containing_itself(times):
    value = []
    value += [value] * times
    return value


# What no saved program can hold.
OBJECTS = (
    Made("object()", object),
    Made("{}", dict),
    Made("{'a': 1}", lambda: {"a": 1}),
    Made("{1}", lambda: {1}),
    Made("b'ab'", lambda: b"ab"),
    Made("1j", lambda: 1j),
    Made("np", lambda: np),
    Made("range(3)", lambda: range(3)),
    Made("range(2**62)", lambda: range(2**62)),
    Made("iter([1])", lambda: iter([1])),
    Made("[[1], [1, 2]]", lambda: [[1], [1, 2]]),
    Made("nested(20)", lambda: nested(20)),
    Made("nested(3000)", lambda: nested(3000)),
    Made("containing_itself(1)", lambda: containing_itself(1)),
    Made("containing_itself(2)", lambda: containing_itself(2)),
    Made("np.int64(2)", lambda: np.int64(2)),
    Made("np.uint8(200)", lambda: np.uint8(200)),
    Made("np.float32(0.5)", lambda: np.float32(0.5)),
    Made("np.ones((2, 3))", lambda: np.ones((2, 3))),
    Made("np.arange(2)", lambda: np.arange(2)),
    Made("np.array(['a'])", lambda: np.array(["a"])),
    Made("np.array([None])", lambda: np.array([None])),
)


def any_integer(rng):
    return rng.choice(rng.choices((SMALL, HUGE, BEYOND_64_BITS), (5, 4, 1))[0])


def any_shape(rng):
    rank = rng.choice((0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, MAX_RANK - 1, MAX_RANK))
    return tuple(rng.choice((1, 2, 3, 4, 0, 2, 3) if rank < 7 else (1, 1, 1, 2)) for _ in range(rank))


def any_array(rng):
    return Array(np.array([1.0, 0, 2, 1, 0]), any_shape(rng), rng.choice(ALL), rng.random() < 0.3)


def any_plain(rng):
    """What a saved program can hold as an attribute."""
    kind = rng.randrange(12)
    if kind < 3:
        return any_integer(rng)
    if kind < 5:
        return rng.choice((list, tuple))(any_integer(rng) for _ in range(rng.choice((0, 1, 2, 2, 3, 4, 13))))
    if kind == 5:
        return slice(*(rng.choice((None, any_integer(rng), any_plain(rng))) for _ in range(3)))
    if kind == 6:
        return tuple(any_plain(rng) for _ in range(rng.randrange(3)))
    return rng.choice((REALS, WORDS, ALL, (None, ...), (None, True, False))[kind - 7])


def any_value(rng):
    kind = rng.random()
    if kind < 0.25:
        return any_array(rng) if kind < 0.2 else [any_array(rng) for _ in range(rng.randrange(1, 4))]
    return rng.choice(OBJECTS) if kind < 0.5 else any_plain(rng)


def _spoiled_shape(shape, rng):
    shape, kind = list(shape), rng.randrange(7)
    if not shape or kind == 0:
        return any_shape(rng)
    axis = rng.randrange(len(shape))
    if kind == 1:
        del shape[axis]
    elif kind == 2 and len(shape) < MAX_RANK:
        shape.insert(axis, rng.choice((0, 1, 2)))
    elif kind == 3 and len(shape) > 1 and max(shape) < 2**10:  # no elements, but a long axis to loop over
        shape[axis], shape[rng.choice([a for a in range(len(shape)) if a != axis])] = 2**36, 0
    else:
        shape[axis] = rng.choice((0, 1, shape[axis] + 1, max(shape[axis] - 1, 0), 2 * shape[axis]))
    return tuple(shape) if math.prod(shape) < 2**16 and math.prod(filter(None, shape)) < 2**56 else ()


def _spoiled_array(array, rng):
    kind = rng.randrange(8)
    if kind < 4:
        return replace(array, shape=_spoiled_shape(array.shape, rng))
    if kind == 4:
        return replace(array, dtype=rng.choice(ALL))
    if kind == 5:
        return replace(array, layout=rng.choice(LAYOUTS), trains=rng.random() < 0.5)
    is_exact = array.values.dtype.kind in "biu"
    values = np.resize(array.values, max(array.values.size, 1)).astype("int64" if is_exact else "complex128")
    values[rng.choice((slice(None), rng.randrange(values.size)))] = rng.choice(
        SMALL + HUGE if is_exact else REALS
    )
    return replace(array, values=values if array.dtype.is_complex else values.real)


def spoiled(value, rng, other=any_value):
    """Mostly a near miss, which gets past the first checks; or else `other(rng)`."""
    if rng.random() < 0.3:
        return other(rng)
    if isinstance(value, Array):
        return _spoiled_array(value, rng)
    if isinstance(value, Recipe) and hasattr(value, "spoiled"):
        return value.spoiled(rng)
    if type(value) is bool:
        return not value
    if type(value) is int:
        return rng.choice((value + 1, value - 1, -value, 2.0 if value else 0.0, *[any_integer(rng)] * 6))
    if type(value) is float:
        return rng.choice((*REALS, any_integer(rng), any_integer(rng)))
    if type(value) is slice:
        bounds = [value.start, value.stop, value.step]
        bounds[rng.randrange(3)] = any_integer(rng)
        return slice(*bounds)
    if type(value) in (list, tuple) and value:
        items, at, kind = list(value), rng.randrange(len(value)), rng.randrange(6)
        if kind == 0:
            del items[at]
        elif kind == 1:
            items.insert(at, items[at])
        elif kind == 2:
            items = [spoiled(items[at], rng, other)] * len(items)
        else:
            items[at] = spoiled(items[at], rng, other)
        return type(value)(items)
    if type(value) is dict and value:
        key = rng.choice(list(value))
        return {**value, key: spoiled(value[key], rng, other)}
    if type(value) in (str, DType):
        return rng.choice(WORDS if type(value) is str else ALL)
    return other(rng)


def resized_together(values, rng):
    """One size changed in all the tensors that have it, so that their shapes still agree."""
    sizes = sorted({size for value in values if isinstance(value, Array) for size in value.shape})
    if not sizes:
        return list(values)
    changes = {rng.choice(sizes): rng.choice((0, 0, 1, 7))}
    if 0 in changes.values() and rng.random() < 0.5:
        changes.setdefault(rng.choice(sizes), 2**36)

    def resized(value):
        if not isinstance(value, Array):
            return value
        shape = tuple(changes.get(size, size) for size in value.shape)
        fits = math.prod(shape) < 2**16 and math.prod(filter(None, shape)) < 2**56
        return replace(value, shape=shape) if fits else value

    return [resized(value) for value in values]


def tensors_in(value, depth=3):
    if isinstance(value, dygrad.Tensor):
        return [value]
    if depth and isinstance(value, list | tuple):
        return [tensor for item in value[:20] for tensor in tensors_in(item, depth - 1)]
    return []
