"""Einstein summation: reading an equation, and contracting its operands two at a time by matmul."""

import math
from functools import lru_cache, reduce
from itertools import combinations
from string import ascii_letters

from dygrad._operands import in_dtype
from dygrad.kernels.core.dtype import int32, int64, promote
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops.copy import cast, contiguous
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import reshape, transpose
from dygrad.tensor.slicing import diagonal

# A term is a string with one label for each axis. The axes under an ellipsis get labels of their own.
Terms = tuple[str, ...]
Sizes = dict[str, int]

_FIRST_HIDDEN = 0x100


def _hidden(count: int) -> str:
    """Labels for the axes of an ellipsis, which line up from the last."""
    return "".join(chr(_FIRST_HIDDEN + i) for i in reversed(range(count)))


def _malformed(equation: str, problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"einsum: in the equation {equation!r}, {problem}.")


def _letters(equation: str, term: str) -> str:
    letters = term.replace("...", "", 1)
    for character in letters:
        if character not in ascii_letters:
            raise _malformed(
                equation, f"{term!r} holds {character!r}, but a term is letters and at most one '...'"
            )
    return letters


@lru_cache(256)
def parse(equation: str, ranks: Shape) -> tuple[Terms, str]:
    """The term of each operand, and that of the result."""
    left, arrow, right = "".join(equation.split()).partition("->")
    given, terms, widest = left.split(","), [], 0
    for term in (*given, right):
        _letters(equation, term)
    if len(given) != len(ranks):
        raise _malformed(equation, f"there are {len(given)} terms, but {len(ranks)} operands were given")
    for position, (term, rank) in enumerate(zip(given, ranks, strict=True)):
        spare = rank - len(_letters(equation, term))
        if spare < 0 or (spare and "..." not in term):
            raise _malformed(equation, f"{term!r} does not fit operand {position}, which has {rank} axes")
        terms.append(term.replace("...", _hidden(spare)))
        widest = max(widest, spare)
    if not arrow:
        right = "..." + "".join(sorted(label for label in ascii_letters if left.count(label) == 1))
    for label in _letters(equation, right):
        if label not in left:
            raise _malformed(equation, f"the result has the label {label!r}, which no operand has")
    return tuple(terms), right.replace("...", _hidden(widest))


def _sizes(terms: Terms, operands: list[Tensor]) -> Sizes:
    sizes: Sizes = {}
    for term, operand in zip(terms, operands, strict=True):
        own: Sizes = {}
        for label, size in zip(term, operand._shape, strict=True):
            known = sizes.get(label, 1)
            if own.setdefault(label, size) != size or (known != size and 1 not in (known, size)):
                subject = f"the label {label!r}" if label in ascii_letters else "an axis under '...'"
                raise InvalidArgumentError(
                    f"einsum: {subject} has both size {known if own[label] == size else own[label]} and size "
                    f"{size}. The operands are {', '.join(str(x.shape) for x in operands)}."
                )
            sizes[label] = known if size == 1 else size
    return sizes


def _without_repeats(x: Tensor, term: str, sizes: Sizes) -> tuple[Tensor, str]:
    """Take the diagonals of repeated labels, and drop the axes that only broadcast."""
    for label in dict.fromkeys(term):
        while term.count(label) > 1:
            first = term.index(label)
            x, term = diagonal(x, 0, first, term.index(label, first + 1)), term.replace(label, "", 2) + label
    kept = "".join(label for label, size in zip(term, x._shape, strict=True) if size == sizes[label])
    return x if kept == term else reshape(x, [sizes[label] for label in kept]), kept


def _among(labels: str, allowed: str, wanted: bool = True) -> str:
    return "".join([label for label in labels if (label in allowed) == wanted])


def _summed(x: Tensor, term: str, needed: str) -> tuple[Tensor, str]:
    axes = [axis for axis, label in enumerate(term) if label not in needed]
    return (in_dtype(reduction.sum(x, axes, False), x.dtype), _among(term, needed)) if axes else (x, term)


