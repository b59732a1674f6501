"""The protobuf messages of a .pdmodel file, with just the fields that are read."""

from functools import cache
from typing import Any

from dygrad.kernels.core.errors import UnavailableError

# Each field has its name, its number and its type. A star marks a list.
_MESSAGES = {
    "Program": "blocks 1 *Block",
    "Block": "variables 3 *Variable, ops 4 *Op",
    "Variable": "name 1 string, type 2 Type, persistable 3 bool",
    "Type": "kind 1 int32, dense 3 Dense",
    "Dense": "tensor 1 Tensor",
    "Tensor": "dtype 1 int32, shape 2 *int64",
    "Op": "inputs 1 *Slot, outputs 2 *Slot, type 3 string, attributes 4 *Attribute",
    "Slot": "name 1 string, variables 2 *string",
    "Scalar": "b 2 bool, i 3 int64, r 4 double",
    # After the first two, these are in the order of the numbers that `kind` holds.
    "Attribute": """name 1 string, kind 2 int32, i 3 int32, f 4 float, s 5 string, ints 6 *int32,
        floats 7 *float, strings 8 *string, b 10 bool, bools 11 *bool, block 12 int32, long 13 int64,
        blocks 14 *int32, longs 15 *int64, doubles 16 *double, variable 17 string, variables 18 *string,
        double 19 double, scalar 20 Scalar, scalars 21 *Scalar""",
}
ATTRIBUTE_KINDS = [field.split()[0] for field in _MESSAGES["Attribute"].split(",")[2:]]


@cache
def _program_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file, kinds = (
        descriptor_pb2.FileDescriptorProto(name="pdmodel.proto"),
        descriptor_pb2.FieldDescriptorProto,
    )
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, number, text in map(str.split, fields.split(",")):
            kind, label = text.lstrip("*"), kinds.LABEL_REPEATED if "*" in text else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Program"))


def parsed(content: bytes) -> Any:
    try:
        from google.protobuf.message import DecodeError
    except ImportError as error:
        raise UnavailableError(
            f"a .pdmodel file needs the protobuf package ({error}). Install that with: pip install protobuf"
        ) from None
    try:
        return _program_class().FromString(content)
    except DecodeError:
        raise ValueError("it is no protobuf message of a program") from None
