"""What no pass knows is fused as it is in eager code."""

from contextlib import nullcontext

import numpy as np
import pytest

import dygrad
from dygrad.kernels.dispatch.fusion import scheduler
from tests.python_api.passes.data import normal, weight

GAIN, HALF = weight(64), dygrad.to_tensor(0.5)
MODELS = {
    "weights and constants": (
        lambda x: dygrad.tanh(x * GAIN + HALF) - x,
        [["multiply", "add", "tanh", "subtract"]],
    ),
    "a product that is summed": (lambda x: (x.sin() * x.cos()).sum(-1), [["sin", "cos", "multiply", "sum"]]),
    "two outputs": (lambda x: ((y := x.exp()) + 1, y * x), [["exp", "add", "multiply"]]),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_chain_runs_as_one_loop_before_run_returns(serve, name):
    (model, expected), x, chains = MODELS[name], normal(1024, 64), []

    def note(chain):
        chains.append([op.name for op in [*(value.op for value in chain.values), chain.consumer_op] if op])
        return nullcontext()

    predictor = serve(model, x[:2]).predictors[0]
    scheduler.set_timer(note)
    try:
        outputs = predictor.run([x])
    finally:
        scheduler.set_timer(None)
    assert chains == expected
    wanted = model(dygrad.to_tensor(x))
    np.testing.assert_array_equal(
        outputs[-1].numpy(), (wanted[-1] if type(wanted) is tuple else wanted).numpy()
    )
