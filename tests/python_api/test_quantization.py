"""PTQ, QAT and weights of few bits, from the float model to the predictor."""

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import inference, nn
from dygrad.kernels.graph import passes
from dygrad.nn import quant
from dygrad.quantization import PTQ, QAT, BaseObserver, QuantConfig, quanter
from dygrad.quantization.observers import AbsmaxObserver, GroupWiseWeightObserver
from dygrad.quantization.quanters import FakeQuanterWithAbsMaxObserver
from dygrad.static import InputSpec


@quanter("PerChannel")
class PerChannelLayer(BaseObserver):
    def __init__(self, layer, axis=None):
        super().__init__()
        self.axis, self.sizes = int(isinstance(layer, nn.Linear)) if axis is None else axis, None

    def forward(self, x):
        self.sizes = x.abs().max([axis for axis in range(x.ndim) if axis != self.axis])
        return x

    def scales(self):
        return self.sizes

    def quant_axis(self):
        return self.axis

    def bit_length(self):
        return 8

    def zero_points(self):
        return None

    cal_thresholds = zero_points


PerChannel = globals()["PerChannel"]


def norm(channels, lowest=0.5):
    layer = nn.BatchNorm2D(channels)
    layer.weight.set_value(dygrad.linspace(lowest, 1.5, channels))
    layer._mean.set_value(dygrad.randn([channels]) / 4)
    return layer


class Residual(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2D(3, 20, 3, padding=1), norm(20)
        self.depthwise, self.mix = nn.Conv2D(20, 20, 3, padding=1, groups=20), nn.Conv2D(20, 20, 1)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.stem(x)), 3, 2, 1)
        return F.relu(self.norm(self.mix(F.hardswish(self.depthwise(x)))) + x)


def conv(**options):
    return nn.Conv2D(3, 8, 3, **options)


def head(features):
    return nn.Flatten(), nn.Linear(features, 70), nn.GELU(), nn.Linear(70, 5)


# Each takes [batch, 3, 9, 9]. With it are the ops that the predictor must have fused away.
MODELS = {
    "pool first": (
        lambda: nn.Sequential(conv(padding=1), nn.MaxPool2D(2), norm(8, -1), nn.ReLU(), *head(128)),
        {"max_pool", "pool_channels_last", "relu", "gelu", "multiply", "add"},
    ),
    "pool last": (
        lambda: nn.Sequential(conv(), norm(8), nn.ReLU(), nn.MaxPool2D(3), *head(32)),
        {"max_pool", "pool_channels_last", "relu", "fixed_batch_norm"},
    ),
    "pool after a negative scale": (lambda: nn.Sequential(conv(), norm(8, -1), nn.MaxPool2D(2)), set()),
    "pool after a valley": (lambda: nn.Sequential(conv(), nn.Silu(), nn.MaxPool2D(2)), {"silu"}),
    "pool with a part window": (lambda: nn.Sequential(conv(), nn.MaxPool2D(2, ceil_mode=True)), set()),
    "residual": (Residual, {"add", "hardswish", "max_pool", "relu"}),
    "reflected": (
        lambda: nn.Sequential(conv(padding=2, padding_mode="reflect", stride=2, dilation=2)),
        set(),
    ),
    "channels last": (
        lambda: nn.Sequential(nn.Conv2D(9, 6, 2, padding="SAME", groups=3, data_format="NHWC")),
        set(),
    ),
}


def only_products(activation, weight):
    config = QuantConfig(None, None)
    config.add_type_config([nn.Conv2D, nn.Linear], activation, weight)
    return config


def calibrated(model, config, x, **options):
    ptq = PTQ(config)
    observed = ptq.quantize(model.eval())
    assert dygrad.equal_all(observed(x), model(x))
    return ptq.convert(observed, **options)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Saves a model, and gives the predictor's result and the names of the ops that it ran."""

    def run(model, *inputs, specs=None):
        names = []
        monkeypatch.setattr(
            passes, "PASSES", [*passes.PASSES, lambda editor: names.extend(s.op.name for s in editor.steps())]
        )
        specs = specs or [InputSpec([None, *x.shape[1:]]) for x in inputs]
        dygrad.jit.save(model, str(tmp_path / "model"), specs)
        assert dygrad.equal_all(dygrad.jit.load(str(tmp_path / "model"))(*inputs), model(*inputs))
        return inference.create_predictor(inference.Config(str(tmp_path / "model"))).run([*inputs])[0], names

    return run


