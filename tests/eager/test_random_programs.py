"""Random programs give NumPy's values and its finite-difference gradients, or a documented error.

For a long run: python -m tests.eager.test_random_programs --count 100000
"""

import argparse
import re
import sys
from collections import Counter
from functools import cache

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.errors import DygradError
from tests.eager.program_generator import DYGRAD_IMPORTS, NUMPY_NAMES, generate

FIRST_ORDER, SECOND_ORDER = "right gradients", "right gradients and second derivatives"
OVERLAP = "refused: a write to overlapping memory"
CLOSURE = "refused: recompute read a tensor that was written later"
OUTSIDE = "right gradients; refused the second derivative of a PyLayer that leaves the graph"
LOST = "refused: a view missed a write to a base that then moved"
SEEDS = range(500)


def loss_line(program, shapes):
    """A different weight for each element, so that a gradient in the wrong place shows."""
    terms = [
        f"(sin({name}) * to_tensor(np.cos(np.arange({np.prod(shapes[name], dtype=int)}) + {i}.5)"
        f".reshape({shapes[name]}))).sum()"
        for i, name in enumerate(program.scored)
    ]
    return "loss = " + " + ".join(terms)


class Interpreter:
    """The program in NumPy, and the same as dygrad source."""

    def __init__(self, program):
        self.program = program
        self.steps = compile("\n".join(program.numpy_lines), "<numpy program>", "exec")
        self.arrays = self.run({})
        loss = loss_line(program, {name: self.arrays[name].shape for name in program.scored})
        self.loss = compile(loss, "<numpy loss>", "exec")
        leaves = [
            f"{name} = to_tensor({array.tolist()}, 'float64', stop_gradient=False)"
            for name, array in program.leaves.items()
        ]
        self.source = "\n".join(["import numpy as np", DYGRAD_IMPORTS, *leaves, *program.dygrad_lines, loss])

    def run(self, shifts):
        names = NUMPY_NAMES | {
            name: np.array(x + shifts.get(name, 0)) for name, x in self.program.leaves.items()
        }
        exec(self.steps, names)
        return names

    def loss_at(self, shifts):
        names = self.run(shifts)
        exec(self.loss, names)
        return float(names["loss"])

    def slope(self, direction, step):
        above, below = ({name: sign * step * u for name, u in direction.items()} for sign in (1, -1))
        return (self.loss_at(above) - self.loss_at(below)) / (2 * step)

    def curvature(self, first, second, step):
        corners = [
            a * b * self.loss_at({name: step * (a * first[name] + b * second[name]) for name in first})
            for a in (1, -1)
            for b in (1, -1)
        ]
        return sum(corners) / (4 * step**2)


def assert_derivative(analytic, difference, step, tolerance, what):
    numeric = difference(step)
    if abs(analytic - numeric) > tolerance * max(1, abs(numeric)):
        # A sharply curved program needs the leading error term of the difference removed.
        numeric = (4 * difference(step / 2) - numeric) / 3
    assert abs(analytic - numeric) <= tolerance * max(1, abs(numeric)), (
        f"{what} is {analytic} by backward, but {numeric} by finite differences"
    )


def dot(gradient, direction):
    if gradient is None:
        return 0.0
    assert tuple(gradient.shape) == direction.shape
    return float((gradient.numpy() * direction).sum())


