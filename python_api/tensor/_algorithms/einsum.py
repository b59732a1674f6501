"""Einstein summation: reading an equation, and contracting its operands two at a time by matmul."""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import combinations
from string import ascii_letters
from typing import Any, NamedTuple

from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import float32, int32, int64, promote
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import typical
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.copy import cast, contiguous
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import reshape, transpose
from dygrad.tensor.slicing import diagonal

# A term is a string with one label for each axis. The axes under an ellipsis get labels of their own.
Terms = tuple[str, ...]
Sizes = dict[str, int]

Steps = list[tuple[Callable[..., Tensor], tuple[Any, ...]]]  # each takes the tensor, then those arguments

_FIRST_HIDDEN = 0x100


class _Product(NamedTuple):
    """Two operands, by position, with the steps before and after their product, which joins the operands."""

    x: int
    y: int
    for_x: Steps
    for_y: Steps
    is_matmul: bool
    after: Steps


class _Plan(NamedTuple):
    preparations: list[Steps]
    products: list[_Product]
    finish: Steps
    sums_twice: bool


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


def _sizes(terms: Terms, shapes: tuple[Shape, ...]) -> Sizes:
    sizes: Sizes = {}
    for term, shape in zip(terms, shapes, strict=True):
        own: Sizes = {}
        for label, size in zip(term, shape, strict=True):
            known = sizes.get(label, size)
            if own.setdefault(label, size) != size or (known != size and 1 not in (known, size)):
                subject = f"the label {label!r}" if label in ascii_letters else "an axis under '...'"
                raise InvalidArgumentError(
                    f"einsum: {subject} has both size {known if own[label] == size else own[label]} and size "
                    f"{size}. The operands are {', '.join(str(list(one)) for one in shapes)}."
                )
            sizes[label] = size if known == size or known == 1 else known
    return sizes


def _among(labels: str, allowed: str, wanted: bool = True) -> str:
    return "".join([label for label in labels if (label in allowed) == wanted])


def _without_repeats(term: str, shape: Shape, sizes: Sizes) -> tuple[Steps, str]:
    """Take the diagonals of repeated labels, and drop the axes that only broadcast."""
    steps: Steps = []
    own = dict(zip(term, shape, strict=True))
    for label in own:
        while term.count(label) > 1:
            first = term.index(label)
            steps.append((diagonal, (0, first, term.index(label, first + 1))))
            term = term.replace(label, "", 2) + label
    kept = "".join(label for label in term if own[label] == sizes[label])
    if kept != term:
        steps.append((reshape, (tuple(sizes[label] for label in kept),)))
    return steps, kept


def _arranged(term: str, groups: list[str], sizes: Sizes) -> Steps:
    """Give an operand one axis for each group of labels. A label that it lacks counts as size 1."""
    groups = [_among(group, term) for group in groups]
    order = tuple(term.index(label) for label in "".join(groups))
    steps: Steps = [] if list(order) == sorted(order) else [(transpose, (order,))]
    if any(len(group) != 1 for group in groups):
        steps.append((reshape, (tuple(math.prod(sizes[label] for label in group) for group in groups),)))
    return steps


def _product(terms: list[str], x: int, y: int, needed: str, sizes: Sizes) -> tuple[_Product, str]:
    """Contract two operands. The result's labels follow the order in `needed` as far as matmul allows."""
    inner = _among(terms[x], needed, wanted=False)
    kept = _among("".join(dict.fromkeys(needed)), terms[x] + terms[y])
    if not inner:
        for_x, for_y = (_arranged(terms[i], list(kept), sizes) for i in (x, y))
        return _Product(x, y, for_x, for_y, False, []), kept
    batch = _among(_among(kept, terms[x]), terms[y])
    rows, columns = _among(terms[x], terms[y], wanted=False), _among(terms[y], terms[x], wanted=False)
    if rows and columns and kept.index(columns[0]) < kept.index(rows[0]):
        x, rows, y, columns = y, columns, x, rows
    for_x = _arranged(terms[x], [*batch, rows, inner], sizes)
    for_y = _arranged(terms[y], [*batch, inner, columns], sizes)
    term = batch + rows + columns
    after: Steps = [] if len(rows) == len(columns) == 1 else [(reshape, (tuple(sizes[c] for c in term),))]
    return _Product(x, y, for_x, for_y, True, after), term


