import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.modes import add_observer, remove_observer


def product_shapes(compute):
    shapes = []

    def watch(op, args, proceed):
        result = proceed(op, args)
        shapes.extend([sorted(result.shape)] if op.name == "matmul" else [])
        return result

    add_observer(watch)
    try:
        compute()
    finally:
        remove_observer(watch)
    return shapes


def test_chains_avoid_large_intermediates():
    a, v = dygrad.ones([50, 50]), dygrad.ones([50, 1])
    assert product_shapes(lambda: dygrad.einsum("ij,jk,kl,lm->im", a, a, a, v)) == [[1, 50]] * 3
    assert product_shapes(lambda: dygrad.linalg.multi_dot([a, a, a, v])) == [[1, 50]] * 3


def test_random_equations_match_numpy():
    rng = np.random.default_rng(0)
    for _ in range(150):
        sizes = dict(zip("abcde", rng.integers(1, 4, 5), strict=True))
        terms = ["".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 5))]
        result = "".join(
            label for label in rng.permutation(list(sizes)) if label in "".join(terms) and rng.random() < 0.5
        )
        arrays = [rng.integers(-3, 4, [sizes[label] for label in term]) for term in terms]
        equation = f"{','.join(terms)}->{result}"
        found = dygrad.einsum(equation, *map(dygrad.to_tensor, arrays))
        np.testing.assert_array_equal(found.numpy(), np.einsum(equation, *arrays), equation, strict=True)


def test_forms_that_numpy_lacks():
    x = dygrad.to_tensor([[1.0, 2.0], [3.0, 4.0]])
    assert dygrad.einsum("i->ii", x[0]).tolist() == [[1, 0], [0, 2]]
    assert dygrad.einsum("...j->j", [x]).tolist() == [4, 6]


def test_the_result_is_never_a_view():
    x = dygrad.ones([2, 2])
    for equation in "ij->ij", "ij->ji", "ii->i":
        dygrad.einsum(equation, x).zero_()
    assert x.sum() == 4


@pytest.mark.training
def test_distances_of_equal_points_have_zero_gradient():
    for mode in "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist":
        x = dygrad.to_tensor([[0.1, 0.7], [3.1, 4.7]], stop_gradient=False)
        dygrad.cdist(x, x, compute_mode=mode).sum().backward()
        np.testing.assert_allclose(x.grad.numpy(), [[-1.2, -1.6], [1.2, 1.6]], 1e-6)


@pytest.mark.training
def test_detach_in_place():
    x = dygrad.to_tensor([1.0], stop_gradient=False)
    y = x * 2
    assert y.detach_() is y and y.stop_gradient and y.is_leaf
    y.stop_gradient = False
    (y * 3).backward()
    assert x.grad is None and y.grad.item() == 3
