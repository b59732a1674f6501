"""What needs no second rank: launchers' variables, the launcher's options, the sampler, fleet, conversion."""

import os
import subprocess
import sys

import pytest

import dygrad
import dygrad.distributed as dist
from dygrad import nn
from dygrad._mpi import environment
from dygrad._mpi.deadlock import DeadlockDetector, Report
from dygrad.distributed import _mpiexec, _rank, fleet, launch
from dygrad.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError, UnimplementedError
from dygrad.io import DistributedBatchSampler
from tests.support import run_python

SHELL = "SLURM_PTY_PORT=40000 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_LOCALID=0"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", (0, 1, 0)),
        ("PMI_SIZE=4 PMI_RANK=3 MPI_LOCALRANKID=1", (3, 4, 1)),
        ("OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_LOCAL_RANK=0", (2, 4, 0)),
        ("SLURM_STEP_NUM_TASKS=8 SLURM_NTASKS=16 SLURM_PROCID=5 SLURM_LOCALID=1", (5, 8, 1)),
        ("SLURM_NTASKS=8 SLURM_PROCID=0 SLURM_LOCALID=0", (0, 1, 0)),
        (
            "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 SLURM_LOCALID=0 PMI_SIZE=8 PMI_RANK=6 MPI_LOCALRANKID=2",
            (6, 8, 2),
        ),
        (SHELL, (0, 1, 0)),
        (f"{SHELL} PMI_SIZE=4 PMI_RANK=0", (0, 1, 0)),
        (f"{SHELL} PMIX_RANK=0", (0, 1, 0)),
        (f"{SHELL} PMI_SIZE=4 PMI_RANK=0 MPI_LOCALRANKID=0", (0, 4, 0)),
        (f"{SHELL} OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_LOCAL_RANK=0", (0, 4, 0)),
        (f"{SHELL} SLURM_PROCID=1 SLURM_LOCALID=1", (1, 4, 1)),
        ("PMIX_RANK=0", (0, environment.UNKNOWN, 0)),
        ("SLURM_NTASKS=8 SLURM_PROCID=3", (3, environment.UNKNOWN, 0)),
    ],
)
def test_a_launchers_variables_give_the_place(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", dict(pair.split("=") for pair in variables.split()))
    assert environment.launched() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="Slurm runs on Linux")
@pytest.mark.parametrize(
    ("has_terminal", "is_typed", "size"), [(True, True, 1), (True, False, 4), (False, True, 4)]
)
def test_a_slurm_task_is_told_from_a_command_in_its_shell(monkeypatch, has_terminal, is_typed, size):
    controller, terminal = os.openpty()
    script = "import os, sys; sys.argv[1] and os.open(sys.argv[1], os.O_RDWR); print(flush=True); input()"
    command = [sys.executable, "-S", "-c", script, os.ttyname(terminal) * has_terminal]
    with subprocess.Popen(command, stdin=-1, stdout=-1, start_new_session=True) as task:
        task.stdout.readline()
        variables = dict(pair.split("=") for pair in f"{SHELL} SLURM_TASK_PID={task.pid}".split())
        monkeypatch.setattr(os, "environ", variables)
        monkeypatch.setattr(os, "getpgrp", lambda: task.pid + is_typed)
        place = environment.launched()
        task.communicate(b"\n")
    os.close(terminal)
    os.close(controller)
    assert place == (0, size, 0)


@pytest.mark.parametrize(
    ("variables", "error", "text"),
    [
        ({"PADDLE_TRAINERS_NUM": "2"}, PreconditionNotMetError, "Paddle's launcher started 2"),
        ({"WORLD_SIZE": "3", "TORCHELASTIC_RUN_ID": "x"}, PreconditionNotMetError, "torchrun started 3"),
        ({"WORLD_SIZE": "2", "RANK": "1"}, PreconditionNotMetError, "like torchrun started 2"),
        ({"PMI_SIZE": "two", "PMI_RANK": "0"}, InvalidArgumentError, "PMI_SIZE must be a whole number"),
    ],
)
def test_other_launchers_are_refused(monkeypatch, variables, error, text):
    monkeypatch.setattr(os, "environ", variables)
    with pytest.raises(error, match=text):
        environment.placement.__wrapped__()


