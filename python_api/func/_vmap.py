"""vmap: its axes, and its chunks."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from dygrad._binding.api import api
from dygrad.eager.transforms import batching_rules  # noqa: F401
from dygrad.eager.transforms.batching import Batching
from dygrad.eager.transforms.batching_classes import moved
from dygrad.func._arguments import Function, named_after, rebuilt
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.generator import Key, noting_keys, repeating_keys
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.nesting import leaves, plain_children
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.values import described
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops.copy import clone, concat
from dygrad.kernels.ops.view import broadcast


def _axis_of_each(dims: Any, value: Any, name: str) -> list[int | None]:
    """An int or None stands for all the leaves below its place."""
    if dims is None or type(dims) is int:
        return [dims] * len(leaves(value))
    own, theirs = plain_children(dims), plain_children(value)
    if own is None and not hasattr(dims, "__dataclass_fields__"):
        raise InvalidTypeError(f"vmap: {name} must hold only ints and None, but one is {described(dims)}.")
    if theirs is None and hasattr(value, "__dataclass_fields__"):
        own, theirs = own or vars(dims), vars(value)
    if own is None or theirs is None or own.keys() != theirs.keys():
        what = "the arguments" if name == "in_dims" else "the function's output"
        raise InvalidArgumentError(
            f"vmap: {name} must be an int, or be nested like {what}, but it has {dims!r}."
        )
    return [axis for key, item in theirs.items() for axis in _axis_of_each(own[key], item, name)]


def _batch_first(x: Any, axis: int) -> Tensor:
    if not isinstance(x, Tensor) or x.ndim == 0:
        found = "a 0-d tensor" if isinstance(x, Tensor) else described(x)
        raise InvalidArgumentError(f"vmap: {found} has no axis to map over. Give it None in in_dims.")
    return moved(x, parse_axis(axis, x.ndim, "vmap: in_dims"), 0)


def _result(level: Batching, y: Any, axis: int | None) -> Any:
    value, is_batched = level.unwrap(y)
    if axis is None:
        if is_batched:
            raise InvalidArgumentError(
                "vmap: an output differs across the batch, so its out_dims cannot be None."
            )
        return value
    if not isinstance(y, Tensor):
        raise InvalidTypeError(f"vmap: the function must return tensors, but one result is {described(y)}.")
    value = value if is_batched else clone(broadcast(value, (level.size, *y._shape)))
    return moved(value, 0, parse_axis(axis, value.ndim, "vmap: out_dims"))


@api(aliases=False)
def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """Turn a function of one example into a function of a batch, with each op run on the whole batch.

    Args:
        func: The function to transform.
        in_dims: The batch axis of the positional arguments, or None for one that all examples share. It may
            be nested like them. Keyword arguments are shared.
        out_dims: Where the batch axis goes in the results.
        randomness: "different" or "same" random numbers for each example, or "error" if any are drawn.
        chunk_size: How many examples to take at a time, to bound the memory.

    Returns:
        A function whose results are those of the examples, stacked.

    Examples:
        >>> rows, vector = dygrad.to_tensor([[1.0, 2.0], [3.0, 4.0]]), dygrad.ones([2])
        >>> dygrad.func.vmap(dygrad.dot, in_dims=(0, None))(rows, vector).tolist()
        [3.0, 7.0]
    """
    if randomness not in ("error", "same", "different"):
        raise InvalidArgumentError(
            f"vmap: randomness must be 'error', 'same' or 'different', not {randomness!r}."
        )
    if chunk_size is not None and (type(chunk_size) is not int or chunk_size < 1):
        raise InvalidArgumentError(
            f"vmap: chunk_size must be a positive int or None, but it is {chunk_size!r}."
        )

    def mapped(*args: Any, **keywords: Any) -> Any:
        items = leaves(args)
        axes = _axis_of_each(in_dims, args, "in_dims")
        batches = {i: _batch_first(items[i], axis) for i, axis in enumerate(axes) if axis is not None}
        sizes = [x._shape[0] for x in batches.values()]
        if not sizes or sizes[1:] != sizes[:-1]:
            found = f"they have the sizes {sorted(set(sizes))}" if sizes else "in_dims names none"
            raise InvalidArgumentError(f"vmap: the arguments need batch axes of one size, but {found}.")

        def run(size: int, parts: dict[int, Tensor]) -> tuple[Any, list[Any], list[int | None]]:
            with Batching(size, randomness) as level:
                wrapped = {i: level.wrap(x._shape[1:], x, True) for i, x in parts.items()}
                output = func(*rebuilt(args, [wrapped.get(i, x) for i, x in enumerate(items)]), **keywords)
                is_single = isinstance(output, Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1
                places = _axis_of_each(out_dims[0] if is_single else out_dims, output, "out_dims")
                return output, [_result(level, y, axis) for y, axis in zip(leaves(output), places)], places

        if chunk_size is None or sizes[0] <= chunk_size:
            return rebuilt(*run(sizes[0], batches)[:2])
        chunks: list[list[Any]] = []
        keys: list[Key] = []
        for start in range(0, sizes[0], chunk_size):
            parts = {i: along(x, 0, start, start + chunk_size) for i, x in batches.items()}
            with (
                nullcontext()
                if randomness != "same"
                else repeating_keys(keys)
                if start
                else noting_keys(keys)
            ):
                output, results, places = run(min(chunk_size, sizes[0] - start), parts)
            chunks.append(results)
        return rebuilt(
            output, [ys[0] if axis is None else concat(*ys, axis) for *ys, axis in zip(*chunks, places)]
        )

    return named_after(func, mapped, "vmap")
