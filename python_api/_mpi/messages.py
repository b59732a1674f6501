"""The operations of a channel, on flat NumPy arrays."""

import pickle
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from dygrad._mpi.channels import SAME_CALLS, Channel, MismatchError, Steps
from dygrad._mpi.host import Array, new_array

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


def exchange(channel: Channel, sends: Mapping[int, Array], receives: Mapping[int, Array]) -> Steps[None]:
    """Both ends know each message's size, from the handshake."""
    mpi, tag = channel.communicator, channel.tag
    requests = [mpi.Irecv(piece, peer, tag) for peer, array in receives.items() for piece in _pieces(array)]
    requests += [mpi.Isend(piece, peer, tag) for peer, array in sends.items() for piece in _pieces(array)]
    channel.engine.bytes_sent += sum(array.nbytes for array in sends.values())
    yield requests


def digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=7).digest(), "big")


def handshake(channel: Channel, op: str, details: str = "", number: int = 0) -> Steps[list[int]]:
    """Wait for all members, and return the number that each gave. All raise unless all made the same call.

    Every operation starts with this, since MPI answers calls that do not match with a hang or with garbage.
    """
    if not channel.peers:
        return [number]
    call = f"{op} {details}".rstrip()
    own, headers = np.array([digest(call), number], np.int64), np.empty((channel.size, 2), np.int64)
    channel.engine.bytes_sent += own.nbytes * len(channel.peers)
    channel.in_handshake = True
    yield [channel.communicator.Iallgather(own, headers)]
    channel.in_handshake = False
    digests, numbers = headers.T.tolist()
    if len(set(digests)) > 1:
        raise _mismatch(op, channel.members, (yield from all_gather_objects(channel, call)))
    return list(numbers)


def handshake_with(channel: Channel, peer: int, op: str, details: str) -> Steps[None]:
    """`handshake` for the two ends of one message."""
    own, theirs = np.frombuffer(details.encode().ljust(512)[:512], np.uint8), np.empty(512, np.uint8)
    channel.in_handshake = True
    yield from exchange(channel, {peer: own}, {peer: theirs})
    channel.in_handshake = False
    if own.tobytes() != theirs.tobytes():
        raise MismatchError(
            f"{op}: the tensor is {details} here, but {theirs.tobytes().decode().rstrip()} at the other end."
        )


def _mismatch(op: str, members: Sequence[int], calls: list[str]) -> MismatchError:
    listing = "; ".join(f"rank {members[calls.index(call)]} is in {call}" for call in dict.fromkeys(calls))
    return MismatchError(f"{op}: the ranks make different calls: {listing}. {SAME_CALLS}")


def all_gather(channel: Channel, own: Array, counts: Sequence[int] | None = None) -> Steps[list[Array]]:
    """Each member's array. This one's is `own` itself."""
    return all_to_all(channel, [own] * channel.size, counts)


def all_gather_into(channel: Channel, own: Array, parts: Sequence[Array]) -> Steps[None]:
    """Fills the other members' items of `parts`."""
    return exchange(channel, dict.fromkeys(channel.peers, own), {peer: parts[peer] for peer in channel.peers})


def gather_now(
    channel: Channel, op: str, details: str, own: Array, number: int = 0
) -> tuple[list[int], list[Array]]:
    """A whole operation, which waits: each member's `number` and each member's array."""

    def steps() -> Steps[tuple[list[int], list[Array]]]:
        return (yield from handshake(channel, op, details, number)), (yield from all_gather(channel, own))

    return channel.run(op, steps())


def pickled(value: object) -> Array:
    return np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)


def all_gather_objects(channel: Channel, value: object) -> Steps[list[Any]]:
    data = pickled(value)
    counts = yield from all_gather(channel, np.array([data.size], np.int64))
    parts = yield from all_gather(channel, data, [int(count[0]) for count in counts])
    return [pickle.loads(part.data) for part in parts]


def broadcast(channel: Channel, array: Array, root: int) -> Steps[None]:
    if channel.peers:
        channel.engine.bytes_sent += array.nbytes * len(channel.peers) * (channel.rank == root)
        yield [channel.communicator.Ibcast(piece, root) for piece in _pieces(array)]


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


def all_reduce(channel: Channel, source: Array, op: int, out: Array) -> Steps[None]:
    """Each rank reduces a share and sends it to the rest. `out` may be `source`.

    MPI's own Allreduce is free to sum in an order that differs by rank, by size and by version.
    """
    step = PIECE_BYTES // source.itemsize
    for start in range(0, source.size, step):
        own, result = source[start : start + step], out[start : start + step]
        if own.nbytes * len(channel.peers) <= ONE_ROUND_BYTES:
            combine((yield from all_gather(channel, own)), op, result)
            continue
        cuts = [own.size * rank // channel.size for rank in range(1, channel.size)]
        inputs, outputs = np.split(own, cuts), np.split(result, cuts)
        combine((yield from all_to_all(channel, inputs)), op, outputs[channel.rank])
        yield from all_gather_into(channel, outputs[channel.rank], outputs)


def all_to_all(
    channel: Channel, arrays: Sequence[Array], counts: Sequence[int] | None = None
) -> Steps[list[Array]]:
    """The array that each member sends to this one. Without `counts`, all have the size of this one's own."""
    own = arrays[channel.rank]
    parts = {
        peer: new_array(own.size if counts is None else counts[peer], own.dtype) for peer in channel.peers
    }
    yield from exchange(channel, {peer: arrays[peer] for peer in channel.peers}, parts)
    return [parts.get(rank, own) for rank in range(channel.size)]


def gather(channel: Channel, own: Array, root: int) -> Steps[list[Array]]:
    """Each member's array at the root, and an empty list elsewhere."""
    if channel.rank != root:
        yield from exchange(channel, {root: own}, {})
        return []
    parts = {peer: new_array(own.size, own.dtype) for peer in channel.peers}
    yield from exchange(channel, {}, parts)
    return [parts.get(rank, own) for rank in range(channel.size)]


def scatter(channel: Channel, parts: Sequence[Array], out: Array, root: int) -> Steps[None]:
    """Fills each member's `out` with its item of the root's `parts`."""
    if channel.rank == root:
        out[...] = parts[root]
        yield from exchange(channel, {peer: parts[peer] for peer in channel.peers}, {})
    else:
        yield from exchange(channel, {}, {root: out})
