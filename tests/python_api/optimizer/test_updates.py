"""Each optimizer against its formula in float64."""

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.kernels.ops.optimizer import add_rows
from dygrad.optimizer import SGD, Adam, AdamW, Momentum
from dygrad.regularizer import L1Decay, L2Decay

SHAPES = [(5, 7), (7,), (), (0, 3)]
KINDS = [SGD, Momentum, Adam, AdamW]


class Formula:
    """One parameter's training, written out."""

    def __init__(self, kind, value, rate=0.1, weight_decay=None, **options):
        self.kind, self.value, self.rate, self.options = kind, np.array(value, np.float64), rate, options
        self.weight_decay = 0.01 if weight_decay is None and kind is AdamW else weight_decay
        self.mean = self.square = self.peak = self.steps = 0

    def step(self, grad):
        get, decay = self.options.get, self.weight_decay
        grad = grad * get("rescale_grad", 1)
        if self.kind is AdamW:
            self.value *= 1 - self.rate * decay
        elif isinstance(decay, L1Decay):
            grad = grad + decay._coeff * np.sign(self.value)
        elif decay is not None:
            grad = grad + getattr(decay, "_coeff", decay) * self.value
        if self.kind is Momentum:
            self.mean = get("momentum", 0.9) * self.mean + grad
            grad = grad + get("momentum", 0.9) * self.mean if get("use_nesterov") else self.mean
        elif self.kind is not SGD:
            beta1, beta2 = get("beta1", 0.9), get("beta2", 0.999)
            self.steps += 1
            self.mean = beta1 * self.mean + (1 - beta1) * grad
            self.square = beta2 * self.square + (1 - beta2) * grad**2
            self.peak = np.maximum(self.peak, self.square) if get("amsgrad") else self.square
            root = np.sqrt(self.peak / (1 - beta2**self.steps))
            grad = self.mean / (1 - beta1**self.steps) / (root + get("epsilon", 1e-8))
        self.value -= self.rate * grad


def parameter(value, dtype="float64", **attr):
    value = np.asarray(value, np.float64)
    attr = dygrad.ParamAttr(initializer=nn.initializer.Assign(value), **attr)
    return dygrad.create_parameter(value.shape, dtype, attr=attr)


def give(param, grad):
    param.grad = None if grad is None else dygrad.to_tensor(np.asarray(grad, np.float64)).astype(param.dtype)


def values(tensor):
    return tensor.astype("float64").numpy()


def train(optimizer, params, formulas, steps=4, tolerance=1e-12, skips=lambda step, i: False):
    rng = np.random.default_rng(1)
    for step in range(steps):
        for i, (param, formula) in enumerate(zip(params, formulas, strict=True)):
            give(param, None if skips(step, i) else rng.standard_normal(param.shape) * 3 / (1 + step) ** 2)
            if param.grad is not None:
                formula.step(values(param.grad))
        optimizer.step()
        for param, formula in zip(params, formulas, strict=True):
            np.testing.assert_allclose(values(param), formula.value, rtol=tolerance, atol=tolerance)


def model(kind, dtype="float64", shapes=SHAPES, **options):
    rng = np.random.default_rng(0)
    params = [parameter(rng.standard_normal(shape), dtype) for shape in shapes]
    formulas = [Formula(kind, values(param), **options) for param in params]
    return kind(0.1, parameters=params, **options), params, formulas