def _next_pair(terms: list[str], result: str, sizes: Sizes) -> tuple[int, int]:
    """Greedily: of the pairs that share a label, the one that shrinks the data most, then the cheapest."""

    def count(labels: str) -> int:
        return math.prod(typical(sizes[label]) for label in set(labels))

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        x, y = terms[pair[0]], terms[pair[1]]
        needed = result + "".join(term for i, term in enumerate(terms) if i not in pair)
        return not _among(x, y), count(_among(x + y, needed)) - count(x) - count(y), count(x + y)

    return min(combinations(range(len(terms)), 2), key=cost) if len(terms) > 2 else (0, 1)


def _on_diagonal(x: Tensor, first: int, second: int) -> Tensor:
    """x, whose axis `second` has size 1, spread along it among zeros."""
    size = x._shape[first]
    places = arange(size, int64, x._device)
    one, other = (reshape(places, (size,) + (1,) * (x.ndim - 1 - axis)) for axis in (first, second))
    return where(one == other, x, False)


@lru_cache(1024)
def _plan(given: Terms, result: str, shapes: tuple[Shape, ...]) -> _Plan:
    sizes = _sizes(given, shapes)
    simplified = [_without_repeats(term, shape, sizes) for term, shape in zip(given, shapes, strict=True)]
    preparations, terms = [steps for steps, _ in simplified], [term for _, term in simplified]
    sums = len(terms) - 1
    for i, term in enumerate(terms):
        terms[i] = _among(term, result + "".join(terms[:i] + terms[i + 1 :]))
        if terms[i] != term:
            preparations[i].append(
                (reduction.sum, ([a for a, c in enumerate(term) if c not in terms[i]], False))
            )
            sums += 1
    products = []
    while len(terms) > 1:
        pair = _next_pair(terms, result, sizes)
        rest = [term for i, term in enumerate(terms) if i not in pair]
        product, term = _product(terms, *pair, result + "".join(rest), sizes)
        products.append(product)
        terms = [*rest, term]
    firsts = [result.index(label) for label in result]
    finish = _arranged(terms[0], [label if firsts[i] == i else "" for i, label in enumerate(result)], sizes)
    finish += [(_on_diagonal, (first, i)) for i, first in enumerate(firsts) if first != i]
    return _Plan(preparations, products, finish, sums > 1)


def _apply(steps: Steps, x: Tensor) -> Tensor:
    for function, args in steps:
        x = function(x, *args)
    return x


def contract(terms: Terms, result: str, operands: list[Tensor]) -> Tensor:
    """Multiply the operands and sum over the labels that `result` lacks. The result is never a view."""
    planner = _plan if current_tracer() is None else _plan.__wrapped__  # a traced size is no key
    plan = planner(terms, result, tuple([x._shape for x in operands]))
    working = dtype = reduce(promote, [x.dtype for x in operands])
    if not (dtype.is_floating_point or dtype.is_complex or dtype is int32):
        working = int64
    elif plan.sums_twice:  # so that a half type rounds once, and sums of int32 match the other operands
        working = promote(dtype, int64 if dtype is int32 else float32)
    items = [
        _apply(steps, in_dtype(x, working)) for steps, x in zip(plan.preparations, operands, strict=True)
    ]
    for step in plan.products:
        x, y = _apply(step.for_x, items[step.x]), _apply(step.for_y, items[step.y])
        del items[max(step.x, step.y)], items[min(step.x, step.y)]
        items.append(
            _apply(step.after, matmul(x, y, None, False, False, 1.0, 0.0) if step.is_matmul else x * y)
        )
    out = _apply(plan.finish, items[0])
    # Without a cast the dtype is matmul's, which autocast may have chosen.
    return contiguous(out) if plan.products and working is dtype else cast(out, dtype)
