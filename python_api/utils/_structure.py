"""Paddle's functions on nested lists, tuples and dicts. A dict's values come in the order of its keys."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.nesting import Path, leaves_with_paths, map_leaves, plain_children


def _paths_and_leaves(nest: object) -> list[tuple[Path, Any]]:
    return list(leaves_with_paths(nest, children=plain_children))


@api
def flatten(nest: object) -> list[Any]:
    """The leaves as one list."""
    return [leaf for _, leaf in sorted(_paths_and_leaves(nest), key=lambda pair: pair[0])]


@api
def pack_sequence_as(structure: object, flat_sequence: Sequence[object]) -> Any:
    """The inverse of `flatten`: the nesting of `structure`, with the leaves of `flat_sequence`."""
    paths = [path for path, _ in _paths_and_leaves(structure)]
    if isinstance(flat_sequence, str | Mapping) or len(flat_sequence) != len(paths):
        raise InvalidArgumentError(f"pack_sequence_as: flat_sequence must be a list of {len(paths)} leaves.")
    placed, order = dict(zip(sorted(paths), flat_sequence, strict=True)), iter(paths)
    return map_leaves(lambda _: placed[next(order)], structure, children=plain_children)


@api
def map_structure(func: Callable[..., Any], *structure: object) -> Any:
    """The nesting of the first structure, with `func` of the leaves that all have at each place."""
    rows = [flatten(nest) for nest in structure]
    if len({len(row) for row in rows}) != 1:
        raise InvalidArgumentError("map_structure: give one or more structures with equally many leaves.")
    return pack_sequence_as(structure[0], list(map(func, *rows)))