SETTINGS = [
    *[(kind, {}) for kind in KINDS],
    *[(kind, {"weight_decay": 0.3}) for kind in KINDS],
    *[(kind, {"weight_decay": decay}) for kind in KINDS[:3] for decay in (L1Decay(0.2), L2Decay(0.4))],
    (Momentum, {"momentum": 0.5, "use_nesterov": True, "use_multi_tensor": True}),
    (Momentum, {"rescale_grad": 0.25, "weight_decay": 0.1}),
    (Adam, {"beta1": 0.0, "beta2": 0.5, "epsilon": 0.1, "use_multi_tensor": True, "lazy_mode": True}),
    (Adam, {"beta2": 0.5, "amsgrad": True}),
    (AdamW, {"beta1": 0.8, "beta2": 0.5, "amsgrad": True, "weight_decay": 0.2, "multi_precision": True}),
]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-6)])
@pytest.mark.parametrize(("kind", "options"), SETTINGS)
def test_update_follows_the_formula(kind, options, dtype, tolerance):
    train(*model(kind, dtype, **options), tolerance=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_each_parameter_counts_its_own_steps(kind):
    train(*model(kind, shapes=[(3,)] * 6), steps=40, skips=lambda step, i: (step * 37 + 5) >> i & 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_large_parameters_are_the_same_at_any_thread_count(kind, dtype):
    results, before = [], dygrad.get_num_threads()
    try:
        for threads in (1, 3):
            dygrad.set_num_threads(threads)
            optimizer, params, formulas = model(
                kind, dtype, [(70_001,), (0,), (3,), (513, 99)], multi_precision=True
            )
            train(optimizer, params, formulas, steps=2, tolerance=1e-6 if dtype == "float32" else 2**-8)
            results.append([param.numpy().tobytes() for param in params])
    finally:
        dygrad.set_num_threads(before)
    assert results[0] == results[1]


@pytest.mark.parametrize("kind", KINDS)
def test_settings_come_from_the_group_then_the_param_attr_then_the_optimizer(kind):
    params = [parameter([1.0, -2.0], learning_rate=scale) for scale in (3.0, 3.0, 1.0)]
    groups = [{"params": params[:1], "learning_rate": 0.5, "weight_decay": 0.7}, {"params": iter(params[1:])}]
    expected = [(0.05, 0.7), (0.3, 0.2), (0.1, 0.2)]
    formulas = [Formula(kind, [1, -2], rate, decay) for rate, decay in expected]
    train(kind(0.1, parameters=groups, weight_decay=0.2), params, formulas)


def test_a_regularizer_replaces_weight_decay_unless_the_group_has_one():
    params = [parameter([1.0, -2.0], regularizer=L1Decay(0.3)) for _ in range(2)]
    optimizer = SGD(
        0.1, [{"params": params[0]}, {"params": params[1], "weight_decay": 0.0}], weight_decay=0.5
    )
    train(optimizer, params, [Formula(SGD, [1, -2], weight_decay=decay) for decay in (L1Decay(0.3), 0.0)])


def test_groups_have_their_own_betas():
    params = [parameter([1.0, -2.0]) for _ in range(2)]
    optimizer = Adam(0.1, parameters=[{"params": params[:1], "beta1": 0.2}, {"params": params[1:]}])
    train(optimizer, params, [Formula(Adam, [1, -2], beta1=0.2), Formula(Adam, [1, -2])])


def test_lr_ratio_and_apply_decay_param_fun():
    params = [parameter([1.0, -2.0], name=name) for name in ("weight", "bias")]
    ratios = {"weight": 0.5, "bias": 2.0}
    optimizer = AdamW(
        0.1,
        parameters=params,
        weight_decay=0.3,
        lr_ratio=lambda param: ratios[param.name],
        apply_decay_param_fun=lambda name: name != "bias",
    )
    formulas = [Formula(AdamW, [1, -2], 0.05, 0.3), Formula(AdamW, [1, -2], 0.2, 0.0)]
    train(optimizer, params, formulas)
    ratios["bias"], formulas[1].rate = 1.0, 0.1
    train(optimizer, params, formulas)


def test_the_plan_follows_every_change():
    beta1 = dygrad.to_tensor(0.5, "float64")
    a, b, c = (parameter([1.0, -2.0]) for _ in range(3))
    optimizer = Adam(0.1, beta1, parameters=[a, b])
    formulas = [Formula(Adam, [1, -2], beta1=0.5) for _ in range(3)]

    def check(count=2, tolerance=1e-12):
        train(optimizer, [a, b, c][:count], formulas[:count], steps=2, tolerance=tolerance)

    check()
    optimizer.set_lr(0.2)
    formulas[0].rate = formulas[1].rate = formulas[2].rate = 0.2
    check()
    a.optimize_attr["learning_rate"], formulas[0].rate = 2.0, 0.4
    check()
    b.regularizer = formulas[1].weight_decay = L2Decay(0.5)
    check()
    beta1.set_value(np.array(0.25))
    for formula in formulas:
        formula.options["beta1"] = 0.25
    check()
    b.stop_gradient, frozen = True, values(b)
    check(1)
    np.testing.assert_array_equal(values(b), frozen)
    b.trainable = True
    check()
    optimizer._add_param_group({"params": [c]})
    check(3)
    optimizer._param_groups[1]["learning_rate"], formulas[2].rate = 0.5, 0.1
    check(3)
    nn.ParameterList([a]).to(dtype="float32")
    check(3, 1e-6)
    assert optimizer.state_dict()[f"{a.name}_moment1_0"].dtype is dygrad.float32


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_master_weights_keep_small_updates(kind, dtype):
    exact, master, plain = (
        parameter([1.0] * 19, "float32"),
        parameter([1.0] * 19, dtype),
        parameter([1.0], dtype),
    )
    optimizers = [
        kind(1e-5, parameters=[exact, master], multi_precision=True),
        kind(1e-5, parameters=[plain]),
    ]
    for param in (exact, master, plain):
        give(param, np.ones(param.shape))
    for _ in range(300):
        for optimizer in optimizers:
            optimizer.step()
    np.testing.assert_array_equal(
        optimizers[0].state_dict()["master_weights"][master.name].numpy(), exact.numpy()
    )
    np.testing.assert_array_equal(values(master), values(exact.astype(dtype)))
    assert values(master)[0] < 1 and values(plain)[0] == 1


@pytest.mark.parametrize("fused", [True, False])
def test_setting_a_parameter_reaches_its_master_weight(fused, monkeypatch):
    if not fused:
        monkeypatch.setattr(dygrad.optimizer.sgd, "sgd", dygrad.optimizer.sgd.sgd.composite)
    param = parameter([1.0, 1.0], "bfloat16")
    optimizer = SGD(2**-12, [param], multi_precision=True)
    give(param, [1, 1])
    optimizer.step()
    with dygrad.no_grad():
        param[0] = 4.0
        assert optimizer.state_dict()["master_weights"][param.name].tolist() == [4, 1 - 2**-12]
        optimizer.step()
    assert optimizer.state_dict()["master_weights"][param.name].tolist() == [4 - 2**-12, 1 - 2**-11]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("low", "moments"), [(False, dygrad.float32), (True, dygrad.bfloat16)])
def test_moments_of_half_parameters(dtype, low, moments):
    param = parameter([1.0], dtype)
    optimizer = AdamW(0.25, parameters=[param], weight_decay=0, use_lowprecision_moment=low)
    give(param, [2**-13])
    optimizer.step()
    square = optimizer.state_dict()[f"{param.name}_moment2_0"]
    assert square.dtype is moments and float(square) == pytest.approx(2**-26 / 1000, rel=2**-8, abs=0)
    assert float(param) == 0.75


def test_a_small_decay_is_not_lost():
    param = parameter([1.0], "float32")
    optimizer = AdamW(1e-3, parameters=[param], weight_decay=0.01)
    give(param, [0])
    for _ in range(1000):
        optimizer.step()
    assert float(param) == pytest.approx((1 - 1e-5) ** 1000, abs=3e-6)


def test_decayed_moments_become_zero_and_nan_stays():
    param = parameter([1.0, 1.0], "float32")
    optimizer = Adam(parameters=[param], amsgrad=True)
    give(param, [1, np.nan])
    optimizer.step()
    give(param, [0, 0])
    for _ in range(1000):
        optimizer.step()
    np.testing.assert_array_equal(optimizer.state_dict()[f"{param.name}_moment1_0"].numpy(), [0, np.nan])
    assert np.isnan(param.numpy()).tolist() == [False, True]


def test_repeated_strided_and_overlapping_parameters():
    memory = dygrad.zeros([2, 3], "float64")
    whole, transposed = nn.Parameter(memory), nn.Parameter(memory.transpose([1, 0]))
    give(whole, np.ones((2, 3)))
    give(transposed, np.arange(6).reshape(3, 2))
    SGD(1.0, [whole, transposed, whole]).step()
    np.testing.assert_array_equal(memory.numpy(), -1 - np.arange(6).reshape(3, 2).T)


def embedding_steps(kind, sparse, dtype="float64", **options):
    table = nn.Embedding(
        6, 3, sparse=sparse, dtype=dtype, weight_attr=nn.initializer.Assign(np.arange(18.0) / 4)
    )
    optimizer = kind(0.125, parameters=table.parameters(), **options)
    history = []
    for ids in ([1, 4, 1, 1], [0, 4], [], [1]):
        rows = table(dygrad.to_tensor(np.array(ids, np.int64)))
        (rows * dygrad.to_tensor([1.0, -2.0, 0.5]).astype(dtype)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        history.append(values(table.weight))
    return np.array(history)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight_decay": 0.25},
        {"grad_clip": nn.ClipGradByValue(1.5)},
        {"grad_clip": nn.ClipGradByValue(1.5, 0.5)},
        {"grad_clip": nn.ClipGradByNorm(3.0)},
        {"grad_clip": nn.ClipGradByGlobalNorm(3.0)},
        {"dtype": "float16"},
        {"dtype": "bfloat16", "multi_precision": True},
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_sparse_gradient_gives_the_dense_update(kind, options):
    sparse, dense = (embedding_steps(kind, flag, **options) for flag in (True, False))
    np.testing.assert_allclose(sparse, dense, rtol=1e-14 if "grad_clip" in options else 0)


@pytest.mark.parametrize("kind", [Adam, AdamW])
def test_lazy_mode_moves_only_the_rows_of_the_gradient(kind):
    history = embedding_steps(kind, True, lazy_mode=True, amsgrad=True, weight_decay=0.25)
    rows = [Formula(kind, row, 0.125, 0.25, amsgrad=True) for row in np.arange(18.0).reshape(6, 3) / 4]
    for step, counts in enumerate([{1: 3, 4: 1}, {0: 1, 4: 1}, {}, {1: 1}]):
        for row, count in counts.items():
            rows[row].steps = step
            rows[row].step(count * np.array([1.0, -2.0, 0.5]))
        np.testing.assert_allclose(history[step], [row.value for row in rows], rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"grad_clip": nn.ClipGradByGlobalNorm(1.0)}])
