"""Training only.

Launches the optimizer steps and the gradient norm over lists of tensors, and the updates of rows.
"""

import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

from dygrad.kernels.core.dtype import FLOATS, DType, bfloat16, float16, float32, float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import Kernel, by_dtype, kernel
from dygrad.kernels.cuda.elementwise.elementwise import copy, dense
from dygrad.kernels.cuda.index import index
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import MAX_THREADS, words
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops.optimizer import Step, Tensors, adam_step, check_norm, check_rows

FILE = "optimizer/optimizer.cu"
MAX_JOBS, CHUNK = 32, 4096  # as in optimizer.cu
NORM_DTYPES = (float16, bfloat16, float32)  # the squares of float64 can overflow, so it runs the composite

_SGD, _MOMENTUM, _ADAM = (
    by_dtype(FILE, f"update<{rule}, {{}}>", FLOATS) for rule in ("Sgd", "Momentum", "Adam")
)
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
    kernels: dict[DType, Kernel],
    step: Step,
    rule: bytes,
    moments: Sequence[Tensors],
    coefficients: Sequence[tuple[float, float, float]] = (),
) -> None:
    """`coefficients` has each parameter's rate, epsilon and decay, where there is more than the rate."""
    backend, jobs, grads = backend_of(step.params[0]), [], [dense(grad) for grad in step.grads]
    copies: list[tuple[Tensor, Tensor]] = []

    def written(tensor: Tensor | None) -> int:
        if tensor is None:
            return 0
        if tensor.is_contiguous():
            return address(tensor)
        copies.append((tensor, dense(tensor)))
        return address(copies[-1][1])

    for i, param in enumerate(step.params):
        if not param._numel:
            continue
        own = [moment[i] for moment in moments]
        pointers = [written(param), address(grads[i]), written(step.masters[i]), *map(written, own), 0, 0, 0]
        narrow = sum([1 << slot for slot, moment in enumerate(own) if moment.dtype is bfloat16])
        rate, epsilon, decay = coefficients[i] if coefficients else (step.rates[i], 0.0, 0.0)
        kinds = narrow, grads[i].dtype is not param.dtype
        fields = struct.pack("8q5d", *pointers[:6], *kinds, rate, step.l1[i], step.l2[i], epsilon, decay)
        jobs.append((param._numel, fields))
    for chunks, packed in _batches(jobs):
        backend.launch(
            kernels[step.params[0].dtype], chunks * MAX_THREADS, packed, rule, backend.fault_address()
        )
    for tensor, updated in copies:
        copy(tensor, updated)


def _sgd(*args: Any) -> None:
    _update(_SGD, Step("sgd", *args), words(0), ())


def _momentum(*args: Any) -> None:
    *common, velocities, momentum, nesterov, rescale = args
    rule = struct.pack("ddq", momentum, rescale, bool(nesterov))
    _update(_MOMENTUM, Step("momentum", *common, velocities), rule, [velocities])


def _adam(*args: Any) -> None:
    *common, means, squares, peaks, steps, decays, beta1, beta2, epsilon = args
    moments = (means, squares, peaks) if peaks else (means, squares)
    step, decays = adam_step(common, moments, steps, decays, beta1, beta2)
    coefficients = []
    for rate, count, decay in zip(step.rates, steps, decays):
        mean_bias, root_bias = 1 - beta1**count, math.sqrt(1 - beta2**count)
        coefficients.append((rate * root_bias / mean_bias, epsilon * root_bias, rate * decay))
    _update(_ADAM, step, struct.pack("dd", beta1, beta2), moments, coefficients)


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
