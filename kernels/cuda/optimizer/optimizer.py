"""Training only.

Launches the optimizer steps and the gradient norm over lists of tensors, and the updates of rows.
"""

import math
import operator
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from dygrad.kernels.core.dtype import FLOATS, DType, bfloat16, float16, float32, float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import Kernel, by_dtype, kernel
from dygrad.kernels.cuda.elementwise.elementwise import copy, dense
from dygrad.kernels.cuda.index import index
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, not_replayed, scratch
from dygrad.kernels.cuda.runtime.layouts import MAX_THREADS, words
from dygrad.kernels.cuda.runtime.replay import Launcher
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops.optimizer import (
    GatedRate,
    Numbers,
    Step,
    Tensors,
    check_adam_numbers,
    check_lengths,
    check_norm,
    check_rows,
)

FILE = "optimizer/optimizer.cu"
MAX_JOBS, CHUNK = 32, 4096  # as in optimizer.cu
NORM_DTYPES = (float16, bfloat16, float32)  # the squares of float64 can overflow, so it runs the composite

_SUM_SQUARES = by_dtype(FILE, "sum_squares<{}>", NORM_DTYPES)
_ROOT_OF_SUM = kernel(FILE, "root_of_sum<float>")

Job = tuple[int, bytes]  # a tensor's size, and the fields of the job that follow it


