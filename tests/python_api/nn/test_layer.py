import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.utils import unique_name


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 3)
        self.again = self.first
        self.scale = self.create_parameter([1], default_initializer=nn.initializer.Constant(2.0))
        self.mask = dygrad.ones([3])
        self.register_buffer("count", dygrad.zeros([1], "int64"))
        self.register_buffer("absent", None)
        self.unlisted = [nn.Linear(1, 1)]

    def forward(self, x, shift=0.0):
        return self.first(x) * self.scale * self.mask + shift


class Echo(nn.Layer):
    def forward(self, *args, **kwargs):
        if kwargs.get("fail"):
            raise KeyError("fail")
        return args, kwargs


def names(pairs):
    return [name for name, _ in pairs]


def arrays(layer):
    return {key: value.numpy() for key, value in layer.state_dict().items()}


def double_output(layer, inputs, output):
    return output * 2


def test_members_are_registered_in_paddles_order():
    net = Net()
    assert names(net.named_parameters()) == ["scale", "first.weight", "first.bias"]
    assert names(net.named_parameters("a", include_sublayers=False)) == ["a.scale"]
    assert len(list(net.named_parameters(remove_duplicate=False))) == 5
    assert names(net.named_buffers()) == ["mask", "count"]
    assert names(net.named_children()) == names(net.named_sublayers()) == ["first"]
    assert list(net.modules()) == net.sublayers(include_self=True) == [net, net.first]
    assert list(net.state_dict()) == [
        "scale",
        "count",
        "first.weight",
        "first.bias",
        "again.weight",
        "again.bias",
    ]
    assert net.state_dict()["scale"] is net.scale is vars(net)["scale"]
    assert net.state_dict(prefix="a.", keep_vars=False)["a.scale"].stop_gradient


def test_the_walk_goes_depth_first_and_asks_a_layer_that_walks_itself():
    class Closed(nn.Sequential):
        def named_sublayers(self, prefix="", *args, **keywords):
            yield f"{prefix}!", self

    shared = nn.ReLU()
    net = nn.Sequential(nn.Sequential(nn.Tanh(), shared), Closed(nn.Tanh()), shared, nn.Tanh())
    assert names(net.named_sublayers()) == ["0", "0.0", "0.1", "1!", "3"]
    assert names(net.named_sublayers("a", remove_duplicate=False))[-3:] == ["a.1!", "a.2", "a.3"]


def test_generated_names():
    classes = ["MyLayer", "LSTMCell", "BatchNorm2D", "ReLU", "ResNet50Block", "Conv2DTranspose"]
    with unique_name.guard():
        assert [type(name, (nn.Layer,), {})().full_name() for name in classes] == [
            f"{scope}_0"
            for scope in (
                "my_layer",
                "lstm_cell",
                "batch_norm2d",
                "re_lu",
                "res_net50_block",
                "conv2d_transpose",
            )
        ]
        assert [p.name for p in Net().parameters()] == ["net_0.w_0", "linear_0.w_0", "linear_0.b_0"]
        assert dygrad.create_parameter([1], "float32", is_bias=True).name == "create_parameter_0.b_0"
        with unique_name.guard("inner_"):
            assert unique_name.generate("linear") == "inner_linear_0"
        assert nn.Linear(1, 1, weight_attr="own").weight.name == "own"
        assert unique_name.generate("linear") == "linear_3"


def test_assignment_moves_replaces_and_deletes():
    net = Net()
    net.mask = net.again = nn.Parameter(dygrad.ones([3]))
    net.scale = None
    del net.count
    assert list(net.state_dict()) == ["mask", "again", "first.weight", "first.bias"]
    assert net.scale is None and not hasattr(net, "count") and net.buffers() == []


@pytest.mark.parametrize(("name", "value"), [("scale", dygrad.ones([1])), ("first", 3), ("count", 3)])
def test_a_member_keeps_its_kind(name, value):
    net = Net()
    before = getattr(net, name)
    with pytest.raises(TypeError, match=name):
        setattr(net, name, value)
    assert getattr(net, name) is before


def test_bad_registrations():
    class Forgetful(nn.Layer):
        def __init__(self):
            self.size = 3
            self.inner = nn.Identity()

    with pytest.raises(ValueError, match="super"):
        Forgetful()
    for name in ("", "a.b", "training", "first"):
        with pytest.raises(KeyError):
            Net().register_buffer(name, None)
    with pytest.raises(TypeError, match="Parameter"):
        Net().add_parameter("new", dygrad.ones([1]))
    with pytest.raises(NotImplementedError, match="forward"):
        nn.Layer()(1)


def test_attributes_follow_direct_edits_of_the_tables():
    net, other = Net(), nn.Identity()
    net._sub_layers["first"] = other
    del net._parameters["scale"]
    net._buffers.pop("mask")
    assert net.first is other and not hasattr(net, "scale") and not hasattr(net, "mask")
    net._sub_layers = {"only": other}
    assert net.only is other and not hasattr(net, "first") and net.sublayers() == [other]


