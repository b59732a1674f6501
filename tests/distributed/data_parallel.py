"""Each check compares the ranks with one process that does the work of all."""

import copy
import gc
import pickle
import tempfile
import threading
import weakref
from contextlib import nullcontext
from functools import partial
from unittest import mock

import pytest

import dygrad
import dygrad.distributed as dist
import dygrad.nn.functional as F
from dygrad import nn
from dygrad.autograd import recompute
from dygrad.distributed import fleet
from dygrad.errors import PreconditionNotMetError
from dygrad.kernels.core.errors import HostFallbackWarning
from dygrad.kernels.ops._late_checks import LATE_CHECKS
from tests.distributed import nccl_stand_in
from tests.distributed.ranks import (
    assert_close,
    assert_gradients,
    assert_same_bits,
    bytes_sent,
    needs_ranks,
    normal,
    place,
    share,
    small_pieces,
    wrapped,
)

ONE_EACH = {"comm_buffer_size": 0, "last_comm_buffer_size": 0}


def mlp(width=8):
    dygrad.seed(dist.get_rank())
    return nn.Sequential(
        nn.Linear(4, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2)
    )


def loss(model, rank, step=0, *args):
    return model(normal([rank, step], 3, 4), *args).astype("float32").square().mean()


def compare(model, work=None, steps=3, tolerance=1e-6, **options):
    """`work(model, rank, step)` makes a rank's backward passes. Buckets start from the second step."""
    work = work or (lambda model, rank, step: loss(model, rank, step).backward())
    (rank, size), (parallel, alone) = place(), wrapped(model, **(ONE_EACH | options))
    alone.no_sync = nullcontext
    for step in range(steps):
        parallel.clear_gradients(False)
        alone.clear_gradients(False)
        work(parallel, rank, step)
        for other in range(size):
            work(alone, other, step)
        for parameter in alone.parameters():
            if parameter.grad is not None:
                parameter.grad = parameter.grad / size
        assert_gradients(parallel, alone, tolerance)
    return parallel


def train_both(model, optimizer_of, loss_of, steps=6, **options):
    """The ranks on shares of each batch, and one process on the whole."""
    parallel, alone = wrapped(model, **options)
    start = [parameter.clone() for parameter in alone.parameters()]
    for each, part in ((parallel, share), (alone, lambda batch: batch)):
        optimizer = optimizer_of(each.parameters())
        for step in range(steps):
            loss_of(each, part, step).backward()
            optimizer.step()
            optimizer.clear_grad()
    assert_same_bits(parallel.parameters())
    assert_close(parallel.parameters(), alone.parameters())
    assert all((new - old).abs().max() > 1e-4 for new, old in zip(alone.parameters(), start))


def regression(model, part, step):
    return F.mse_loss(model(part(normal(step, 12, 4))), part(normal(step + 100, 12, 2)))


def check_a_dense_model_trains_as_on_the_whole_batch():
    clip = nn.ClipGradByGlobalNorm(0.3)
    train_both(mlp(), lambda p: dygrad.optimizer.Momentum(0.1, parameters=p, grad_clip=clip), regression)
    train_both(mlp(), lambda p: dygrad.optimizer.AdamW(0.01, parameters=p), regression, **ONE_EACH)
    train_both(mlp(300), lambda p: dygrad.optimizer.SGD(0.1, p), regression, last_comm_buffer_size=0.01)


def check_deepfefm_trains_as_on_the_whole_batch():
    from examples import deepfefm

    rows = deepfefm.synthetic_rows(6 * 24, 0)
    ids, height = deepfefm.table_rows(rows.codes, len(rows.codes), 1)
    ids, labels = dygrad.to_tensor(ids).reshape([6, 24, -1]), dygrad.to_tensor(rows.labels).reshape([6, 24])

    def clicks(model, part, step):
        return F.binary_cross_entropy_with_logits(model(part(ids[step])), part(labels[step]))

    # Adam would turn the rounding of a gradient near zero into a whole step, unless epsilon is large.
    for optimizer_of in (
        lambda p: dygrad.optimizer.SGD(0.1, p),
        lambda p: dygrad.optimizer.Adam(0.003, epsilon=1e-4, parameters=p, lazy_mode=True),
    ):
        dygrad.seed(dist.get_rank())
        train_both(deepfefm.DeepFEFM(height).eval(), optimizer_of, clicks)


