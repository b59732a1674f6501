"""From a model's protos to nodes that can be run. It also lists all that dygrad does not support."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import onnx
from onnx import AttributeProto, defs, helper

from dygrad._capture.evaluator import Block, Node
from dygrad._capture.known import Known, is_fixed, stored
from dygrad._capture.sequences import Stack
from dygrad._capture.table import Entry, Parameter
from dygrad.kernels.core.dtype import DType, int64
from dygrad.kernels.core.errors import InvalidTypeError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.onnx._ops import TABLE
from dygrad.onnx._ops.table import OLDEST_OPSET, SIZE_RULES
from dygrad.onnx._reading import damaged, read_tensor
from dygrad.onnx._repairs import repaired
from dygrad.onnx._schemas import (
    CODES,
    DTYPES,
    NEWEST_OPSET,
    code_name,
    find_schema,
    formal_input,
    type_string,
)

# A few functions that each call the next twice would otherwise take forever.
_MOST_EXPANDED_NODES, _DEEPEST = 200_000, 48

Attributes = dict[str, onnx.AttributeProto]
Opsets = dict[str, int]
Names = ChainMap[str, None]  # those that have a value


class _Context(NamedTuple):
    opsets: Opsets
    attributes: Attributes  # those of the function call that is being expanded
    depth: int


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> Opsets:
    return {_domain(each.domain): each.version for each in imports}


def _trimmed(names: Iterable[str]) -> tuple[str, ...]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)


def is_mapped(schema: defs.OpSchema) -> bool:
    if schema.domain or schema.name not in TABLE or schema.since_version > NEWEST_OPSET:
        return False
    oldest = find_schema(schema.name, 9 if schema.name == "Scan" else OLDEST_OPSET)  # Scan was redefined.
    return oldest is None or schema.since_version >= oldest.since_version


class Lowering:
    def __init__(self, model: onnx.ModelProto, path: str) -> None:
        self._path = path
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in model.functions}
        self._lacking: dict[str, list[str]] = {}
        self._expanded_nodes = 0
        self.named_sizes: Counter[int] = Counter()
        self._context = _Context(_opsets(model.opset_import), {}, 0)

    def lacks(self, what: str, where: str) -> None:
        self._lacking.setdefault(what, []).append(where)

    def refuse_if_lacking(self) -> None:
        if self._lacking:
            lines = [
                f"\n  {what}: {places[0]}" + (f" and {len(places) - 1} more" if len(places) > 1 else "")
                for what, places in sorted(self._lacking.items())
            ]
            raise UnimplementedError(f"convert: dygrad does not support all of this model.{''.join(lines)}")

    def dtype(self, code: int, where: str) -> DType | None:
        if code not in DTYPES:
            self.lacks(f"the dtype {code_name(code)}", where)
        return DTYPES.get(code)

    def main_graph(self, graph: onnx.GraphProto) -> Block:
        opset, newest = self._context.opsets.get("", 0), defs.onnx_opset_version()
        if opset > newest:
            self.lacks(f"opset {opset}", f"the onnx package that is installed knows those up to {newest}")
        return self._graph(graph, ChainMap(), self._context)

    def _tensor(self, proto: onnx.TensorProto, where: str) -> Tensor | Known | None:
        dtype = self.dtype(proto.data_type, where)
        if dtype is None:
            return None
        value = stored(read_tensor(proto, dtype, self._path))
        self.named_sizes.update(value.items() if type(value) is Known and dtype is int64 else value.shape)
        return value

    def _graph(self, graph: onnx.GraphProto, outer: Names, context: _Context) -> Block:
        constants = {
            each.name: self._tensor(each, f"initializer {each.name!r}") for each in graph.initializer
        }
        for sparse in graph.sparse_initializer:
            self.lacks("a sparse tensor", f"initializer {sparse.values.name!r}")
            constants[sparse.values.name] = None
        inputs = tuple(each.name for each in graph.input if each.name not in constants)
        names = outer.new_child(dict.fromkeys([*inputs, *constants]))
        nodes = repaired([self._node(node, names, context) for node in graph.node])
        outputs = tuple(each.name for each in graph.output)
        _check_names(outputs, names, "an output")
        return Block(inputs, constants, nodes, outputs)

    def _function(self, function: onnx.FunctionProto, context: _Context) -> Block:
        self._expanded_nodes += len(function.node) + 1
        if context.depth > _DEEPEST or self._expanded_nodes > _MOST_EXPANDED_NODES:
            raise damaged(f"the function {function.name!r} calls itself, or expands to too many nodes")
        attributes = {each.name: each for each in function.attribute_proto} | context.attributes
        context = _Context(context.opsets | _opsets(function.opset_import), attributes, context.depth + 1)
        names: Names = ChainMap(dict.fromkeys(function.input))
        nodes = tuple(self._node(node, names, context) for node in function.node)
        return Block(tuple(function.input), {}, nodes, tuple(function.output))

    def _node(self, proto: onnx.NodeProto, names: Names, context: _Context) -> Node:
        domain, outputs = _domain(proto.domain), _trimmed(proto.output)
        where = f"node {proto.name or (outputs[0] if outputs else '')!r}"
        title = f"{domain}.{proto.op_type}" if domain else f"{proto.op_type}"
        node = Node(f"{where} ({title})", _trimmed(proto.input), outputs)
        _check_names(node.inputs, names, f"an input of {node.label}")
        attributes = {}
        for each in proto.attribute:
            if not each.ref_attr_name:
                attributes[each.name] = each
            elif each.ref_attr_name in context.attributes:
                attributes[each.name] = context.attributes[each.ref_attr_name]
        opset = context.opsets.get(domain, 0)
        function = self._functions.get((domain, proto.op_type, proto.overload))
        schema = find_schema(proto.op_type, opset, domain)
        if function is not None:
            declared = {*function.attribute, *[each.name for each in function.attribute_proto]}
            for name in attributes.keys() - declared:
                self.lacks(f"the attribute {name} of {title}", where)
            body = self._function(function, context._replace(attributes=attributes))
            if len(body.outputs) < len(outputs):
                raise damaged(f"{node.label} has more outputs than its body")
            node = node._replace(expand=lambda args: body)
        elif schema is not None and is_mapped(schema):
            entry = TABLE[schema.name]
            _check_form(node, schema, attributes)
            node = self._mapped(node, schema, entry, attributes, names, context)
        elif schema is not None and (schema.has_function or schema.has_context_dependent_function):
            _check_form(node, schema, attributes)
            node = self._by_definition(node, schema, attributes, context)
        else:
            self.lacks(f"the op {title}" + (f" of opset {opset}" if title in TABLE else ""), where)
        for name in outputs:
            if name and name in names.maps[0]:
                raise damaged(f"{node.label} assigns {name!r}, which has a value already")
            names[name] = None
        return node

    def _mapped(
        self,
        node: Node,
        schema: defs.OpSchema,
        entry: Entry,
        given: Attributes,
        names: Names,
        context: _Context,
    ) -> Node:
        where = node.label.rpartition(" (")[0]
        attributes: dict[str, Any] = {}
        for name, proto in given.items():
            if name not in schema.attributes or name not in entry.named:
                self.lacks(f"the attribute {name} of {schema.name}", where)
            elif proto.type == AttributeProto.GRAPH:
                if context.depth > _DEEPEST:
                    raise damaged("its graphs are nested too deeply")
                inner = context._replace(depth=context.depth + 1)
                attributes[name] = self._graph(proto.g, names, inner)
            else:
                subject = f"{schema.name} with {name}"
                attributes[name] = self._attribute(proto, entry.named[name], subject, where)
        extras = {"version": schema.since_version, "outputs": len(node.outputs)}
        attributes |= {name: value for name, value in extras.items() if name in entry.named}
        node = node._replace(entry=entry, attributes=attributes, size_rule=SIZE_RULES.get(schema.name))
        return node._replace(check=partial(_check_types, schema))

    def _attribute(self, proto: AttributeProto, parameter: Parameter, subject: str, where: str) -> Any:
        if proto.type == AttributeProto.TENSOR:
            return self._tensor(proto.t, where)
        value = helper.get_attribute_value(proto)
        if proto.type == AttributeProto.STRING:
            value = value.decode(errors="replace")
        elif proto.type == AttributeProto.STRINGS:
            value = [item.decode(errors="replace") for item in value]
        if parameter.choices and value not in parameter.choices:
            self.lacks(f"{subject}={value!r}", where)
        if parameter.kind == "dtype":
            is_unset = value == 0 and subject.endswith(("output_dtype", "precision"))
            return None if is_unset else self.dtype(value, where)
        return value

    def _by_definition(self, node: Node, schema: defs.OpSchema, given: Attributes, context: _Context) -> Node:
        """ONNX defines some ops by others. For some of those, the body depends on the types of the inputs."""
        for name in given.keys() - schema.attributes.keys():
            self.lacks(f"the attribute {name} of {schema.name}", node.label.rpartition(" (")[0])
        defaults = {name: each.default_value for name, each in schema.attributes.items()}
        attributes = {name: each for name, each in defaults.items() if each.name} | given
        call = helper.make_node(schema.name, node.inputs, node.outputs, domain=schema.domain)
        for name, each in given.items():
            call.attribute.append(each)
            call.attribute[-1].name = name
        is_static = schema.has_function
        versions = (
            schema.function_opset_versions if is_static else schema.context_dependent_function_opset_versions
        )
        version = max([each for each in versions if each <= context.opsets[schema.domain]] or [min(versions)])
        bodies: dict[bytes, Block] = {}

        def lowered(types: Sequence[onnx.TypeProto]) -> Block | None:
            if is_static:
                text = schema.get_function_with_opset_version(version)
            else:
                described = [each.SerializeToString() for each in types]
                text = schema.get_context_dependent_function_with_opset_version(
                    version, call.SerializeToString(), described
                )
            if text and text not in bodies:
                function = onnx.FunctionProto.FromString(text)
                bodies[text] = self._function(function, context._replace(attributes=attributes))
            return bodies.get(text)

        def expand(args: Sequence[Any]) -> Block:
            body = lowered([_type_of(arg) for arg in args])
            if body is None:
                self.lacks(f"{schema.name} with these inputs and attributes", node.label)
            self.refuse_if_lacking()
            assert body is not None
            return body

        # Now, with a guess at the types, so that what the body lacks is reported with all the rest.
        try:
            lowered([_usual_type(schema, position) for position in range(len(node.inputs))])
        except (ValueError, RuntimeError, onnx.shape_inference.InferenceError):
            bodies.clear()
        return node._replace(check=partial(_check_types, schema), expand=expand)


def _usual_type(schema: defs.OpSchema, position: int) -> onnx.TypeProto:
    allowed = formal_input(schema, position).types
    code = onnx.TensorProto.FLOAT if "tensor(float)" in allowed else onnx.TensorProto.INT64
    return helper.make_tensor_type_proto(code, None)


def _check_names(used: Sequence[str], names: Names, role: str) -> None:
    for name in used:
        if name and name not in names:
            raise damaged(f"{name!r} is {role}, but nothing before it has that name")


def _check_form(node: Node, schema: defs.OpSchema, attributes: Attributes) -> None:
    if len(node.inputs) > schema.max_input or not 0 < len(node.outputs) <= schema.max_output:
        raise damaged(f"{node.label} has {len(node.inputs)} inputs and {len(node.outputs)} outputs")
    for position in range(max(len(node.inputs), schema.min_input)):
        formal = formal_input(schema, position)
        if formal.option != formal.option.Optional and not any(node.inputs[position : position + 1]):
            raise damaged(f"{node.label} lacks its input {formal.name}")
    for name, expected in schema.attributes.items():
        if name in attributes and attributes[name].type != expected.type.value:
            raise damaged(f"the attribute {name} of {node.label} must be of type {expected.type.name}")
        if name not in attributes and expected.required:
            raise damaged(f"{node.label} lacks its attribute {name}")


def _check_types(schema: defs.OpSchema, args: Sequence[Any]) -> None:
    """dygrad would promote what ONNX forbids to mix, and the result would have the wrong dtype."""
    bound: dict[str, str] = {}
    for position, arg in enumerate(args):
        if arg is None or (type(arg) is list and not arg):
            continue
        formal = formal_input(schema, position)
        actual = type_string((arg[0] if type(arg) is list else arg).dtype)
        actual = f"seq({actual})" if isinstance(arg, (list, Stack)) else actual
        if actual not in formal.types:
            raise InvalidTypeError(f"its input {formal.name} cannot be a {actual}.")
        if formal.is_homogeneous and bound.setdefault(formal.type_str, actual) != actual:
            raise InvalidTypeError(
                f"its input {formal.name} must be a {bound[formal.type_str]}, not a {actual}."
            )


def _type_of(value: Tensor | Known | list[Tensor] | Stack | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    if isinstance(value, (list, Stack)):
        code = (
            CODES[(value[0] if isinstance(value, list) else value).dtype] if value else onnx.TensorProto.FLOAT
        )
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(code, None))
    sizes = [size if is_fixed(size) else None for size in value.shape]
    return helper.make_tensor_type_proto(CODES[value.dtype], sizes)
