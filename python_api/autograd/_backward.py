"""backward and grad, and the Tensor methods that deal with gradients."""

import os
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from dygrad._binding.api import TensorMethods, api
from dygrad.autograd import _engine
from dygrad.autograd._engine import SelectedRows, run_backward
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor

Tensors = Tensor | Sequence[Tensor]
Seeds = Tensor | Sequence[Tensor | None] | None


def as_tensors(value: object, op: str, arg: str) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if not isinstance(value, list | tuple | set) or not all(isinstance(item, Tensor) for item in value):
        raise InvalidTypeError(f"{op}: {arg} must be a Tensor or a list of them, but it is {_kinds(value)}.")
    return list(value)


def _kinds(value: object) -> str:
    if isinstance(value, list | tuple | set):
        return f"a list of {', '.join(sorted({type(item).__name__ for item in value}))}"
    return type(value).__name__


def _stored(tensors: list[Tensor]) -> list[Tensor]:
    """The graph knows a sparse tensor by its values."""
    if len(tensors) == 1 and type(tensors[0]) is Tensor:
        return tensors
    return [getattr(tensor, "_stored", tensor) for tensor in tensors]


def _as_seeds(seeds: object, outputs: list[Tensor], op: str, arg: str) -> list[Tensor | None]:
    if not outputs:
        raise InvalidArgumentError(f"{op}: there must be at least one tensor to differentiate.")
    if seeds is None:
        return [None] * len(outputs)
    listed: list[Any] = list(seeds) if isinstance(seeds, (list, tuple)) else [seeds]
    if len(listed) != len(outputs):
        raise InvalidArgumentError(f"{op}: {arg} has {len(listed)} entries for {len(outputs)} tensors.")
    for position, (seed, output) in enumerate(zip(listed, outputs, strict=True)):
        if seed is None:
            continue
        if not isinstance(seed, Tensor):
            raise InvalidTypeError(f"{op}: {arg} must be tensors or None, but one is {type(seed).__name__}.")
        if (stored := getattr(output, "_stored", None)) is not None:
            seed = listed[position] = cast(Any, output)._sampled(seed)
            output = stored
        if seed._shape != output._shape or seed._device.real is not output._device.real:
            raise InvalidArgumentError(
                f"{op}: {arg} must match its tensor, which is {output.shape} on {output._device}, but it is "
                f"{seed.shape} on {seed._device}."
            )
    return listed


@api
def to_graphviz(tensors: Tensors) -> str:
    """The backward graph of some tensors, as Graphviz text."""
    return _engine.graphviz(_stored(as_tensors(tensors, "to_graphviz", "tensors")))


def _dump_graph(outputs: list[Tensor], folder: str) -> None:
    text = to_graphviz(outputs)
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, "backward_graph.dot"), "w", encoding="utf-8") as file:
        file.write(text)


@api
def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    dump_backward_graph_path: str | None = None,
) -> None:
    """Add the gradients of `tensors` to the `grad` of the leaves they depend on. A missing seed is ones."""
    outputs = as_tensors(tensors, "backward", "tensors")
    seeds = _as_seeds(grad_tensors, outputs, "backward", "the seed gradient")
    if dump_backward_graph_path is not None:
        _dump_graph(outputs, dump_backward_graph_path)
    run_backward(
        _stored(outputs), seeds, create_graph if retain_graph is None else retain_graph, create_graph
    )


