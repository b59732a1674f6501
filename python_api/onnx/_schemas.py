"""What import and export both need from ONNX's definitions: element types, and the schemas of ops."""

from onnx import TensorProto, defs

from dygrad.kernels.core import dtype as dtypes

NEWEST_OPSET = 29

CODES: dict[dtypes.DType, int] = {
    dtypes.bool_: TensorProto.BOOL,
    dtypes.uint8: TensorProto.UINT8,
    dtypes.int8: TensorProto.INT8,
    dtypes.int16: TensorProto.INT16,
    dtypes.int32: TensorProto.INT32,
    dtypes.int64: TensorProto.INT64,
    dtypes.float16: TensorProto.FLOAT16,
    dtypes.bfloat16: TensorProto.BFLOAT16,
    dtypes.float32: TensorProto.FLOAT,
    dtypes.float64: TensorProto.DOUBLE,
    dtypes.complex64: TensorProto.COMPLEX64,
    dtypes.complex128: TensorProto.COMPLEX128,
}
DTYPES = {code: dtype for dtype, code in CODES.items()}

# The elementwise ops that mean the same on both sides, at every opset: ONNX's name, and dygrad's.
_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Exp IsNaN Log Reciprocal Sigmoid Sin Sinh
Sqrt Tan Tanh"""
SAME_OPS = {name: name.lower() for name in _SAME_NAME.split()}
SAME_OPS |= {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Neg": "negative", "Less": "less_than"}


def code_name(code: int) -> str:
    known = code in TensorProto.DataType.values()
    return str(TensorProto.DataType.Name(code)).lower() if known else f"number {code}"


def type_string(dtype: dtypes.DType) -> str:
    """As the schemas of ONNX's ops name a tensor of this dtype."""
    return f"tensor({code_name(CODES[dtype])})"


def find_schema(op_type: str, opset: int, domain: str = "") -> defs.OpSchema | None:
    try:
        return defs.get_schema(op_type, opset, domain)
    except (defs.SchemaError, TypeError):
        return None


def formal_input(schema: defs.OpSchema, position: int) -> defs.OpSchema.FormalParameter:
    """The last one may be variadic."""
    return schema.inputs[min(position, len(schema.inputs) - 1)]
