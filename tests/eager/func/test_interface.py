"""What torch.func documents of each transform."""

import gc
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Barrier

import numpy as np
import pytest

import dygrad
from dygrad.func import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap
from dygrad.kernels.core.nesting import map_leaves
from tests.support import allocated_by, assert_values, const, leaf

Pair = namedtuple("Pair", "first second")
MATRIX = np.arange(1.0, 7.0).reshape(2, 3)


@dataclass
class Weights:
    scale: dygrad.Tensor
    shift: dygrad.Tensor


def plain(value):
    return map_leaves(lambda x: x.tolist() if dygrad.is_tensor(x) else x, value)


def test_grad_takes_argnums_keywords_and_aux():
    def f(x, n, y, *, scale=1):
        return x**n * y * scale, {"x": x, "note": "kept"}

    x, y = const(2.0), const(5.0)
    assert plain(grad(f, has_aux=True)(x, 3, y, scale=2)) == (120, {"x": 2, "note": "kept"})
    assert plain(grad(f, (-1, 0), True)(x, 3, y)[0]) == (8, 60)
    assert plain(grad_and_value(f, (2,), True)(x, 3, y)) == ((8,), (40, {"x": 2, "note": "kept"}))
    assert plain(grad_and_value(dygrad.multiply, 1)(x, y)) == (2, 10)
    assert grad(f).__name__ == "f"


def test_containers_keep_their_types():
    def f(pair):
        return pair.first.scale * pair.second["x"][0] + pair.first.shift

    given = Pair(Weights(const(2.0), const(3.0)), {"x": [const(5.0), const(7.0)]})
    assert plain(grad(f)(given)) == Pair(Weights(5, 1), {"x": [2, 0]})
    assert plain(jacfwd(f)(given)) == plain(jacrev(f)(given)) == plain(grad(f)(given))
    assert jvp(f, (given,), (given,))[1].item() == 23
    assert plain(vmap(grad(f))(map_leaves(lambda x: x[None], given))) == Pair(
        Weights([5], [1]), {"x": [[2], [0]]}
    )


def test_the_same_tensor_may_be_two_arguments_and_a_constant():
    x = leaf(3.0)
    assert plain(grad(lambda a, b: a * b * b * x, (0, 1))(x, x)) == (27, 54)
    assert jvp(lambda a, b: a * b * x, (x, x), (const(1.0), const(0.0)))[1].item() == 9
    assert x.grad is None


def forward(f):
    return lambda x: jvp(f, (x,), (dygrad.ones_like(x),))[1]


@pytest.mark.parametrize("outer", [grad, forward, jacrev, jacfwd])
@pytest.mark.parametrize("inner", [grad, forward, jacrev, jacfwd])
def test_perturbations_are_not_confused(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(x))(const(5.0)).item() == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(const(2.0)))(const(5.0)).item() == 10


@pytest.mark.parametrize("transform", [grad, forward, jacrev, jacfwd, hessian])
def test_a_result_has_a_history_only_if_something_outside_needs_it(transform):
    def f(x):
        return x * x * x

    assert transform(f)(const(2.0)).stop_gradient
    assert not transform(f)(leaf(2.0)).stop_gradient
    with dygrad.no_grad():
        found = transform(f)(leaf(2.0))
        assert not dygrad.is_grad_enabled()
    assert (found.item(), found.stop_gradient) == (12, True)


def test_no_grad_inside_stops_gradients_but_not_tangents():
    def f(x):
        with dygrad.no_grad():
            square = x * x
        return x - square

    assert (grad(f)(const(2.0)).item(), forward(f)(const(2.0)).item()) == (1, -3)


def test_vjp_can_be_called_again_and_mapped():
    output, pull, aux = vjp(lambda x, y: ({"p": x * y}, x), const([1.0, 2.0]), const(3.0), has_aux=True)
    assert plain((output, aux)) == ({"p": [3, 6]}, [1, 2])
    assert plain(vmap(pull)({"p": dygrad.eye(2)})) == ([[3, 0], [0, 3]], [1, 2])
    assert plain(pull({"p": const([1.0, 1.0])}, retain_graph=False)) == ([3, 3], 3)
    with pytest.raises(RuntimeError, match="retain_graph"):
        pull({"p": const([1.0, 1.0])})


def test_jvp_gives_zeros_for_a_constant_unless_strict():
    x = const([1.0, 2.0])
    assert plain(jvp(lambda y: ((y * y, x), y), (x,), (x,), has_aux=True)[1:]) == (([2, 8], [0, 0]), [1, 2])
    with pytest.raises(ValueError, match="strict"):
        jvp(lambda y: x, (x,), (x,), strict=True)


@pytest.mark.parametrize("jacobian", [jacrev, jacfwd, lambda *a, **k: jacrev(*a, **k, chunk_size=4)])
def test_a_jacobian_is_nested_by_outputs_and_then_by_arguments(jacobian):
    def f(a, x):
        return {"product": a @ x, "twice": 2 * a}, x

    found, aux = jacobian(f, (0, 1), has_aux=True)(const(MATRIX), const([1.0, 2.0, 3.0]))
    assert_values(found["product"][0], np.eye(2)[:, :, None] * [1, 2, 3])
    assert_values(found["product"][1], MATRIX)
    assert_values(found["twice"][0], 2 * np.eye(6).reshape(2, 3, 2, 3))
    assert_values(found["twice"][1], np.zeros((2, 3, 3)))
    assert_values(aux, [1, 2, 3])
    assert jacobian(lambda x: x * 2)(dygrad.zeros([0, 2])).shape == [0, 2, 0, 2]


