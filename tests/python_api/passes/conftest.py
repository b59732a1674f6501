import numpy as np
import pytest

import dygrad
from dygrad import inference
from dygrad.kernels.dispatch.views import View
from dygrad.kernels.graph import passes as _passes
from dygrad.static import InputSpec


class Served:
    """A model as a predictor, whose every result is checked against one without passes."""

    def __init__(self, path, graphs):
        self.graphs, self.predictors = graphs, []
        for optimizes in (True, False):
            config = inference.Config(path)
            config.switch_ir_optim(optimizes)
            self.predictors.append(inference.create_predictor(config))

    def __call__(self, *arrays):
        ours, plain = ([out.numpy() for out in each.run(list(arrays))] for each in self.predictors)
        for found, wanted in zip(ours, plain, strict=True):
            tolerance = 1e-12 if wanted.dtype == np.float64 else 2e-5
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)
        return ours

    @property
    def steps(self):
        return [step.op.name for step in self.graphs[-1].steps]

    @property
    def work(self):
        """The steps that are not views."""
        return [step.op.name for step in self.graphs[-1].steps if not isinstance(step.op, View)]


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """`serve(model, *inputs)` saves it and runs it once. An input's first `free` axes take any size."""
    graphs, optimize = [], _passes.optimize

    def watched(*args, **kwargs):
        graphs.append(optimize(*args, **kwargs))
        return graphs[-1]

    def make(model, *arrays, free=1):
        counts = [free] * len(arrays) if isinstance(free, int) else free
        specs = [InputSpec([None] * n + list(x.shape[n:]), x.dtype.name) for x, n in zip(arrays, counts)]
        dygrad.jit.save(model, str(tmp_path / "model"), specs)
        served = Served(str(tmp_path / "model"), graphs)
        served(*arrays)
        return served

    monkeypatch.setattr(_passes, "optimize", watched)
    return make