def test_dotted_names():
    net = nn.Sequential(("block.0", Net()))
    inner = net["block.0"]
    assert net.get_sublayer("block.0.first") is inner.first and net.get_sublayer("") is net
    assert net.get_parameter("block.0.first.bias") is inner.first.bias
    assert net.get_buffer("block.0.count") is inner.count
    net.set_sublayer("block.0.first", nn.Identity(), strict=True)
    assert isinstance(inner.first, nn.Identity)
    with pytest.raises(AttributeError, match="second"):
        net.set_sublayer("block.0.second", nn.Identity(), strict=True)


def test_modes_and_apply():
    net, seen = Net(), []
    assert net.eval() is net and not net.first.training
    assert net.train().first.training and not net.train(False).first.training
    assert net.apply(seen.append) is net and seen == [net.first, net]
    assert not any(param.trainable for param in net.requires_grad_(False).parameters())


def test_hooks_replace_inputs_and_outputs_in_order():
    echo = Echo()
    assert (echo(), echo(1), echo(1, 2, a=3)) == (((), {}), ((1,), {}), ((1, 2), {"a": 3}))
    echo.register_forward_pre_hook(lambda layer, inputs: inputs[0] * 2)
    echo.register_forward_pre_hook(lambda layer, inputs: (inputs[0] + 1,), prepend=True)
    with echo.register_forward_pre_hook(lambda layer, inputs, kwargs: (inputs, {"b": 5}), with_kwargs=True):
        assert echo(1, a=3) == ((4,), {"b": 5})
    once = echo.register_forward_post_hook(lambda layer, inputs, output: once.remove())
    echo.register_forward_hook(
        lambda layer, inputs, kwargs, output: (inputs, output[1]["a"]), with_kwargs=True
    )
    assert echo(1, a=3) == ((4,), 3) and len(echo._forward_post_hooks) == 1


def test_always_call_hooks_run_once_when_the_call_fails():
    echo, seen = Echo(), []
    echo.register_forward_post_hook(lambda layer, inputs, output: seen.append(output), always_call=True)
    echo.register_forward_post_hook(lambda layer, inputs, output: 1 / 0)
    with pytest.raises(KeyError):
        echo(fail=True)
    with pytest.raises(ZeroDivisionError):
        echo()
    assert seen == [None, ((), {})]


def test_state_dict_hook_applies_to_saving_only():
    net = Net()
    state = arrays(net)
    handle = net.register_state_dict_hook(lambda state: {"scale": state["scale"]})
    assert list(net.state_dict()) == ["scale"] and net.set_state_dict(state) == ([], [])
    handle.remove()
    assert len(net.state_dict()) == 6


def test_set_state_dict_copies_and_reports():
    source, target = Net(), Net()
    weight, state = target.first.weight, source.state_dict()
    state["scale"], state["extra"] = ("name", np.array([7.0])), 1
    del state["count"]
    with pytest.warns(UserWarning, match="count"):
        assert target.set_state_dict(state) == (["count"], ["extra"])
    assert (
        target.first.weight is weight
        and target.scale.tolist() == [7]
        and target.scale.dtype is dygrad.float32
    )
    np.testing.assert_array_equal(weight.numpy(), source.first.weight.numpy())
    source.first.weight.set_value(np.zeros((2, 3), "float32"))
    assert weight.numpy().all()


@pytest.mark.parametrize(
    ("kind", "value"), [(ValueError, np.zeros((1, 3))), (TypeError, np.zeros(3, int)), (TypeError, "text")]
)
def test_a_value_that_does_not_fit_changes_nothing(kind, value):
    net = Net()
    before = arrays(net)
    with pytest.raises(kind, match="again.bias"):
        net.set_state_dict({**arrays(Net()), "again.bias": value})
    np.testing.assert_equal(arrays(net), before)


def test_loading_by_parameter_name_and_swapping():
    a, b = (nn.Parameter(dygrad.to_tensor([value])) for value in (1.0, 2.0))
    pair = nn.ParameterList([a, b])
    pair.set_state_dict({a.name: b, b.name: a.detach()}, use_structured_name=False)
    assert (float(a), float(b)) == (2, 1)


def test_load_state_dict():
    source, target = Net().to(dtype="float64"), Net()
    with pytest.raises(RuntimeError, match="Missing"):
        target.load_state_dict({})
    assert target.load_state_dict({"z": 1}, strict=False).unexpected_keys == ["z"]
    name = target.scale.name
    target.load_state_dict(source.state_dict(), assign=True)
    source.scale.set_value(np.array([9.0]))
    assert (target.scale.tolist(), target.scale.name, target.scale.trainable) == ([9], name, True)


@pytest.mark.parametrize(
    "convert",
    [
        lambda net: net.to(dtype="float64"),
        lambda net: net.to("float64"),
        lambda net: net.to("cpu", dygrad.float64),
        lambda net: net.to(dygrad.ones([1], "float64")),
        lambda net: net.astype(np.float64),
        nn.Layer.double,
    ],
)
def test_casting_keeps_the_objects_and_the_integers(convert):
    net = Net()
    weight, before = net.first.weight, arrays(net)
    assert convert(net) is net and net.first.weight is weight and weight.trainable
    assert (weight.dtype, net.mask.dtype, net.count.dtype) == (dygrad.float64, dygrad.float64, dygrad.int64)
    np.testing.assert_equal(arrays(net), before)


