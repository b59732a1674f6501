"""Terms as a graph's nodes and initializers."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dygrad.kernels.graph.walk import dependencies_first
from dygrad.onnx._export.terms import Term, UnexportableError
from dygrad.onnx._schemas import CODES

Names = ChainMap[Term, str]


def _inputs(term: Term) -> list[Term]:
    return [each for each in term.inputs if each is not None]


def _is_small(term: Term) -> bool:
    return term.op == "Constant" and term.attributes["value"].size <= 16


class Writer:
    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = set(reserved)
        self._counts: dict[str, int] = {}
        self._stored: dict[Term, str] = {}
        self.initializers: dict[str, tuple[int, np.ndarray]] = {}

    def _fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._counts[wanted] = self._counts.get(wanted, 0) + 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(name)
        return name

    def nodes(
        self, outputs: Sequence[Term], output_names: Sequence[str], names: Names
    ) -> list[onnx.NodeProto]:
        """`names` has what enclosing graphs have computed already."""
        nodes: list[onnx.NodeProto] = []
        wanted = dict(zip(outputs, output_names))
        for output, output_name in zip(outputs, output_names):
            for term in dependencies_first(output, _inputs, names):
                if term.op == "Constant" and not (_is_small(term) and names.maps[1:]):
                    names[term] = self._initializer(term)
                else:
                    nodes.append(self._node(term, names, wanted))
            if names[output] != output_name:
                nodes.append(
                    helper.make_node("Identity", [names[output]], [output_name], self._fresh("Identity"))
                )
        return nodes

    def _initializer(self, term: Term) -> str:
        if term not in self._stored:
            self._stored[term] = self._fresh(term.name or "constant")
            self.initializers[self._stored[term]] = CODES[term.dtype], term.attributes["value"]
        return self._stored[term]

    def _node(self, term: Term, names: Names, wanted: dict[Term, str]) -> onnx.NodeProto:
        if term.op == "LastStep":
            raise UnexportableError("recurrence: ONNX's LSTM gives only the last cell state")
        attributes = term.attributes
        if term.op == "If":
            attributes = {name: self._branch(name, outputs, names) for name, outputs in attributes.items()}
        elif term.op == "Constant":
            attributes = {"value": numpy_helper.from_array(attributes["value"])}
        title = self._fresh(term.name or term.op)
        for each in term.siblings:
            names[each] = wanted.get(each) or self._fresh(f"{title}_output")
        inputs = ["" if each is None else names[each] for each in term.inputs]
        return helper.make_node(term.op, inputs, [names[each] for each in term.siblings], title, **attributes)

    def _branch(self, title: str, outputs: Sequence[Term], names: Names) -> onnx.GraphProto:
        # Shape inference cannot read the constants of an enclosing graph, so a branch has its own.
        names = ChainMap({term: name for term, name in names.items() if not _is_small(term)})
        output_names = [self._fresh(f"{title}_output") for _ in outputs]
        ports = [
            helper.make_tensor_value_info(name, CODES[x.dtype], None)
            for name, x in zip(output_names, outputs)
        ]
        return helper.make_graph(
            self.nodes(outputs, output_names, names.new_child()), self._fresh(title), [], ports
        )
