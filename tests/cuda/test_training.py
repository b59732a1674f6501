"""Whole training steps: they give the CPU's numbers, and never wait for the card."""

import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn
from dygrad.kernels.core.errors import OutOfRangeError

pytestmark = pytest.mark.training

ADD = "map<op_add_float32, float, Input<1, float>, Input<2, float>>"
OPTIMIZERS = {
    "sgd": lambda **options: dygrad.optimizer.SGD(0.1, **options),
    "momentum": lambda **options: dygrad.optimizer.Momentum(0.1, use_nesterov=True, **options),
    "lazy adam": lambda **options: dygrad.optimizer.Adam(0.1, epsilon=1e-3, lazy_mode=True, **options),
    "adamw": lambda **options: dygrad.optimizer.AdamW(0.1, epsilon=1e-3, amsgrad=True, **options),
}


def transfers(emulator):
    return {name: count for name in ("upload", "download", "synchronize") if (count := emulator.calls[name])}


def classifier(device, optimizer_name, sparse):
    """A model, and a function that trains it for one step on repeated and padded ids."""
    dygrad.set_device(device)
    dygrad.seed(0)
    table = nn.Embedding(20, 4, padding_idx=2, sparse=sparse)
    model = nn.Sequential(table, nn.Flatten(), nn.Linear(12, 8), nn.GELU(), nn.Dropout(0.2), nn.Linear(8, 5))
    optimizer = OPTIMIZERS[optimizer_name](
        parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(0.1)
    )

    def step(shift=0):
        ids, labels = dygrad.randint(0, 9, [6, 3]), dygrad.randint(0, 5, [6])
        F.cross_entropy(model(ids), labels + shift).backward()
        optimizer.step()
        optimizer.clear_grad()

    return model, step


def weights(model):
    return np.concatenate([parameter.numpy().ravel() for parameter in model.parameters()])


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_steps_give_the_cpus_weights(optimizer, sparse):
    trained = []
    for device in ("cpu", "gpu"):
        model, step = classifier(device, optimizer, sparse)
        for _ in range(4):
            step()
        trained.append(weights(model))
    np.testing.assert_allclose(*trained, atol=1e-5)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_step_makes_no_round_trip(emulator, optimizer, sparse):
    _, step = classifier("gpu", optimizer, sparse)
    step()
    emulator.calls.clear()
    step()
    assert emulator.calls["gemm"] == 6 and transfers(emulator) == {}
    assert sum(count for name, count in emulator.calls.items() if name.startswith("update<")) <= 1 + sparse


def test_a_bad_label_is_reported_and_spoils_no_weight():
    model, step = classifier("gpu", "adamw", False)
    step()
    before = weights(model)
    step(shift=5)
    with pytest.raises(OutOfRangeError, match="cross_entropy: index . is out of range for an axis of size 5"):
        dygrad.device.synchronize()
    np.testing.assert_array_equal(weights(model), before)
    step()
    assert (weights(model) != before).any()


@pytest.mark.parametrize("in_holder", [True, False], ids=["holder", "accumulation node"])
@pytest.mark.parametrize(("rows", "kernel"), [(False, ADD), (True, "add_atomically<float>")])
def test_gradients_are_added_by_the_cards_kernels(emulator, in_holder, rows, kernel):
    table, ids = dygrad.ones([4, 2]), dygrad.to_tensor([1, 1, 3])
    table.stop_gradient = False
    losses = [(table * 2).sum(), F.embedding(ids, table, sparse=True).sum() if rows else (table * 3).sum()]
    if not in_holder:
        losses.pop(0).backward()
    emulator.calls.clear()
    dygrad.autograd.backward(losses)
    assert emulator.calls[kernel] == 1 and transfers(emulator) == {}
    assert table.grad.numpy()[:, 0].tolist() == ([2, 4, 2, 3] if rows else [5] * 4)


def test_deepfefm_has_the_cpus_losses(monkeypatch):
    if not find_spec("tqdm"):  # make gpu-check installs nothing
        monkeypatch.setitem(sys.modules, "tqdm", SimpleNamespace(tqdm=lambda items, **_: items))
    from examples import deepfefm

    losses, loss_function = [], F.binary_cross_entropy_with_logits

    def recording(*args):
        losses.append(loss_function(*args))
        return losses[-1]

    monkeypatch.setattr(F, "binary_cross_entropy_with_logits", recording)
    arguments = ["--rows", "600", "--batch-size", "32", "--epochs", "1", "--device"]
    held_out = [deepfefm.main([*arguments, device])[0] for device in ("cpu", "gpu")]
    assert len(losses) == 34 and losses[0].place.is_cpu_place() and losses[-1].place.is_gpu_place()
    np.testing.assert_allclose(*np.reshape([float(loss) for loss in losses], (2, -1)), rtol=0, atol=1e-4)
    assert held_out[1] == pytest.approx(held_out[0], abs=1e-4)
