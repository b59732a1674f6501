import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.optimizer import ASGD, Adadelta, Adagrad, Adamax, Lamb, NAdam, RAdam, RMSProp, Rprop

KINDS = [
    (Adagrad, {"initial_accumulator_value": 0.1}),
    (Adagrad, {"weight_decay": 0.1}),
    (Adadelta, {}),
    (RMSProp, {"momentum": 0.5}),
    (RMSProp, {"centered": True}),
    (Adamax, {}),
    (Lamb, {}),
    (ASGD, {"batch_num": 2}),
    (NAdam, {}),
    (RAdam, {}),
    (Rprop, {}),
]


def start(kind, options, sparse=False, dtype="float32"):
    dygrad.seed(0)
    table = nn.Embedding(5, 3, sparse=sparse)
    return dygrad.amp.decorate(
        table, kind(0.1, parameters=table.parameters(), **options), "O1" if dtype == "float32" else "O2"
    )


def train(table, optimizer, batches):
    for ids in batches:
        dygrad.sin(table(dygrad.to_tensor(ids))).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    return table.weight.numpy()


@pytest.mark.parametrize("kind, options", KINDS)
def test_a_sparse_gradient_gives_the_dense_update(kind, options):
    sparse, dense = (train(*start(kind, options, rows), [[1, 1, 3], [0], [3, 4]]) for rows in (True, False))
    np.testing.assert_allclose(sparse, dense, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("kind, options", KINDS)
def test_resumed_training_ends_where_an_unbroken_run_does(kind, options, dtype):
    first, second = start(kind, options, dtype=dtype), start(kind, options, dtype=dtype)
    train(*first, [[1, 3], [0, 1]])
    for old, new in zip(first, second):
        new.set_state_dict(old.state_dict())
    assert train(*second, [[1, 4]]).tolist() == train(*first, [[1, 4]]).tolist()


@pytest.mark.parametrize("keeps_count", [True, False])
@pytest.mark.parametrize("kind", [NAdam, RAdam])
def test_the_step_count_is_loaded_also_from_paddles_powers(kind, keeps_count):
    first, second = start(kind, {}), start(kind, {})
    train(*first, [[1, 3]] * 7)
    second[0].set_state_dict(first[0].state_dict())
    state = first[1].state_dict()
    second[1].set_state_dict({key: state[key] for key in state if keeps_count or "_step_" not in key})
    assert train(*second, [[1, 4]]).tolist() == train(*first, [[1, 4]]).tolist()


def test_nadams_momentum_keeps_rising_in_a_long_run():
    weight = dygrad.zeros([1], "float64", requires_grad=True)
    optimizer, mean = NAdam(1.0, epsilon=0.0, beta2=0.0, parameters=[weight]), 0.0
    for step in range(1, 4001):
        before = weight.item()
        optimizer.apply_gradients([(weight, dygrad.full([1], (-1) ** step, "float64"))])
        mean = 0.9 * mean + 0.1 * (-1) ** step
    now, ahead = (0.9 * (1 - 0.5 * 0.96 ** (0.004 * t)) for t in (4000, 4001))
    assert before - weight.item() == pytest.approx(ahead * mean + 1 - now)
