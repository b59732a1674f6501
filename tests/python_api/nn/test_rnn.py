import copy

import numpy as np
import pytest

import dygrad
from dygrad import nn
from tests.support import const


def flat(result):
    outputs, states = result
    return [outputs, *(states if isinstance(states, tuple) else [states])]


def assert_close(ours, theirs, tolerance=1e-5):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=0, atol=tolerance * abs(b.numpy()).max())


def with_gradients(net, x, *args):
    results = flat(net(x, *args))
    return results + list(dygrad.grad(sum((item * item).sum() for item in results), [x, *net.parameters()]))


LAYERS = [nn.SimpleRNN, nn.GRU, nn.LSTM, lambda *args: nn.LSTM(*args, proj_size=2)]


@pytest.mark.parametrize("kind", LAYERS)
def test_padding_has_no_effect(kind):
    net, x, lengths = kind(3, 5, 2, "bidirect"), dygrad.randn([3, 4, 3]), [2, 4, 0]
    x[0, 2:] = np.nan
    outputs, *states = flat(net(x, sequence_length=const(lengths, "int32")))
    assert_close([outputs[:1, :2], *(state[:, :1] for state in states)], flat(net(x[:1, :2])))
    assert not any(part.numpy().any() for part in [outputs[0, 2:], outputs[2], states[0][:, 2]])


@pytest.mark.training
@pytest.mark.parametrize("kind", LAYERS[:3])
@pytest.mark.parametrize("batch, units", [(1, 300), (5, 200), (101, 70)])
def test_every_way_to_cut_the_work_gives_the_same_bits_and_the_composite_s_values(kind, batch, units):
    net, x = kind(4, units, 1, "bidirect"), dygrad.randn([batch, 3, 4]).requires_grad_()
    lengths, threads, runs = dygrad.randint(1, 4, [batch]), dygrad.get_num_threads(), []
    try:
        for count in (1, 3):
            dygrad.set_num_threads(count)
            runs.append(with_gradients(net, x, None, lengths))
    finally:
        dygrad.set_num_threads(threads)
    assert_close(*runs, tolerance=0)
    op, cell = dygrad.kernels.ops.recurrent.recurrence, net[0].cell_fw
    states = dygrad.randn([batch, units]), dygrad.randn([batch, units]) if kind is nn.LSTM else None
    projected = dygrad.randn([3, batch, cell.weight_hh.shape[0]])
    args, results = (projected, *states, cell.weight_hh, cell.bias_hh, None, cell._kind, True), []
    for function in (op, op.composite):
        out = function(*args)[0]
        results.append([out, *dygrad.grad((out * out).sum(), [cell.weight_hh, cell.bias_hh])])
    assert_close(*results, tolerance=1e-4)


@pytest.mark.training
@pytest.mark.parametrize("kind", LAYERS)
def test_a_cell_with_hooks_is_called_at_each_step_and_gives_the_same(kind):
    net, x, calls = kind(3, 5, 2), dygrad.randn([2, 4, 3]).requires_grad_(), []
    args = net(x.detach())[1], const([4, 2], "int64")
    args = tuple(s.detach() for s in args[0]) if isinstance(args[0], tuple) else args[0].detach(), args[1]
    expected = with_gradients(net, x, *args)
    net[0].cell.register_forward_pre_hook(lambda *_: calls.append(1))
    assert_close(with_gradients(net, x, *args), expected)
    assert len(calls) == 4


def test_dropout_acts_between_layers_in_training():
    net, x, y = nn.GRU(3, 5, 2, dropout=1.0), dygrad.randn([2, 4, 3]), dygrad.randn([2, 4, 3])
    assert net(x)[0].tolist() == net(y)[0].tolist() and net(x)[0].numpy().all()
    assert net.eval()(x)[0].tolist() != net(y)[0].tolist()


