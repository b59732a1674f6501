"""The layer that jit.load returns."""

from __future__ import annotations

import json
from typing import Any

from dygrad.kernels.core.device import Device, as_device, current_device
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.graph import encoding
from dygrad.kernels.graph.program import Program, constants_of
from dygrad.kernels.graph.runner import Runner
from dygrad.kernels.graph.structure import flattened, rebuilt
from dygrad.nn.layer.layers import Layer
from dygrad.nn.parameter import Parameter

_OP = "TranslatedLayer"


class TranslatedLayer(Layer):
    """A saved model. It computes what the original did in evaluation mode, whatever its own mode.

    Its parameters keep their names, and can be trained or replaced.
    """

    def __init__(self, program: Program) -> None:
        super().__init__()
        for value in constants_of(program):
            assert value.constant is not None
            if value.name in program.parameters:
                self._parameters[value.name] = Parameter(value.constant)
            elif not value.name.startswith("@"):
                self._buffers[value.name] = value.constant
        self._adopt(program, current_device())
        self.training = False

    def _adopt(self, program: Program, device: Device) -> None:
        """Point the program at the layer's present tensors, and put its other constants beside them."""
        state, constants = {**self._buffers, **self._parameters}, constants_of(program)
        named = [value for value in constants if not value.name.startswith("@")]
        for value in named:
            tensor = state.get(value.name)
            if tensor is None or (tensor.dtype, tensor._shape) != (value.dtype, value.shape):
                now = "missing" if tensor is None else f"{tensor.dtype.name} {tensor.shape}"
                raise PreconditionNotMetError(
                    f"{_OP}: {value.name!r} was saved as {value.dtype.name} {list(value.shape)}, but is now "
                    f"{now}. A program's dtypes and shapes are fixed: change the model, and save it again."
                )
            device = tensor._device.real
        for value in constants:
            assert value.constant is not None
            value.constant = state[value.name] if value.name in state else value.constant.to(device)
        self._named_constants, self._runner = named, Runner(program, device, _OP)

    def _current_runner(self) -> Runner:
        """The layer's tensors may have been replaced, moved or cast."""
        parameters, buffers, device = self._parameters, self._buffers, self._runner.device
        for value in self._named_constants:
            now = parameters.get(value.name, buffers.get(value.name))
            is_alike = now is not None and now.dtype is value.dtype and now._device.real is device
            if not is_alike or now is not value.constant:
                self._adopt(self._runner.program, device)
                break
        return self._runner

    def forward(self, *inputs: Any, **named: Any) -> Any:
        """The inputs by position, flat or nested as in `input_spec`, and then by name."""
        runner = self._current_runner()
        given, program = [leaf for _, leaf in flattened(inputs)], runner.program
        rest = [port.name for port in program.inputs[len(given) :]]
        if named and sorted(named) != sorted(rest):
            raise InvalidArgumentError(f"{_OP}: the inputs left to name are {rest}, but got {list(named)}.")
        given += [named[name] for name in rest if named]
        if current_tracer() is None:
            # Tangents flow without a recording, and need the program's detach() as gradients do.
            has_derivatives = is_grad_enabled() or any(
                isinstance(x, Tensor) and x._device.level for x in (*given, *self._parameters.values())
            )
            outputs = runner.run(given, has_derivatives)
        else:
            from dygrad._capture.retracing import retraced

            outputs = retraced(runner, given)
        return rebuilt(program.structure, outputs)

    def __getstate__(self) -> dict[str, Any]:
        """The program goes in the form that files have, which later releases can read."""
        runner = self._current_runner()
        data, constants = encoding.encode(runner.program)
        state = super().__getstate__()
        del state["_named_constants"], state["_runner"]
        tensors = {name: value.constant for name, value in constants.items()}
        return state | {"_program": (json.dumps(data), tensors, runner.device.name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        text, tensors, device = state.pop("_program")
        super().__setstate__(state)
        data = json.loads(text)
        constants = encoding.declared_constants(data)
        for name, value in constants.items():
            value.constant = tensors[name]
        self._adopt(encoding.decode(data, constants), as_device(device))