def check_gradients(interpreter, tensors, seed):
    rng = np.random.default_rng(seed)
    names, loss = list(interpreter.program.leaves), tensors["loss"]
    leaves = [tensors[name] for name in names]
    first, second = (
        {name: rng.choice([-1, 1], x.shape) * rng.uniform(0.5, 1, x.shape) for name, x in zip(names, leaves)}
        for _ in range(2)
    )
    second_order = seed % 4 == 0
    if seed % 2 or loss.stop_gradient:
        loss.backward()
        gradients = [leaf.grad for leaf in leaves]
    else:
        gradients = dygrad.grad(loss, leaves, create_graph=second_order, allow_unused=True)
    for name, gradient in zip(names, gradients):
        direction = {name: np.asarray(first[name])}
        slope = lambda step: interpreter.slope(direction, step)  # noqa: B023, E731
        assert_derivative(dot(gradient, direction[name]), slope, 1e-5, 1e-6, f"the slope along {name}")
    if not second_order:
        return FIRST_ORDER
    recorded = [(g, name) for g, name in zip(gradients, names) if g is not None and not g.stop_gradient]
    analytic = 0.0
    if recorded:
        total = sum((g * dygrad.to_tensor(np.asarray(first[name]))).sum() for g, name in recorded)
        products = dygrad.grad(total, leaves, allow_unused=True)
        analytic = sum(dot(product, np.asarray(second[name])) for product, name in zip(products, names))
    assert_derivative(
        analytic, lambda h: interpreter.curvature(first, second, h), 1e-4, 1e-4, "the curvature"
    )
    return SECOND_ORDER


def outcome(program, interpreter, seed):
    tensors = {}
    try:
        exec(interpreter.source, tensors)
    except DygradError as error:
        if program.writes_through_windows and "overlap" in str(error):
            return OVERLAP
        raise
    assert not program.writes_overlapping_memory, "a write to overlapping memory was not refused"
    for name in program.variables:
        actual, expected = tensors[name].numpy(), interpreter.arrays[name]
        assert actual.shape == expected.shape, f"{name} has shape {actual.shape}, not {expected.shape}"
        assert np.allclose(actual, expected, 1e-10, 1e-10), f"{name} is\n{actual}\nand not\n{expected}"
    try:
        return check_gradients(interpreter, tensors, seed)
    except DygradError as error:
        if "given other memory" in str(error):
            assert any(re.match(r"(\w+) = fresh\(\1\.reshape", line) for line in program.numpy_lines)
            return LOST
        if program.writes_a_closure and "recompute: " in str(error):
            return CLOSURE
        if program.leaves_the_graph and "no second derivative" in str(error):
            return OUTSIDE
        raise


def check(seed):
    """Return what the program of this seed gave, or raise with its source."""
    program = generate(seed)
    interpreter = Interpreter(program)
    try:
        return outcome(program, interpreter, seed)
    except Exception as failure:
        raise AssertionError(
            f"seed {seed}: {failure}\n\n{interpreter.source}\nloss.backward()\n"
        ) from failure


@cache
def outcomes():
    return Counter(check(seed) for seed in SEEDS)


def test_programs_give_right_gradients_and_errors_are_rare():
    assert outcomes()[CLOSURE] + outcomes()[OVERLAP] + outcomes()[LOST] <= 0.03 * len(SEEDS)
    assert outcomes()[SECOND_ORDER] >= 0.2 * len(SEEDS)


def test_programs_use_every_kind_of_step():
    kinds = Counter(kind for seed in range(200) for kind in generate(seed).kinds)
    assert len(kinds) == 19 and min(kinds.values()) >= 10


def test_a_write_missing_from_the_graph_is_caught_and_printed_as_runnable_code(monkeypatch):
    add_ = dygrad.Tensor.add_

    def unrecorded_add_(x, y):
        return add_(x, y.detach())

    monkeypatch.setattr(dygrad.Tensor, "add_", unrecorded_add_)
    with pytest.raises(AssertionError, match="by finite differences") as failure:
        for seed in SEEDS:
            check(seed)
    names = {}
    exec(str(failure.value).split("\n\n")[1], names)
    assert names["loss"].shape == []


def main():
    parser = argparse.ArgumentParser(description="Check random programs against NumPy.")
    parser.add_argument("--count", type=int, default=1000, help="how many programs to run")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first one")
    options = parser.parse_args()
    counts = Counter()
    for seed in range(options.first, options.first + options.count):
        try:
            counts[check(seed)] += 1
        except AssertionError as failure:
            counts["FAILED"] += 1
            print(failure, flush=True)
    for name, count in counts.most_common():
        print(f"{count:8,}  {name}")
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
