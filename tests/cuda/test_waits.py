"""Nothing in a training step waits for the card, or uploads at each call."""

import copy
import pickle
import re
from contextlib import suppress

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn, optimizer
from dygrad.errors import InvalidArgumentError, PreconditionNotMetError
from dygrad.kernels.core.errors import DygradError
from dygrad.kernels.core.nesting import tensors_in
from tests.stress.fuzz import surface, values as fuzz

pytestmark = pytest.mark.training

OPTIMIZERS = {
    "SGD": {},
    "Momentum": {},
    "Adam": {"lazy_mode": True, "epsilon": 1e-3},
    "AdamW": {"amsgrad": True, "epsilon": 1e-3},
    "Adagrad": {"epsilon": 1e-3},
    "Adadelta": {},
    "RMSProp": {"centered": True},
    "Adamax": {"epsilon": 1e-3},
    "Lamb": {"epsilon": 1e-3},
    "NAdam": {"epsilon": 1e-3},
    "RAdam": {"beta2": 0.9, "epsilon": 1e-3},
    "ASGD": {"batch_num": 3},
    "Rprop": {},
    "AdamWMini": {"epsilon": 1e-3},
}
OVERFLOWS = (0, 3, 5, 6)


def round_trips(calls):
    return {name: count for name, count in calls.items() if name.endswith(("load", "synchronize"))}


def scaled_training(device, name, sparse=True, **options):
    dygrad.set_device(device)
    dygrad.seed(0)
    with dygrad.utils.unique_name.guard():
        model = nn.Sequential(nn.Embedding(6, 4, sparse=sparse), nn.Linear(4, 3))
    clip = nn.ClipGradByGlobalNorm(1.0)
    kind = getattr(optimizer, name)
    key = "named_parameters" if name == "AdamWMini" else "parameters"
    stepper = kind(learning_rate=0.05, grad_clip=clip, **{key: getattr(model, key)()}, **OPTIMIZERS[name])
    scaler = dygrad.amp.GradScaler(True, 1000.0, 3.0, 0.3, 2, **options)

    def step(overflows=False):
        loss = F.cross_entropy(model(dygrad.randint(0, 6, [5])), dygrad.randint(0, 3, [5]))
        scaler.scale(loss * (1e38 if overflows else 1.0)).backward()
        scaler.step(stepper)
        scaler.update()
        stepper.clear_grad()

    return model, stepper, scaler, step


def assert_same_state(cpu, gpu):
    assert list(cpu) == list(gpu)
    for key, value in cpu.items():
        np.testing.assert_allclose(np.array(gpu[key]), np.array(value), 2e-4, 2e-6, err_msg=key)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_scaled_steps_skip_as_on_the_cpu_without_waiting(request, name):
    calls, states = (
        request.getfixturevalue("emulator").calls if request.config.getoption("--emulate") else {},
        [],
    )
    for device in ("cpu", "gpu"):
        model, stepper, scaler, step = scaled_training(device, name)
        for number in range(12):
            step(number in OVERFLOWS)
            if number == 1:
                calls.clear()
        assert not round_trips(calls)
        states.append([each.state_dict() for each in (model, stepper, scaler)])
    for cpu, gpu in zip(*states):
        assert_same_state(cpu, gpu)
    assert repr(states[0][2]) == repr(states[1][2])


@pytest.mark.parametrize("options", [{"decr_every_n_nan_or_inf": 2}, {"use_dynamic_loss_scaling": False}])
@pytest.mark.parametrize("interruption", ["copy", "pickle", "plain step", "frozen", "own step", "new scale"])
def test_the_counts_of_skipped_steps_survive(interruption, options):
    states = []
    for device in ("cpu", "gpu"):
        model, stepper, scaler, step = scaled_training(device, "AdamW", False, **options)
        for number in range(9):
            step(number in OVERFLOWS)
            if number != 3:
                continue
            if interruption in ("copy", "pickle"):
                twins = copy.deepcopy if interruption == "copy" else lambda x: pickle.loads(pickle.dumps(x))
                assert [state.steps.value for state in twins(stepper)._states.values()] == [2] * 3
                assert repr(twins(scaler).state_dict()) == repr(scaler.state_dict())
            elif interruption == "plain step":
                stepper.step()
            elif interruption == "frozen":
                model[1].bias.stop_gradient = True
            elif interruption == "own step":
                stepper.step = lambda own=stepper.step, bias=model[1].bias: (own(), bias.detach().scale_(0.5))
            else:
                scaler.set_init_loss_scaling(7.0)
        states.append([each.state_dict() for each in (model, stepper, scaler)])
    for cpu, gpu in zip(*states):
        assert_same_state(cpu, gpu)