@pytest.mark.parametrize("kind", LAYERS)
def test_half_types_and_an_empty_batch(kind):
    net, x = kind(3, 5), dygrad.randn([2, 4, 3])
    exact = net(x)[0]
    with dygrad.amp.auto_cast():
        assert_close([net(x)[0]], [exact], 1e-2)
    assert net(x[:0])[0].shape == [0, *exact.shape[1:]]
    half = net.float16()(x.astype("float16"))[0]
    assert half.dtype is dygrad.float16
    assert_close([half], [exact], 1e-2)


def test_a_layer_without_a_bias_names_each_weight_rightly():
    net = nn.GRU(2, 5, 2, bias_ih_attr=False)
    assert net.bias_hh_l1 is net[1].cell.bias_hh and "bias_ih_l0" not in net.state_dict()
    assert net[0].cell.bias_ih.stop_gradient and not net[0].cell.bias_ih.numpy().any()
    assert net(dygrad.ones([3, 4, 2]))[1].shape == [2, 3, 5]


def test_bad_arguments():
    net, x, state = nn.LSTM(3, 5), dygrad.zeros([2, 4, 3]), dygrad.zeros([1, 2, 5])
    for match, call in [
        ("input_size", lambda: net(x[..., :2])),
        ("one step", lambda: net(x[:, :0])),
        ("the states must be", lambda: net(x, state)),
        ("each layer", lambda: net(x, (state[0], state[0]))),
        ("sequence_length", lambda: net(x, None, const([1], "int64"))),
        ("direction", lambda: nn.GRU(3, 5, direction="backward")),
        ("proj_size", lambda: nn.LSTMCell(3, 5, proj_size=5)),
        ("batch, input_size", lambda: net[0].cell(x)),
    ]:
        with pytest.raises(ValueError, match=match):
            call()


@pytest.mark.training
@pytest.mark.parametrize("kind", [nn.SimpleRNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("norm", [nn.utils.weight_norm, nn.utils.spectral_norm])
@pytest.mark.parametrize("on_cell", [False, True])
def test_a_computed_weight_is_the_one_that_runs(kind, norm, on_cell):
    layer, plain = (kind(2, 3, 2, "bidirect") for _ in range(2))
    plain.set_state_dict(layer.state_dict())
    name = "weight_hh" if on_cell else "weight_hh_l1_reverse"
    norm(layer[1].cell_bw if on_cell else layer, name)
    layer, x = copy.deepcopy(layer).eval(), dygrad.randn([2, 4, 2])
    owner = layer[1].cell_bw if on_cell else layer
    if norm is nn.utils.weight_norm:
        getattr(owner, f"{name}_g").set_value(getattr(owner, f"{name}_g") * 2)
    y = layer(x)[0]
    y.sum().backward()
    assert all(param.grad is not None for param in layer.parameters())
    plain.weight_hh_l1_reverse.set_value(getattr(owner, name))
    np.testing.assert_allclose(y.numpy(), plain(x)[0].numpy(), atol=1e-6)
    if norm is nn.utils.weight_norm:
        nn.utils.remove_weight_norm(owner, name)
        assert layer.weight_hh_l1_reverse is layer[1].cell_bw.weight_hh
        np.testing.assert_allclose(y.numpy(), layer(x)[0].numpy(), atol=1e-6)


def test_a_weight_is_replaced_under_both_of_its_names():
    layer, other, x = copy.deepcopy(nn.GRU(2, 3)), nn.GRU(2, 3), dygrad.randn([2, 4, 2])
    layer.weight_ih_l0, layer[0].cell.bias_ih = other.weight_ih_l0, other.bias_ih_l0
    layer._parameters["bias_hh_l0"] = other.bias_hh_l0
    del layer._parameters["weight_hh_l0"]
    layer.weight_hh_l0 = other.weight_hh_l0 * 1  # as weight dropout does
    assert layer(x)[0].tolist() == other(x)[0].tolist()
    assert set(layer.parameters()) == set(other.parameters()) - {other.weight_hh_l0}
