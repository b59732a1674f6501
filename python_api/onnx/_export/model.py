"""From a layer to a checked ONNX file."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import helper

from dygrad import __version__
from dygrad._atomic import replacing
from dygrad._capture.paths import NO_GRADIENTS, capture
from dygrad.jit._translated import TranslatedLayer
from dygrad.kernels.core.errors import DygradError, InvalidArgumentError, UnimplementedError
from dygrad.kernels.graph.program import Port, Program, Value
from dygrad.kernels.graph.stages import is_staged
from dygrad.onnx._export import terms
from dygrad.onnx._export.branches import joined
from dygrad.onnx._export.composites import expanding_composites
from dygrad.onnx._export.terms import Term, Terms, UnexportableError
from dygrad.onnx._export.translation import Problems, Translation
from dygrad.onnx._export.writing import Writer
from dygrad.onnx._schemas import CODES, NEWEST_OPSET
from dygrad.static.input import InputSpec

OLDEST_OPSET = 9
MOST_BYTES_IN_ONE_FILE = 2**31 - 2**26  # protobuf's limit, less room for the nodes
_SMALL_BYTES = 1024


def export_model(layer: Callable[..., Any], input_spec: Sequence[Any] | None, opset: int, path: str) -> None:
    newest = min(NEWEST_OPSET, onnx.defs.onnx_opset_version())
    if not OLDEST_OPSET <= opset <= newest:
        raise InvalidArgumentError(
            f"onnx.export: opset_version must lie in [{OLDEST_OPSET}, {newest}], but it is {opset}."
        )
    if isinstance(layer, TranslatedLayer) and input_spec is None:
        input_spec = [InputSpec(port.shape, port.dtype, port.name) for port in layer._runner.program.inputs]
    try:
        with expanding_composites(opset):
            program = capture(layer, input_spec, gradients=NO_GRADIENTS)
    except DygradError as error:
        error.args = (Exception.__str__(error).replace("jit.save: ", "onnx.export: ", 1),)
        raise
    if any(map(is_staged, program.graphs)):
        raise UnimplementedError(
            "onnx.export: a branch, a loop or a shape that depends on values cannot be exported. jit.save "
            "can hold it."
        )
    token = terms.current.set(Terms(opset))
    try:
        model, arrays = _model_of(program, opset)
    finally:
        terms.current.reset(token)
    _write(model, arrays, path)


def _model_of(program: Program, opset: int) -> tuple[onnx.ModelProto, dict[str, tuple[int, np.ndarray]]]:
    inputs = [Term("Input", (), {}, port.dtype) for port in program.inputs]
    taken = [port.name for port in program.inputs]
    output_names = [f"{port.name}_output" if port.name in taken else port.name for port in program.outputs]
    weights: dict[Value, Term] = {}
    problems: Problems = {}
    writer = Writer([*taken, *output_names])
    try:
        outputs = joined([Translation(graph, inputs, weights, problems) for graph in program.graphs])
        nodes = [] if problems else writer.nodes(outputs, output_names, ChainMap(dict(zip(inputs, taken))))
    except UnexportableError as error:
        problems[str(error)] = None
    if problems:
        listed = "".join(f"\n  {problem}" for problem in sorted(problems))
        raise UnimplementedError(f"onnx.export: opset {opset} of ONNX cannot hold all of this model.{listed}")
    graph = helper.make_graph(
        nodes,
        "model",
        [_port(port, port.name) for port in program.inputs],
        [_port(port, name) for port, name in zip(program.outputs, output_names)],
    )
    imports = [helper.make_opsetid("", opset)]
    model = helper.make_model(
        graph, opset_imports=imports, producer_name="dygrad", producer_version=__version__
    )
    model.ir_version = helper.find_min_ir_version_for(imports)
    return model, writer.initializers


def _port(port: Port, name: str) -> onnx.ValueInfoProto:
    """Each dynamic axis has its own name, since equal names would promise equal sizes."""
    shape = [f"{name}_{axis}" if size is None else size for axis, size in enumerate(port.shape)]
    return helper.make_tensor_value_info(name, CODES[port.dtype], shape)


def _check(model: onnx.ModelProto, arrays: dict[str, tuple[int, np.ndarray]]) -> None:
    """With inputs in place of the weights, which need no check and may be too large for one."""
    light = onnx.ModelProto()
    light.CopyFrom(model)
    for name, (code, array) in arrays.items():
        if array.nbytes > _SMALL_BYTES:
            light.graph.input.append(helper.make_tensor_value_info(name, code, array.shape))
        else:
            light.graph.initializer.add(name=name, data_type=code, dims=array.shape, raw_data=array.tobytes())
    try:
        onnx.checker.check_model(light, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise UnimplementedError(f"onnx.export: ONNX does not accept what this model does. {error}") from None


def _write(model: onnx.ModelProto, arrays: dict[str, tuple[int, np.ndarray]], path: str) -> None:
    _check(model, arrays)
    with ExitStack() as files:
        file = files.enter_context(replacing(path))
        data: BinaryIO | None = None
        if sum(array.nbytes for _, array in arrays.values()) > MOST_BYTES_IN_ONE_FILE:
            data = files.enter_context(replacing(f"{path}.data"))
        for name, (code, array) in arrays.items():
            tensor = model.graph.initializer.add(name=name, data_type=code, dims=array.shape)
            if data is None or array.nbytes <= _SMALL_BYTES:
                tensor.raw_data = array.tobytes()
                continue
            tensor.data_location = tensor.EXTERNAL
            place = {
                "location": f"{os.path.basename(path)}.data",
                "offset": data.tell(),
                "length": array.nbytes,
            }
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            data.write(array.tobytes())
        file.write(model.SerializeToString())
