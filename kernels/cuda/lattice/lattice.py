"""Launches the sum over a lattice's paths and Viterbi decoding, each as one kernel."""

from dygrad.kernels.core.dtype import float32, float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import Kernel, by_dtype
from dygrad.kernels.cuda.elementwise.elementwise import dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import MAX_THREADS, words
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops.lattice import check_ends, check_lengths

DTYPES = (float32, float64)

_PATH_SUM, _VITERBI = (by_dtype("lattice/lattice.cu", op + "<{}>", DTYPES) for op in ("path_sum", "viterbi"))


def over_lattices(chosen: Kernel, kept: int, operands: tuple[Tensor, ...], *inputs: Tensor) -> None:
    """`inputs` are those of `path_sum`, and `operands` the kernel's others."""
    backend, (scores, _, steps, last) = backend_of(inputs[0]), inputs
    backend.needs_python()
    check_ends(scores, steps, last)
    _, batch, width = scores._shape
    tensors = [scratch(scores, float64, batch, kept, width), *map(dense, inputs)]
    lattice = words(*scores._shape, kept, *map(address, tensors))
    backend.launch(chosen, batch * MAX_THREADS, lattice, *map(address, operands))


def _path_sum(out: Tensor, *inputs: Tensor) -> None:
    over_lattices(_PATH_SUM[out.dtype], 2, (out,), *inputs)


def _viterbi(
    scores: Tensor, path: Tensor, potentials: Tensor, transitions: Tensor, lengths: Tensor, bounded: bool
) -> None:
    backend, shape = backend_of(scores), potentials._shape
    backend.needs_python()
    check_lengths(potentials, lengths)
    best = scratch(scores, scores.dtype, *shape)
    tensors = scores, path, best, dense(potentials), dense(transitions), dense(lengths)
    backend.launch(
        _VITERBI[scores.dtype], shape[0] * MAX_THREADS, *shape, *map(address, tensors), int(bounded)
    )


OPS["path_sum"].register(KIND, DTYPES, _path_sum)
OPS["viterbi"].register(KIND, DTYPES, _viterbi)
