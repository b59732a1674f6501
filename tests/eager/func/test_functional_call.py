import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.func import functional_call, grad, stack_module_state, vmap
from tests.support import assert_values, const


class Tied(nn.Layer):
    def __init__(self):
        super().__init__()
        self.a = self.b = nn.Parameter(const(1.0))
        self.register_buffer("count", const(0.0))

    def forward(self, x=0.0, scale=1.0):
        self.count = self.count + 1
        return (x + self.a + 10 * self.b) * scale


def held(layer):
    return [{k: id(v) for k, v in vars(sub).items() if dygrad.is_tensor(v)} for sub in layer.sublayers(True)]


def first(output):
    return output[0] if isinstance(output, tuple) else output


def test_arguments_and_several_dicts():
    layer, state = Tied(), {"count": const(5.0)}
    before = held(layer)
    assert functional_call(layer, ({"a": const(2.0)}, state), const(1.0), {"scale": 2}).item() == 46
    assert functional_call(layer, state, (3.0, 2.0)).item() == 28
    assert functional_call(layer, state).item() == 11
    assert state["count"].item() == 8
    assert held(layer) == before


def test_tied_weights():
    layer, two, three = Tied(), const(2.0), const(3.0)
    assert functional_call(layer, {"b": two}).item() == 22
    assert functional_call(layer, {"a": two, "b": two}).item() == 22
    assert functional_call(layer, {"b": two}, tie_weights=False).item() == 21
    assert functional_call(layer, {"a": two, "b": three}, tie_weights=False).item() == 32
    assert grad(lambda p: functional_call(layer, p))({"a": two})["a"].item() == 11
    with pytest.raises(ValueError, match="'a' and 'b' are tied"):
        functional_call(layer, {"a": two, "b": three})
    twice = nn.Sequential(layer, layer)
    with pytest.raises(ValueError, match="used twice"):
        functional_call(twice, {"0.a": two, "1.a": three}, 0.0, tie_weights=False)
    assert layer.a is layer.b
    assert layer.a.item() == 1


def test_strict():
    layer, one = Tied(), const(1.0)
    assert functional_call(layer, {"a": one, "count": one}, strict=True).item() == 11
    with pytest.raises(ValueError, match=r"Missing: \['count'\]. Unexpected: \['c'\]"):
        functional_call(layer, {"a": one, "c": one}, strict=True)
    assert functional_call(layer, {"c": one}).item() == 11
    assert not hasattr(layer, "c")


def test_a_parameter_may_be_taken_away_or_supplied():
    layer, x = nn.Linear(1, 1, bias_attr=False), const([2.0])
    assert_values(functional_call(layer, {"weight": const([[3.0]]), "bias": const([1.0])}, x), [7])
    assert layer.bias is None
    layer = nn.Linear(1, 1, bias_attr=nn.initializer.Constant(5.0))
    assert_values(functional_call(layer, {"weight": const([[3.0]]), "bias": None}, x), [6])


def test_the_layer_is_restored_after_an_error():
    layer = nn.utils.weight_norm(nn.Linear(2, 2))
    before = held(layer)
    with pytest.raises(ValueError, match="linear|matmul"):
        functional_call(layer, {k: v * 2 for k, v in layer.named_parameters()}, dygrad.ones([3]))
    assert held(layer) == before


def test_running_statistics_go_to_the_given_tensors():
    layer = nn.BatchNorm1D(1, momentum=0.5)
    state = {name: value.detach().clone() for name, value in layer.state_dict().items()}
    functional_call(layer, state, const([[1.0], [3.0]]))
    assert (state["_mean"].item(), layer._mean.item()) == (1, 0)


