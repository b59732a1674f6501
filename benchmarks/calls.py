"""One call that any framework can make: its tensors, its forward and backward steps, and what they give."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.compare import sketch
from benchmarks.dialects import Tensor, computed

Framework = Any  # the module: dygrad, paddle or torch
# Takes the framework and the tensors, does what is not timed, and returns the step.
Bind = Callable[..., Callable[[], Any]]


class Input(NamedTuple):
    array: np.ndarray
    dtype: str
    grad: bool


class Entry(NamedTuple):
    bind: Bind
    inputs: Callable[[], Any]  # a list, in which each `Input` becomes a tensor at any depth
    grows: bool = False  # the inputs are a small sample, and a large one is derived from it


def map_nest(convert: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: map_nest(convert, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_nest(convert, item) for item in value)
    return convert(value)


def found_in(value: Any, kind: Any) -> list[Any]:
    if isinstance(value, kind):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [found for item in items for found in found_in(item, kind)]


def is_torch(p: Framework) -> bool:
    return p.__name__ == "torch"


def plain(function: Callable[..., Any]) -> Bind:
    """`function(p, *tensors)` is the whole step."""
    return partial(partial, function)


def layer(build: Callable[[Framework], Any], call: Any = None, training: bool = True) -> Bind:
    """Every framework's layer gets the same weights. Matrices and vectors may come in either order."""

    def bind(p: Framework, *tensors: Any) -> Callable[[], Any]:
        net, streams = build(p), [np.random.default_rng(seed) for seed in (1, 2)]
        net.train() if training else net.eval()
        parts = () if is_torch(p) else net.sublayers(True)
        flipped = {id(part.weight) for part in parts if isinstance(part, p.nn.Linear)}
        for weight in net.parameters():
            if not weight.requires_grad:
                continue
            layout: Any = np.transpose if id(weight) in flipped else np.asarray
            shape = layout(np.empty(tuple(weight.shape))).shape
            values = layout(streams[len(shape) > 1].uniform(-0.1, 0.1, shape).astype("float32"))
            weight.data.copy_(p.tensor(values)) if is_torch(p) else weight.set_value(values)
        step: Any = partial(call, net, *tensors) if call else partial(net, *tensors)
        step.weights = [weight for weight in net.parameters() if weight.requires_grad]
        return step

    return bind


def tensor_of(p: Framework, value: Any) -> Any:
    if not isinstance(value, Input):
        return value
    array = np.array(value.array, "float32" if value.dtype == "bfloat16" else value.dtype)
    tensor = p.tensor(array) if is_torch(p) else p.to_tensor(array)
    tensor = tensor.bfloat16() if value.dtype == "bfloat16" else tensor
    tensor.requires_grad = value.grad
    return tensor


def dtype_of(tensor: Tensor) -> str:
    return str(tensor.dtype).rpartition(".")[2]


def steps(p: Framework, entry: Entry, inputs: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    """The forward step, then forward and backward if there is a gradient. Each runs in its grad mode."""
    tensors = map_nest(partial(tensor_of, p), inputs)
    leaves = [x for x in found_in(tensors, p.Tensor) if x.requires_grad]
    call, kind = entry.bind(p, *tensors), p.Tensor
    grad = p.autograd.grad if is_torch(p) else p.grad

    def finished(result: Any) -> Any:
        for tensor in (result,) if type(result) is kind else found_in(result, kind):
            computed(tensor)
        return result

    def roots() -> list[Tensor]:
        outputs = found_in(finished(call()), kind)
        return [y for y in outputs if y.requires_grad and (y.is_floating_point() or y.is_complex())]

    def both() -> Any:
        return finished(grad(roots(), sources, seeds, allow_unused=True))[: len(leaves)]

    with p.no_grad():
        yield "forward", lambda: finished(call())
    sources, rng = leaves + getattr(call, "weights", []), np.random.default_rng(3)
    outputs = roots() if sources else []
    seeds = [tensor_of(p, Input(np.asarray(rng.random(tuple(y.shape))), dtype_of(y), False)) for y in outputs]
    if seeds:
        yield "backward", both


def forward(p: Framework, entry: Entry, inputs: Any) -> Any:
    return next(step() for _, step in steps(p, entry, inputs))


def arrays_in(p: Framework, result: Any) -> list[np.ndarray]:
    """The numbers of a result, as flat real arrays."""
    arrays = []
    for item in found_in(result, (p.Tensor, np.ndarray, float)):
        if isinstance(item, p.Tensor):
            item = item.detach().float() if dtype_of(item) == "bfloat16" else item.detach()
            item = (item.resolve_conj().resolve_neg() if is_torch(p) else item).numpy()
        array = np.ravel(item)
        if array.dtype.kind in "biufc":
            arrays.append(np.hstack([array.real, array.imag]) if array.dtype.kind == "c" else array)
    return arrays


def summary(arrays: list[np.ndarray], random: bool) -> list[list[float]]:
    """What `compare.agree` compares. Of random values, the mean and the spread count, if there are many."""
    arrays = [np.nan_to_num(array.astype("float64"), nan=0.7, posinf=7, neginf=-7) for array in arrays]
    if random:
        return [[array.mean(), array.std()] if array.size > 5000 else [array.size] for array in arrays]
    return [sketch(array) for array in arrays]
