"""Compares vmap with a loop over the examples, for any function from tensors to a list of tensors."""

import itertools

import numpy as np

import dygrad
from dygrad.kernels.core.errors import DygradError


def subsets(count):
    """Which inputs to batch: every choice among three, and among more, each alone and all together."""
    sizes = range(1, count + 1) if count <= 3 else (1, count)
    return [chosen for size in sizes for chosen in itertools.combinations(range(count), size)]


def is_inexact(x):
    return x.dtype.is_floating_point or x.dtype.is_complex


def _shuffled(array, k):
    return _scaled(np.roll(array, k), k)


def _scaled(array, k):
    return np.asarray(array * (1 - k / 16), array.dtype) if array.dtype.kind in "fc" else array


def _batches(function, tensors, chosen, size):
    """The chosen inputs as batches, whose examples differ as much as the function allows, and its results."""
    for vary in (_shuffled, _scaled, lambda array, k: array):
        batches = list(tensors)
        for i in chosen:
            with np.errstate(all="ignore"):
                examples = np.stack([vary(tensors[i].numpy(), k) for k in range(max(size, 1))])
            batches[i] = dygrad.to_tensor(examples, place=tensors[i].place)
        try:
            return batches, _looped(function, batches, chosen)
        except DygradError as error:
            refusal = error
    raise refusal


def _looped(function, batches, chosen):
    rows = [
        function(*[x[k] if i in chosen else x for i, x in enumerate(batches)])
        for k in range(batches[chosen[0]].shape[0])
    ]
    return [dygrad.stack(column) for column in zip(*rows, strict=True)]


def _mapped(function, batches, chosen):
    in_dims = tuple(0 if i in chosen else None for i in range(len(batches)))
    return dygrad.func.vmap(function, in_dims)(*batches)


def assert_same(found, expected, what):
    for i, (x, y) in enumerate(zip(found, expected, strict=True)):
        assert (x.shape, x.dtype) == (y.shape, y.dtype), f"{what} {i} is {x}, not {y}"
        x, y = (each.astype("float32") if each.dtype.name == "bfloat16" else each for each in (x, y))
        x, y = x.numpy(), y.numpy()
        if not np.array_equal(x, y):
            precision = np.finfo(y.dtype).eps ** 0.6 if y.dtype.kind in "fc" else 0
            scale = float(np.abs(y[np.isfinite(y)]).max(initial=1))
            np.testing.assert_allclose(x, y, precision, precision * scale, err_msg=f"{what} {i}")


def _gradients(function, tensors):
    """Of a weighted sum of the results, for each input that can have one."""
    places = [i for i, x in enumerate(tensors) if is_inexact(x)]

    def loss(*variables):
        given = dict(zip(places, variables))
        results = [y for y in function(*[given.get(i, x) for i, x in enumerate(tensors)]) if is_inexact(y)]
        terms = [
            y * dygrad.to_tensor(np.cos(np.arange(y._numel)).reshape(y.shape), y.dtype, y.place)
            for y in results
        ]
        return sum((y.real() + y.imag() if y.dtype.is_complex else y).sum() for y in terms)

    return dygrad.func.grad(loss, tuple(range(len(places))))(*[tensors[i] for i in places])


def check_batching(function, tensors, chosen, size, gradients):
    """With `gradients`, also those of each example inside vmap, and those of the whole batch outside it."""
    what = f"with {size} examples of the inputs {chosen},"
    batches, expected = _batches(function, tensors, chosen, size)
    if size == 0:
        batches, expected = (
            [x[:0] if i in chosen else x for i, x in enumerate(batches)],
            [y[:0] for y in expected],
        )
    assert_same(_mapped(function, batches, chosen), expected, f"{what} result")
    if gradients and any(map(is_inexact, tensors)) and any(map(is_inexact, expected)):

        def inside(*example):
            return _gradients(function, example)

        batches, expected = _batches(inside, tensors, chosen, size)
        assert_same(_mapped(inside, batches, chosen), expected, f"{what} inner gradient")
        found, expected = (
            _gradients(lambda *xs, way=way: way(function, xs, chosen), batches) for way in (_mapped, _looped)
        )
        assert_same(found, expected, f"{what} outer gradient")