def _batches(jobs: Sequence[Job]) -> Iterator[tuple[int, bytes]]:
    """The number of chunks, and the Jobs structure, of each launch."""
    for start in range(0, len(jobs), MAX_JOBS):
        chunks, packed = 0, []
        for size, fields in jobs[start : start + MAX_JOBS]:
            packed.append(words(chunks, size) + fields)
            chunks += -(-size // CHUNK)
        yield chunks, words(chunks, len(packed)) + b"".join(packed).ljust(MAX_JOBS * len(packed[0]), b"\0")


def _update(
    op: str,
    kernels: dict[DType, Kernel],
    params: Tensors,
    grads: Tensors,
    masters: Tensors,
    l1: Numbers,
    l2: Numbers,
    moments: Sequence[Tensors],
    gate: Tensors,
    rule: Numbers,
    rates: Numbers,
    epsilons: Numbers = (),
    decays: Numbers = (),
    steps: Numbers = (),
) -> None:
    """The arguments from `rule` on change from step to step, so they are passed by value."""
    step = Step(op, params, grads, masters, 1.0, (), l1, l2, *moments)
    backend, jobs, grads = backend_of(params[0]), [], [dense(grad) for grad in grads]
    copies: list[tuple[Tensor, Tensor]] = []

    def written(tensor: Tensor | None) -> int:
        if tensor is None:
            return 0
        if tensor.is_contiguous():
            return address(tensor)
        copies.append((tensor, dense(tensor)))
        return address(copies[-1][1])

    for i, param in enumerate(params):
        if not param._numel:
            continue
        own = [moment[i] for moment in moments]
        pointers = [written(param), address(grads[i]), written(step.masters[i]), *map(written, own), 0, 0, 0]
        narrow = sum([1 << slot for slot, moment in enumerate(own) if moment.dtype is bfloat16])
        adams = [numbers[i] if numbers else 0.0 for numbers in (epsilons, decays, steps)]
        kinds = narrow, grads[i].dtype is not param.dtype
        fields = struct.pack("6q2i6d", *pointers[:6], *kinds, rates[i], step.l1[i], step.l2[i], *adams)
        jobs.append((param._numel, fields))
    fields = b"".join([words(each) if isinstance(each, int) else struct.pack("d", each) for each in rule])
    checks = backend.fault_address(), words(*map(address, gate)) if gate else words(0, 0)
    for chunks, packed in _batches(jobs):
        backend.launch(kernels[params[0].dtype], chunks * MAX_THREADS, packed, fields, *checks)
    for tensor, updated in copies:
        copy(tensor, updated)


def _updater(rule: str) -> Launcher:
    kernels = by_dtype(FILE, f"update<{rule}, {{}}>", FLOATS)
    return Launcher(partial(_update, rule.lower(), kernels), by_value=range(7, 12))


_SGD, _MOMENTUM, _ADAM = map(_updater, ("Sgd", "Momentum", "Adam"))


def _rates(op: str, params: Tensors, rate: float, scales: Numbers) -> list[float]:
    if not scales:
        return [float(rate)] * len(params)
    check_lengths(op, params, scales)
    return [float(rate * scale) for scale in scales]


def _gate(rate: float) -> Tensors:
    return (rate.skip, rate.skipped) if isinstance(rate, GatedRate) else ()


@not_replayed
def _sgd(
    params: Tensors, grads: Tensors, masters: Tensors, rate: float, scales: Numbers, l1: Numbers, l2: Numbers
) -> None:
    _SGD(params, grads, masters, l1, l2, (), _gate(rate), (0,), _rates("sgd", params, rate, scales))


@not_replayed
def _momentum(*args: Any) -> None:
    params, grads, masters, rate, scales, l1, l2, velocities, momentum, nesterov, rescale = args
    rule = float(momentum), float(rescale), bool(nesterov)
    rates = _rates("momentum", params, rate, scales)
    _MOMENTUM(params, grads, masters, l1, l2, (velocities,), _gate(rate), rule, rates)


@not_replayed
def _adam(*args: Any) -> None:
    params, grads, masters, rate, scales, l1, l2, means, squares, peaks, steps, decays, *numbers = args
    beta1, beta2, epsilon = map(float, numbers)
    check_lengths("adam", params, steps, decays or steps)
    check_adam_numbers("adam", steps, beta1, beta2)
    rates, corrected, epsilons, last = _rates("adam", params, rate, scales), [], [], 0
    gate, mean_bias, root_bias = _gate(rate), 1.0, 1.0
    for each, count in zip(rates, steps):
        if count != last and not gate:
            last, mean_bias, root_bias = count, float(1 - beta1**count), math.sqrt(1 - beta2**count)
        corrected.append(each * root_bias / mean_bias)
        epsilons.append(epsilon * root_bias)
    moments = (means, squares, peaks) if peaks else (means, squares)
    decays = list(map(operator.mul, rates, decays or ()))
    rule = beta1, beta2, *[math.log(beta) if beta else -math.inf for beta in (beta1, beta2)]
    counts = list(map(float, steps)) if gate else ()
    _ADAM(params, grads, masters, l1, l2, moments, gate, rule, corrected, epsilons, decays, counts)


def _l2_norm(tensors: Tensors, out: Tensor) -> None:
    check_norm(tensors, out)
    backend, operands = backend_of(out), [dense(tensor) for tensor in tensors if tensor._numel]
    batches = list(_batches([(tensor._numel, words(address(tensor))) for tensor in operands]))
    sums, done = scratch(out, float64, sum([chunks for chunks, _ in batches])), 0
    for chunks, packed in batches:
        backend.launch(_SUM_SQUARES[tensors[0].dtype], chunks * MAX_THREADS, packed, address(sums) + 8 * done)
        done += chunks
    backend.launch(_ROOT_OF_SUM, MAX_THREADS, address(out), address(sums), done)


def _add_rows(table: Tensor, rows: Tensor, values: Tensor, scale: float) -> None:
    check_rows("add_rows", table, rows, values)
    index.add("add_rows", table, rows, values, 0, False, float(scale))


def _put_rows(table: Tensor, rows: Tensor, values: Tensor) -> None:
    check_rows("put_rows", table, rows, values)
    index.put("put_rows", table, rows, values, 0, False)


OPS["sgd"].register(KIND, FLOATS, _sgd)
OPS["momentum"].register(KIND, FLOATS, _momentum)
OPS["adam"].register(KIND, FLOATS, _adam)
OPS["l2_norm"].register(KIND, NORM_DTYPES, _l2_norm)
OPS["add_rows"].register(KIND, FLOATS, _add_rows)
OPS["put_rows"].register(KIND, FLOATS, _put_rows)