def test_a_rank_without_mpi4py_knows_its_place_and_cannot_communicate():
    script = """
import sys
sys.modules["mpi4py"] = None
import dygrad
print(dygrad.distributed.get_rank(), dygrad.distributed.get_world_size())
try:
    dygrad.DataParallel(dygrad.nn.Linear(1, 1))
except dygrad.errors.UnavailableError as error:
    print(error)
"""
    result = run_python(script, {**os.environ, "PMI_SIZE": "2", "PMI_RANK": "1"})
    assert result.stdout.startswith("1 2\n") and "mpi4py is not installed" in result.stdout


def test_a_sync_batch_norm_finds_the_job_without_the_distributed_package():
    script = """
import sys
sys.modules["mpi4py"] = None
import dygrad
try:
    dygrad.nn.SyncBatchNorm(1)(dygrad.ones([2, 1]))
except dygrad.errors.UnavailableError as error:
    print("dygrad.distributed" in sys.modules, error)
"""
    result = run_python(script, {**os.environ, "OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1"})
    assert result.stdout.startswith("False ") and "as rank 1 of a job" in result.stdout


def test_the_launcher_runs_one_rank_without_mpi(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, sys, paddle\n"
        "paddle.distributed.init_parallel_env()\n"
        "print(sys.argv[1:], paddle.distributed.get_world_size(), os.environ['PADDLE_TRAINER_ID'])\n"
        "assert 'mpi4py' not in sys.modules\n"
        "sys.exit(4)"
    )
    command = [sys.executable, "-m", "dygrad.distributed.launch", str(script), "--nnodes", "x"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stdout) == (4, "['--nnodes', 'x'] 1 0\n")


@pytest.mark.parametrize(
    ("visible", "asked", "given"),
    [
        ("1,2", "0,1", "1,2"),
        ("1,2", "2,1", "2,1"),
        ("", "3,0", "3,0"),
        ("a,b", "1,0", "b,a"),
        ("2,3", "0,2", None),
    ],
)
def test_each_rank_gets_its_own_card(visible, asked, given, monkeypatch):
    def card_of(rank):
        monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": visible})
        _rank._show_only(asked.split(","), rank)
        return os.environ["CUDA_VISIBLE_DEVICES"]

    if given:
        assert f"{card_of(0)},{card_of(1)}" == given
    else:
        with pytest.raises(ValueError, match="only cards of that list, or only positions"):
            card_of(0)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("--nproc_per_node 0", "positive whole number"),
        ("--nproc_per_node 3 --gpus 0,1", "a card for each of the 3"),
        ("--nnodes 3 --ips a,b", "--ips names 2"),
        ("--master a:80", "Run the launcher once"),
        ("--run_mode ps", "invalid choice"),
        ("absent.py", "there is no script"),
        ("--nproc_per_node 2", "need mpi4py"),
    ],
)
def test_the_launcher_refuses(arguments, text, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setattr(os, "execve", None)
    with pytest.raises(SystemExit, match="2"):
        launch._main([*arguments.split(), __file__])
    assert text in capsys.readouterr().err


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("HYDRA build details", "-n 8 -ppn 4 -hosts a,b"),
        (
            "mpiexec (Open MPI) 5",
            "-n 8 --bind-to none --map-by ppr:4:node:OVERSUBSCRIBE --host a:4,b:4 -x SEED",
        ),
    ],
)
def test_the_command_for_several_machines(version, expected, tmp_path, monkeypatch):
    mpiexec = tmp_path / "mpiexec"
    mpiexec.write_text(f"#!/bin/sh\necho '{version}'\n")
    mpiexec.chmod(0o700)
    monkeypatch.setattr(_mpiexec, "_find", lambda: str(mpiexec))
    variables = {"SEED": "1", "HOSTNAME": "a", "SLURM_NODEID": "0", "BASH_FUNC_module%%": "() { :; }"}
    monkeypatch.setattr(os, "environ", variables)
    command, env = _mpiexec.command(4, 2, ["a", "b"], {})
    assert command[1 : command.index(sys.executable)] == expected.split()
    assert env == variables


def test_a_cycle_of_three_waits_is_found_and_a_chain_is_not():
    reports = DeadlockDetector.__new__(DeadlockDetector)
    reports._rank, reports._receive = 0, lambda: None
    own = Report({(1,): 1}, (1,), 0, (0, 1), "recv")
    reports._latest = {1: Report({(2,): 1}, (2,), 0, (1, 2), "barrier")}
    assert reports.deadlock(own, True) is None
    reports._latest[2] = Report({(3,): 1}, (3,), 0, (0, 2), "send")
    assert reports.deadlock(own, True) == (
        "rank 1, which is in barrier and waits for rank 2, which is in send and waits for this rank"
    )
    assert reports.deadlock(own, False) is None
    assert reports.deadlock(own._replace(started={(1,): 1, (3,): 1}), True) is None