@api
def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensors | set[Tensor] | None = None,
    *,
    dump_backward_graph_path: str | None = None,
) -> list[Any]:
    """Compute the gradients of the summed `outputs` for each of `inputs`. No tensor's `grad` changes.

    Args:
        outputs: A tensor, or a list of tensors.
        inputs: The tensor or tensors to differentiate by.
        grad_outputs: The gradient of each output, by default ones.
        retain_graph: Whether to keep the saved tensors for another pass. It defaults to `create_graph`.
        create_graph: Whether the results can be differentiated again.
        only_inputs: Must be True.
        allow_unused: Whether an input that the outputs do not depend on gives None, and not an error.
        no_grad_vars: Tensors through which no gradient flows.
        dump_backward_graph_path: A folder in which to write the graph as a Graphviz file.

    Returns:
        A list with a gradient for each input.

    Examples:
        >>> x = dygrad.to_tensor(2.0, stop_gradient=False)
        >>> (slope,) = dygrad.grad(x**3, x, create_graph=True)
        >>> slope.item(), dygrad.grad(slope, x)[0].item()
        (12.0, 12.0)
    """
    if not only_inputs:
        raise UnimplementedError("grad: only_inputs must be True. Use backward() to reach every leaf.")
    roots, wanted = as_tensors(outputs, "grad", "outputs"), as_tensors(inputs, "grad", "inputs")
    seeds = _as_seeds(grad_outputs, roots, "grad", "grad_outputs")
    stops = None if no_grad_vars is None else _stored(as_tensors(no_grad_vars, "grad", "no_grad_vars"))
    if not wanted or isinstance(inputs, set):
        raise InvalidArgumentError("grad: inputs must be a tensor, or a list of at least one.")
    ends = _stored(wanted)
    if any(x._device.level and not (x.stop_gradient or x.is_leaf or x.grad_fn) for x in ends):
        raise InvalidArgumentError(
            "grad: an input has a tangent from jvp, but no history. Use dygrad.func.grad, or call "
            "requires_grad_() on it before it is used."
        )
    if stops and {*map(id, stops)} & {*map(id, ends)}:
        raise InvalidArgumentError("grad: a tensor cannot be in both inputs and no_grad_vars.")
    if dump_backward_graph_path is not None:
        _dump_graph(roots, dump_backward_graph_path)
    retain = create_graph if retain_graph is None else retain_graph
    found: list[Any] = run_backward(_stored(roots), seeds, retain, create_graph, ends, stops, allow_unused)
    if ends is wanted:
        return found
    return [
        g if g is None or x is end else cast(Any, x)._gradient_from(g)
        for g, x, end in zip(found, wanted, ends, strict=True)
    ]


class _Gradients(TensorMethods):
    def backward(
        self,
        grad_tensor: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        *,
        dump_backward_graph_path: str | None = None,
    ) -> None:
        """Add the gradients of this tensor to the `grad` of the leaves that it depends on.

        Unlike in PyTorch, the tensor need not be a scalar, and on a constant the call does nothing.

        Args:
            grad_tensor: The gradient of this tensor itself, by default ones.
            retain_graph: Whether to keep the saved tensors for another pass. It defaults to `create_graph`.
            create_graph: Whether the gradients can be differentiated again.
            dump_backward_graph_path: A folder in which to write the graph as a Graphviz file.

        Examples:
            >>> x = dygrad.to_tensor([1.0, 3.0], stop_gradient=False)
            >>> (x * x).sum().backward()
            >>> x.grad.tolist()
            [2.0, 6.0]
        """
        if grad_tensor is None and not create_graph and dump_backward_graph_path is None:
            run_backward([self], [None], bool(retain_graph), False)
        else:
            backward(
                self,
                [grad_tensor],
                retain_graph,
                create_graph,
                dump_backward_graph_path=dump_backward_graph_path,
            )

    # It may also be None or a SelectedRows, which a script knows and should not have to check.
    grad: Tensor | Any = property(
        _engine.get_gradient, _engine.set_gradient, doc="The accumulated gradient, or None."
    )

    def _grad_ivar(self) -> Tensor | Any:
        return self.grad

    def gradient(self) -> np.ndarray[Any, Any] | tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]] | None:
        """The gradient as an array. A sparse one is its values and its rows."""
        found = self.grad
        if isinstance(found, SelectedRows):
            return found.values.numpy(), found.indices.numpy()
        return None if found is None else found.numpy()

    def clear_gradient(self, set_to_zero: bool = True) -> None:
        """Reset this tensor's gradient.

        Args:
            set_to_zero: True leaves zeros, and False leaves None. A sparse gradient always becomes None.

        Examples:
            >>> x = dygrad.to_tensor([1.0], stop_gradient=False)
            >>> (2 * x).backward()
            >>> x.clear_grad()
            >>> x.grad.tolist()
            [0.0]
        """
        _engine.clear_gradients((self,), set_to_zero)

    clear_grad = clear_gradient

    @property
    def grad_fn(self) -> Any:
        """The node that receives this tensor's gradient; None for a constant."""
        edge = _engine.edge_of(self)
        return None if edge is None else edge[0]

    @property
    def requires_grad(self) -> bool:
        """The opposite of stop_gradient."""
        return not self.stop_gradient

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if value not in (True, False):
            raise InvalidTypeError(f"requires_grad must be True or False, but it is {value!r}.")
        self.stop_gradient = not value

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        """Set requires_grad, and return the tensor."""
        self.requires_grad = requires_grad
        return self

    register_hook = _engine.register_hook
    retain_grads = retain_grad = _engine.retain_grads

    def _register_backward_hook(self, hook: Callable[[], object]) -> Any:
        """Paddle's name for autograd.register_reduce_hook."""
        return _engine.register_reduce_hook(self, hook)
