import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.optimizer import SGD, Adam, AdamW, Lamb, Momentum, lr
from dygrad.utils import unique_name


def build(kind=Adam, dtype="float32", **options):
    dygrad.seed(0)
    net = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 4), nn.Linear(4, 2)).to(dtype=dtype)
    return net, kind(lr.ExponentialDecay(0.1, 0.9), parameters=net.parameters(), **options)


def run(net, optimizer, steps):
    x = dygrad.to_tensor(np.linspace(-1, 1, 6).reshape(2, 3)).astype(net[0].weight.dtype)
    for _ in range(steps):
        (net(x) ** 2).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        optimizer._learning_rate.step()
    return [param.numpy().tobytes() for param in net.parameters()]


def as_arrays(value):
    if isinstance(value, dict):
        return {key: as_arrays(item) for key, item in value.items()}
    return value.numpy() if isinstance(value, dygrad.Tensor) else value


@pytest.mark.parametrize(
    ("kind", "options", "slots"),
    [
        (SGD, {}, []),
        (Momentum, {}, ["velocity"]),
        (Adam, {}, ["moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"]),
        (AdamW, {"amsgrad": True}, ["moment1", "moment2", "moment2_max", "beta1_pow_acc", "beta2_pow_acc"]),
    ],
)
def test_keys_are_paddles(kind, options, slots):
    with unique_name.guard():
        net, optimizer = build(kind, **options)
    assert list(optimizer.state_dict()) == ["LR_Scheduler"]
    run(net, optimizer, 2)
    state = optimizer.state_dict()
    names = [f"linear_{i}.{kind}_0" for i in range(3) for kind in "wb"]
    assert list(state) == [f"{name}_{slot}_0" for name in names for slot in slots] + ["LR_Scheduler"]
    assert state["LR_Scheduler"] == {"last_epoch": 2, "last_lr": 0.1 * 0.9**2}
    if "beta1_pow_acc" in slots:
        assert state["linear_0.w_0_beta1_pow_acc_0"].tolist() == [np.float32(0.9**3)]


def test_keys_with_master_weights():
    with unique_name.guard():
        net, optimizer = build(Momentum, "float16", multi_precision=True)
    run(net, optimizer, 1)
    state = optimizer.state_dict()
    assert state["linear_0.w_0_fp32_master_0_velocity_0"].dtype is dygrad.float32
    assert list(state["master_weights"]) == [param.name for param in net.parameters()]


@pytest.mark.parametrize("convert", [as_arrays, lambda state: state])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize(("kind", "options"), [(SGD, {}), (Momentum, {}), (AdamW, {"amsgrad": True})])
def test_resumed_training_ends_where_an_unbroken_run_does(kind, options, dtype, convert):
    net, optimizer = build(kind, dtype, multi_precision=True, **options)
    run(net, optimizer, 3)
    other_net, other = build(kind, dtype, multi_precision=True, **options)  # under other names
    other.set_state_dict(convert(optimizer.state_dict()))
    other_net.set_state_dict(convert(net.state_dict()))
    assert run(other_net, other, 3) == run(net, optimizer, 3)


def test_names_come_before_order_and_later_suffixes_load():
    net, optimizer = build()
    run(net, optimizer, 2)
    state = as_arrays(optimizer.state_dict())
    shuffled = {key[:-1] + "1" if key.endswith("_0") else key: state[key] for key in reversed(state)}
    other = Adam(lr.ExponentialDecay(0.1, 0.9), parameters=net.parameters())
    other.set_state_dict(shuffled)
    np.testing.assert_equal(as_arrays(other.state_dict()), state)


def test_order_skips_parameters_without_state_only_where_that_is_unambiguous():
    def stepped(used):
        params = [dygrad.create_parameter(shape, "float32") for shape in ([2], [3], [2])]
        optimizer = Momentum(parameters=params)
        for i in used:
            params[i].sum().backward()
        optimizer.step()
        return params, optimizer

    params, optimizer = stepped([])
    optimizer.set_state_dict(stepped([1, 2])[1].state_dict())
    assert list(optimizer.state_dict()) == [f"{param.name}_velocity_0" for param in params[1:]]
    with pytest.raises(ValueError, match="neither by name"):
        optimizer.set_state_dict(as_arrays(stepped([2])[1].state_dict()))


