"""What the drivers share. Each trains an installed project, and leaves result.json in the current folder."""

import json
import time
from pathlib import Path

import numpy as np
import paddle

_values, _steps = {}, {}
_rng = np.random.default_rng(0)


def normal(*shape):
    return _rng.standard_normal(shape).astype("float32")


def integers(high, *shape):
    return _rng.integers(0, high, shape)


def make_repeatable(model):
    """Draw the random weights again from NumPy, and turn dropout off: the frameworks' generators differ."""
    for layer in model.sublayers():
        if type(layer).__name__.startswith("Dropout"):
            layer.p = 0.0
    for _, parameter in sorted(model.named_parameters()):
        shape = list(parameter.shape)
        if not np.isin(parameter.numpy(), (0, 1)).all():
            fan = np.prod(shape[1:]) if len(shape) > 2 else max(shape)
            parameter.set_value(paddle.to_tensor(normal(*shape) / fan**0.5).astype(parameter.dtype))
    np.random.seed(0)
    return model


def record(name, value):
    """Add numbers that must be the same on both frameworks."""
    array = value.numpy() if isinstance(value, paddle.Tensor) else value
    _values.setdefault(name, []).extend(np.ravel(array).astype(float).tolist())


def record_step(name, loss):
    record(f"{name} loss", loss)
    _steps.setdefault(name, []).append(time.perf_counter())


def finish():
    step_ms = {name: 1e3 * np.median(np.diff(ends)) for name, ends in _steps.items()}
    result = {"framework": paddle.__name__, "values": _values, "step_ms": step_ms}
    Path("result.json").write_text(json.dumps(result))