def test_spawn_refuses():
    for error, text, options in [
        (UnimplementedError, "not supported", {"func": print, "start_method": "fork"}),
        (InvalidTypeError, "picklable", {"func": lambda: None, "nprocs": 1}),
        (InvalidArgumentError, "nprocs must be at least 1", {"func": print, "nprocs": 0}),
    ]:
        with pytest.raises(error, match=text):
            dist.spawn(**options)


def test_the_sampler_gives_each_rank_its_part_of_each_batch():
    def batches(length, **options):
        return [list(DistributedBatchSampler(range(length), 2, 3, rank, **options)) for rank in range(3)]

    assert batches(8) == [[[0, 1], [6]], [[2, 3], [7]], [[4, 5], [0]]]
    assert batches(8, drop_last=True) == [[[0, 1]], [[2, 3]], [[4, 5]]]
    assert (batches(1), batches(0)) == ([[[0]]] * 3, [[]] * 3)
    sampler = DistributedBatchSampler(range(20), 20, shuffle=True)
    first, second = list(sampler), list(sampler)
    sampler.set_epoch(0)
    assert list(sampler) == first != second and sorted(first[0]) == list(range(20)) and len(sampler) == 1
    data = [0, 1]
    sampler = DistributedBatchSampler(data, 2, 2, 1)
    data += [2, 3]
    assert list(sampler) == [[2, 3]]
    with pytest.raises(InvalidArgumentError, match="rank must be less than num_replicas"):
        DistributedBatchSampler(range(4), 2, 2, 2)
    with pytest.raises(InvalidTypeError, match="must have a length"):
        DistributedBatchSampler(dygrad.io.IterableDataset(), 2)


def test_fleet_offers_data_parallelism_and_refuses_the_rest():
    strategy = fleet.DistributedStrategy()
    strategy.find_unused_parameters, strategy.fuse_grad_size_in_MB, strategy.amp = True, 2, False
    fleet.init(is_collective=True, strategy=strategy)
    model, topology = fleet.distributed_model(nn.Linear(1, 1)), fleet.get_hybrid_communicate_group()
    assert (model.find_unused_parameters, model.comm_buffer_size) == (True, 2 << 20)
    assert (fleet.worker_num(), topology.get_data_parallel_group().ranks) == (1, [0])
    for name, value in (("sharding", True), ("amp_configs", {}), ("hybrid_configs", {"mp_degree": 2})):
        with pytest.raises(UnimplementedError, match="data parallelism"):
            setattr(strategy, name, value)
    with pytest.raises(UnimplementedError, match="is_collective=True"):
        fleet.init()
    strategy.hybrid_configs = {"dp_degree": 4}
    with pytest.raises(InvalidArgumentError, match="dp_degree is 4, but there are 1"):
        fleet.init(is_collective=True, strategy=strategy)


def test_conversion_keeps_tensors_modes_hooks_and_sharing():
    norm, calls = nn.BatchNorm1D(2, momentum=0.5, use_global_stats=True), []
    norm.register_forward_pre_hook(lambda *_: calls.append(1))
    model = nn.Sequential(norm, nn.LayerList([norm]), nn.BatchNorm2D(2).eval(), nn.BatchNorm(2, "relu"))
    before = dict(model.state_dict())
    assert nn.SyncBatchNorm.convert_sync_batchnorm(model) is model
    assert all(isinstance(model[i], nn.SyncBatchNorm) for i in (0, 2, 3))
    assert "SyncBatchNorm" in repr(model[3])
    assert model[0] is model[1][0] and (model[0].training, model[2].training) == (True, False)
    assert [(key, id(value)) for key, value in model.state_dict().items()] == [
        (key, id(value)) for key, value in before.items()
    ]
    x = dygrad.to_tensor([[1.0, 2.0], [3.0, 5.0]])
    assert model[0](x).tolist() == norm(x).tolist() and len(calls) == 2
    assert type(nn.SyncBatchNorm.convert_sync_batchnorm(norm)) is nn.SyncBatchNorm
