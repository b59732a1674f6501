"""Looking into the backward graph: the NaN check, and Graphviz text."""

from collections.abc import Iterable

from dygrad.eager.accumulation.partial import PartialGradient
from dygrad.eager.engine import set_watcher
from dygrad.eager.grad_node import GradNode, set_origin_finder
from dygrad.kernels.core import flags
from dygrad.kernels.core.errors import NonFiniteError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch import nan_check


def _check_gradient(node: GradNode, gradient: object) -> None:
    gradient = gradient.values if isinstance(gradient, PartialGradient) else gradient
    fault = nan_check.find_fault([getattr(gradient, "_pieces", gradient)])
    if fault is None:
        return
    if node._origin is None:
        where = "Set FLAGS_check_nan_inf before the forward pass to see the line that made this node."
    else:
        where = f"Its forward op was called at\n  {nan_check.with_source(node._origin)}"
    raise NonFiniteError(f"{node.name()} gave a gradient with {fault}. {where}")


def _watch(enabled: bool) -> None:
    set_watcher(_check_gradient if enabled else None)
    set_origin_finder(nan_check.users_line if enabled else None)


nan_check.listeners.append(_watch)
_watch(flags.get("FLAGS_check_nan_inf"))


def graphviz(outputs: Iterable[Tensor]) -> str:
    """The backward graph of `outputs` in the DOT language. Arrows point the way gradients flow."""
    nodes = list(dict.fromkeys(tensor.grad_fn for tensor in outputs if tensor.grad_fn is not None))
    numbers = {node: number for number, node in enumerate(nodes)}
    lines = []
    for node in nodes:  # Grows while it is read.
        label = "\\n".join([node.name().replace('"', "'"), *map(str, node._output_shapes())])
        shape = "box" if node.next_functions else "ellipse"
        lines.append(f'  n{numbers[node]} [label="{label}", shape={shape}];')
        for earlier in node.next_functions:
            if earlier not in numbers:
                numbers[earlier] = len(nodes)
                nodes.append(earlier)
            lines.append(f"  n{numbers[node]} -> n{numbers[earlier]};")
    return "\n".join(["digraph backward {", *lines, "}", ""])
