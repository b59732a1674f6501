import copy
import functools
import os
import time
from pathlib import Path

import numpy as np
import pytest

import dygrad
import dygrad.distributed as dist
from dygrad._mpi import channels
from dygrad.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.dtype import NUMBERS
from dygrad.kernels.core.errors import ExternalError, HostFallbackWarning
from tests.devices import numpy_device  # noqa: F401
from tests.distributed import nccl_stand_in
from tests.distributed.ranks import assert_same_bits, bytes_sent, needs_ranks, normal, place, small_pieces

OPS = dist.ReduceOp


def of_rank(rank, dtype="float32"):
    return dygrad.to_tensor([[1 + rank, 2], [3, 4 - rank]], dtype)


def check_what_a_rank_knows():
    world, env, (rank, size) = dist.init_parallel_env(), dist.ParallelEnv(), place()
    assert dist.is_initialized() and dist.init_parallel_env() is world is dist.get_group(0)
    assert (env.rank, env.local_rank, env.device_id, world.rank) == (rank,) * 4
    assert (env.world_size, env.nranks, world.world_size, dist.get_world_size(world)) == (size,) * 4
    ranks = []
    dist.all_gather_object(ranks, rank)
    assert ranks == world.ranks == list(range(size))


def check_a_kill_would_leave_no_shared_memory():
    dist.barrier()
    lines = [line for maps in Path("/proc/self").glob("maps") for line in maps.read_text().splitlines()]
    assert not [line for line in lines if "/dev/shm/mpich" in line and not line.endswith("(deleted)")]


def check_every_reduction_of_every_dtype():
    rank, size = place()
    references = {OPS.SUM: np.sum, OPS.MAX: np.max, OPS.MIN: np.min, OPS.PROD: np.prod, OPS.AVG: np.mean}
    for dtype in (dtype.name for dtype in NUMBERS):
        for op, reference in references.items():
            tensor = of_rank(rank, dtype)
            if ("int" in dtype and op == OPS.AVG) or ("complex" in dtype and op in (OPS.MAX, OPS.MIN)):
                with pytest.raises(InvalidTypeError, match=f"not defined for {dtype}"):
                    dist.all_reduce(tensor, op)
                continue
            assert dist.all_reduce(tensor, op).is_completed()
            assert tensor.dtype.name == dtype
            assert tensor.tolist() == reference([of_rank(r).numpy() for r in range(size)], 0).tolist()
    for op, expected in ((OPS.SUM, [True, True, False]), (OPS.MIN, [True, size == 1, False])):
        flags = dygrad.to_tensor([True, rank == 0, False])
        dist.all_reduce(flags, op)
        assert flags.tolist() == expected


def check_sums_are_in_rank_order_at_every_size():
    rank, size = place()
    for count in (0, 1, 2, 1000, 100_003):
        parts = [normal(r, count) * 10.0**r for r in range(size)]
        tensor = parts[rank].clone()
        dist.all_reduce(tensor)
        assert tensor.numpy().tobytes() == functools.reduce(dygrad.add, parts).numpy().tobytes()


def check_half_types_round_once():
    rank, size = place()
    small = dygrad.to_tensor([2.0**-8 if rank else 1.0], "bfloat16")
    large = dygrad.to_tensor([60000.0], "float16")
    dist.all_reduce(small)
    dist.all_reduce(large, OPS.AVG)
    assert (small.item(), large.item()) == (1 + 2.0**-7 * (size == 3), 60000)


def check_views_scalars_and_tensors_with_a_history():
    rank, size = place()
    base = dygrad.arange(12, dtype="float32").reshape([3, 4])
    dist.all_reduce(base.t()[1::2])
    assert base.tolist() == (np.arange(12).reshape(3, 4) * [1, size, 1, size]).tolist()
    leaf = dygrad.to_tensor(1.0 + rank, stop_gradient=False)
    loss = leaf * 2
    dist.all_reduce(loss, OPS.MAX)
    dist.broadcast(leaf, size - 1)
    assert (loss.shape, loss.item(), leaf.item(), leaf.is_leaf) == ([], 2 * size, size, True)
    nan = dygrad.to_tensor([float("nan") if rank == size - 1 else 1.0])
    dist.all_reduce(nan, OPS.MAX)
    assert nan.isnan().item()


