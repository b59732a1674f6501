"""The predictor, which runs a saved program."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import partial
from typing import overload

import dygrad
from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad.inference._config import Config
from dygrad.inference._handle import Tensor as Handle
from dygrad.jit import _sources
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, OutOfRangeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.graph.runner import Runner


@api
class Predictor:
    """Runs a saved model. Give each thread a `clone()`, which shares the weights but has its own handles."""

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise InvalidTypeError(f"create_predictor: config must be a Config, but it is {config!r}.")
        device, rewrite = as_device(config._place), None
        program = _sources.read(config._source(), "create_predictor", device)
        if config.ir_optim():
            from dygrad.kernels.graph.passes import optimize

            rewrite = partial(optimize, device=device, shared={})
        self._runner, self._threads = Runner(program, device, "Predictor.run", rewrite), config._threads
        self._make_handles()

    def _make_handles(self) -> None:
        program, device = self._runner.program, self._runner.device
        self._inputs = {port.name: Handle(port, device, True) for port in program.inputs}
        self._outputs = {port.name: Handle(port, device, False) for port in program.outputs}

    def get_input_names(self) -> list[str]:
        """The names of the model's inputs, in order."""
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        """The names of the model's outputs, in order."""
        return list(self._outputs)

    def get_input_handle(self, name: str) -> Handle:
        """The handle through which to set the named input."""
        return _named(self._inputs, name, "input")

    def get_output_handle(self, name: str) -> Handle:
        """The handle from which to read the named output."""
        return _named(self._outputs, name, "output")

    @overload
    def run(self, inputs: None = None) -> None: ...
    @overload
    def run(self, inputs: Sequence[object]) -> list[Tensor]: ...
    def run(self, inputs: Sequence[object] | None = None) -> list[Tensor] | None:
        """Run the model once.

        Args:
            inputs: A list with a tensor or an array for each input. Without it, the input handles are read
                and the output handles are filled.

        Returns:
            A list of output tensors, or None if the handles are used.

        Examples:
            >>> dygrad.jit.save(nn.ReLU(), "model", [dygrad.static.InputSpec([None])])
            >>> predictor = dygrad.inference.create_predictor(dygrad.inference.Config("model"))
            >>> predictor.run([np.array([-1, 2], "float32")])[0].tolist()
            [0.0, 2.0]
        """
        if isinstance(inputs, (list, tuple)):
            return self._runner.run(inputs, False, self._threads)
        if inputs is not None:
            raise InvalidTypeError(
                f"Predictor.run: inputs must be a list, for {self.get_input_names()}, but it is a "
                f"{type(inputs).__name__}."
            )
        for handle in self._outputs.values():
            handle._value = None  # so that a run that fails leaves no earlier result
        given = [handle._tensor("Predictor.run") for handle in self._inputs.values()]
        for handle, output in zip(self._outputs.values(), self._runner.run(given, False, self._threads)):
            handle._value = output
        return None

    def clone(self) -> Predictor:
        """A predictor with handles of its own."""
        twin = copy.copy(self)
        twin._make_handles()
        return twin

    def clear_intermediate_tensor(self) -> None:
        """Changes nothing: a run frees each of its tensors after the last use."""

    def try_shrink_memory(self) -> None:
        """Give the buffers that are kept for reuse back to the system."""
        self._runner.device.allocator.empty_cache()


def _named(handles: dict[str, Handle], name: str, kind: str) -> Handle:
    if not isinstance(name, str) or name not in handles:
        raise InvalidArgumentError(
            f"get_{kind}_handle: the {kind}s are {list(handles)}, but name is {name!r}."
        )
    return handles[name]


@api
def create_predictor(config: Config) -> Predictor:
    """Load and check a saved model, and make a predictor that runs it with its ops fused.

    Args:
        config: The model and its settings. Later changes to it have no effect on the predictor.

    Returns:
        A `Predictor`. Give each further thread a `clone()` of it.

    Examples:
        >>> dygrad.jit.save(nn.Linear(4, 2), "model", [dygrad.static.InputSpec([None, 4], name="x")])
        >>> dygrad.inference.create_predictor(dygrad.inference.Config("model")).get_input_names()
        ['x']
    """
    return Predictor(config)


@api
class PredictorPool:
    """A predictor and its clones, `size` in all."""

    def __init__(self, config: Config, size: int = 1) -> None:
        size, first = integer(size, "PredictorPool", "size", 1), Predictor(config)
        self._size, self._first, self._clones = size, first, {0: first}

    def retrieve(self, idx: int) -> Predictor:
        """The predictor at this index."""
        if (index := integer(idx, "retrieve", "idx", 0)) >= self._size:
            raise OutOfRangeError(f"retrieve: idx must be below the pool's size, {self._size}, but is {idx}.")
        return self._clones.get(index) or self._clones.setdefault(index, self._first.clone())


@api
def get_version() -> str:
    """The library's name and version, as text."""
    return f"dygrad {dygrad.__version__}"
