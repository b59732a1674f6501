"""An op remembers what `infer` gave, but only for arguments that it cannot tell apart."""

import dygrad
from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.dispatch.general import General


def test_infer_runs_once_for_each_kind_of_call():
    calls = []

    def infer(x, other, setting, seed, stream):
        calls.append(setting)
        return x._shape, x.dtype

    op = General(
        "f", "x, other?", "setting, seed: Seed, stream", FLOATS, infer, lambda x, *_: x, "out", False
    )
    x = dygrad.ones([2, 2])
    settings = [0, 1, 1.0, True, 0.0, -0.0, None, (), (1,), [1], ((1,), 2), ((1, 2),), x.dtype]
    inputs = [(x.T, None), (x[0], None), (x.astype("float64"), None), (x, x)]
    for args in [(x, None, setting) for setting in settings] + [(*pair, 0) for pair in inputs]:
        calls.clear()
        results = [op(*args, seed, seed) for seed in range(3)]
        assert len(calls) == 1
        assert all((y.shape, y.dtype) == (args[0].shape, args[0].dtype) for y in results)
    for setting in (2**70, {}, tuple(range(500))):
        calls.clear()
        op(x, None, setting, 0, 0), op(x, None, setting, 0, 0)
        assert len(calls) == 2
