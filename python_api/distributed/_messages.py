"""The operations of a lane, on flat NumPy arrays."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np

from dygrad.distributed._host import Array, new_array
from dygrad.distributed._lanes import SAME_CALLS, Lane, MismatchError, Steps

# Before MPI 4 a count is a 32-bit int. This also bounds the scratch memory of a reduction.
PIECE_BYTES = 1 << 26
# Up to this much traffic, one round of whole arrays is quicker than two rounds of shares.
ONE_ROUND_BYTES = 1 << 17
# This many elements stay in the cache from one operand to the next.
BLOCK = 1 << 14

SUM, MAX, MIN, PROD, AVG = range(5)
_FUNCTIONS = {SUM: np.add, MAX: np.maximum, MIN: np.minimum, PROD: np.multiply, AVG: np.add}


def _pieces(array: Array) -> list[Array]:
    data = array.view(np.uint8)
    return [data[start : start + PIECE_BYTES] for start in range(0, data.size, PIECE_BYTES)]


def exchange(lane: Lane, sends: Mapping[int, Array], receives: Mapping[int, Array]) -> Steps[None]:
    """Both ends know each message's size, because they have met."""
    talk, tag = lane.communicator, lane.tag
    requests = [talk.Irecv(piece, peer, tag) for peer, array in receives.items() for piece in _pieces(array)]
    requests += [talk.Isend(piece, peer, tag) for peer, array in sends.items() for piece in _pieces(array)]
    lane.hub.bytes_sent += sum(array.nbytes for array in sends.values())
    yield requests


def digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=7).digest(), "big")


def meet(lane: Lane, op: str, details: str = "", number: int = 0) -> Steps[list[int]]:
    """Wait for all members, and return the number that each gave. All raise unless all made the same call.

    Every operation starts so, since MPI answers calls that do not match with a hang or with garbage.
    """
    if not lane.peers:
        return [number]
    call = f"{op} {details}".rstrip()
    own, headers = np.array([digest(call), number], np.int64), np.empty((lane.size, 2), np.int64)
    lane.hub.bytes_sent += own.nbytes * len(lane.peers)
    lane.is_meeting = True
    yield [lane.communicator.Iallgather(own, headers)]
    lane.is_meeting = False
    digests, numbers = headers.T.tolist()
    if len(set(digests)) > 1:
        raise _mismatch(op, lane.members, (yield from all_gather_objects(lane, call)))
    return list(numbers)


def meet_peer(lane: Lane, peer: int, op: str, details: str) -> Steps[None]:
    """`meet` for the two ends of one message."""
    own, theirs = np.frombuffer(details.encode().ljust(512)[:512], np.uint8), np.empty(512, np.uint8)
    lane.is_meeting = True
    yield from exchange(lane, {peer: own}, {peer: theirs})
    lane.is_meeting = False
    if own.tobytes() != theirs.tobytes():
        raise MismatchError(
            f"{op}: the tensor is {details} here, but {theirs.tobytes().decode().rstrip()} at the other end."
        )


def _mismatch(op: str, members: Sequence[int], calls: list[str]) -> MismatchError:
    firsts = {call: rank for rank, call in reversed(list(zip(members, calls)))}
    listing = "; ".join(
        f"rank {rank} is in {call}" for call, rank in sorted(firsts.items(), key=lambda x: x[1])
    )
    return MismatchError(f"{op}: the ranks make different calls: {listing}. {SAME_CALLS}")


def all_gather(lane: Lane, own: Array, counts: Sequence[int] | None = None) -> Steps[list[Array]]:
    """Each member's array. This one's is `own` itself."""
    return all_to_all(lane, [own] * lane.size, counts)


def meet_and_gather(
    lane: Lane, op: str, details: str, own: Array, number: int = 0
) -> Steps[tuple[list[int], list[Array]]]:
    numbers = yield from meet(lane, op, details, number)
    return numbers, (yield from all_gather(lane, own))


def pickled(value: object) -> Array:
    return np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)


def all_gather_objects(lane: Lane, value: object) -> Steps[list[Any]]:
    data = pickled(value)
    counts = yield from all_gather(lane, np.array([data.size], np.int64))
    parts = yield from all_gather(lane, data, [int(count[0]) for count in counts])
    return [pickle.loads(part.data) for part in parts]


def broadcast(lane: Lane, array: Array, root: int) -> Steps[None]:
    if lane.peers:
        lane.hub.bytes_sent += array.nbytes * len(lane.peers) * (lane.rank == root)
        yield [lane.communicator.Ibcast(piece, root) for piece in _pieces(array)]


def combine(parts: Sequence[Array], op: int, out: Array) -> None:
    """Reduce in the order of the ranks, so that an element's result depends on nothing but its operands.

    Half types are combined in float32 and rounded once. `out` may be one of the parts.
    """
    function, is_half = _FUNCTIONS[op], out.itemsize == 2 and out.dtype.kind != "i"
    with np.errstate(all="ignore"):
        for start in range(0, out.size, BLOCK):
            blocks = [part[start : start + BLOCK] for part in parts]
            total, *rest = [block.astype(np.float32) for block in blocks] if is_half else blocks
            steps: list[Any] = [(function, block) for block in rest] + [(np.divide, len(parts))] * (op == AVG)
            target = out[start : start + BLOCK]
            for number, (step, operand) in enumerate(steps, 1):
                total = step(total, operand, out=target if number == len(steps) and not is_half else None)
            if total is not target:
                target[...] = total


def all_reduce(lane: Lane, source: Array, op: int, out: Array) -> Steps[None]:
    """Each rank reduces a share and sends it to the rest. `out` may be `source`.

    MPI's own Allreduce is free to sum in an order that differs by rank, by size and by version.
    """
    step = PIECE_BYTES // source.itemsize
    for start in range(0, source.size, step):
        own, result = source[start : start + step], out[start : start + step]
        if own.nbytes * len(lane.peers) <= ONE_ROUND_BYTES:
            combine((yield from all_gather(lane, own)), op, result)
            continue
        bounds = [own.size * rank // lane.size for rank in range(lane.size + 1)]
        shares = [slice(low, high) for low, high in pairwise(bounds)]
        mine = result[shares[lane.rank]]
        combine((yield from all_to_all(lane, [own[share] for share in shares])), op, mine)
        yield from exchange(
            lane, dict.fromkeys(lane.peers, mine), {peer: result[shares[peer]] for peer in lane.peers}
        )


def all_to_all(
    lane: Lane, arrays: Sequence[Array], counts: Sequence[int] | None = None
) -> Steps[list[Array]]:
    """What each member had for this one. Without `counts`, all are of the size of its own."""
    own = arrays[lane.rank]
    parts = {peer: new_array(own.size if counts is None else counts[peer], own.dtype) for peer in lane.peers}
    yield from exchange(lane, {peer: arrays[peer] for peer in lane.peers}, parts)
    return [parts.get(rank, own) for rank in range(lane.size)]


def gather(lane: Lane, own: Array, root: int) -> Steps[list[Array]]:
    """Each member's array at the root, and an empty list elsewhere."""
    if lane.rank != root:
        yield from exchange(lane, {root: own}, {})
        return []
    parts = {peer: new_array(own.size, own.dtype) for peer in lane.peers}
    yield from exchange(lane, {}, parts)
    return [parts.get(rank, own) for rank in range(lane.size)]
