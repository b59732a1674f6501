"""The raw ops, called as a damaged saved program could call them: with any tensors and any plain data."""

from dataclasses import dataclass
from functools import partial

import dygrad
from dygrad.kernels.graph.encoding import is_storable
from dygrad.kernels.table import all_ops
from tests.ops import harness, table
from tests.stress.fuzz import values
from tests.stress.fuzz.supervisor import Fault, Job


def _any_input(rng):
    return values.any_array(rng) if rng.random() < 0.6 else values.any_plain(rng)


def check_bounds(tensor):
    """A result must lie inside its storage, since whatever reads it next trusts that."""
    if tensor._numel and tensor._storage.nbytes:
        reaches = [stride * (size - 1) for size, stride in zip(tensor._shape, tensor._strides, strict=True)]
        low = tensor._offset + sum(reach for reach in reaches if reach < 0)
        high = tensor._offset + sum(reach for reach in reaches if reach > 0) + 1
        if low < 0 or high * tensor.dtype.itemsize > tensor._storage.nbytes:
            raise Fault("a result lies outside its storage")


@dataclass(repr=False)
class OpCall:
    op: object
    args: list

    def run(self):
        with dygrad.no_grad():
            for tensor in values.tensors_in(self.op(*values.build(self.args))):
                check_bounds(tensor)

    def __repr__(self):
        return f"{self.op.name}{tuple(self.args)}"


def _trial(op, samples, rng):
    args = rng.choice(samples)
    args = values.resized_together(args, rng) if rng.random() < 0.25 else list(args)
    for _ in range(rng.choice((0, 1, 1, 1, 1, 2, 2, 3))):
        at = rng.randrange(len(args))
        is_input = at < len(args) - len(op.attrs)
        args[at] = values.spoiled(args[at], rng, _any_input if is_input else values.any_plain)
    return OpCall(op, args)


def as_recipe(value):
    return values.Array.of(value) if isinstance(value, dygrad.Tensor) else value


def valid_calls(case):
    """The (args, kwargs) of each sample of a case, in float32 if it has that."""
    dtypes = [dygrad.float32 if dygrad.float32 in case.dtypes else case.dtypes[0], dygrad.float64]
    seen = set()
    for call in harness.calls(case, "cpu", dtypes=dtypes):
        if id(call.sample) not in seen:
            seen.add(id(call.sample))
            arguments = call.tensors()
            if sum(tensor._numel for tensor in harness.tensors_in(arguments)) < 5000:
                yield harness.map_nest(as_recipe, arguments)


def jobs(total):
    samples = {}
    for case in table.load():
        if case.is_op and is_storable(case.function):
            samples.setdefault(case.function, []).extend(args for args, _ in valid_calls(case))
    assert [op for op in all_ops().values() if is_storable(op) and not samples.get(op)] == []
    # Elementwise ops differ only in their formula, and the others each have a shape rule of their own.
    weights = {op: 1 if hasattr(op, "body") else 10 for op in samples}
    share = total / sum(weights.values())
    return [Job(op.name, partial(_trial, op, samples[op]), int(share * n) + 1) for op, n in weights.items()]
