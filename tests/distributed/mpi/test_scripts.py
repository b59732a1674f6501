import json
import os
import re
import sys

import pytest

import dygrad
from tests.distributed.mpi.jobs import ROOT, SCRIPTS, launcher, plain, run


def test_a_killed_paddle_script_resumes_to_the_same_result(tmp_path):
    script, whole, broken = SCRIPTS / "paddle_training.py", tmp_path / "whole", tmp_path / "broken"
    first = run(*plain(2), "-m", "dygrad", "run", script, whole, -1)
    killed = run(*launcher(2), script, broken, 2)
    assert killed.returncode != 0 and not list(broken.glob("final*"))
    resumed = run(*launcher(2), script, broken, -1)
    assert (first.returncode, first.stderr, resumed.returncode, resumed.stderr) == (0, "", 0, "")
    losses = first.stdout.splitlines()
    assert resumed.stdout.splitlines() == losses[2:] and float(losses[3].split()[2]) < float(
        losses[0].split()[2]
    )
    finals = [dygrad.load(str(folder / f"final.{rank}")) for folder in (whole, broken) for rank in (0, 1)]
    assert len({b"".join(tensor.numpy().tobytes() for tensor in final.values()) for final in finals}) == 1
    assert "3._variance" in finals[0]


def test_spawn_returns_results_and_raises_a_ranks_error():
    result = run(sys.executable, "-m", "dygrad", "run", SCRIPTS / "paddle_spawn.py")
    assert result.returncode == 0, result.stderr
    assert re.match(r"\[3.0, 6.0\]\n.*rank 1 failed:.*in work.*ZeroDivisionError", result.stdout, re.S)


REPORT = """
import json, os, subprocess, sys, dygrad
if os.environ["PMI_RANK"] == "2":
    dygrad.set_num_threads(dygrad.get_num_threads())
dygrad.distributed.init_parallel_env()
print(json.dumps([dygrad.distributed.get_rank(), dygrad.get_num_threads(), sys.argv[1:]]))
"""


@pytest.fixture
def cores():
    return int(
        run(
            sys.executable, "-c", "import dygrad; print(dygrad.get_num_threads())", OMP_NUM_THREADS=None
        ).stdout
    )


def test_ranks_share_the_cores_unless_the_script_chose(cores):
    result = run(*plain(3), "-c", REPORT, OMP_NUM_THREADS=None)
    share = max(cores // 3, 1)
    assert sorted(map(json.loads, result.stdout.splitlines())) == [
        [0, share, []],
        [1, share, []],
        [2, cores, []],
    ]


def test_the_launcher_shares_the_cores_passes_arguments_and_keeps_logs(cores, tmp_path):
    (tmp_path / "report.py").write_text(REPORT)
    arguments = ["--", "--gpus", "a b", ":", "-m"]
    command = [*launcher(2, "--log_dir=~/log", "-m"), "report", *arguments]
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    result = run(*command, OMP_NUM_THREADS=None, UCX_TLS=None, PYTHONPATH=path, HOME=str(tmp_path))
    lines = sorted(result.stdout.splitlines(keepends=True))
    assert [*map(json.loads, lines)] == [[rank, max(cores // 2, 1), arguments] for rank in (0, 1)]
    assert [(tmp_path / "log" / f"workerlog.{rank}").read_text() for rank in (0, 1)] == lines


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("options", [[], ["--ips", "127.0.0.2"]])
def test_one_machine_of_an_allocation_is_one_machine_and_listens_on_loopback(options, tmp_path):
    (tmp_path / "nodes").write_text("127.0.0.1\n127.0.0.2\n")
    shell = {"SLURM_PTY_PORT": "1", "SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0", "PMIX_RANK": "0"}
    variables = {"PBS_NODEFILE": str(tmp_path / "nodes"), "OUTSIDE": str(os.getpid()), **shell}
    result = run(*launcher(2, *options), SCRIPTS / "listeners.py", UCX_TLS=None, **variables)
    found = sorted(map(json.loads, result.stdout.splitlines()))
    assert found == [[card, ["0100007F"], "0.0.0.0"] for card in (0, 1)], result.stderr


def test_more_machines_than_there_are_is_an_error():
    result = run(*launcher(1, "--nnodes", 2, "--ips", "127.0.0.1,127.0.0.1", "-m"), "this")
    assert result.returncode != 0 and "fewer than --nnodes" in result.stderr


def test_mpi_gives_the_size_where_the_launcher_does_not():
    script = "import dygrad.distributed as d; print(d.get_world_size())"
    mpiexec, *options = plain(2)
    assert run(mpiexec, "-pmi-port", *options, "-c", script).stdout.split() == ["2", "2"]
    result = run(sys.executable, "-c", script, ALPS_APP_PE="1")
    assert result.returncode == 1 and "this is process 1, but MPI sees 1" in result.stderr


def test_a_launcher_of_another_mpi_is_an_error():
    script = "import dygrad; dygrad.distributed.init_parallel_env()"
    result = run(sys.executable, "-c", script, OMPI_COMM_WORLD_SIZE="2", OMPI_COMM_WORLD_RANK="0")
    assert result.returncode == 1 and "there are 2 processes, but MPI sees 1" in result.stderr


def test_without_autograd_ranks_communicate_and_a_script_may_use_mpi4py():
    script = """
import sys, types
sys.modules["dygrad.kernels.variant"] = types.SimpleNamespace(INFERENCE_ONLY=True)
from mpi4py import MPI
import dygrad
dygrad.seed(MPI.COMM_WORLD.rank)
model = dygrad.DataParallel(dygrad.nn.Sequential(dygrad.nn.Linear(2, 2), dygrad.nn.SyncBatchNorm(2)))
out = model(dygrad.randn([3, 2])).sum(0)
dygrad.distributed.all_reduce(out)
first, second = MPI.COMM_WORLD.allgather(model.parameters()[0].tolist())
assert first == second and out.abs().max() < 1e-5 and "dygrad.eager" not in sys.modules
"""
    result = run(*plain(2), "-c", script)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_code_in_the_docs_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guide/distributed.md").read_text(), re.S)
    (tmp_path / "train.py").write_text("\n".join(blocks))
    result = run(*launcher(2), tmp_path / "train.py")
    assert (result.returncode, result.stderr) == (0, "") and "loss" in result.stdout
