"""Training that is stopped in one framework resumes in the other, and ends where an unbroken run does."""

import numpy as np
import paddle
import pytest

import dygrad

DIRECTIONS = pytest.mark.parametrize(
    ("writer", "reader"), [(paddle, dygrad), (dygrad, paddle)], ids=["from", "to"]
)
OPTIMIZERS = {
    "Adam": {"amsgrad": True},
    "AdamW": {},
    "Momentum": {},
    "RMSProp": {"centered": True, "momentum": 0.5},
    "Adagrad": {},
}


def build(p, optimizer):
    with p.utils.unique_name.guard():
        model = p.nn.Sequential(
            p.nn.Linear(4, 6, bias_attr=False), p.nn.BatchNorm1D(6), p.nn.Tanh(), p.nn.Linear(6, 1)
        )
    schedule = p.optimizer.lr.StepDecay(0.05, step_size=2, gamma=0.5)
    return (
        model,
        getattr(p.optimizer, optimizer)(schedule, parameters=model.parameters(), **OPTIMIZERS[optimizer]),
        schedule,
    )


def train(p, model, optimizer, schedule, steps):
    with p.utils.unique_name.guard():  # as in a fresh process: Paddle numbers its optimizer's keys
        for step in steps:
            x = p.to_tensor(np.random.default_rng(step).normal(size=(8, 4)).astype("float32"))
            ((model(x) - x[:, :1]) ** 2).mean().backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()


@DIRECTIONS
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_training_resumes(writer, reader, optimizer, tmp_path):
    unbroken, resumed = build(writer, optimizer), build(reader, optimizer)
    train(writer, *unbroken, range(3))
    for ours, theirs, name in zip(unbroken, resumed, ("a.pdparams", "a.pdopt")):
        writer.save(ours.state_dict(), str(tmp_path / name))
        theirs.set_state_dict(reader.load(str(tmp_path / name)))
    train(writer, *unbroken, range(3, 7))
    train(reader, *resumed, range(3, 7))
    assert resumed[2].last_epoch == 7
    for key, expected in unbroken[0].state_dict().items():
        np.testing.assert_allclose(
            resumed[0].state_dict()[key].numpy(), expected.numpy(), atol=1e-5, err_msg=key
        )


@DIRECTIONS
@pytest.mark.parametrize("options", [{"protocol": 2}, {}, {"safetensors": True}])
def test_tensors_that_are_streamed(writer, reader, options, tmp_path):
    values, path = np.arange(100_000, dtype="float32").reshape(2, -1), str(tmp_path / "a")
    writer.save({"w": writer.to_tensor(values), "n": writer.to_tensor([1])}, path, **options)
    np.testing.assert_array_equal(
        reader.load(path, safetensors="safetensors" in options)["w"].numpy(), values
    )


@DIRECTIONS
@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_nested_objects(writer, reader, protocol, tmp_path):
    tensor = writer.to_tensor([[1.0, 2.0], [3.0, 4.0]])
    writer.save({"a": [tensor.T, tensor.astype("bfloat16")], "step": 3}, str(tmp_path / "a"), protocol)
    loaded = reader.load(str(tmp_path / "a"))
    assert (loaded["a"][0].tolist(), loaded["step"]) == ([[1, 3], [2, 4]], 3)
    assert (
        loaded["a"][1].dtype == reader.bfloat16
        and loaded["a"][1].astype("float32").tolist() == tensor.tolist()
    )
