import copy
import pickle
import sys
import threading

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import amp, bfloat16, float16, float32, float64, nn
from dygrad.amp import _autocast, _table
from dygrad.kernels.core import modes
from dygrad.kernels.dispatch.op import OPS
from tests.support import assert_values, const, leaf


def test_paddles_names_stand_for_real_ops_or_functions():
    aliased = [name for names in _table._OWN_NAMES.values() for name in names]
    assert [name for name in aliased if name not in OPS and not _autocast._functions(name)] == []


def dtypes_under(half, **options):
    x, image = dygrad.randn([4, 4]), dygrad.randn([1, 2, 4, 4])
    conv, norm, layer_norm = nn.Conv2D(2, 2, 1), nn.BatchNorm2D(2), nn.LayerNorm(4)
    with amp.auto_cast(dtype=half.name, **options):
        low = x.astype(half)
        results = {
            "matmul": x @ x,
            "conv": conv(image),
            "batch_norm": norm(image.astype(half)),
            "layer_norm": layer_norm(low),
            "softmax": F.softmax(low),
            "relu": F.relu(low),
            "relu32": F.relu(x),
            "mixed": low + x,
            "0-d": low * x.sum().astype(float32),
            "reshape": x.reshape([16]),
            "in place": low.clone().exp_(),
        }
    assert all(value.dtype in (half, float32) for value in results.values())
    return {name for name, value in results.items() if value.dtype is half}


@pytest.mark.parametrize("half", [float16, bfloat16])
def test_levels(half):
    first = {"matmul", "conv", "batch_norm", "relu", "in place"}
    second = first | {"layer_norm", "softmax"}
    assert dtypes_under(half) == first
    assert dtypes_under(half, level="O2") == second
    assert dtypes_under(half, level="O2", use_promote=False) == second | {"relu32", "mixed", "0-d"}
    assert dtypes_under(half, level="OD") == {"matmul", "conv", "in place"}
    assert dtypes_under(half, level="O0") == dtypes_under(half, enable=False)
    assert "matmul" not in dtypes_under(half, enable=False)
    lists = {"custom_white_list": {"elementwise_add", "softmax"}, "custom_black_list": ["conv2d", "relu"]}
    assert dtypes_under(half, **lists) == first - {"conv", "relu"} | {"mixed", "softmax"}


def test_float64_and_integers_are_left_alone():
    x, n = const([[1.0]], "float64"), const([[3]], "int64")
    with amp.auto_cast():
        assert ((x @ x).dtype, (n @ n).dtype) == (float64, dygrad.int64)


def test_nesting_decorating_and_errors_restore_the_state():
    x = const([[1.0]])

    @amp.auto_cast(dtype="bfloat16")
    def product(depth):
        return product(depth - 1) if depth else x @ x

    with pytest.raises(ValueError, match="matmul"), amp.auto_cast():
        assert product(2).dtype is bfloat16
        with amp.auto_cast(False):
            assert (x @ x).dtype is float32 and not amp.is_autocast_enabled()
        assert (x @ x).dtype is float16 and amp.get_autocast_dtype() == "float16"
        x @ const([[1.0], [2.0]])
    assert (x @ x).dtype is float32


def test_each_thread_has_its_own_state():
    x, seen = const([[1.0]]), []

    def other():
        seen.append((x @ x).dtype)
        with amp.autocast("cpu", "bfloat16"):
            seen.append((x @ x).dtype)

    with amp.auto_cast():
        thread = threading.Thread(target=other)
        thread.start()
        thread.join()
        seen.append((x @ x).dtype)
    assert seen == [float32, bfloat16, float16]
    assert not modes.is_intercepting()


def test_bad_arguments():
    for options, match in [
        ({"level": "O3"}, "level"),
        ({"dtype": "float32"}, "dtype"),
        ({"custom_white_list": ["reduce_sum"], "custom_black_list": ["sum"]}, "both"),
    ]:
        with pytest.raises(ValueError, match=match):
            amp.auto_cast(**options)
    with pytest.raises(TypeError, match="op names"):
        amp.auto_cast(custom_black_list="matmul")
    with pytest.raises(TypeError, match="parentheses"):
        amp.auto_cast(lambda: None)
    with pytest.warns(UserWarning, match="no effect on .'matmull'"):
        amp.auto_cast(custom_black_list=["matmull", "flatten_contiguous_range"])
    assert amp.is_float16_supported() and amp.is_bfloat16_supported("cpu")