def test_a_hessian_has_a_block_for_each_pair_of_arguments():
    assert plain(hessian(lambda x, y: x * x * y, (0, 1))(const(2.0), const(3.0))) == ((6, 4), (4, 0))


@pytest.mark.parametrize("chunk_size", [None, 1, 2])
def test_vmap_takes_nested_axes(chunk_size):
    def f(parts, label, *, shift):
        assert (parts["x"].shape, label) == ([2], "text")
        return parts["x"] * parts["y"] + shift, {"shared": parts["y"], "spread": shift}

    mapped = vmap(f, ({"y": None, "x": -1}, None), (1, {"shared": None, "spread": 0}), chunk_size=chunk_size)
    found = mapped({"x": const(MATRIX), "y": const(2.0)}, "text", shift=const(1.0))
    assert plain(found) == ((2 * MATRIX + 1).tolist(), {"shared": 2, "spread": [1, 1, 1]})
    assert mapped({"x": dygrad.zeros([2, 0]), "y": const(2.0)}, "text", shift=const(1.0))[0].shape == [2, 0]


@pytest.mark.parametrize("chunk_size", [None, 2])
@pytest.mark.parametrize(
    ("outer", "inner"), [(a, b) for a in ("same", "different") for b in ("same", "different")]
)
def test_each_vmap_has_its_own_randomness(outer, inner, chunk_size):
    draw = vmap(lambda x: x + dygrad.rand([], "float64"), randomness=inner, chunk_size=chunk_size)
    found = vmap(draw, randomness=outer, chunk_size=chunk_size)(dygrad.zeros([3, 5], "float64")).numpy()
    assert len(np.unique(found)) == (3 if outer == "different" else 1) * (5 if inner == "different" else 1)


def test_a_write_to_an_argument_reaches_the_caller():
    x, tangent = const(MATRIX), dygrad.ones([2, 3])
    vmap(lambda column: column[:1].scale_(2.0), 1)(x)
    assert_values(jvp(lambda x: x.scale_(3.0), (x,), (tangent,))[1], np.full((2, 3), 3))
    assert_values(x, MATRIX * [[6], [3]])
    assert_values(tangent, np.ones((2, 3)))


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("place", [None, slice(1, None)])
def test_earlier_views_of_a_buffer_get_the_tangent_that_is_written_to_it(count, place):
    def f(x):
        buffer = dygrad.zeros([3], x.dtype)
        views = [buffer[1:] for _ in range(count)]
        (buffer if place is None else buffer[place]).add_(x)
        return sum(views)

    assert plain(jvp(f, (const(2.0),), (const(3.0),))) == ([2 * count] * 2, [3 * count] * 2)


def test_a_tensor_can_be_printed_inside():
    texts = []
    vmap(forward(lambda x: texts.append(f"{x!r} {x}") or x))(const(MATRIX))
    assert "shape=[3]" in texts[0]


def test_threads_have_their_own_transforms():
    barrier = Barrier(3, timeout=60)

    def square(x):
        barrier.wait()
        y = x * x
        barrier.wait()
        return y

    def draw(x):
        barrier.wait()
        y = x + dygrad.rand([]) * 0
        barrier.wait()
        return y

    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(f, const([1.0, 2.0])) for f in (vmap(grad(square)), jacfwd(square), draw)]
        assert [job.result().tolist() for job in jobs] == [[2, 4], [[2, 0], [0, 4]], [1, 2]]


@pytest.mark.parametrize("transform", [vmap, grad, forward, jacrev, jacfwd, hessian])
def test_an_error_closes_the_transform_and_frees_its_tensors(transform):
    def fail(x):
        raise KeyError((x * x).shape)

    def attempt():
        with dygrad.no_grad():
            try:
                vmap(transform(fail))(const(MATRIX))
            except KeyError:
                assert not dygrad.is_grad_enabled()

    gc.disable()
    try:
        assert allocated_by(attempt) <= 0
    finally:
        gc.enable()
    assert dygrad.rand([2]).numpy().shape == (2,)
    assert_values(vmap(forward(dygrad.square))(const(MATRIX)), 2 * MATRIX)


@pytest.mark.parametrize("make", [lambda x: x[:], lambda x: vjp(dygrad.clone, x)[0]])
@pytest.mark.parametrize("use", [dygrad.multiply, lambda c, x: grad(lambda c: (c * c * x / 2).sum())(c)])
def test_what_no_grad_makes_is_constant_for_every_backward_outside(make, use):
    def f(x):
        with dygrad.no_grad():
            constant = make(x)
        return use(constant, x)

    assert_values(grad(lambda x: vmap(f)(x).sum())(const(MATRIX)), MATRIX)
    assert_values(grad(lambda x: vmap(grad(lambda x: f(x).sum()))(x).sum())(const(MATRIX)), 0 * MATRIX)
    assert_values(vmap(forward(f))(const(MATRIX)), 2 * MATRIX)