def moves_tensors(dtype):
    rank, size = place()
    last, everyone = size - 1, [of_rank(r).tolist() for r in range(size)]
    blank = functools.partial(dygrad.zeros, [2, 2], dtype)

    tensor = of_rank(rank, dtype)
    dist.broadcast(tensor, last)
    assert tensor.tolist() == everyone[last]
    for out in ([], [blank() for _ in range(size)], [blank()] * size):
        dist.all_gather(out, of_rank(rank, dtype))
        assert [part.tolist() for part in out] == everyone
        assert {(part.dtype, part.place) for part in out} == {(tensor.dtype, tensor.place)}
    joined = dygrad.zeros([size, 2, 2], dtype)
    dist.all_gather(joined, of_rank(rank, dtype))
    assert joined.tolist() == everyone
    out = []
    dist.gather(of_rank(rank, dtype), out, last)
    assert [part.tolist() for part in out] == (everyone if rank == last else [])
    dist.scatter(tensor, [of_rank(r, dtype) for r in range(size)] if rank == last else None, last)
    assert tensor.tolist() == everyone[rank]
    dist.reduce(tensor, last)
    assert tensor.tolist() == (np.sum(everyone, 0).tolist() if rank == last else everyone[rank])
    for_each = [dygrad.full([2, 2], 10 * rank + r, dtype) for r in range(size)]
    dist.reduce_scatter(tensor, for_each)
    assert tensor[0, 0].item() == sum(10 * r + rank for r in range(size))
    out = []
    dist.alltoall(out, for_each)
    assert [part[1, 1].item() for part in out] == [10 * r + rank for r in range(size)]
    source = dygrad.to_tensor([[10 * rank + r] for r in range(size) for _ in range(r + 1)], dtype)
    target = dygrad.zeros([size * (rank + 1), 1], dtype)
    dist.alltoall_single(target, source, [r + 1 for r in range(size)], [rank + 1] * size)
    assert target.tolist() == [[10 * r + rank] for r in range(size) for _ in range(rank + 1)]


def check_the_other_collectives():
    for dtype in ("float32", "bfloat16", "int64"):
        moves_tensors(dtype)


def check_device_tensors_go_through_the_host():
    dygrad.set_device("numpy")
    moves_tensors("float32")
    rank, size = place()
    tensor = of_rank(rank).to("cpu" if rank == 1 else "numpy")
    dist.all_reduce(tensor)
    assert (tensor[1, 0].item(), tensor.place.is_cpu_place()) == (3 * size, rank == 1)


def check_long_messages_are_cut():
    rank, size = place()
    parts = [normal(r, 1001) for r in range(size)]
    with small_pieces():
        total, copied, gathered, objects = parts[rank].clone(), parts[rank].clone(), [], [str(rank) * 1000]
        dist.all_reduce(total)
        dist.broadcast(copied, size - 1)
        dist.all_gather(gathered, parts[rank])
        dist.broadcast_object_list(objects, size - 1)
    assert total.tolist() == functools.reduce(dygrad.add, parts).tolist()
    assert copied.tolist() == parts[-1].tolist() and objects == [str(size - 1) * 1000]
    assert dygrad.stack(gathered).tolist() == dygrad.stack(parts).tolist()