def check_the_result_does_not_depend_on_the_buckets():
    found = []
    for options in ({}, ONE_EACH, {"comm_buffer_size": 3e-4, "last_comm_buffer_size": 1e-4}):
        with nullcontext() if found else small_pieces():
            found.append([parameter.grad.tolist() for parameter in compare(mlp(), **options).parameters()])
    assert found[0] == found[1] == found[2]


@needs_ranks(2)
def check_buckets_are_averaged_while_backward_runs():
    parallel, done = compare(mlp()), []
    x = dygrad.to_tensor(normal(0, 3, 4), stop_gradient=False)
    hidden = parallel._layers[0]

    def look(gradient):
        done.extend(task.wait() for task, _ in parallel._reducer._pass.started)

    hidden.register_forward_post_hook(lambda layer, inputs, out: (out.register_hook(look), None)[1])
    parallel(x).sum().backward()
    assert done == [True] * 4


class Branches(nn.Layer):
    def __init__(self):
        super().__init__()
        self.branches = nn.LayerList([nn.Linear(4, 4) for _ in range(4)])

    def forward(self, x, order):
        for index in order:
            x = self.branches[index](x).tanh()
        return x


def check_gradients_that_come_in_another_order_on_each_rank():
    orders = [(0, 1, 2, 3), (3, 2, 1, 0), (1, 3, 0, 2)]
    compare(
        Branches(),
        lambda model, rank, step: loss(model, rank, step, orders[(rank + step // 2) % 3]).backward(),
        4,
    )


def check_unused_parameters():
    # By step and rank. Branch 3 ends unused by all, and at step 4 the first rank uses nothing.
    uses = [[(0, 1, 2, 3)] * 3] * 2 + [
        [(0, 1), (1, 2, 3), (1,)],
        [(2, 1, 0)] * 3,
        [(), (0,), (1,)],
        [(0, 1)] * 3,
    ]

    def work(model, rank, step):
        (loss(model, rank, step, uses[step][rank]) + dygrad.to_tensor(0.0, stop_gradient=False)).backward()

    compare(Branches(), lambda model, rank, step: loss(model, rank, step, (0, 2)).backward())
    compare(Branches(), work, len(uses), find_unused_parameters=True)
    compare(Branches(), work, len(uses), find_unused_parameters=True, last_comm_buffer_size=1)


@needs_ranks(2)
def check_unused_parameters_are_an_error_on_all_ranks_unless_allowed():
    rank, _ = place()
    parallel, everything = dygrad.DataParallel(Branches(), **ONE_EACH), (0, 1, 2, 3)
    for order, text in [
        (everything, None),
        ((0, 1, 3) if rank == 1 else everything, "on rank 1, .* branches.2.weight, branches.2.bias. If"),
        ((0, 1, 2), "on rank 0, .* branches.3.weight"),
        (() if rank == 1 else everything, "on rank 1, .* and 3 more"),
        (everything, None),
    ]:
        total = loss(parallel, rank, 0, order) + dygrad.to_tensor(0.0, stop_gradient=False)
        with pytest.raises(PreconditionNotMetError, match=f"{text}.*find_unused") if text else nullcontext():
            total.backward()
        assert_same_bits([parameter.grad for parameter in parallel.parameters()])


def check_accumulation():
    def with_no_sync(model, rank, step):
        with model.no_sync():
            for part in range(rank + 1):
                loss(model, rank, part, (0, 1)).backward()
        loss(model, rank, step, (1, 2, 3)).backward()

    def without(model, rank, step):
        for part in range(3):
            loss(model, rank, part + step).backward()

    compare(Branches(), with_no_sync)
    compare(mlp(), without)


def check_nothing_is_sent_under_no_sync_or_no_grad():
    rank, _ = place()
    parallel = compare(mlp())
    alone, before = copy.deepcopy(parallel._layers), bytes_sent()
    for model in (parallel, alone):
        model.clear_gradients(False)
    with parallel.no_sync():
        loss(parallel._layers, rank).backward()
    with dygrad.no_grad():
        loss(parallel, rank)
    with parallel.no_sync():
        late = loss(parallel, rank)
    late.backward()
    (2 * loss(alone, rank)).backward()
    assert bytes_sent() == before
    assert_close(*([parameter.grad for parameter in model.parameters()] for model in (parallel, alone)))


def check_a_backward_that_misses_the_outputs_is_averaged():
    def inner(model):
        return getattr(model, "_layers", model)

    def past_the_wrapper(model, rank, step):
        inner(model)[0].weight.stop_gradient = not step
        loss(inner(model), rank, step).backward()

    def one_layer(model, rank, step):
        loss(inner(model)[0], rank, step).backward()

    def auxiliary(model, rank, step):
        left = []
        handle = inner(model)[1].register_forward_post_hook(lambda layer, inputs, out: left.append(out))
        loss(model, rank, step).backward(retain_graph=True)
        handle.remove()
        left[0].square().mean().backward()

    for work in (past_the_wrapper, one_layer, auxiliary):
        model = mlp()
        model[0].weight.stop_gradient = work is past_the_wrapper
        compare(model, work)


def check_only_the_wrapper_in_use_averages():
    (rank, _), model = place(), mlp()
    old, new = dygrad.DataParallel(model), dygrad.DataParallel(model)
    for wrapper in (new, old):
        before = bytes_sent()
        with wrapper.no_sync():
            loss(wrapper, rank).backward()
        assert bytes_sent() == before
    kept = loss(new, rank)
    kept.backward()
    del old, new, wrapper
    before = bytes_sent()
    loss(model, rank).backward()
    assert bytes_sent() == before


@needs_ranks(2)
def check_ranks_that_drift_apart_get_an_error():
    rank, _ = place()

    def loads_alone(parallel):
        if rank == 0:
            parallel.set_state_dict({name: value + 1 for name, value in parallel.state_dict().items()})

    def steps_at_its_own_rate(parallel):
        loss(parallel, rank).backward()
        dygrad.optimizer.SGD(0.1 * (1 + rank), parallel.parameters()).step()

    def steps_on_local_gradients(parallel):
        with parallel.no_sync():
            loss(parallel, rank).backward()
        dygrad.optimizer.SGD(0.1, parallel.parameters()).step()

    for mistake in (loads_alone, steps_at_its_own_rate, steps_on_local_gradients):
        parallel = dygrad.DataParallel(mlp())
        mistake(parallel)
        with pytest.raises(PreconditionNotMetError, match="differs between rank 0 and rank 1"):
            loss(parallel, rank).backward()
    parallel = compare(mlp())
    parallel.parameters()[3].set_value(normal(rank, 8))
    with pytest.raises(PreconditionNotMetError, match="2.bias differs"):
        for _ in parallel.parameters():
            loss(parallel, rank).backward()


def check_rounding_and_running_statistics_are_no_drift():
    (rank, _), model = place(), nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1D(4))
    parallel = dygrad.DataParallel(model)
    model[0].weight.set_value(model[0].weight * (1 + 1e-6 * rank))
    for step in range(7):
        loss(parallel, rank, step).backward()
    assert_same_bits([model[0].weight.grad])


@needs_ranks(2)
def check_the_gradient_of_a_tensor_that_a_collective_wrote():
    (rank, size), ops = place(), dist.ReduceOp
    leaf = dygrad.to_tensor([1.0 + rank] * size, stop_gradient=False)
    for write in (dist.all_reduce, lambda y: dist.all_reduce(y, ops.AVG, sync_op=False).wait()):
        for alias in (lambda y: y, dygrad.Tensor.detach):
            y = leaf.exp()
            write(alias(y))
            assert_close(dygrad.grad(y.sum(), leaf), [leaf.exp()])
    others = [dygrad.ones([size]) for _ in range(size)]
    for name, write, is_written in [
        ("all_reduce", lambda y: dist.all_reduce(y, ops.MAX), True),
        ("all_reduce", lambda y: dist.all_reduce(y[:1], ops.PROD, sync_op=False).wait(), True),
        ("reduce", lambda y: dist.reduce(y, 0, ops.MIN), rank == 0),
        ("broadcast", lambda y: dist.broadcast(y, 0), rank != 0),
        ("scatter", lambda y: dist.scatter(y, others), True),
        ("reduce_scatter", lambda y: dist.reduce_scatter(y, others), True),
        ("all_gather", lambda y: dist.all_gather(y, dygrad.ones([1])), True),
        ("all_gather", lambda y: dist.all_gather([y, *others[1:]], y), rank != 0),
        ("alltoall_single", lambda y: dist.alltoall_single(y, others[0]), True),
        ("recv", lambda y: rank > 1 or (dist.recv(y, 0) if rank else dist.send(y, 1)), rank == 1),
    ]:
        y = leaf.exp()
        earlier = y.sum()
        write(y)
        assert_close(dygrad.grad(earlier, leaf, retain_graph=True), [leaf.exp()])
        refusal = pytest.raises(PreconditionNotMetError, match=f"backward: {name} replaced")
        with refusal if is_written else nullcontext():
            assert_close(dygrad.grad(y.sum(), leaf), [leaf.exp()])
    dist.broadcast(leaf[:1], 0)
    assert leaf[0].item() == 1


def check_averaging_by_hand():
    def work(model, rank, step):
        with model.no_sync():
            loss(model, rank, step, (0, 1 + rank % 2)).backward()
        if isinstance(model, dygrad.DataParallel):
            fleet.utils.hybrid_parallel_util.fused_allreduce_gradients(model.parameters(), None)

    compare(Branches(), work)


def check_several_forwards_and_backwards():
    def one_backward(model, rank, step):
        sum(loss(model, rank, step + part) for part in range(2 + rank)).backward()

    def one_each(model, rank, step):
        for each in [loss(model, rank, step), loss(model, rank, step + 1)]:
            each.backward()

    def twice(model, rank, step):
        total = loss(model, rank, step)
        total.backward(retain_graph=True)
        total.backward()

    def on_a_thread(model, rank, step):
        thread = threading.Thread(target=loss(model, rank, step).backward)
        thread.start()
        thread.join()

    threads = set(dist.init_parallel_env()._channel.engine.threads)
    for work in (one_backward, one_each, twice, on_a_thread):
        compare(mlp(), work, tolerance=2e-6)
    dist.init_parallel_env()._channel.engine.threads = threads


def check_grad_is_local_and_a_gradient_penalty_is_averaged():
    def work(model, rank, step):
        x = dygrad.to_tensor(normal([rank, step], 3, 4), stop_gradient=False)
        out, before = model(x), bytes_sent()
        slope, own = dygrad.grad(out.sum(), [x, model.parameters()[-1]], create_graph=True)
        assert bytes_sent() == before and own.tolist() == [3, 3]
        (slope.square().mean() + out.mean()).backward()

    compare(mlp(), work)


def check_a_backward_through_averaged_gradients():
    parallel, alone = wrapped(mlp(), **ONE_EACH)
    for step in range(2):
        for model, part in ((parallel, share), (alone, lambda batch: batch)):
            model.clear_gradients(False)
            dygrad.autograd.backward(regression(model, part, step), create_graph=True)
            penalty = sum(parameter.grad.square().sum() for parameter in model.parameters())
            model.clear_gradients(False)
            penalty.backward()
        assert_gradients(parallel, alone)


class Reentrant(dygrad.autograd.PyLayer):
    """Recomputation as scripts write it, with a backward inside backward."""

    @staticmethod
    def forward(ctx, layer, x):
        ctx.layer, ctx.x = layer, x.detach()
        return layer(x)

    @staticmethod
    def backward(ctx, gradient):
        ctx.x.stop_gradient = False
        with dygrad.enable_grad():
            ctx.layer(ctx.x).backward(gradient)
        return ctx.x.grad


class Repeats(nn.Layer):
    def __init__(self, call):
        super().__init__()
        self.call, self.first, self.shared, self.tied = (
            call,
            nn.Linear(4, 4),
            nn.Linear(4, 4),
            nn.Linear(4, 4),
        )
        self.tied.weight = self.first.weight

    def forward(self, x):
        x = self.first(x)
        for layer in (self.shared, self.tied, self.shared):
            x = self.call(layer, x).tanh()
        return x


def check_tied_weights_and_recompute():
    for call in (lambda layer, x: layer(x), recompute, Reentrant.apply):
        compare(Repeats(call))

    def around_the_wrapper(call, model, rank, step):
        x = dygrad.to_tensor(normal([rank, step], 3, 4), stop_gradient=False)
        call(model, x).square().mean().backward()

    for call in (recompute, Reentrant.apply):
        compare(mlp(), partial(around_the_wrapper, call))


class Table(nn.Layer):
    def __init__(self, height=50):
        super().__init__()
        self.table, self.scale = self.create_parameter([height, 4]), self.create_parameter([4])

    def forward(self, ids, kind):
        x = F.embedding(dygrad.to_tensor(ids, "int64"), self.table, sparse=kind != "dense") if kind else 1
        return (x * self.scale).astype("float32").sum() + (self.table.sum() if kind == "both" else 0)


def look_up(kinds):
    return lambda model, rank, step: model(
        [1, 7 + rank, 1, step][: 4 * (step != rank + 3)], kinds[step][rank]
    ).backward()


def check_rows_on_one_rank_and_dense_or_nothing_on_another():
    rows, dense = ["rows"] * 3, ["dense"] * 3
    kinds = [rows, rows, dense, rows, ["rows", None, "rows"], dense, dense, ["dense", "rows", None]]
    kinds += [["rows", "both", "rows"], [None, "rows", None], [None] * 3]
    for dtype, tolerance in (("float32", 1e-6), ("bfloat16", 0.03)):
        compare(Table().astype(dtype), look_up(kinds), len(kinds), tolerance, find_unused_parameters=True)


def check_rows_cost_what_they_hold():
    (rank, size), parallel = place(), dygrad.DataParallel(Table(100_000), find_unused_parameters=True)
    for _ in range(3):
        before = bytes_sent()
        parallel([5, 5, 9 + rank], "rows").backward()
        assert bytes_sent() - before <= 300 * (size - 1)
    assert size == 1 or sorted(parallel._layers.table.grad.rows()) == [5, *range(9, 9 + size)]
    parallel([5], "dense").backward()
    parallel.clear_gradients(True)
    parallel([5], None if rank else "rows").backward()
    assert parallel._layers.table.grad.rows() == [5]


def check_all_reduce_of_a_rows_gradient():
    (rank, size), model = place(), Table()
    model([1, 1, 2 + rank], "rows").backward()
    dist.all_reduce(model.table.grad)
    assert sorted(model.table.grad.rows()) == [1, *range(2, 2 + size)]
    assert_close(
        [model.table.grad.to_dense()[1 : 2 + size]],
        [dygrad.to_tensor([[2.0 * size]] + [[1.0]] * size) * model.scale],
    )


def check_half_gradients_are_summed_in_float32():
    rank, size = place()
    for dtype, own, expected in [
        ("float16", 60000.0, 60000.0),
        ("bfloat16", 2.0**-8 if rank else 1.0, (1 + (size - 1) * 2.0**-8) / size),
    ]:
        parallel = dygrad.DataParallel(nn.Linear(1, 1, bias_attr=False).astype(dtype))
        for _ in range(2):
            parallel.clear_gradients()
            parallel(dygrad.to_tensor([[own]], dtype)).backward()
            assert_close([parallel._layers.weight.grad], [dygrad.to_tensor([[expected]], dtype)], 0)


def check_mixed_precision_skips_a_step_on_all_ranks():
    rank, size = place()
    for level, master_grad in (("O1", False), ("O2", False), ("O2", True)):
        model = mlp()
        optimizer = dygrad.optimizer.AdamW(
            0.01, parameters=model.parameters(), grad_clip=nn.ClipGradByNorm(1)
        )
        dygrad.amp.decorate(model, optimizer, level, master_grad=master_grad)
        parallel, scaler = dygrad.DataParallel(model), dygrad.amp.GradScaler(init_loss_scaling=64)
        moved = []
        for step in range(4):
            before = model[0].weight.clone()
            with dygrad.amp.auto_cast(level=level):
                total = loss(parallel, rank, step) * (1e30 if (step, rank) == (2, size - 1) else 1)
            scaler.scale(total).backward()
            scaler.minimize(optimizer, total)
            optimizer.clear_grad()
            moved.append(not dygrad.equal_all(before, model[0].weight))
            assert_same_bits(model.parameters())
        assert moved == [True, True, False, True] and scaler._scale == 32


def check_parameters_that_freeze_thaw_and_change_dtype():
    def work(model, rank, step):
        first = model.parameters()[0]
        first.stop_gradient = step in (0, 1, 4)
        if step == 6:
            model.astype("float64")
        model(normal([rank, step], 3, 4, dtype=first.dtype)).square().mean().backward()

    model = mlp()
    model[0].weight.stop_gradient = True
    compare(model, work, 8)


def check_a_parameter_that_stays_each_ranks_own():
    rank, _ = place()
    model = nn.Linear(1, 1)
    model.weight.no_sync = True
    dygrad.DataParallel(model)(dygrad.to_tensor([[1.0]])).backward(dygrad.to_tensor([[2.0 * rank]]))
    assert (model.weight.grad.item(), model.bias.grad.item()) == (2 * rank, dist.get_world_size() - 1)


def check_two_models_in_one_graph():
    rank, size = place()
    generator, critic = dygrad.DataParallel(Branches(), **ONE_EACH), dygrad.DataParallel(mlp(), **ONE_EACH)
    alone = copy.deepcopy(generator._layers), copy.deepcopy(critic._layers)
    for step in range(3):
        for (make, judge), ranks in (((generator, critic), [rank]), (alone, range(size))):
            make.clear_gradients()
            judge.clear_gradients()
            for each in ranks:
                fake = make(normal([each, step], 3, 4), range(4))
                (judge(fake.detach()).mean() / len(ranks)).backward()
                (judge(fake).square().mean() / len(ranks)).backward()
        assert_gradients(generator, alone[0])
        assert_gradients(critic, alone[1])


def check_ranks_stay_in_step_when_a_backward_raises_and_is_tried_again():
    # By step and rank: the parameters at which the attempts fail.
    failures = [[[0], [], []], [[0], [1], [2]], [[], [0], []], [[0, 2], [5], [1]], [[], [], []]]

    def fail(gradient):
        raise KeyError

    def work(model, rank, step):
        for index in failures[step][rank] if isinstance(model, dygrad.DataParallel) else ():
            handle = model.parameters()[index].register_hook(fail)
            with pytest.raises(KeyError):
                loss(model, rank, 9).backward()
            handle.remove()
            model.clear_gradients(False)
        loss(model, rank, step).backward()

    compare(mlp(), work, len(failures))


@needs_ranks(2)
def check_a_step_too_many_is_an_error_from_which_the_ranks_recover():
    def work(model, rank, step):
        if step == 1 and isinstance(model, dygrad.DataParallel):
            with pytest.raises(PreconditionNotMetError, match="0 is in DataParallel's.*1 is in barrier"):
                dist.barrier() if rank else loss(model, 0, 9).backward()
            model.clear_gradients(False)
        loss(model, rank, step).backward()

    compare(mlp(), work)


@needs_ranks(2)
def check_a_parameter_added_after_wrapping_is_refused():
    parallel = compare(mlp())
    parallel._layers[4] = nn.Linear(8, 2)
    with pytest.raises(PreconditionNotMetError, match="4.weight was added after"):
        loss(parallel, 0)


def check_copies_average_too_and_wrappers_are_freed():
    rank, _ = place()
    parallel = compare(mlp())
    for twin in (copy.deepcopy(parallel), pickle.loads(pickle.dumps(parallel))):
        twin.clear_gradients()
        loss(twin, rank, 2).backward()
        assert_gradients(twin, parallel._layers, 0)
    gc.disable()
    try:
        model, alive = parallel._layers, weakref.ref(parallel._reducer or parallel)
        del parallel
        assert alive() is None
    finally:
        gc.enable()
    compare(model)


def check_one_rank_saves_the_program_alone():
    parallel, before = compare(mlp()), bytes_sent()
    if dist.get_rank() == 0:
        with tempfile.TemporaryDirectory() as folder:
            dygrad.jit.save(parallel, f"{folder}/model", [dygrad.static.InputSpec([None, 4])])
        dygrad.to_tensor(1.0, stop_gradient=False).exp().backward()
    assert bytes_sent() == before


def check_model_shares_the_data_and_reports_on_all_of_it():
    x, y = normal(0, 11, 4), dygrad.arange(11).reshape([11, 1]) % 2
    data, model = dygrad.io.TensorDataset([x, y]), dygrad.Model(mlp())
    alone, size = copy.deepcopy(model.network), 2 * dist.get_world_size()
    model.prepare(dygrad.optimizer.SGD(0.1, model.parameters()), F.cross_entropy, dygrad.metric.Accuracy())
    model.fit(data, batch_size=2, shuffle=False, verbose=0, num_iters=1)
    F.cross_entropy(alone(x[:size]), y[:size]).backward()
    dygrad.optimizer.SGD(0.1, alone.parameters()).step()
    expected, last = alone(x).detach(), 11 // size * size
    assert_close(dygrad.to_tensor(model.predict(data, 2, stack_outputs=True, verbose=0)[0]), expected)
    scores = model.evaluate(data, 2, verbose=0)
    assert scores["acc"] == pytest.approx(dygrad.metric.accuracy(expected, y).item())
    assert scores["loss"] == pytest.approx([F.cross_entropy(expected[last:], y[last:]).item()], 1e-5)


def check_a_group_of_some_ranks():
    rank, size = place()
    group = dist.new_group(range(size // 2, size))
    if group.is_member():
        model = nn.Linear(1, 1, dygrad.ParamAttr(initializer=nn.initializer.Constant(rank)))
        dygrad.DataParallel(model, group=group)(dygrad.to_tensor([[1.0 * rank]])).backward()
        assert (model.weight.item(), model.weight.grad.item()) == (size // 2, sum(group.ranks) / group.nranks)


def check_a_model_on_a_device():
    dygrad.set_device("numpy")
    assert compare(mlp()).parameters()[0].grad.device == "numpy:0"
    kinds = [["rows"] * 3, ["rows", None, "dense"]]
    compare(Table(), look_up(kinds), 2, find_unused_parameters=True)


@needs_ranks(2)
def check_nccl_averages_the_gradients_on_cards():
    dygrad.set_device("numpy")
    with nccl_stand_in.installed() as (group, calls):
        compare(mlp(), group=group, comm_buffer_size=1)
        streams = [call[2] for call in calls if call[0] == "allReduce"]
        assert len(streams) == 5 and 0 not in streams
        kinds = [["rows"] * 3, ["dense", None, "rows"]]
        with pytest.warns(HostFallbackWarning, match="sparse=True") as warned:
            half = Table().astype("float16")
            compare(half, look_up(kinds), 2, 4e-3, find_unused_parameters=True, group=group)
        assert len(warned) == 1
    warned = pytest.warns(HostFallbackWarning, match="lacks NCCL")
    with nccl_stand_in.installed(available=False) as (group, calls), warned:
        assert compare(mlp(), group=group)._reducer._plan and not calls


@needs_ranks(2)
def check_nccl_sums_buckets_while_backward_runs():
    dygrad.set_device("numpy")
    with nccl_stand_in.installed() as (group, _):
        parallel, seen = compare(mlp(), group=group), []
        queues = parallel.parameters()[0]._device.backend.transfers.streams.queues
        x = dygrad.to_tensor(normal(0, 3, 4), stop_gradient=False)

        def look(gradient):
            seen.append(sum(map(len, queues.values())))

        parallel._layers[0].register_forward_post_hook(lambda _, __, out: (out.register_hook(look), None)[1])
        parallel(x).sum().backward()
        assert seen == [4] and not any(queues.values())


@needs_ranks(2)
def check_nccl_stays_in_step_through_errors_and_unused_parameters():
    dygrad.set_device("numpy")
    with nccl_stand_in.installed(of_world=True) as (_, calls):
        check_ranks_stay_in_step_when_a_backward_raises_and_is_tried_again()
        check_a_step_too_many_is_an_error_from_which_the_ranks_recover()
        check_gradients_that_come_in_another_order_on_each_rank()
        check_unused_parameters()
        check_accumulation()
        check_tied_weights_and_recompute()
        check_parameters_that_freeze_thaw_and_change_dtype()
        check_two_models_in_one_graph()
        check_a_backward_through_averaged_gradients()
        assert len({call[2] for call in calls if call[0] == "allReduce"}) > 9


@needs_ranks(2)
def check_nccl_notices_drift_on_the_card():
    rank, _ = place()
    dygrad.set_device("numpy")
    late = []

    def check_later(faults, message, error):
        late.extend([(error, message)] * bool(faults.any()))

    with nccl_stand_in.installed() as (group, _), mock.patch.dict(LATE_CHECKS, numpy=check_later):
        parallel = compare(mlp(), group=group)
        parallel.parameters()[3].set_value(normal(rank, 8))
        counts = parallel.parameters()[0]._device.backend.plugin.calls
        downloads = counts["download"]
        for _ in parallel.parameters():
            loss(parallel, rank).backward()
        assert counts["download"] == downloads + 6  # those of check_later above
        assert [(error, "2.bias differs" in text) for error, text in late] == [
            (PreconditionNotMetError, True)
        ] * (rank > 0)