def distance(x, wanted):
    assert x.shape == wanted.shape
    return float((x - wanted).norm() / wanted.norm())


@pytest.mark.parametrize("weight", [AbsmaxObserver(), PerChannel()], ids=repr)
@pytest.mark.parametrize("name", MODELS)
def test_a_converted_model_runs_on_the_integer_kernels(name, weight, serve):
    dygrad.seed(0)
    (build, fused), x = MODELS[name], dygrad.randn([7, 3, 9, 9])
    model = build()
    converted = calibrated(model, only_products(AbsmaxObserver(), weight), x)
    assert 0 < distance(converted(x), model(x)) < 0.04
    assert {p.dtype for p in converted.parameters() if p.ndim > 1} == {dygrad.int8}
    served, names = serve(converted, x)
    assert distance(served, converted(x)) < 1e-5
    products = [layer for layer in model.sublayers() if isinstance(layer, nn.Linear | nn.Conv2D)]
    assert sum(name.startswith("packed_integer") for name in names) == len(products)
    assert not fused & {*names}


@pytest.mark.parametrize("name", ["pool first", "pool last", "residual"])
def test_a_global_config_rounds_the_input_of_every_leaf(name, serve):
    dygrad.seed(0)
    model, x = MODELS[name][0](), dygrad.randn([7, 3, 9, 9])
    converted = calibrated(model, QuantConfig(AbsmaxObserver(), AbsmaxObserver()), x)
    assert distance(converted(x), model(x)) < 0.06
    served, names = serve(converted, x)
    assert distance(served, converted(x)) < 1e-5
    assert "dequantize" in names and "packed_integer_conv" in names


@pytest.mark.parametrize("rows", [(1, 5), (5, 1), (5, 5)])
@pytest.mark.parametrize("layer", [lambda: nn.Linear(4, 4), lambda: nn.Conv2D(4, 4, 3, padding=1)])
def test_a_fused_residual_may_broadcast(layer, rows, serve):
    class Sum(nn.Layer):
        def __init__(self):
            super().__init__()
            self.first, self.second = layer(), layer()

        def forward(self, x, y=None):
            return self.second((self.first(x) + (x if y is None else y)).tanh())

    dygrad.seed(0)
    x, y = (dygrad.randn([count, 4, 3, 4]) for count in rows)
    converted = calibrated(Sum(), only_products(AbsmaxObserver(), AbsmaxObserver()), x)
    served, names = serve(converted, x, y)
    assert distance(served, converted(x, y)) < 1e-5 and "add" not in names


@pytest.mark.parametrize(
    ("activation", "weight", "op", "limit"),
    [
        (None, AbsmaxObserver(), "weight_only_linear", 0.02),
        (None, GroupWiseWeightObserver(4, 32), "weight_only_linear", 0.15),
        (None, GroupWiseWeightObserver(8, 8), "packed_linear", 0.02),
        (AbsmaxObserver(5), AbsmaxObserver(6), "packed_integer_linear", 0.15),
        (AbsmaxObserver(16), AbsmaxObserver(12), "packed_linear", 0.001),
        (AbsmaxObserver(), PerChannel(0), "packed_linear", 0.02),
    ],
    ids=repr,
)
@pytest.mark.parametrize("remain_weight", [False, True])
def test_other_settings(activation, weight, op, limit, remain_weight, serve):
    dygrad.seed(0)
    model, x = nn.Sequential(nn.Linear(64, 24)), dygrad.randn([9, 64])
    converted = calibrated(model, QuantConfig(activation, weight), x, remain_weight=remain_weight)
    assert limit / 20 < distance(converted(x), model(x)) < limit
    assert dygrad.equal_all(converted[0].weight.astype("float32"), model[0].weight).item() == remain_weight
    served, names = serve(converted, x)
    assert distance(served, converted(x)) < 1e-5 and op in names


