"""Compares vmap with a loop over the examples, for any function from tensors to a list of tensors."""

import itertools

import numpy as np

import dygrad
from dygrad.kernels.core.dtype import complex128, float64, int64
from dygrad.kernels.core.errors import DygradError
from tests.ops.harness import calls, map_nest, tensors_in


def subsets(count):
    """Which inputs to batch: every choice among three, and among more, each alone and all together."""
    sizes = range(1, count + 1) if count <= 3 else (1, count)
    return [chosen for size in sizes for chosen in itertools.combinations(range(count), size)]


def as_function_of_tensors(function, arguments):
    """`function(arguments)` as a function of the tensors nested in those, and the tensors."""
    tensors = tensors_in(arguments)

    def flat(*given):
        replacements = dict(zip(map(id, tensors), given))
        return tensors_in(function(map_nest(lambda x: replacements.get(id(x), x), arguments)))

    return flat, tensors


def small_calls(case, device):
    """In the most exact dtype. Large samples are there for the kernels, which a rule only calls."""
    dtype = next((each for each in (float64, complex128, int64) if each in case.dtypes), case.dtypes[0])
    found = [
        (sum(x.size for x in call._values if isinstance(x, np.ndarray)), call)
        for call in calls(case, device, dtypes=[dtype, float64])
    ]
    limit = max(3000, min([size for size, _ in found], default=0))
    return [call for size, call in found if size <= limit]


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
    return dygrad.func.vmap(function, in_dims, randomness="same")(*batches)


def assert_same(found, expected, what):
    for i, (x, y) in enumerate(zip(found, expected, strict=True)):
        assert (x.shape, x.dtype) == (y.shape, y.dtype), f"{what} {i} is {x}, not {y}"
        x, y = (each.astype("float32") if each.dtype.name == "bfloat16" else each for each in (x, y))
        x, y = x.numpy(), y.numpy()
        if not np.array_equal(x, y):
            precision = np.finfo(y.dtype).eps ** 0.6 if y.dtype.kind in "fc" else 0
            scale = float(np.abs(y[np.isfinite(y)]).max(initial=1))
            np.testing.assert_allclose(x, y, precision, precision * scale, err_msg=f"{what} {i}")


def _gradients(function, tensors, places):
    """Of a weighted sum of the results, for the inputs at `places`."""

    def loss(*variables):
        given = dict(zip(places, variables))
        results = [y for y in function(*[given.get(i, x) for i, x in enumerate(tensors)]) if is_inexact(y)]
        terms = [
            y * dygrad.to_tensor(np.cos(np.arange(y._numel)).reshape(y.shape), y.dtype, y.place)
            for y in results
        ]
        return sum((y.real() + y.imag() if y.dtype.is_complex else y).sum() for y in terms)

    return dygrad.func.grad(loss, tuple(range(len(places))))(*[tensors[i] for i in places])


def _compare(function, tensors, chosen, size, what):
    batches, expected = _batches(function, tensors, chosen, size)
    batches = [x[:size] if i in chosen else x for i, x in enumerate(batches)]
    assert_same(_mapped(function, batches, chosen), [y[:size] for y in expected], what)
    return batches, expected


def check_batching(function, tensors, chosen, size, variables=()):
    """Also the gradients for the inputs at `variables`: inside vmap, and outside it."""
    what = f"with {size} examples of the inputs {chosen},"
    results = _compare(function, tensors, chosen, size, f"{what} result")[1]
    places = [i for i in variables if is_inexact(tensors[i])]
    if not (places and any(map(is_inexact, results))):
        return
    inside = lambda *example: _gradients(function, example, places)  # noqa: E731
    batches = _compare(inside, tensors, chosen, size, f"{what} inner gradient")[0]
    found = _gradients(lambda *xs: _mapped(function, xs, chosen), batches, places)
    if size:
        expected = _gradients(lambda *xs: _looped(function, xs, chosen), batches, places)
    else:
        expected = [dygrad.zeros_like(batches[i]) for i in places]
    assert_same(found, expected, f"{what} outer gradient")
