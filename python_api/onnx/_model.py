"""An ONNX model as a function of tensors."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import onnx

from dygrad._capture.evaluator import Evaluation
from dygrad._capture.known import Known, as_tensor
from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.errors import DygradError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.onnx._lowering import Lowering
from dygrad.onnx._reading import damaged, read_model
from dygrad.onnx._schemas import DTYPES


class Input(NamedTuple):
    """A size is a number or, if it is dynamic, a name, which may be empty. The shape may be unknown."""

    name: str
    dtype: DType
    shape: Sequence[int | str] | None


def _declared_shape(described: onnx.TypeProto.Tensor) -> list[int | str] | None:
    if not described.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else str(dim.dim_param)
        for dim in described.shape.dim
    ]


class Model:
    """The constructor raises one error that lists all that dygrad does not support."""

    def __init__(self, path: str) -> None:
        proto = read_model(path)
        lowering = Lowering(proto, path)
        self._block = lowering.main_graph(proto.graph)
        self.named_sizes = [size for size, _ in lowering.named_sizes.most_common()]
        declared = {each.name: each.type for each in proto.graph.input}
        for role, ports in (("input", proto.graph.input), ("output", proto.graph.output)):
            for port in ports:
                kind, where = port.type.WhichOneof("value"), f"{role} {port.name!r}"
                if not port.name or not isinstance(port.name, str):
                    raise damaged(f"an {role} has no name")
                if kind not in ("tensor_type", None):
                    lowering.lacks(f"an {role} that is no tensor ({kind})", where)
                elif port.type.tensor_type.elem_type or role == "input":
                    lowering.dtype(port.type.tensor_type.elem_type, where)
        lowering.refuse_if_lacking()
        if len(declared) < len(proto.graph.input):
            raise damaged("two inputs have the same name")
        types = [(name, declared[name].tensor_type) for name in self._block.inputs]
        self.inputs = [Input(name, DTYPES[each.elem_type], _declared_shape(each)) for name, each in types]

    def __call__(self, *inputs: Tensor) -> Mapping[str, Tensor]:
        try:
            results = Evaluation().run(self._block, ChainMap(), *inputs)
        except DygradError as error:
            error.args = (f"convert: {Exception.__str__(error)}",)
            raise
        for name, result in zip(self._block.outputs, results):
            if not isinstance(result, (Tensor, Known)):
                raise UnimplementedError(f"convert: the output {name!r} is no tensor.")
        return dict(zip(self._block.outputs, map(as_tensor, results)))