def test_the_most_specific_setting_wins_and_shared_weights_survive():
    first, second, third = (nn.Linear(4, 4) for _ in range(3))
    second.weight = first.weight
    model = nn.Sequential(first, nn.Sequential(second, quant.Stub(AbsmaxObserver(7))), third, first).eval()
    config = QuantConfig(None, AbsmaxObserver(8))
    config.add_type_config(nn.Sequential, None, AbsmaxObserver(6))
    config.add_layer_config(third)
    observed = PTQ(config).quantize(model)
    assert observed[0] is observed[3] and observed[2].weight_quanter is None and model[0] is first
    found = observed[0].weight_quanter, observed[1][0].weight_quanter, observed[1][1]._observer
    assert [observer.bit_length() for observer in found] == [8, 6, 7]
    x = dygrad.randn([50, 4])
    assert distance(calibrated(model, config, x)(x), model(x)) < 0.2


def test_a_converted_model_can_be_moved_and_its_state_loaded():
    config, x = only_products(AbsmaxObserver(), AbsmaxObserver()), dygrad.randn([4, 3, 9, 9])
    first, second = (calibrated(MODELS["pool last"][0](), config, x) for _ in range(2))
    second.set_state_dict(first.state_dict())
    assert dygrad.equal_all(second.to("cpu")(x), first(x))


def test_mistakes_are_refused():
    model, config = nn.Sequential(nn.Linear(2, 2)), QuantConfig(AbsmaxObserver(), AbsmaxObserver())
    with pytest.raises(ValueError, match=r"model\.eval"):
        PTQ(config).quantize(model)
    fake = QAT(QuantConfig(FakeQuanterWithAbsMaxObserver(), FakeQuanterWithAbsMaxObserver()))
    with pytest.raises(ValueError, match="seen any data"):
        fake.convert(fake.quantize(model))
    observed = PTQ(config).quantize(model.eval())
    with pytest.raises(ValueError, match="seen any data"):
        PTQ(config).convert(observed)
    observed(dygrad.full([1, 2], float("nan")))
    with pytest.raises(ValueError, match="finite"):
        PTQ(config).convert(observed)
    with pytest.raises(TypeError, match="factory"):
        QuantConfig(AbsmaxObserver, None)
    with pytest.raises(TypeError, match="layer of this kind"):
        quant.qat.QuantedConv2D(model[0], config.global_config)
    with pytest.raises(NotImplementedError, match="zero points"):
        quant.format.LinearQuanter(1.0, zero_point=3)


@pytest.mark.training
def test_a_fake_quanter_has_paddles_values_and_passes_gradients_straight_through():
    layer = FakeQuanterWithAbsMaxObserver()._instance(None)
    x = dygrad.to_tensor([-3.0, 0.3, 1.0, 2.5, -0.011], stop_gradient=False)
    y = layer(x)
    (y * dygrad.arange(5.0)).sum().backward()
    np.testing.assert_allclose(y.numpy(), [-2.0526316, 0.30708662, 1.0020721, 2.0526316, -0.01616245], 1e-6)
    assert x.grad.tolist() == [0, 1, 2, 3, 4]
    layer.eval()(x * 9)
    state = {name: value.item() for name, value in layer.state_dict().items()}
    assert state == pytest.approx({"_scale": 3.9 / 1.9, "_state": 1.9, "_accum": 3.9})