@pytest.mark.parametrize("make", [SGD, lambda *args, **options: Adam(*args, lazy_mode=True, **options)])
def test_sparse_steps_never_build_the_dense_gradient(make, options, monkeypatch):
    table = nn.Embedding(50, 2, sparse=True)
    before = table.weight.numpy()
    table(dygrad.to_tensor([7, 7, 9])).sum().backward()
    monkeypatch.delattr(type(table.weight.grad), "to_dense")
    make(0.1, parameters=table.parameters(), **options).step()
    assert np.flatnonzero((table.weight.numpy() != before).any(1)).tolist() == [7, 9]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_step_between_forward_and_backward_keeps_the_gradient(sparse):
    table = nn.Embedding(3, 2, sparse=sparse)
    table(dygrad.to_tensor([1])).sum().backward()
    loss = (table.weight * table.weight).sum()
    before = table.weight.numpy()
    SGD(0.1, table.parameters()).step()
    assert table.weight.tolist() != before.tolist()
    assert dygrad.grad(loss, table.weight)[0].tolist() == (2 * before).tolist()


@pytest.mark.parametrize("dtypes", [["float32"], ["float32", "float64"]])
def test_a_step_after_backward_copies_nothing(dtypes):
    params = [dygrad.ones([1000], dtype).requires_grad_() for dtype in dtypes]
    optimizer = SGD(0.1, params)
    loss = sum((param * param).sum() for param in params)
    loss.backward()
    dygrad.device.reset_max_memory_allocated()
    before = dygrad.device.max_memory_allocated()
    optimizer.step()
    assert dygrad.device.max_memory_allocated() == before