def check_a_reduction_sends_two_shares_to_each_peer():
    _, size = place()
    before = bytes_sent()
    dist.all_reduce(dygrad.ones([60_000]))
    assert bytes_sent() - before == (size - 1) * (2 * 240_000 // size + 16)


def check_objects():
    rank, size = place()
    for found in ([], [None] * size):
        dist.all_gather_object(found, {"text": "x" * 1000 * rank, "tensor": of_rank(rank)})
        assert [(len(item["text"]), item["tensor"][0, 0].item()) for item in found] == [
            (1000 * r, r + 1) for r in range(size)
        ]
    shared = ["a", {"b": 2}] if rank == size - 1 else [None, None]
    dist.broadcast_object_list(shared, size - 1)
    own = [None]
    dist.scatter_object_list(own, ["y" * 50 * r for r in range(size)] if rank == 0 else None)
    assert (shared, own) == (["a", {"b": 2}], ["y" * 50 * rank])


def check_tasks():
    rank, size = place()
    tensor, gathered = dygrad.ones([70_000]), []
    first = dist.all_reduce(tensor, sync_op=False)
    dist.all_reduce(tensor, sync_op=False)
    last = dist.all_gather(gathered, of_rank(rank), sync_op=False)
    assert last.wait() and first.is_completed() and len(gathered) == size
    assert tensor.unique().tolist() == [size**2]
    dist.all_reduce(tensor, sync_op=False)
    dist.wait(tensor)
    assert tensor.unique().tolist() == [size**3]


@needs_ranks(2)
def check_a_task_returns_before_the_others_come():
    rank, size = place()
    tensor, token = dygrad.ones([1]), dygrad.ones([1])
    if rank == 1:
        dist.recv(token, 0)
    task = dist.all_reduce(tensor, sync_op=False)
    if rank == 0:
        assert not task.is_completed() and tensor.item() == 1
        dist.send(token, 1)
    task.wait()
    assert tensor.item() == size


@needs_ranks(2)
def check_a_task_sends_what_its_input_held_at_the_call():
    rank, size = place()
    token, buffer, side = dygrad.ones([1]), dygrad.ones([size]), dist.new_group()
    outs = [dygrad.zeros([size]) for _ in range(4)]
    gathered, exchanged, later = [], [], {"sync_op": False}
    if rank == 1:  # It holds rank 0's tasks up until that has reused its buffer.
        dist.recv(token, 0, side)
    tasks = [
        dist.all_gather(gathered, buffer, **later),
        dist.alltoall(exchanged, [buffer] * size, **later),
        dist.alltoall_single(outs[0], buffer, **later),
        dist.scatter(outs[1], [buffer] * size, **later),
        dist.broadcast(outs[2] if rank else buffer, 0, **later),
        dist.isend(buffer, (rank + 1) % size),
    ]
    buffer.fill_(7)
    if rank == 0:
        outs[2].fill_(1)
        dist.send(token, 1, side)
    dist.recv(outs[3], (rank - 1) % size)
    assert all(task.wait() for task in tasks)
    assert dygrad.concat([*gathered, *exchanged, *outs]).tolist() == [1] * size * (2 * size + 4)


@needs_ranks(2)
def check_send_and_recv_round_a_ring():
    rank, size = place()
    received = [dygrad.zeros([50_000]) for _ in range(2)]
    tasks = [dist.isend(dygrad.full([50_000], 10.0 * rank + n), (rank + 1) % size) for n in range(2)]
    tasks += [dist.irecv(tensor, (rank - 1) % size) for tensor in received]
    assert all(task.wait() for task in tasks)
    assert [tensor.unique().tolist() for tensor in received] == [
        [10 * ((rank - 1) % size) + n] for n in (0, 1)
    ]
    if rank < 2:
        with pytest.raises(PreconditionNotMetError, match=rf"float32 \[{rank + 1}\] here, but .*{2 - rank}"):
            dist.recv(dygrad.ones([2]), 0) if rank else dist.send(dygrad.ones([1]), 1)


def check_groups():
    rank, size = place()
    members = sorted({0, size - 1})
    ends, last = dist.new_group(members[::-1]), dist.new_group([size - 1])
    assert ends.ranks == members and copy.deepcopy(ends) is ends is dist.get_group(ends.id)
    tensor = dygrad.to_tensor([rank + 1])
    dist.barrier(ends)
    if rank in members:
        assert (dist.get_rank(ends), dist.get_world_size(ends)) == (members.index(rank), len(members))
        dist.broadcast(tensor, size - 1, ends)
        dist.all_reduce(tensor, group=ends)
        assert tensor.item() == size * len(members)
    else:
        assert (dist.get_rank(ends), dist.get_world_size(ends), ends.is_member()) == (-1, -1, False)
        with pytest.raises(InvalidArgumentError, match="not a member"):
            dist.all_reduce(tensor, group=ends)
    if last.is_member():
        dist.all_reduce(tensor, group=last)
        assert tensor.item() == size * len(members)
    dist.destroy_process_group(ends)
    if rank in members:
        with pytest.raises(PreconditionNotMetError, match="destroyed"):
            dist.all_reduce(tensor, group=ends)
    dist.destroy_process_group()
    assert not dist.is_initialized()
    assert dist.init_parallel_env().nranks == size


def check_bad_arguments():
    (_, size), tensor = place(), dygrad.ones([2])
    for error, text, call in [
        (InvalidTypeError, "tensor must be a Tensor", lambda: dist.all_reduce([1.0])),
        (InvalidArgumentError, "member of ReduceOp", lambda: dist.all_reduce(tensor, "sum")),
        (InvalidTypeError, "group must be a Group", lambda: dist.all_reduce(tensor, group=0)),
        (InvalidArgumentError, "src must be one of", lambda: dist.broadcast(tensor, size)),
        (InvalidArgumentError, "src must be at least 0", lambda: dist.broadcast(tensor, -1)),
        (InvalidTypeError, "must be a list", lambda: dist.all_gather(None, tensor)),
        (InvalidArgumentError, "a tensor for each", lambda: dist.all_gather([tensor] * 4, tensor)),
        (InvalidArgumentError, r"be float32 \[1\]", lambda: dist.all_gather([tensor] * size, tensor[:1])),
        (InvalidArgumentError, "room for exactly", lambda: dist.all_gather(dygrad.ones([7]), tensor)),
        (InvalidArgumentError, "must cut", lambda: dist.alltoall_single(tensor, tensor, [5] * size)),
        (InvalidArgumentError, "another rank", lambda: dist.send(tensor, dist.get_rank())),
        (InvalidArgumentError, "share memory", lambda: dist.all_reduce(tensor.as_strided([2], [0]))),
        (InvalidArgumentError, "distinct", lambda: dist.new_group([0, 0])),
        (InvalidArgumentError, "backend must be one of", lambda: dist.new_group(backend="bkcl")),
        (InvalidTypeError, "must be a list", lambda: dist.all_gather_object(None, 1)),
    ]:
        with pytest.raises(error, match=text):
            call()


@needs_ranks(2)
def check_calls_that_differ_raise_on_every_rank_and_write_nothing():
    rank, size = place()
    odd, tensor = rank == 1, dygrad.ones([2])
    for text, call in [
        (r"float32 \[2\]; rank 1 is in .*\[1, 2\]", lambda: dist.all_reduce(tensor[None] if odd else tensor)),
        ("float32.*int32", lambda: dist.all_reduce(tensor.astype("int32") if odd else tensor)),
        ("SUM.*MAX", lambda: dist.all_reduce(tensor, OPS.MAX if odd else OPS.SUM)),
        ("from rank 0.*from rank 1", lambda: dist.broadcast(tensor, int(odd))),
        ("all_gather of.*barrier", lambda: dist.barrier() if odd else dist.all_gather([], tensor)),
        (r"of \[0\].*of \[1\]", lambda: dist.new_group([int(odd)])),
        ("MIN.*SUM", lambda: dist.all_reduce(tensor, OPS.SUM if odd else OPS.MIN, sync_op=False).wait()),
    ]:
        with pytest.raises(PreconditionNotMetError, match=f"different calls: rank 0 is in .*{text}"):
            call()
    with pytest.raises(PreconditionNotMetError, match="rank 0 sends 1 elements to rank 1, which expects 2"):
        dist.alltoall_single(dygrad.ones([size * (1 + odd)]), dygrad.ones([size]))
    dist.all_reduce(tensor)
    assert tensor.tolist() == [size, size]


@needs_ranks(2)
def check_a_slow_rank_is_waited_for():
    before = channels.REPORT_SECONDS
    channels.REPORT_SECONDS, pair = 0, dist.new_group([0, 1])
    try:
        for slow in range(dist.get_world_size()):
            time.sleep(0.06 * (dist.get_rank() == slow))
            dist.barrier(pair)
            dist.barrier()
    finally:
        channels.REPORT_SECONDS = before
    assert not pair._channel.engine.closed_because


class WhoAmI(dygrad.io.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        try:
            dist.barrier()
            refused = False
        except PreconditionNotMetError as error:
            refused = "child" in str(error)
        return index, dist.get_rank(), os.getpid(), int(refused)


def check_loader_workers_fork_from_a_rank():
    rank, size = place()
    dist.barrier()
    sampler = dygrad.io.DistributedBatchSampler(WhoAmI(), 2, shuffle=True)
    seen = []
    for index, ranks, pids, refused in dygrad.io.DataLoader(WhoAmI(), batch_sampler=sampler, num_workers=2):
        assert ranks.tolist() == [rank] * 2 and os.getpid() not in pids.tolist()
        assert refused.tolist() == [size > 1] * 2
        parts = []
        dist.all_gather(parts, index)
        seen += dygrad.concat(parts).tolist()
    assert sorted(seen) == list(range(12)) != seen


def check_a_wrapped_model_starts_from_the_first_ranks_state():
    rank, _ = place()

    def build(seed):
        dygrad.seed(seed)
        model = dygrad.nn.Sequential(dygrad.nn.Linear(3, 4), dygrad.nn.BatchNorm1D(4))
        model[1]._mean.set_value(normal(seed, 4))
        model.register_buffer("count", dygrad.to_tensor([seed]), persistable=False)
        model.register_buffer("own", dygrad.to_tensor([seed]))
        model.own.no_sync = True
        return model.eval()

    model, first, x = build(rank), build(0), normal(0, 2, 3)
    parallel = dygrad.DataParallel(model)
    assert parallel(x).tolist() == first(x).tolist() and parallel._layers is model
    assert (model.count.item(), model.own.item()) == (0, rank)
    assert list(parallel.state_dict()) == list(model.state_dict())
    assert parallel.set_state_dict(build(5).state_dict()) == ([], [])
    assert copy.deepcopy(parallel)(x).tolist() == build(5)(x).tolist()


@needs_ranks(2)
def check_models_that_differ_are_refused_at_the_start():
    nn, odd = dygrad.nn, dist.get_rank() == 1
    frozen, tied = nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    frozen.bias.stop_gradient = odd
    tied[1].weight = tied[0 if odd else 1].weight
    for text, model in [
        (r"float32 \[2, 3\], where rank 1 has weight as float32 \[3, 2\]", nn.Linear(2 + odd, 3 - odd)),
        ("where rank 1 has weight as float64", nn.Linear(2, 2).astype("float64" if odd else "float32")),
        ("has bias as", nn.Linear(2, 2, bias_attr=None if odd else False)),
        (r"\[2\], frozen", frozen),
        ("1.weight.*1.bias", tied),
        ("0 as a ReLU.*0 as a Tanh", nn.Sequential(nn.Tanh() if odd else nn.ReLU())),
    ]:
        with pytest.raises(PreconditionNotMetError, match=f"models differ.*{text}"):
            dygrad.DataParallel(model)


@needs_ranks(2)
def check_nccl_serves_tensors_on_distinct_cards():
    rank, size = place()
    dygrad.set_device("numpy")
    with nccl_stand_in.installed() as (group, calls):
        half, strided, copied = of_rank(rank, "bfloat16"), of_rank(rank, "int64").t(), of_rank(rank, "int8")
        dist.all_reduce(half, OPS.AVG, group)
        dist.all_reduce(strided, OPS.PROD, group)
        dist.broadcast(copied, 1, group)
        assert calls == [("recover",), ("allReduce", 7, 0), ("allReduce", 4, 0), ("broadcast", 1, 0)]
        everyone = [of_rank(r).numpy() for r in range(size)]
        assert half.tolist() == np.mean(everyone, 0).tolist() and copied.tolist() == everyone[1].tolist()
        assert strided.tolist() == np.prod(everyone, 0).T.tolist()
        mixed = of_rank(rank).to("cpu" if rank else "numpy")
        dist.all_reduce(mixed, group=group)
        assert len(calls) == 4 and mixed.tolist() == np.sum(everyone, 0).tolist()
    for obstacle in ({"available": rank != 1}, {"bus": "one for all"}):
        with nccl_stand_in.installed(**obstacle) as (group, calls):
            tensor = of_rank(rank)
            with pytest.warns(HostFallbackWarning, match="through the host.*NCCL"):
                dist.all_reduce(tensor, group=group)
            assert not calls and tensor.tolist() == np.sum(everyone, 0).tolist()
    assert_same_bits([half, strided, copied])


@needs_ranks(2)
def check_nccl_tries_again_with_the_cache_emptied():
    rank, size = place()
    dygrad.set_device("numpy")
    with nccl_stand_in.installed(failures=["init"] * (rank == 1) + ["allReduce"]) as (group, calls):
        dist.all_reduce(tensor := dygrad.ones([2]), group=group)
        assert tensor.tolist() == [size] * 2
        assert [name for name, *_ in calls] == ["recover"] * 3 + ["allReduce"]

    def failing(nccl):  # An error that left the operation would end all communication.
        with pytest.raises(ExternalError, match="NCCL"):
            yield from nccl.connect(tensor._device)
            nccl.all_reduce(tensor, OPS.SUM)

    for failures in (["init"] * 2 * (rank == 1), ["allReduce"] * 2):
        with nccl_stand_in.installed(failures=failures) as (group, _):
            group._channel.run("a test", failing(group._nccl))
