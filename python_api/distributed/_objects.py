"""Communication of Python objects. They travel as pickles, so ranks must trust each other."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

from dygrad._binding.api import api
from dygrad._mpi import messages
from dygrad._mpi.channels import Steps
from dygrad._mpi.host import Array
from dygrad._mpi.messages import handshake, pickled
from dygrad.distributed._groups import Group, resolve
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError


def _require_list(value: object, op: str, arg: str) -> None:
    if not isinstance(value, list):
        raise InvalidTypeError(f"{op}: {arg} must be a list, but it is {type(value).__name__}.")


@api
def all_gather_object(object_list: list[Any], obj: object, group: Group | None = None) -> None:
    """Append every rank's `obj` to `object_list`. A list of one None for each rank is filled instead."""
    name, channel = "all_gather_object", resolve(group, "all_gather_object")._channel
    _require_list(object_list, name, "object_list")
    data = pickled(obj)

    def steps() -> Steps[list[Array]]:
        sizes = yield from handshake(channel, name, "", data.size)
        return (yield from messages.all_gather(channel, data, sizes))

    objects = [pickle.loads(part.data) for part in channel.run(name, steps())]
    if len(object_list) == channel.size and all(item is None for item in object_list):
        object_list.clear()
    object_list.extend(objects)


@api
def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Make every rank's `object_list` hold what that of rank `src` holds."""
    name, members = "broadcast_object_list", resolve(group, "broadcast_object_list")
    channel, root = members._channel, members._position(src, name, "src")
    _require_list(object_list, name, "object_list")
    own = pickled(object_list if channel.rank == root else None)

    def steps() -> Steps[Array]:
        sizes = yield from handshake(channel, name, f"from rank {src}", own.size)
        data = own if channel.rank == root else np.empty(sizes[root], np.uint8)
        yield from messages.broadcast(channel, data, root)
        return data

    data = channel.run(name, steps())
    if channel.rank != root:
        object_list[:] = pickle.loads(data.data)


@api
def scatter_object_list(
    out_object_list: list[Any],
    in_object_list: list[Any] | None = None,
    src: int = 0,
    group: Group | None = None,
) -> None:
    """Make `out_object_list` of the group's i-th rank hold just entry i of `in_object_list` of rank `src`."""
    name, members = "scatter_object_list", resolve(group, "scatter_object_list")
    channel, root = members._channel, members._position(src, name, "src")
    _require_list(out_object_list, name, "out_object_list")
    if channel.rank == root and (
        not isinstance(in_object_list, list | tuple) or len(in_object_list) != channel.size
    ):
        raise InvalidArgumentError(
            f"{name}: in_object_list must hold an object for each of {channel.size} ranks."
        )
    parts = [pickled(item) for item in in_object_list or ()] if channel.rank == root else []

    def steps() -> Steps[Array]:
        yield from handshake(channel, name, f"from rank {src}")
        sizes = np.array([part.size for part in parts] or [0] * channel.size, np.int64)
        yield from messages.broadcast(channel, sizes, root)
        own = np.empty(sizes[channel.rank], np.uint8)
        yield from messages.scatter(channel, parts, own, root)
        return own

    out_object_list[:] = [pickle.loads(channel.run(name, steps()).data)]