@pytest.mark.training
def test_qat_learns_and_converts(serve):
    dygrad.seed(0)
    x = dygrad.randn([256, 8])
    labels, fake = (x[:, 0] * x[:, 1] > 0).astype("int64"), FakeQuanterWithAbsMaxObserver()
    qat = QAT(only_products(fake, fake))
    model = qat.quantize(nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 2)))
    optimizer = dygrad.optimizer.Adam(0.02, parameters=model.parameters())
    for _ in range(100):
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()
        optimizer.clear_grad()
    served, names = serve(qat.convert(model).eval(), x)
    assert names == ["quantize", "packed_integer_linear", "packed_integer_linear"]
    assert (served.argmax(1) == labels).sum() > 250 and distance(served, model.eval()(x)) < 0.01


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("group_size", [-1, 64])
@pytest.mark.parametrize("bits", [8, 4])
def test_weight_only_layers(bits, group_size, dtype):
    dygrad.seed(0)
    weight, bias, x = (dygrad.randn(shape).astype(dtype) for shape in ([128, 20], [20], [2, 3, 128]))
    weight[:, 3] = 0
    algo = f"weight_only_int{bits}"
    packed, scale = quant.weight_quantize(weight, algo, group_size=group_size)
    assert (packed.shape, packed.dtype, scale.dtype) == ([20 * bits // 8, 128], dygrad.int8, weight.dtype)
    assert scale.shape == ([20] if group_size < 0 else [2, 20])
    back = quant.weight_dequantize(packed, scale, algo, "float32", group_size)
    steps = scale.astype("float32").reshape([-1, 1, 20])
    assert ((back - weight.astype("float32")).abs().reshape([len(steps), -1, 20]) <= 0.5001 * steps).all()
    out = quant.weight_only_linear(x, packed, bias, scale, f"int{bits}", group_size=group_size)
    wanted = x.astype("float32") @ back + bias.astype("float32")
    assert (
        out.dtype == x.dtype and distance(out.astype("float32"), wanted) < 2 * dygrad.finfo(dtype).eps + 1e-6
    )


@pytest.mark.training
def test_gradients_pass_through_a_weight_only_layer():
    packed, scale = quant.weight_quantize(dygrad.randn([16, 4]), "weight_only_int4")
    x = dygrad.randn([2, 16]).requires_grad_()
    quant.weight_only_linear(x, packed, None, scale, "int4").sum().backward()
    assert dygrad.allclose(
        x.grad[1], quant.weight_dequantize(packed, scale, "weight_only_int4").sum(1), atol=1e-6
    )


def test_llm_int8_keeps_outliers_in_floats(serve):
    dygrad.seed(0)
    packed, scale = quant.weight_quantize(dygrad.randn([64, 16]), "llm.int8")
    x = dygrad.randn([5, 64])
    x[:, 7] *= 100
    wanted = quant.weight_only_linear(x, packed, None, scale)
    served, _ = serve(lambda x: quant.llm_int8_linear(x, packed, None, scale), x)
    assert (
        0
        < 10 * distance(served, wanted)
        < distance(quant.llm_int8_linear(x, packed, None, scale, 1e9), wanted)
    )


class Reaching(nn.Layer):
    """It uses more of its sublayers than their calls."""

    def __init__(self):
        super().__init__()
        self.recurrent, self.norm, self.linear = nn.LSTM(8, 8), nn.LayerNorm(8), nn.Linear(8, 8)
        self.linear.register_forward_pre_hook(lambda layer, inputs: inputs[0] + 1)
        self.linear.register_forward_post_hook(lambda layer, inputs, out: out * 3)

    def forward(self, x):
        x = self.norm(self.recurrent(x)[0]) * self.norm.weight
        return self.linear(x.astype(self.linear.weight.dtype)) @ self.linear.weight.T


def test_hooks_weights_and_attributes_of_sublayers_keep_their_meaning():
    dygrad.seed(0)
    model, x = Reaching().eval(), dygrad.randn([6, 5, 8])
    converted = calibrated(model, QuantConfig(AbsmaxObserver(), AbsmaxObserver()), x)
    assert converted.state_dict()["linear.weight"].dtype is dygrad.int8
    assert 0 < distance(converted(x), model(x)) < 0.03


def test_a_layer_that_cannot_be_replaced_is_refused():
    ptq = PTQ(QuantConfig(AbsmaxObserver(), AbsmaxObserver()))
    with pytest.raises(ValueError, match="in a Sequential"):
        ptq.quantize(nn.Linear(2, 2).eval())
    with pytest.raises(ValueError, match="remove_weight_norm"):
        ptq.quantize(nn.Sequential(nn.utils.weight_norm(nn.Linear(2, 2))).eval())
