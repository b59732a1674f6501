"""Programs of format version 1 keep running, and the ops that they may name keep their arguments."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import dygrad
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.graph.encoding import is_storable

HERE = Path(__file__).parent


def test_a_stored_program_gives_its_stored_results():
    path, stored = HERE / "dygrad-0.2.dygrad", load_file(HERE / "dygrad-0.2-results.safetensors")
    predictor = dygrad.inference.create_predictor(dygrad.inference.Config(path))
    for case in "ab":
        inputs = [stored[f"{case}.{name}"] for name in ("image", "ids")]
        for outputs in (predictor.run(inputs), dygrad.jit.load(path)(*inputs).values()):
            for name, output in zip(predictor.get_output_names(), outputs, strict=True):
                np.testing.assert_allclose(output.numpy(), stored[f"{case}.{name}"], atol=1e-5, rtol=1e-5)


def signatures():
    stored = [op for op in OPS.values() if is_storable(op)]
    return {f"{op.name}({', '.join(op.inputs + op.attrs)}) -> {', '.join(op.outputs)}" for op in stored}


def test_the_ops_of_the_format_keep_their_arguments():
    pinned = set((HERE / "dygrad-0.2-ops.txt").read_text().splitlines())
    assert pinned <= signatures()
