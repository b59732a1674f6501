"""What the checks share."""

import copy
from contextlib import contextmanager

import numpy as np

import dygrad
import dygrad.distributed as dist
from dygrad._mpi import messages


def place():
    return dist.get_rank(), dist.get_world_size()


def needs_ranks(count):
    def mark(check):
        check.least_ranks = count
        return check

    return mark


def normal(seed, *shape, dtype="float32"):
    return dygrad.to_tensor(np.random.default_rng(seed).standard_normal(shape), dtype)


def share(tensor):
    rank, size = place()
    return tensor[len(tensor) * rank // size : len(tensor) * (rank + 1) // size]


def values(tensor):
    tensor = tensor if isinstance(tensor, dygrad.Tensor) else tensor.to_dense()
    return tensor.cpu().astype("float64").numpy()


def assert_same_bits(tensors):
    found = []
    dist.all_gather_object(
        found, [None if tensor is None else values(tensor).tobytes() for tensor in tensors]
    )
    assert len(found) == dist.get_world_size() and all(each == found[0] for each in found)


def assert_close(ours, theirs, tolerance=1e-5):
    for one, other in zip(ours, theirs, strict=True):
        assert (one is None) == (other is None)
        if one is not None:
            assert one.dtype == other.dtype
            np.testing.assert_allclose(values(one), values(other), rtol=0, atol=tolerance, equal_nan=False)


def wrapped(model, **options):
    """The model in a DataParallel, and a copy for one process to run alone."""
    parallel = dygrad.DataParallel(model, **options)
    return parallel, copy.deepcopy(model)


def assert_gradients(parallel, alone, tolerance=1e-5):
    ours, theirs = ([parameter.grad for parameter in model.parameters()] for model in (parallel, alone))
    assert_same_bits(ours)
    assert_close(ours, theirs, tolerance)
    assert [type(gradient) for gradient in ours] == [type(gradient) for gradient in theirs]


def bytes_sent():
    return dist.init_parallel_env()._channel.engine.bytes_sent


@contextmanager
def small_pieces():
    """Cuts messages as those of gigabytes are cut."""
    before = messages.PIECE_BYTES, messages.ONE_ROUND_BYTES
    messages.PIECE_BYTES, messages.ONE_ROUND_BYTES = 256, 0
    try:
        yield
    finally:
        messages.PIECE_BYTES, messages.ONE_ROUND_BYTES = before