def test_clipping_is_by_group_and_before_weight_decay():
    a, b, c = parameter([2.0]), parameter([2.0]), parameter([2.0], need_clip=False)
    for param in (a, b, c):
        give(param, [3])
    SGD(0.1, [{"params": [a]}, {"params": [b, c]}], 0.5, nn.ClipGradByGlobalNorm(1.0)).step()
    assert [float(a), float(b), float(c)] == pytest.approx([1.8, 1.8, 1.6])
    assert float(a.grad) == 3


def test_minimize_and_clear_grad():
    a, b, c = (parameter([1.0]) for _ in range(3))
    optimizer = SGD(1.0, [a, b, c])
    loss = (a + 2 * b + 3 * c).sum()
    assert optimizer.minimize(loss) == ([], [])
    loss.backward()
    _, pairs = optimizer.minimize(loss, parameters=[a, b.name], no_grad_set={a})
    assert [param.name for param, _ in pairs] == [b.name]
    optimizer.minimize(loss)
    assert [float(a), float(b), float(c)] == [0, -3, -2]
    optimizer.clear_grad()
    assert float(a.grad) == 0
    optimizer.zero_grad()
    assert a.grad is None


def test_the_rate_follows_a_scheduler():
    param = parameter([0.0])
    scheduler = dygrad.optimizer.lr.StepDecay(1.0, 1, 0.5)
    optimizer = SGD(scheduler, [param])
    give(param, [1])
    for _ in range(3):
        optimizer.step()
        scheduler.step()
    assert (float(param), optimizer.get_lr()) == (-1.75, 0.125)
    with pytest.raises(RuntimeError, match="scheduler"):
        optimizer.set_lr(0.1)
    optimizer.set_lr_scheduler(dygrad.optimizer.lr.StepDecay(3.0, 1))
    assert optimizer.get_lr() == 3


