import json
import subprocess
import sys

import pytest


@pytest.mark.training
def test_the_real_cudnn_builds_every_plan_for_an_h100(emulator, request):
    command = [sys.executable, "-m", "tests.cuda.h100"]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads(done.stdout.splitlines()[-1])
    assert found["refused"] == []
    # Each ran for the comparison and for the layer. A gradient's comparison also runs the forward op.
    assert [found["ran"].pop(f"conv_{way}") for way in ("fprop", "dgrad", "wgrad")] == [2 * 42] * 3
    assert found["ran"] == {"batch_norm": 7, "batch_norm_grad": 4, "attention": 6, "attention_grad": 4}