@pytest.mark.parametrize(
    ("match", "damage"),
    [
        ("must have shape", lambda state, name: state.update({f"{name}_moment2_0": np.zeros(9, "float32")})),
        ("no saved moment2", lambda state, name: state.pop(f"{name}_moment2_0")),
        ("beta2_pow_acc", lambda state, name: state.update({f"{name}_beta2_pow_acc_0": np.array([np.nan])})),
        ("no state of this", lambda state, name: state.update({f"{name}_velocity_0": np.zeros(2)})),
        ("LR_Scheduler", lambda state, name: state.pop("LR_Scheduler")),
        ("last_lr", lambda state, name: state["LR_Scheduler"].pop("last_lr")),
    ],
)
def test_state_that_does_not_fit_changes_nothing(match, damage):
    net, optimizer = build()
    run(net, optimizer, 1)
    state = as_arrays(optimizer.state_dict())
    run(net, optimizer, 1)
    before = as_arrays(optimizer.state_dict())
    damage(state, net[-1].bias.name)
    with pytest.raises(ValueError, match=match):
        optimizer.set_state_dict(state)
    np.testing.assert_equal(as_arrays(optimizer.state_dict()), before)


def test_two_parameters_of_one_name_are_reported():
    net, optimizer = build()
    run(net, optimizer, 1)
    net[1].bias.name = net[0].bias.name
    with pytest.raises(RuntimeError, match="two parameters are named"):
        optimizer.state_dict()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_a_model_and_its_optimizer_can_be_copied_together(duplicate):
    pair = build(AdamW)
    run(*pair, 2)
    assert run(*duplicate(pair), 2) == run(*pair, 2)


def test_reference_counts_alone_free_the_state():
    net, optimizer = build(AdamW, grad_clip=nn.ClipGradByGlobalNorm(1.0))
    run(net, optimizer, 1)
    moment = weakref.ref(next(iter(optimizer.state_dict().values())))
    gc.disable()
    try:
        del optimizer
        assert moment() is None
    finally:
        gc.enable()


def layers_in_a_row(earlier, frozen=(), unused=()):
    with unique_name.guard():
        for _ in range(earlier):
            nn.Linear(1, 1)
        weights = [nn.Linear(2, 2, bias_attr=False).weight for _ in range(4)]
    for i in frozen:
        weights[i].stop_gradient = True
    optimizer = Momentum(parameters=weights)
    sum(weight.sum() * (i + 1) for i, weight in enumerate(weights) if i not in unused).backward()
    return weights, optimizer


def velocities(weights, optimizer):
    state = optimizer.state_dict()
    return [float(state.get(f"{weight.name}_velocity_0", dygrad.zeros([1])).mean()) for weight in weights]


@pytest.mark.parametrize("earlier", [0, 1, 2, 9])
@pytest.mark.parametrize("without", [{"frozen": [0]}, {"frozen": [3]}, {"unused": [0]}, {"unused": [1, 3]}])
def test_state_finds_its_parameters_when_their_names_shift(earlier, without, tmp_path):
    first, second = layers_in_a_row(1, **without), layers_in_a_row(earlier, **without)
    first[1].step()
    dygrad.save({"optimizer": first[1].state_dict()}, tmp_path / "state")
    second[1].set_state_dict(dygrad.load(tmp_path / "state")["optimizer"])
    assert velocities(*second) == velocities(*first)


def test_bare_arrays_are_refused_where_names_and_order_disagree():
    _, optimizer = layers_in_a_row(8, frozen=[0])
    optimizer.step()
    state = as_arrays(optimizer.state_dict())
    with pytest.raises(ValueError, match="neither by name"):
        layers_in_a_row(9, frozen=[0])[1].set_state_dict(state)
    with pytest.raises(ValueError, match="neither by name"):  # linear_10 now comes before linear_9
        layers_in_a_row(20, frozen=[0])[1].set_state_dict(dict(sorted(state.items())))


@pytest.mark.parametrize("argument", ["apply_decay_param_fun", "lr_ratio", "exclude_from_weight_decay_fn"])
def test_the_callbacks_of_a_copy_know_its_parameters(argument):
    def is_first(item):
        return getattr(item, "name", item) == pair[0][0].weight.name if pair else False

    pair = None
    pair = build(Lamb if argument.startswith("exclude") else AdamW, **{argument: is_first})
    twin = copy.deepcopy(copy.deepcopy(pair))
    assert run(*twin, 2) == run(*pair, 2)


def test_groups_are_added_without_reading_the_earlier_ones():
    reads = []

    class Counting(SGD):
        _parameter_list = property(lambda self: reads.append(1) or SGD._parameter_list.fget(self))

    params = [dygrad.create_parameter([1], "float32") for _ in range(20)]
    optimizer = Counting(parameters=[{"params": [param]} for param in params])
    assert len(reads) == 1
    with pytest.raises(ValueError, match="more than one group"):
        optimizer.add_param_group({"params": params[:1]})
    optimizer.add_param_group({"params": optimizer._param_groups.pop(0)["params"]})