def _arranged(x: Tensor, term: str, groups: list[str], sizes: Sizes) -> Tensor:
    """x with one axis for each group of labels. A label that x lacks counts as size 1."""
    order = [term.index(label) for group in groups for label in group if label in term]
    shape = tuple([math.prod([sizes[label] for label in group if label in term]) for group in groups])
    x = x if order == sorted(order) else transpose(x, order)
    return x if x._shape == shape else reshape(x, shape)


def _product(x: Tensor, x_term: str, y: Tensor, y_term: str, needed: str, sizes: Sizes) -> tuple[Tensor, str]:
    """Contract two operands. The result's labels follow the order in `needed` as far as matmul allows."""
    inner = _among(x_term, needed, wanted=False)
    kept = _among("".join(dict.fromkeys(needed)), x_term + y_term)
    if not inner:
        return _arranged(x, x_term, list(kept), sizes) * _arranged(y, y_term, list(kept), sizes), kept
    batch = _among(_among(kept, x_term), y_term)
    rows, columns = _among(x_term, y_term, wanted=False), _among(y_term, x_term, wanted=False)
    if rows and columns and kept.index(columns[0]) < kept.index(rows[0]):
        x, x_term, rows, y, y_term, columns = y, y_term, columns, x, x_term, rows
    left, right = (
        _arranged(x, x_term, [*batch, rows, inner], sizes),
        _arranged(y, y_term, [*batch, inner, columns], sizes),
    )
    term = batch + rows + columns
    return reshape(matmul(left, right, None, False, False, 1.0, 0.0), [sizes[label] for label in term]), term


def _next_pair(terms: list[str], result: str, sizes: Sizes) -> tuple[int, int]:
    """Greedily: of the pairs that share a label, the one that shrinks the data most, then the cheapest."""

    def count(labels: str) -> int:
        return math.prod(sizes[label] for label in set(labels))

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        x, y = terms[pair[0]], terms[pair[1]]
        needed = result + "".join(term for i, term in enumerate(terms) if i not in pair)
        return not _among(x, y), count(_among(x + y, needed)) - count(x) - count(y), count(x + y)

    return min(combinations(range(len(terms)), 2), key=cost) if len(terms) > 2 else (0, 1)


def _spread(x: Tensor, term: str, result: str, sizes: Sizes) -> Tensor:
    """x in the result's order. A label that the result repeats makes a diagonal among zeros."""
    x = _arranged(
        x, term, [label if result.index(label) == i else "" for i, label in enumerate(result)], sizes
    )
    for axis, label in enumerate(result):
        if (first := result.index(label)) != axis:
            places = arange(sizes[label], int64, x._device)
            one, other = (reshape(places, (sizes[label],) + (1,) * (x.ndim - 1 - i)) for i in (first, axis))
            x = where(one == other, x, False)
    return x


def contract(terms: Terms, result: str, operands: list[Tensor]) -> Tensor:
    """Multiply the operands and sum over the labels that `result` lacks. The result is never a view."""
    sizes, dtype = _sizes(terms, operands), reduce(promote, [x.dtype for x in operands])
    working = int64 if not (dtype.is_floating_point or dtype.is_complex or dtype is int32) else dtype
    items = [
        _without_repeats(in_dtype(x, working), term, sizes) for x, term in zip(operands, terms, strict=True)
    ]
    labels = [term for _, term in items]
    others = [result + "".join(labels[:i] + labels[i + 1 :]) for i in range(len(items))]
    sums_first = any(_among(term, needed, wanted=False) for term, needed in zip(labels, others, strict=True))
    widens = len(items) > 2 or sums_first  # so that several steps round once
    if widens:
        items = [(widen(x), term) for x, term in items]
    items = [_summed(*item, needed) for item, needed in zip(items, others, strict=True)]
    while len(items) > 1:
        first, second = _next_pair([term for _, term in items], result, sizes)
        y, x = items.pop(second), items.pop(first)
        items.append(_product(*x, *y, result + "".join(term for _, term in items), sizes))
    out = _spread(*items[0], result, sizes)
    # Otherwise the dtype is matmul's, which autocast may have chosen.
    is_cast = len(operands) == 1 or working is not dtype or (widens and dtype.itemsize == 2)
    return cast(out, dtype) if is_cast else contiguous(out)
