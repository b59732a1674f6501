"""The layer that jit.load returns."""

from __future__ import annotations

from typing import Any

from dygrad.jit._nesting import flattened, rebuilt
from dygrad.jit._program import Program, constants_of, mapped
from dygrad.jit._recording import untraced
from dygrad.jit._runner import Runner
from dygrad.jit._size import Size
from dygrad.jit._walk import Walk
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import current_tracer
from dygrad.nn.layer.layers import Layer
from dygrad.nn.parameter import Parameter

_OP = "TranslatedLayer"


class TranslatedLayer(Layer):
    """A saved model. It computes what the original did in evaluation mode, whatever its own mode.

    Its parameters keep their names, and can be trained or replaced.
    """

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._constants = constants_of(program)
        for value in self._constants:
            assert value.constant is not None
            if value.name in program.parameters:
                value.constant = self._parameters[value.name] = Parameter(value.constant)
            elif not value.name.startswith("@"):
                self._buffers[value.name] = value.constant
        self._runner = Runner(program, current_device(), _OP)
        self.training = False

    def forward(self, *inputs: Any, **named: Any) -> Any:
        """The inputs by position, flat or nested as in `input_spec`, and then by name."""
        given, program = [leaf for _, leaf in flattened(inputs)], self._runner.program
        rest = [port.name for port in program.inputs[len(given) :]]
        if named and sorted(named) != sorted(rest):
            raise InvalidArgumentError(f"{_OP}: the inputs left to name are {rest}, but got {list(named)}.")
        given += [named[name] for name in rest if named]
        self._follow_parameters()
        outputs = self._runner.run(given, True) if current_tracer() is None else self._retraced(given)
        return rebuilt(program.structure, outputs)

    def _follow_parameters(self) -> None:
        """After `to()`, the other constants and the program must go where the parameters are."""
        weights = self._parameters or self._buffers
        device = next(iter(weights.values()))._device if weights else self._runner.device
        if device is not self._runner.device:
            for value in self._constants:
                assert value.constant is not None
                value.constant = value.constant.to(device)
            self._runner = Runner(self._runner.program, device, _OP)

    def _retraced(self, inputs: list[Tensor]) -> list[Tensor]:
        """Inside a model that is being saved, each step and guard is shown to the tracer."""
        shapes = mapped([x._shape for x in inputs], lambda n: n.sample if isinstance(n, Size) else n)
        with untraced():
            self._runner.checked(inputs)
            graph = self._runner.program.graphs[self._runner.choose(shapes)[0]]
        walk = Walk(self._runner.device)
        walk.tensors.update(zip(graph.inputs, inputs))
        walk.follow(graph)
        for value, tensor in walk.tensors.items():
            # As guards, since the graph is right only where the sizes that it states are.
            assert all(want is None or want == size for want, size in zip(value.shape, tensor._shape))
        return [walk.tensor(value).clone() for value in graph.outputs]