def test_other_casts():
    net = Net().bfloat16(excluded_layers=[nn.Linear])
    assert (net.scale.dtype, net.first.weight.dtype) == (dygrad.bfloat16, dygrad.float32)
    assert net.type("float64").count.dtype is dygrad.float64
    with pytest.raises(TypeError, match="floating-point"):
        net.to(dtype="int32")


@pytest.mark.training
def test_gradients_are_cast_and_cleared():
    net = Net()
    net(dygrad.ones([1, 2])).sum().backward()
    assert net.double().first.bias.grad.numpy().tobytes() == np.full(3, 2.0).tobytes()
    net.clear_gradients()
    assert net.first.bias.grad.tolist() == [0, 0, 0]
    net.zero_grad()
    assert net.first.bias.grad is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copies_are_whole_and_independent(duplicate):
    net, x = Net().eval(), dygrad.ones([1, 2])
    net.handle = net.register_forward_post_hook(double_output)
    net.scale.trainable, net.scale.need_clip = False, False
    net.first.parents = [net]
    other = duplicate(net)
    assert other.again is other.first is other._sub_layers["first"] and other.first.parents[0] is other
    assert isinstance(other.scale, nn.Parameter) and list(other.state_dict()) == list(net.state_dict())
    assert (other.training, other.scale.trainable, other.scale.need_clip) == (False, False, False)
    assert other.first.weight.trainable and other(x).tolist() == net(x).tolist()
    other.handle.remove()
    other.scale.set_value(np.array([4.0], "float32"))
    assert other(x).tolist() == net(x).tolist() and float(net.scale) == 2
    other._sub_layers["first"] = None
    assert other.first is None and net.first is not None


def test_a_deep_copy_gets_new_parameter_names():
    layer = nn.Linear(1, 1)
    assert copy.deepcopy(layer).weight.name.startswith(layer.weight.name + "_deepcopy_")
    assert copy.copy(layer).weight is layer.weight


def test_reference_counts_alone_free_a_model():
    gc.disable()
    try:
        net = nn.Sequential(Net())
        weight = weakref.ref(net[0].first.weight)
        del net
        assert weight() is None
    finally:
        gc.enable()


def test_repr():
    net = nn.Sequential(nn.Embedding(3, 4, -1), nn.LayerList([nn.Linear(2, 3), nn.Dropout()]), nn.Flatten())
    assert repr(net).splitlines() == [
        "Sequential(",
        "  (0): Embedding(3, 4, padding_idx=-1, sparse=False, scale_grad_by_freq=False)",
        "  (1): LayerList(",
        "    (0): Linear(in_features=2, out_features=3, dtype=float32)",
        "    (1): Dropout(p=0.5, axis=None, mode=upscale_in_train, inplace=False)",
        "  )",
        "  (2): Flatten()",
        ")",
    ]
    assert str(net[0].weight).startswith("Parameter containing:\nTensor(shape=[3, 4]")


def test_a_state_dict_that_matches_no_key_is_refused():
    layer = nn.Linear(2, 2)
    state = layer.state_dict()
    for wrong in {"model": state, "epoch": 3}, {f"module.{key}": value for key, value in state.items()}:
        with pytest.raises(ValueError, match=r"no key matches.*'weight'.*'mod"):
            layer.set_state_dict(wrong)
        with pytest.raises(ValueError, match="no key matches"):
            layer.load_state_dict(wrong, strict=False)
    with pytest.raises(ValueError, match="no key matches"):
        layer.set_state_dict({})
    assert nn.ReLU().set_state_dict({}) == ([], [])


def test_a_call_given_to_the_class_later_is_used():
    class Late(Echo):
        pass

    layer, many = Late(), tuple(range(40))
    assert layer(1, a=2) == Echo.forward(layer, 1, a=2)
    assert layer(*many, a=2) == Echo.forward(layer, *many, a=2)
    Late.__call__ = lambda self, *args, **kwargs: ("outer", super(Late, self).__call__(*args, **kwargs))
    assert layer(1, a=2) == ("outer", Echo.forward(layer, 1, a=2))


def test_a_layer_that_is_its_own_forward_raises():
    layer = Echo()
    vars(layer)["forward"] = layer
    with pytest.raises(RecursionError):
        layer()


def test_lists_of_members_follow_the_named_walks_and_their_overrides():
    class Closed(nn.Sequential):
        def named_sublayers(self, prefix="", include_self=False, *others):
            yield from [(prefix, self)] * include_self

    shared, hidden = Net(), nn.Linear(1, 1)
    for last in (nn.Sequential(hidden), Closed(hidden)):
        model = nn.Sequential(nn.Sequential(nn.Linear(1, 1), shared), shared.first, shared, last)
        assert model.sublayers() == [layer for _, layer in model.named_sublayers()]
        assert [*map(id, model.parameters())] == [id(p) for _, p in model.named_parameters()]
        assert (hidden in model.sublayers()) == (type(last) is not Closed)