LAYERS = {
    "mlp": lambda: nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.Linear(4, 2)),
    "weight_norm": lambda: nn.utils.weight_norm(nn.Linear(3, 2)),
    "spectral_norm": lambda: nn.utils.spectral_norm(nn.Linear(3, 2)).eval(),
    "lstm": lambda: nn.LSTM(3, 2, 2, "bidirect"),
    "normed gru": lambda: nn.utils.weight_norm(nn.GRU(3, 2), "weight_hh_l0"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_computes_with_the_weights_of_another(name):
    dygrad.seed(0)
    layer, other, x = LAYERS[name](), LAYERS[name](), dygrad.randn([2, 4, 3])
    before, buffers = held(layer), dict(other.named_buffers())
    first(other(x)).sin().sum().backward()
    found = grad(lambda p: first(functional_call(layer, (p, buffers), x, strict=True)).sin().sum())(
        {key: p.detach() for key, p in other.named_parameters()}
    )
    for key, p in other.named_parameters():
        np.testing.assert_allclose(found[key].numpy(), p.grad.numpy(), atol=1e-6)
    assert held(layer) == before
    assert all(p.grad is None for p in layer.parameters())


@pytest.mark.parametrize("name", LAYERS)
def test_an_ensemble_runs_and_trains_as_its_members_do(name):
    dygrad.seed(0)
    models, x = [LAYERS[name]() for _ in range(3)], dygrad.randn([2, 4, 3])
    state = stack_module_state(models)
    found = vmap(lambda state: first(functional_call(models[0], state, x)))(state)
    expected = dygrad.stack([first(model(x)) for model in models])
    np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=1e-5)
    (found.sin().sum() + expected.sin().sum()).backward()
    for i, model in enumerate(models):
        for key, p in model.named_parameters():
            np.testing.assert_allclose(state[0][key].grad[i].numpy(), p.grad.numpy(), atol=1e-4)


def test_a_loaded_program_takes_the_given_weights(tmp_path):
    dygrad.jit.save(nn.Linear(1, 1), str(tmp_path / "model"), [dygrad.static.InputSpec([1, 1])])
    layer, x = dygrad.jit.load(str(tmp_path / "model")), const([[2.0]])
    own = layer(x).item()
    assert functional_call(layer, {k: p * 0 + 1 for k, p in layer.named_parameters()}, x).item() == 3
    assert layer(x).item() == own


def test_stacked_tensors_are_new_leaves():
    models = [nn.BatchNorm1D(2)]
    parameters, buffers = stack_module_state(nn.LayerList(models))
    assert [(k, p.shape, p.stop_gradient, p.is_leaf) for k, p in (parameters | buffers).items()] == [
        (k, [1, 2], p.stop_gradient, True) for k, p in models[0].state_dict().items()
    ]
    parameters["_mean"].add_(const(1.0))
    assert_values(models[0]._mean, [0, 0])


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: functional_call(len, {}), TypeError, "must be a Layer"),
        (lambda: functional_call(Tied(), const(1.0)), TypeError, "must be a dict"),
        (lambda: functional_call(Tied(), {"a": 1.0}), TypeError, "names to tensors"),
        (lambda: functional_call(Tied(), [{"a": None}] * 2), ValueError, "more than one"),
        (lambda: functional_call(Tied(), {"x.a": None}), ValueError, "no sublayer"),
        (lambda: functional_call(Tied(), {"training": None}), ValueError, "not a tensor"),
        (lambda: functional_call(LAYERS["weight_norm"](), {"weight": None}), ValueError, "is computed"),
        (lambda: stack_module_state([]), ValueError, "at least one"),
        (lambda: stack_module_state([1]), TypeError, "must be a Layer"),
        (lambda: stack_module_state([Tied(), Tied().eval()]), ValueError, "training mode"),
        (lambda: stack_module_state([Tied(), nn.ReLU()]), ValueError, "one class"),
        (lambda: stack_module_state([nn.Linear(1, 1), nn.Linear(1, 2)]), ValueError, "same shape"),
        (lambda: stack_module_state([nn.Linear(1, 1, None, False), nn.Linear(1, 1)]), ValueError, "'bias'"),
    ],
)
def test_bad_arguments(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_recompute_works_around_the_call_and_notices_other_weights_inside_it():
    class Inside(nn.Linear):
        def forward(self, x):
            return dygrad.autograd.recompute(lambda x: nn.Linear.forward(self, x).exp(), x)

    state, x, plain = {"weight": const([[0.0]])}, const([2.0]), nn.Linear(1, 1)
    around = grad(lambda p: dygrad.autograd.recompute(lambda p: functional_call(plain, p, x).exp(), p).sum())
    assert_values(around(state)["weight"], [[2]])
    with pytest.raises(RuntimeError, match="recompute"):
        grad(lambda p: functional_call(Inside(1, 1), p, x).sum())(state)
