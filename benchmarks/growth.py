"""Makes a large call from a test's small one. Axes of equal length are taken to belong together."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

import dygrad
from benchmarks.calls import Entry, Input, arrays_in, forward, found_in, map_nest, steps

ELEMENTS = 2**17  # of the largest input or output
LONGEST = 1024  # axis, unless all inputs are vectors: some work grows with its square


class Growth(NamedTuple):
    lengths: tuple[int, ...]  # of the axes that grow
    indices: bool  # integer tensors hold positions, so their values grow
    numbers: bool  # integer arguments are lengths
    factor: int = 2


def _grown_array(array: np.ndarray, growth: Growth) -> np.ndarray:
    factor, rng = growth.factor, np.random.default_rng([*array.shape, *array.tobytes()[:16]])
    axes = [axis for axis, length in enumerate(array.shape) if length in growth.lengths]
    if array.dtype.kind in "iu":  # Sorted positions stay sorted, and distinct ones distinct.
        for axis in axes:
            array = array.repeat(factor, axis)
        if not (growth.indices and axes) or (array < 0).any():
            return array
        return (array * np.int64(factor) + sum(np.indices(array.shape, sparse=True)) % factor).astype(
            array.dtype
        )
    is_whole = array.dtype.kind == "b" or np.array_equal(array, array.round())
    if not is_whole and axes[-2:] == [array.ndim - 2, array.ndim - 1] and len({*array.shape[-2:]}) == 1:
        # A product with this matrix is as regular, symmetric and definite as the sample.
        noise = rng.random((factor, factor)) / factor / 8
        array, axes = np.kron(np.diag(np.linspace(0.4, 0.8, factor)) + noise + noise.T, array), axes[:-2]
        is_whole = True
    for axis in axes:
        length = array.shape[axis]
        array = array.take(np.random.default_rng(length).permutation(length * factor) % length, axis)
    if is_whole or not axes or not np.isfinite(array).any():
        return array
    # Values move towards their mean, so they stay in the function's domain. Zeros stay, for sparse tensors.
    middle = array[np.isfinite(array)].mean()
    shares = rng.random([length if axis in axes else 1 for axis, length in enumerate(array.shape)]) / 2
    return np.where(array == 0, 0, array + (middle - array) * shares)


def grown(inputs: Any, growth: Growth) -> Any:
    def grow(value: Any) -> Any:
        if isinstance(value, Input):
            with np.errstate(invalid="ignore"):
                return value._replace(array=_grown_array(value.array, growth))
        is_length = growth.numbers and type(value) is int and value in growth.lengths
        return value * growth.factor if is_length else value

    return map_nest(grow, inputs)


def lengths_in(arguments: Any) -> set[int]:
    """The numbers that may be lengths. Larger ones are seeds and limits."""
    return {number for number in found_in(arguments, int) if 1 < number < 2 * LONGEST}


def _candidates(inputs: Any) -> Iterator[Growth]:
    """Those that grow the most axes come first."""
    arrays = [item.array for item in found_in(inputs, Input)]
    lengths = {length for array in arrays for length in array.shape} - {0, 1}
    lengths = lengths or lengths_in(inputs)
    indices = (True, False) if any(array.dtype.kind in "iu" for array in arrays) else (False,)
    for count in range(min(len(lengths), 6), 0, -1):
        for choice in product(combinations(sorted(lengths)[-6:], count), indices, (False, True)):
            yield Growth(*choice)


def _is_finite(arrays: list[np.ndarray]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def _largest(entry: Entry, inputs: Any) -> tuple[int, bool]:
    """The elements of the largest input or output, and whether the outputs are finite."""
    outputs = arrays_in(dygrad, forward(dygrad, entry, inputs))
    sizes = [array.size for array in outputs + [item.array for item in found_in(inputs, Input)]]
    return max(sizes, default=0), _is_finite(outputs)


def find_growth(entry: Entry) -> Growth | None:
    """The first growth that dygrad accepts. A trial at twice the size shows which factor it needs."""
    inputs = entry.inputs()
    measure = partial(_largest, entry)
    small, was_finite = measure(inputs)
    for growth in _candidates(inputs):
        try:
            doubled, _ = measure(grown(inputs, growth))
            if not 1.9 * small < doubled < 40 * small:
                continue
            factor = round((ELEMENTS / small) ** (1 / max(1, round(math.log2(doubled / small)))))
            # Where a smaller tensor grows on more axes, it overtakes the largest.
            for item in found_in(inputs, Input):
                if axes := sum(length in growth.lengths for length in item.array.shape):
                    factor = min(factor, round((ELEMENTS / max(item.array.size, 1)) ** (1 / axes)))
                if axes and item.array.ndim > 1:
                    factor = min(factor, LONGEST // max(growth.lengths))
            growth = growth._replace(factor=max(factor, 2))
            results = [arrays_in(dygrad, step()) for _, step in steps(dygrad, entry, grown(inputs, growth))]
            if _is_finite(results[0]) or not was_finite:
                return growth
        except Exception:  # These sizes do not fit together, or the gradient does not exist there.
            continue
    return None
