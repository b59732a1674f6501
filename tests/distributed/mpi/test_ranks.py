import functools
import json

import pytest

from tests.distributed import checks
from tests.distributed.mpi.jobs import plain, run


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    @functools.cache
    def launch(size):
        folder = tmp_path_factory.mktemp("outcomes")
        result = run(*plain(size), "-m", "tests.distributed.checks", folder, limit=240)
        return result, [json.loads(path.read_text()) for path in sorted(folder.iterdir())]

    return launch


@pytest.mark.parametrize(("size", "name"), checks.parameters([2, 3]))
def test_on_every_rank(job, size, name):
    result, outcomes = job(size)
    found = [each.get(name, result.stderr) for each in outcomes]
    assert found == ["passed"] * size, "\n".join(found) or result.stderr


@pytest.mark.parametrize("size", [2, 3])
def test_the_job_ends_quietly(job, size):
    result, _ = job(size)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