@pytest.mark.parametrize(
    ("kind", "match", "make"),
    [
        (ValueError, "parameters must be given", lambda p: SGD(0.1)),
        (TypeError, "list of tensors", lambda p: SGD(0.1, p)),
        (TypeError, "list of tensors", lambda p: SGD(0.1, {p})),
        (TypeError, "one is a tuple", lambda p: SGD(0.1, [("name", p)])),
        (TypeError, "learning_rate", lambda p: SGD([p], [p])),
        (ValueError, "learning_rate", lambda p: SGD(float("nan"), [p])),
        (ValueError, "'params'", lambda p: SGD(0.1, [{"parameters": [p]}])),
        (ValueError, "'lr'", lambda p: SGD(0.1, [{"params": [p], "lr": 0.1}])),
        (ValueError, "more than one group", lambda p: SGD(0.1, [{"params": [p]}, {"params": [p]}])),
        (ValueError, "weight_decay", lambda p: SGD(0.1, [p], -1.0)),
        (TypeError, "grad_clip", lambda p: SGD(0.1, [p], grad_clip=1.0)),
        (ValueError, "beta1", lambda p: Adam(beta1=1.0, parameters=[p])),
        (ValueError, "epsilon", lambda p: Adam(epsilon=-1.0, parameters=[p])),
        (TypeError, "weight_decay", lambda p: AdamW(parameters=[p], weight_decay=L2Decay(0.1))),
        (TypeError, "lr_ratio", lambda p: AdamW(parameters=[p], lr_ratio=0.5)),
    ],
)
def test_bad_arguments(kind, match, make):
    with pytest.raises(kind, match=match):
        make(parameter([1.0]))


@pytest.mark.parametrize("width", [1, 8, 13, 300])
@pytest.mark.parametrize("height", [3, 5000])
def test_adding_rows_sums_repeats_and_checks_every_index_first(height, width):
    rng = np.random.default_rng(0)
    rows, values = rng.integers(0, height, 3000), rng.integers(-9, 9, (3000, width)).astype("float32")
    table, expected = dygrad.ones([height, width]), np.ones((height, width))
    np.add.at(expected, rows, 0.5 * values)
    add_rows(table, dygrad.to_tensor(rows), dygrad.to_tensor(values), 0.5)
    for rows[-1] in (-1, height, -(2**63), 2**63 - 1):
        with pytest.raises(IndexError):
            add_rows(table, dygrad.to_tensor(rows), dygrad.to_tensor(values), 0.5)
    assert (table.numpy() == expected).all()