@pytest.mark.parametrize("period", [1, 100], ids=["the scale changes", "it does not"])
def test_gradients_that_wait_for_their_step_follow_the_scale(period):
    weights, late = [], []
    for device in ("cpu", "gpu"):
        dygrad.set_device(device)
        often, seldom, never = params = [dygrad.ones([2], requires_grad=True) for _ in range(3)]
        steppers = [optimizer.SGD(0.1, [param]) for param in params[:2]]
        scaler = dygrad.amp.GradScaler(True, 4.0, incr_every_n_steps=period)
        for number in range(4):
            scaler.scale((often * seldom * never).sum()).backward()
            for stepper in steppers[: 1 + number % 2]:
                scaler.step(stepper)
                stepper.clear_grad()
            scaler.update()
        weights.append(often.tolist() + seldom.tolist())
        with suppress(PreconditionNotMetError):
            late.append(scaler.step(optimizer.SGD(0.1, [never])))
    np.testing.assert_allclose(*weights, 1e-6)
    assert len(late) == (0 if period == 1 else 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.binary_cross_entropy(x, x), "binary_cross_entropy"),
        (lambda x: x.masked_scatter(x > 0, x[:1]), "needs more elements"),
        (lambda x: dygrad.shard_index(x.astype("int64"), 1, 1, 0), "must lie in"),
        (lambda x: dygrad.multinomial(-x), "finite weights that are not negative"),
        (lambda x: dygrad.multinomial(x * 0, 2, True), "multinomial"),
        (lambda x: F.cross_entropy(x[None], x[:1]), "whole class numbers"),
        (lambda x: dygrad.func.vmap(dygrad.bernoulli, randomness="different")(x), "probabilities"),
    ],
)
def test_a_bad_value_is_a_late_error_of_the_same_kind(call, message):
    call(dygrad.to_tensor([0.5, 1.5]))
    with pytest.raises(InvalidArgumentError, match=f"{message}.*happened earlier"):
        dygrad.device.synchronize()


@pytest.mark.parametrize("name", ["AdamW", "Adagrad", "AdamWMini"])
def test_no_optimizer_moves_until_a_bad_value_is_reported(name):
    model, _, _, step = scaled_training("gpu", name, False)
    step()
    before = model[1].weight.tolist()
    dygrad.bernoulli(dygrad.full([1], 2.0))
    step()
    with pytest.raises(InvalidArgumentError):
        dygrad.device.synchronize()
    assert model[1].weight.tolist() == before


def test_max_norm_shortens_the_cpus_rows_and_a_bad_id_none():
    tables = [dygrad.to_tensor([[3.0, 4], [0.3, 0.4], [0, 0], [6, 8]], place=name) for name in ("cpu", "gpu")]
    for table in tables:
        F.embedding(dygrad.to_tensor([0, 1, 2, 0], place=table.place), table, max_norm=1.0)
    F.embedding(dygrad.to_tensor([-1]), tables[1], max_norm=1.0)
    with pytest.raises(IndexError, match="index -1"):
        dygrad.device.synchronize()
    np.testing.assert_allclose(*[table.numpy() for table in tables], 1e-6)


# A size or a branch depends on values, or the windows are drawn on the host. The guide to devices lists them.
MAY_WAIT = r"adaptive_?log_?softmax|fractional|dynamic_decode|sequence_mask"


def test_no_layer_or_function_of_nn_makes_a_round_trip(emulator):
    with dygrad.device("cpu"):
        surface.add_seeds(targets := surface.find_targets())
    found, count = {}, 0
    for target in targets:
        is_chosen = re.fullmatch(
            r"nn\.(functional\.\w+|\w+\.forward)|multinomial|masked_scatter", target.name
        )
        for seed in target.seeds[:2] if is_chosen and not re.search(MAY_WAIT, target.name, re.I) else ():
            call = surface.Call(target, {name: fuzz.build(value) for name, value in seed.items()})
            for _ in range(2):  # The first may upload tables.
                emulator.calls.clear()
                with suppress(DygradError):  # Some recorded calls are mistakes.
                    for out in tensors_in(call.build()):
                        out.stop_gradient or out.sum().backward(retain_graph=True)
                    count += 1
            if trips := round_trips(emulator.calls):
                found[target.name] = trips
            with suppress(DygradError):
                dygrad.device.synchronize()
    assert count > 2 * 350 and found == {}


def test_masked_scatter_has_the_cpus_values_and_gradients():
    results = []
    for device in ("cpu", "gpu"):
        dygrad.set_device(device)
        x, value = dygrad.ones([2, 3], requires_grad=True), dygrad.arange(6.0, requires_grad=True)
        out = x.masked_scatter(dygrad.to_tensor([False, True, True]), value)
        results.append([each.tolist() for each in (out, *dygrad.grad((out * out).sum(), [x, value]))])
    assert results[0] == results[1]
