import numpy as np
import pytest

import dygrad
from dygrad.optimizer import LBFGS
from tests.support import leaf


def rosenbrock(w):
    return (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2


def step(optimizer, w, loss_of):
    def closure():
        optimizer.clear_grad()
        loss = loss_of(w)
        loss.backward()
        return loss

    return optimizer.step(closure)


def wolfe(w, **settings):
    return LBFGS(parameters=[w], line_search_fn="strong_wolfe", **settings)


def test_it_finds_the_minimum_and_resumes_exactly():
    w = leaf([-1.2, 1.0], "float64")
    optimizer = wolfe(w, max_iter=15, history_size=5)
    assert float(step(optimizer, w, rosenbrock)) == pytest.approx(24.2)
    other = leaf(w.numpy(), "float64")
    resumed = wolfe(other, max_iter=15, history_size=5)
    resumed.set_state_dict(optimizer.state_dict())
    for _ in range(3):
        step(optimizer, w, rosenbrock)
        step(resumed, other, rosenbrock)
        assert w.tolist() == other.tolist()
    np.testing.assert_allclose(w.numpy(), 1, atol=1e-4)
    with pytest.raises(ValueError, match="shape"):
        wolfe(leaf([0.0])).set_state_dict(optimizer.state_dict())


def test_a_step_out_of_the_domain_is_shortened_and_weight_decay_counts():
    w = leaf([3.0], "float64")
    step(wolfe(w, learning_rate=50, weight_decay=4.0, max_eval=200), w, lambda w: -dygrad.log(w).sum())
    assert float(w) == pytest.approx(0.5, abs=1e-4)


def test_an_error_in_the_closure_leaves_no_trial_point():
    w = leaf([0.0, 0.0])
    with pytest.raises(ZeroDivisionError):
        step(wolfe(w), w, lambda w: rosenbrock(w) + 1 / (float(w[0]) == 0))
    assert w.tolist() == [0, 0] and dygrad.is_grad_enabled()
