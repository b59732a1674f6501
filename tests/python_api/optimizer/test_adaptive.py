import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.optimizer import Adadelta, Adagrad, Adamax, Lamb, RMSProp

KINDS = [
    (Adagrad, {"initial_accumulator_value": 0.1}),
    (Adagrad, {"weight_decay": 0.1}),
    (Adadelta, {}),
    (RMSProp, {"momentum": 0.5}),
    (RMSProp, {"centered": True}),
    (Adamax, {}),
    (Lamb, {}),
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
