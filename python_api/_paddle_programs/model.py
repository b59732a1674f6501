"""A pair of Paddle's files as a layer, and the program that tracing it gives."""

from __future__ import annotations

import math
import re
import struct
from collections import ChainMap

from dygrad._capture.evaluator import Evaluation
from dygrad._capture.known import as_tensor, stored
from dygrad._capture.paths import NO_GRADIENTS, capture
from dygrad._capture.recording import UntraceableError, untraced
from dygrad._paddle_programs import pdmodel, pir, weights
from dygrad._paddle_programs.budget import bytes_of, require_within, results_within
from dygrad._paddle_programs.listing import Listing, all_calls
from dygrad._paddle_programs.lowering import Lowering
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.errors import (
    DygradError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnavailableError,
    UnimplementedError,
)
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.graph.program import Program, constants_of
from dygrad.kernels.graph.structure import unused_name
from dygrad.nn.layer.layers import Layer
from dygrad.nn.parameter import Parameter
from dygrad.static.input import InputSpec

_INPUT_FACTOR, _WEIGHT_FACTOR = 512, 4  # One result may be this much larger than the inputs, or the weights.
_MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)
# Their second and third operands are statistics, which a .pdmodel file does not tell from trained weights.
_WITH_STATISTICS = ("batch_norm", "sync_batch_norm", "spectral_norm")


class _Model(Layer):
    def __init__(self, listing: Listing, params_file: str) -> None:
        super().__init__()
        self._block = Lowering(listing).main
        self._names: list[str] = []
        for name in listing.output_names:
            self._names.append(unused_name(name, self._names))
        tensors = weights.read(params_file, listing.weights.values())
        calls, self._weight_bytes = all_calls(listing.main), bytes_of(*tensors.values())
        statistics = {name for call in calls if call.op in _WITH_STATISTICS for name in call.inputs[1:3]}
        for key, weight in listing.weights.items():
            tensor = tensors[weight.name]
            if not tensor.dtype.is_floating_point:
                self._block.constants[key] = stored(tensor)
            elif weight.is_frozen or key in statistics:
                self._block.constants[key] = self._buffers.setdefault(weight.name, tensor)
            else:
                self._block.constants[key] = self._parameters.setdefault(weight.name, Parameter(tensor))

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        with untraced():
            limit = max(_INPUT_FACTOR * bytes_of(*inputs), _WEIGHT_FACTOR * self._weight_bytes)
        with results_within(limit):
            results = [*map(as_tensor, Evaluation().run(self._block, ChainMap(), *inputs))]
        if not all(isinstance(result, Tensor) for result in results):
            raise UnimplementedError("one of its outputs is no tensor.")
        return dict(zip(self._names, results))


def _specs(listing: Listing) -> list[InputSpec]:
    for each in listing.inputs:
        size = math.prod(max(size, 1) for size in each.shape) * each.dtype.itemsize
        require_within(size, 0, f"its input {each.name!r}")
    return [InputSpec(each.shape, each.dtype, each.name) for each in listing.inputs]


def _text(error: Exception) -> str:
    text = Exception.__str__(error).replace("jit.save: ", "").replace("_Model: ", "")
    # The line and the advice of the tracer are for a model in Python.
    return re.split(r", at\s|\. ", text)[0] + "." if isinstance(error, UntraceableError) else text


def read(program_file: str, params_file: str, op: str, device: Device) -> Program:
    """The model runs once on made-up inputs for each path through it, as in `jit.save`."""
    with open(program_file, "rb") as file:
        content = file.read()
    try:
        listing = (pir if program_file.endswith(".json") or content.startswith(b"{") else pdmodel).read(
            content
        )
        model, specs = _Model(listing, params_file), _specs(listing)
    except (ResourceExhaustedError, UnavailableError, UnimplementedError) as error:
        error.args = (f"{op}: {program_file!r}: {_text(error)}",)
        raise
    except _MALFORMED as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:400].rstrip(".")
        raise InvalidArgumentError(
            f"{op}: {program_file!r} or its weights are damaged, or are not from Paddle's jit.save: "
            f"{problem}."
        ) from None
    try:
        program = capture(model, specs, gradients=NO_GRADIENTS, is_pure=True)
    except DygradError as error:
        error.args = (f"{op}: {program_file!r}: {_text(error)}",)
        raise
    for value in constants_of(program):
        assert value.constant is not None
        value.constant = value.constant.detach().to(device)
    positions = list(range(len(program.outputs)))
    return program._replace(structure={"list": positions} if positions[1:] else 0)
