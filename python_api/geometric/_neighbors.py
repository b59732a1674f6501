"""Drawing a node's neighbours, and numbering the subgraph that they form."""

from collections.abc import Sequence

from dygrad._binding.api import api
from dygrad.geometric._messages import node_ids
from dygrad.kernels.core.dtype import float32, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.copy import cast, concat
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import flat_nonzero, index_put, take
from dygrad.kernels.ops.math import log, minimum
from dygrad.kernels.ops.random import draw_integers, draw_open_unit
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.sort import argsort
from dygrad.kernels.ops.view import bitcast
from dygrad.tensor._algorithms.positions import flat, index_vector, runs
from dygrad.tensor.sets import unique

__all__ = ["reindex_graph", "reindex_heter_graph", "sample_neighbors", "weighted_sample_neighbors"]


def _reindexed(
    op: str, x: Tensor, neighbors: Sequence[Tensor], counts: Sequence[Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    x = flat(index_vector(x, op))
    neighbors, targets = [flat(index_vector(ids, op)) for ids in neighbors], []
    if not neighbors or len(neighbors) != len(counts):
        raise InvalidArgumentError(f"{op}: neighbors and count must have one tensor for each kind of edge.")
    for ids, given in zip(neighbors, counts, strict=True):
        count = cast(node_ids(op, given, "count"), int64)
        if count._shape != x._shape or (count > ids._numel).any() or count.sum() != ids._numel:
            raise InvalidArgumentError(
                f"{op}: count must have a number for each of the {x._numel} nodes, and add up to the "
                f"{ids._numel} neighbors."
            )
        targets.append(runs(count, ids._numel)[0])
    nodes = concat(x, *neighbors, 0)
    _, firsts, inverse = unique(nodes, True, True)
    order = argsort(firsts, False)
    numbers = take(index_put(order, order, arange(order._numel, int64, x._device), 0), inverse, 0)
    sources, owners = numbers[x._numel :], take(numbers, concat(*targets, 0), 0)
    return cast(sources, nodes.dtype), cast(owners, nodes.dtype), take(nodes, take(firsts, order, 0), 0)


@api(owns_errors=True)
def reindex_graph(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Number the nodes from 0, as they first occur in x and then in `neighbors`.

    Node `x[i]` has the next `count[i]` neighbours. The result is each edge's source and target in the new
    numbers, and each number's old id. The buffers are not needed.
    """
    return _reindexed("reindex_graph", x, [neighbors], [count])


@api(owns_errors=True)
def reindex_heter_graph(
    x: Tensor,
    neighbors: Sequence[Tensor],
    count: Sequence[Tensor],
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """As `reindex_graph`, for several kinds of edge, which follow each other in the result."""
    return _reindexed("reindex_heter_graph", x, neighbors, count)


def _uniform_places(degrees: Tensor, size: int) -> Tensor:
    """For each degree, `size` distinct numbers below it, by Floyd's method. The degree costs no time."""
    places = draw_integers((size, degrees._numel), 0, 2**62 - 1, degrees._device)
    for step in range(size):
        last = degrees + (step - size)
        drawn = places[step] % (last + 1)
        places[step] = (places[:step] == drawn).any(0).where(last, drawn)
    return flat(places.T)


def _raced_places(starts: Tensor, degrees: Tensor, size: int, weights: Tensor | None) -> Tensor:
    """The same by a race: each edge takes an exponential time, at the rate of its weight."""
    owners, places = runs(degrees, int(degrees.sum()))
    times = -log(draw_open_unit(places._shape, float32, places._device))
    if weights is not None:
        rates = cast(take(weights, take(starts, owners, 0) + places, 0), float32)
        times = times / abs(checked(rates, ~(rates >= 0), "edge_weight must not be negative or NaN."))
    # Positive floats are in the order of their bits, so one sort orders the edges of every node.
    order = argsort(owners * 2**31 + cast(bitcast(times, int32), int64), False)
    return take(places, take(order, flat_nonzero(places < size), 0), 0)


def _sampled(
    op: str,
    row: Tensor,
    colptr: Tensor,
    weights: Tensor | None,
    input_nodes: Tensor,
    sample_size: int,
    eids: Tensor | None,
    return_eids: bool,
) -> tuple[Tensor, ...]:
    size, nodes = (
        parse_int(sample_size, op, "sample_size"),
        cast(node_ids(op, input_nodes, "input_nodes"), int64),
    )
    row, colptr = flat(index_vector(row, op)), flat(index_vector(colptr, op))
    if return_eids and (eids is None or require_tensor(eids, op, "eids")._numel < row._numel):
        raise InvalidArgumentError(f"{op}: return_eids needs eids, with an id for each edge.")
    if weights is not None and weights._numel < row._numel:
        raise InvalidArgumentError(
            f"{op}: edge_weight must have a weight for each of the {row._numel} edges."
        )
    starts, ends = cast(take(colptr[:-1], nodes, 0), int64), cast(take(colptr[1:], nodes, 0), int64)
    faults = (starts < 0) | (ends < starts) | (ends > row._numel)
    degrees = checked(ends - starts, faults, f"{op}: colptr must rise, and stay within row.")
    counts = degrees if size < 0 else minimum(degrees, size)
    owners, places = runs(counts, int(counts.sum()))
    crowded = flat_nonzero(counts < degrees)
    if crowded._numel and size:
        many = take(degrees, crowded, 0)
        # Floyd's method takes a pass for each draw, and the race a sort of all the edges.
        if weights is None and size * (size * many._numel + 20_000) < 100 * int(many.sum()):
            drawn = _uniform_places(many, size)
        else:
            drawn = _raced_places(take(starts, crowded, 0), many, size, weights)
        slots = take(cumsum(counts, 0), crowded, 0)[:, None] + (arange(size, int64, row._device) - size)
        places = index_put(places, flat(slots), drawn, 0)
    edges = take(starts, owners, 0) + places
    found = take(row, edges, 0), cast(counts, int32)
    return (*found, take(flat(eids), edges, 0)) if return_eids and eids is not None else found


@api(owns_errors=True)
def sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    perm_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Up to `sample_size` neighbours of each input node, drawn without replacement, or all for -1.

    Node i's neighbours are `row[colptr[i]:colptr[i + 1]]`. The result is the neighbours, how many each node
    has, and on request their edges' `eids`. The buffer is not needed.
    """
    return _sampled("sample_neighbors", row, colptr, None, input_nodes, sample_size, eids, return_eids)


@api(owns_errors=True)
def weighted_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    edge_weight: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """As `sample_neighbors`, but each draw takes one of the remaining edges in proportion to its weight."""
    op = "weighted_sample_neighbors"
    weights = flat(require_tensor(edge_weight, op, "edge_weight").detach())
    return _sampled(op, row, colptr, weights, input_nodes, sample_size, eids, return_eids)
