"""Reading a model's file and its tensors. Nothing in the file is trusted."""

import math
import os
import stat

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from dygrad.kernels.core.dtype import DType, bfloat16, bool_
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy

_LARGEST_FILE = 2**31 - 1  # protobuf's limit


def damaged(problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"convert: the model is not valid: {problem}.")


def read_model(path: str) -> onnx.ModelProto:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_FILE:
        raise InvalidArgumentError(f"convert: {path!r} is not an ONNX model, which is a file below 2 GB.")
    model = onnx.ModelProto()
    try:
        with open(path, "rb") as file:
            model.ParseFromString(file.read())
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise InvalidArgumentError(f"convert: {path!r} is damaged, or is not an ONNX model.") from None
    if not model.graph.output or not model.opset_import:
        raise damaged(f"{path!r} has no graph with an output, or names no opset")
    return model


def read_tensor(proto: onnx.TensorProto, dtype: DType, model_path: str) -> Tensor:
    subject = f"the tensor {proto.name!r}"
    shape = parse_shape(list(proto.dims), "convert", f"the shape of {subject}")
    size = math.prod(shape) * dtype.itemsize
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        data = _external_bytes(proto, size, model_path)
    elif proto.HasField("raw_data"):
        data = proto.raw_data
    else:
        try:
            data = _listed(proto, dtype).tobytes()
        except ValueError:
            raise damaged(f"the values of {subject} do not fill its shape, {list(shape)}") from None
    if len(data) != size or proto.HasField("segment"):
        raise damaged(
            f"{subject} is {dtype.name} {list(shape)}, which takes {size} bytes, but has {len(data)}"
        )
    array = np.frombuffer(data, np.uint8) != 0 if dtype is bool_ else np.frombuffer(data, dtype.numpy)
    return from_numpy(array.reshape(shape))


def _listed(proto: onnx.TensorProto, dtype: DType) -> np.ndarray:
    if dtype is bfloat16:  # What to_array makes of it depends on the version of onnx.
        return np.array(proto.int32_data, np.int32).astype(np.uint16)
    return np.asarray(numpy_helper.to_array(proto))


def _external_bytes(proto: onnx.TensorProto, size: int, model_path: str) -> bytes:
    fields = {entry.key: entry.value for entry in proto.external_data}
    location = fields.get("location", "")
    subject = f"the tensor {proto.name!r} is stored in {location!r}"
    if not isinstance(location, str) or "\0" in location:
        raise damaged(f"{subject}, which is no file name")
    folder = os.path.realpath(os.path.dirname(model_path))
    path = os.path.realpath(os.path.join(folder, location))
    # In a download cache the model and its data are both links, into one folder of files.
    is_beside = os.path.dirname(path) == os.path.dirname(os.path.realpath(model_path))
    is_inside = os.path.commonpath([folder, path]) == folder
    if os.path.isabs(location) or os.pardir in location.split(os.sep) or not (is_inside or is_beside):
        raise damaged(f"{subject}, which is outside the model's folder")
    if not os.path.isfile(path):
        raise damaged(f"{subject}, but there is no such file beside the model")
    try:
        offset, length = int(fields.get("offset", 0)), int(fields.get("length", size))
    except ValueError:
        raise damaged(f"{subject}, at an offset or with a length that is no number") from None
    if length != size or not 0 <= offset <= os.path.getsize(path) - size:
        raise damaged(f"{subject}, which does not hold its {size} bytes at offset {offset}")
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(size)
