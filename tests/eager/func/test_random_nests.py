"""Random nests of transforms, against loops of backward passes and against differences.

python -m tests.eager.func.test_random_nests --count 10000
"""

import argparse
import gc
import sys
import traceback
from collections import Counter
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.nesting import map_leaves
from tests.eager.func import loops, nest_layers
from tests.eager.func.nest_generator import Nest

STEP = 1e-6
UNSTABLE = "too ill-conditioned to judge"


def compiled(nest):
    names = {"dygrad": dygrad, "F": dygrad.nn.functional, "loops": loops, "layers": nest_layers}
    names["MASK"] = dygrad.to_tensor([[True, False], [False, False]])
    names["ROWS"] = dygrad.to_tensor([1, 1])
    names["WEIGHTS"] = dygrad.to_tensor([0.7, -0.4, 0.2], "float64")
    exec(nest.source, names)
    return names.pop("nest")


@contextmanager
def fusing(is_fused):
    before = dygrad.get_flags("FLAGS_fusion_min_size")
    dygrad.set_flags({"FLAGS_fusion_min_size": 0} if is_fused else before)
    try:
        yield
    finally:
        dygrad.set_flags(before)


def outcome(function, transforms, point, weights=None):
    """The value, and with `weights` the gradient of its weighted sum."""
    inputs = [dygrad.to_tensor(x, stop_gradient=weights is None) for x in point]
    value = function(transforms, *inputs)
    if weights is not None and not value.stop_gradient:
        value.backward(dygrad.to_tensor(weights))
    np.testing.assert_array_equal([x.numpy() for x in inputs], point)
    return value.numpy(), np.array([np.zeros((2, 2)) if x.grad is None else x.grad.numpy() for x in inputs])


def agrees(found, expected, tolerance, nearby, what):
    """False if it misses by less than the reference itself moves among its values `nearby()`."""
    error = np.abs(found - expected).max()
    if error <= tolerance * max(1, np.abs(expected).max()):
        return True
    is_unstable = not np.isfinite(expected).all() or error <= np.ptp(nearby(), axis=0).max()
    assert is_unstable, f"{what}: {found} in place of {expected}"
    return False


def check(nest, seed):
    """Returns what was shown."""
    rng, function = np.random.default_rng(seed), compiled(nest)
    point, direction = rng.uniform(-0.8, 0.8, (2, 2, 2, 2))
    weights = rng.uniform(-1, 1, (2, 2))
    seeds = weights if nest.has_backward else None
    allocated = dygrad.device.memory_allocated("cpu")
    try:
        with fusing(nest.is_fused):
            value, gradient = outcome(function, dygrad.func, point, seeds)
    except PreconditionNotMetError as error:
        if reason := next((part for part in nest.refusals if part in str(error)), None):
            return f"refused: {reason}"
        raise
    assert dygrad.device.memory_allocated("cpu") <= allocated, "a reference cycle keeps tensors alive"

    def reference(shift):
        return outcome(function, loops, point + shift * direction, seeds)

    def nearby(part, distance):
        return [reference(k * distance)[part] for k in (-2, -1, 0, 1, 2)]

    tolerance, rounding = (2e-2, 1e-3) if nest.may_cast else (1e-9, 1e-15)
    for part, (found, expected) in enumerate(zip((value, gradient), reference(0))):
        what = f"the {('value', 'gradient')[part]}, against loops"
        if not agrees(found, expected, tolerance, partial(nearby, part, rounding), what):
            return UNSTABLE
    if nest.may_detach or nest.may_cast or not nest.has_backward:
        return "agrees with loops"
    # To fourth order, since high derivatives vary quickly.
    slope = (weights * np.tensordot([1, -8, 0, 8, -1], nearby(0, STEP), 1)).sum() / (12 * STEP)

    def slopes():
        return [(each * direction).sum() for each in nearby(1, STEP)]

    if not agrees((gradient * direction).sum(), slope, 1e-5, slopes, "the gradient, against differences"):
        return UNSTABLE
    return "agrees with loops and differences"


def run(seeds):
    """Counts the outcomes, and describes each failure."""
    outcomes, failures = Counter(), []
    gc.collect()
    gc.disable()
    try:
        for seed in seeds:
            nest = Nest(seed)
            try:
                outcomes[check(nest, seed)] += 1
            except Exception:
                settings = f"seed {seed}, fused={nest.is_fused}, backward={nest.has_backward}"
                failures.append(f"{settings}\n{nest.source}\n{traceback.format_exc(-3)}")
            gc.collect(0)
    finally:
        gc.enable()
    return outcomes, sorted(failures, key=len)


@pytest.mark.parametrize("first", [0, 100, 200])
def test_random_nests(first):
    outcomes, failures = run(range(first, first + 100))
    assert not failures, failures[0]
    assert outcomes["agrees with loops"] + outcomes["agrees with loops and differences"] > 90
    assert not outcomes[UNSTABLE]


def test_a_wrong_tangent_is_found(monkeypatch):
    def doubled(function, primals, tangents, jvp=dygrad.func.jvp):
        return jvp(function, primals, map_leaves(lambda t: 2 * t, tangents))

    monkeypatch.setattr(dygrad.func, "jvp", doubled)
    assert any("against loops" in failure for failure in run(range(20))[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    found, failed = run(range(options.first, options.first + options.count))
    print(*failed[:5], *[f"{count:6} {what}" for what, count in found.most_common()], sep="\n")
    print(f"{len(failed):6} failed")
    sys.exit(bool(failed))