def test_decorate_keeps_norms_and_excluded_layers():
    kept = nn.Sequential(nn.Linear(2, 2))
    net = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1D(2), nn.LayerNorm(2), kept, nn.Conv1D(1, 1, 1))
    assert amp.decorate(net) is net and net[0].weight.dtype is float32
    with pytest.raises(TypeError, match="excluded_layers"):
        amp.decorate(net, level="O2", excluded_layers=[3])
    amp.decorate([net], level="O2", dtype="bfloat16", excluded_layers=[kept, nn.Conv1D], save_dtype="float32")
    assert [name for name, p in net.named_parameters() if p.dtype is bfloat16] == ["0.weight", "0.bias"]
    saved = net.state_dict()
    assert {value.dtype for value in saved.values()} == {float32}
    assert saved["0.weight"].name == net[0].weight.name
    net.set_state_dict(saved | {"0.bias": const([1.0, 2.0])})
    assert_values(net[0].bias, [1, 2])


@pytest.mark.training
@pytest.mark.parametrize("half", ["float16", "bfloat16"])
@pytest.mark.parametrize("level, master_grad", [("O1", False), ("O2", False), ("O2", True)])
def test_training_follows_float32(level, master_grad, half):
    def train(level):
        dygrad.seed(0)
        net = nn.Sequential(nn.Embedding(9, 8, sparse=True), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
        clip = nn.ClipGradByGlobalNorm(0.5)
        optimizer = dygrad.optimizer.AdamW(0.01, parameters=net.parameters(), grad_clip=clip)
        if level == "O2":
            net, optimizer = amp.decorate(net, optimizer, level, half, master_grad=master_grad)
        scaler, ids, losses = amp.GradScaler(level != "O0", 128), dygrad.arange(18) % 9, []
        for _ in range(20):
            with amp.auto_cast(level=level, dtype=half):
                loss = F.cross_entropy(net(ids), ids % 3)
                scaler.scale(loss).backward()
                assert net[3].weight.grad.dtype is (float32 if master_grad else net[3].weight.dtype)
                scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()
            losses.append(float(loss))
        assert ("master_weights" in optimizer.state_dict()) == (level == "O2")
        return losses

    exact = train("O0")
    assert exact[-1] < exact[0] / 2
    np.testing.assert_allclose(train(level), exact, rtol=0.03 if half == "bfloat16" else 0.004)


@pytest.mark.training
@pytest.mark.parametrize("sparse", [False, True])
def test_master_gradients_keep_what_unscaling_would_lose(sparse):
    table = nn.Embedding(2, 1, sparse=sparse, weight_attr=nn.initializer.Constant(0.0))
    optimizer = dygrad.optimizer.SGD(2.0**30, table.parameters())
    amp.decorate(table, optimizer, "O2", master_grad=True)
    scaler = amp.GradScaler()
    for _ in range(2):
        scaler.scale(table(const([1], "int64")).astype(float32).sum() * 2.0**-30).backward()
    scaler.step(optimizer)
    assert_values(table.weight, [[0], [-2]])
    optimizer.clear_grad()
    assert sparse or table.weight.grad.dtype is float32


def scaled_step(scaler, optimizer, w, slope):
    scaled = scaler.scale((w * slope).sum())
    scaled.backward()
    scaler.minimize(optimizer, scaled)
    optimizer.clear_grad()
    return float(w), scaler.state_dict()["scale"].item()


@pytest.mark.training
def test_the_scale_follows_overflows_and_a_bad_step_is_skipped():
    w = leaf([0.0])
    optimizer = dygrad.optimizer.SGD(1.0, [w])
    scaler = amp.GradScaler(True, 8, 4, 0.5, incr_every_n_steps=2, decr_every_n_nan_or_inf=2)
    slopes = [1, np.inf, 1, 1, np.nan, -np.inf, 1]
    expected = [(-1, 8), (-1, 8), (-2, 8), (-3, 32), (-3, 32), (-3, 16), (-4, 16)]
    assert [scaled_step(scaler, optimizer, w, slope) for slope in slopes] == expected
    resumed = amp.GradScaler()
    with pytest.raises(ValueError, match="decr_ratio"):
        resumed.load_state_dict(scaler.state_dict() | {"decr_ratio": 2})
    assert resumed.get_incr_ratio() == 2
    resumed.load_state_dict(scaler.state_dict())
    assert scaled_step(resumed, optimizer, w, 1) == (-5, 64)


@pytest.mark.training
def test_unscaling_happens_once_and_sees_the_sum_of_repeated_rows():
    table = nn.Embedding(3, 1, sparse=True).float16()
    optimizer, scaler = dygrad.optimizer.SGD(1.0, table.parameters()), amp.GradScaler(init_loss_scaling=4)
    scaler.scale(table(const([2, 2], "int64")).sum()).backward()
    scaler.unscale_(optimizer)
    assert_values(table.weight.grad.to_dense(), [[0], [0], [2]])
    with pytest.raises(RuntimeError, match="have been unscaled"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="already stepped"):
        scaler.step(optimizer)
    scaler.update()
    optimizer.clear_grad()
    before = table.weight.tolist()
    scaler.set_init_loss_scaling(1)
    table.float()
    scaler.scale(table(const([2, 2], "int64")).sum() * 2e38).backward()
    scaler.step(optimizer)
    assert table.weight.tolist() == before


@pytest.mark.training
def test_a_scale_beyond_float16_is_undone_exactly():
    w = leaf([0.0], "float16")
    optimizer, scaler = dygrad.optimizer.SGD(1.0, [w]), amp.GradScaler(init_loss_scaling=2.0**26)
    scaler.scale(w.astype(float32).sum() * 2.0**-12).backward()
    scaler.step(optimizer)
    assert float(w) == -(2.0**-12)


@pytest.mark.training
@pytest.mark.parametrize("sparse", [False, True])
def test_unscaling_keeps_gradients_too_small_for_float16(sparse):
    table = nn.Embedding(2, 1, sparse=sparse, weight_attr=nn.initializer.Constant(0.0))
    clip = nn.ClipGradByGlobalNorm(1.0)
    optimizer, scaler = dygrad.optimizer.SGD(2.0**30, table.parameters(), grad_clip=clip), amp.GradScaler()
    amp.decorate(table, optimizer, "O2")
    for step in 1, 2:
        scaler.scale(table(const([1], "int64")).astype(float32).sum() * 2.0**-30).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        assert_values(table.weight, [[0], [-step]])


def two_optimizers():
    a, b = leaf([0.0]), leaf([0.0])
    return a, b, dygrad.optimizer.SGD(1.0, [a]), dygrad.optimizer.SGD(1.0, [b])


@pytest.mark.training
@pytest.mark.parametrize("slope", [1.0, np.inf])
def test_gradients_are_divided_by_the_scale_that_they_carry(slope):
    a, b, first, second = two_optimizers()
    scaler = amp.GradScaler(incr_every_n_steps=1)
    loss = scaler.scale((a * slope + b).sum())
    loss.backward()
    scaler.minimize(first, loss)
    copy.deepcopy(scaler).minimize(second, loss)
    assert float(b) == -1


@pytest.mark.training
def test_gradients_accumulate_while_another_optimizer_changes_the_scale():
    a, b, first, second = two_optimizers()
    scaler = amp.GradScaler(incr_every_n_steps=1)
    for step in range(7):
        scaler.scale((a + b).sum()).backward()
        for optimizer in (first, second) if step % 3 == 0 else (first,):
            scaler.step(optimizer)
            optimizer.clear_grad()
        scaler.update()
    assert float(a) == float(b) == -7


@pytest.mark.training
@pytest.mark.parametrize("how", ["built", "copied", "pickled", "recomputed", "reloaded", "left out"])
def test_the_scale_changes_before_an_optimizer_first_steps(how):
    made = two_optimizers()
    copies = {"copied": copy.deepcopy(made), "pickled": pickle.loads(pickle.dumps(made))}
    a, b, first, second = copies.get(how, made)
    unscaled = leaf([0.0])
    bystander = dygrad.optimizer.SGD(1.0, [unscaled])
    scaler = amp.GradScaler(incr_every_n_steps=1)
    for step in range(3):
        unscaled.sum().backward()
        if how == "recomputed":
            loss = dygrad.distributed.fleet.utils.recompute(lambda x: x + b, a)
        else:
            loss = a + 0 if how == "left out" and step else a + b
        scaler.scale(loss.sum()).backward()
        for optimizer in (first, second) if step == 2 else (first,):
            scaler.step(optimizer)
            optimizer.clear_grad()
        scaler.update()
        if how == "reloaded":
            scaler.load_state_dict(scaler.state_dict())
    bystander.step()
    assert (float(a), float(b), float(unscaled)) == (-3, -1 if how == "left out" else -3, -3)


@pytest.mark.training
@pytest.mark.parametrize("kind", ["float32", "float16", "sparse"])
@pytest.mark.parametrize("built_at", [1, 2, 3])
def test_an_optimizer_built_after_its_gradients_missed_a_change_of_scale(kind, built_at):
    a, _, first, _ = two_optimizers()
    table = nn.Embedding(1, 1, sparse=kind == "sparse", weight_attr=nn.initializer.Constant(0.0))
    table.to(dtype="float16" if kind == "float16" else "float32")
    scaler = amp.GradScaler(init_loss_scaling=4, incr_every_n_steps=1)

    def accumulate():
        scaler.scale(a.sum() + table(const([0], "int64")).astype(float32).sum()).backward()
        scaler.minimize(first, a)
        first.clear_grad()

    for _ in range(built_at):
        accumulate()
    late = dygrad.optimizer.SGD(1.0, table.parameters())
    if built_at > 1:  # The second scale() was the first to apply another scale.
        with pytest.raises(RuntimeError, match="had no optimizer when the scale changed"):
            scaler.step(late)
        with pytest.raises(RuntimeError, match="had no optimizer when the scale changed"):
            accumulate()
        late.clear_grad()
    accumulate()
    scaler.step(late)
    assert float(table.weight) == (-1 if built_at > 1 else -2)


@pytest.mark.training
def test_an_optimizer_may_be_built_after_backward():
    w, scaler = leaf([0.0]), amp.GradScaler(incr_every_n_steps=1)
    for _ in range(3):
        scaler.scale(w.sum()).backward()
        scaler.minimize(dygrad.optimizer.SGD(1.0, [w]), w)
        w.grad.zero_()
    assert float(w) == -3


@pytest.mark.training
def test_a_shared_parameter_is_unscaled_once_for_each_backward():
    w, scaler = leaf([0.0]), amp.GradScaler()
    first, second, third = (dygrad.optimizer.SGD(1.0, [w]) for _ in range(3))
    scaler.scale(w.sum()).backward()
    scaler.step(first)
    scaler.step(second)
    w.grad.zero_()
    scaler.scale(w.sum()).backward()
    scaler.step(third)
    assert float(w) == -3


def test_dot_keeps_its_dtype_unless_it_is_listed():
    x = const([300.0])
    for lists in {}, {"custom_black_list": ["dot"]}:
        with amp.auto_cast(**lists):
            assert dygrad.dot(x, x).item() == x.dot(y=x).item() == 90000
    with amp.auto_cast(custom_white_list=["dot"]):
        assert dygrad.dot(x, x).dtype is float16


def test_a_summed_loss_of_half_inputs_does_not_overflow():
    x, labels = const([[-60000.0]] * 2, "float16"), const([0, 0], "int64")
    with amp.auto_cast():
        assert F.nll_loss(x, labels, reduction="sum").item() == 120000
        assert nn.L1Loss("sum")(x, x * 0).item() == 120000


@pytest.mark.parametrize(
    ("name", "compute"),
    [
        ("mv", lambda x: dygrad.mv(x, x[0])),
        ("einsum", lambda x: dygrad.einsum("ij,jk", x, x)),
        ("bmm", lambda x: x[None].bmm(x[None])),
        ("add_n", lambda x: dygrad.add_n([x, x])),
        ("multi_dot", lambda x: dygrad.linalg.multi_dot([x, x])),
        ("kron", lambda x: dygrad.kron(x, x)),
        ("variance", lambda x: x.var()),
        ("kldiv_loss", lambda x: nn.KLDivLoss("none")(x, x)),
        ("bilinear_interp_v2", lambda x: nn.Upsample([3, 3], mode="bilinear")(x[None, None])),
        ("bilinear_tensor_product", lambda x: F.bilinear(x, x, dygrad.ones([1, 2, 2]))),
        ("rnn", lambda x: nn.GRU(2, 2)(x[None])[0]),
    ],
)
def test_paddles_names_in_the_black_list_give_the_float32_result(name, compute):
    x = const([[300.0, 0.1], [-2.0, 700.0]], "float16")
    dygrad.seed(0)
    expected = compute(x.astype(float32))
    dygrad.seed(0)
    with amp.auto_cast(custom_white_list=["matmul"], custom_black_list=[name]):
        found = compute(x)
        assert (x @ x).dtype is float16
    assert found.dtype is float32 and found.tolist() == expected.tolist()


@pytest.mark.parametrize("own", [float16, bfloat16])
@pytest.mark.parametrize("level", ["OD", "O1", "O2"])
def test_norms_with_half_parameters(own, level):
    x = dygrad.randn([3, 4, 4]).astype(own)
    for norm in nn.LayerNorm(4), nn.RMSNorm(4), nn.GroupNorm(2, 4), nn.BatchNorm1D(4), nn.InstanceNorm1D(4):
        expected = norm(x.astype(float32)).numpy()
        with amp.auto_cast(level=level, dtype="bfloat16", use_promote=False):
            found = norm.to(dtype=own)(x)
        np.testing.assert_allclose(found.astype(float32).numpy(), expected, atol=0.03)


def test_leaving_auto_cast_runs_no_python_in_which_ctrl_c_would_be_lost():
    calls = []
    with amp.auto_cast():
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    sys.setprofile(None)
    assert calls == [] and not modes.is_intercepting()
