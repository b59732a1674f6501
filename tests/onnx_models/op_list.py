"""The lists of ops in the manual. `python -m tests.onnx_models.op_list` writes them there anew."""

import collections
import textwrap
from pathlib import Path

from onnx import defs

from dygrad.onnx._lowering import is_mapped
from dygrad.onnx._ops import TABLE
from dygrad.onnx._ops.table import OLDEST_OPSET
from dygrad.onnx._schemas import NEWEST_OPSET, find_schema

PAGE = Path(__file__).parents[2] / "docs/reference/onnx-ops.md"
HEADING = "## The ops that `convert` takes\n"


def _versions():
    """For each op, its definition in each opset that has one."""
    found = collections.defaultdict(dict)
    for name in sorted({schema.name for schema in defs.get_all_schemas_with_history() if not schema.domain}):
        for opset in range(OLDEST_OPSET, NEWEST_OPSET + 1):
            if schema := find_schema(name, opset):
                found[name][opset] = schema
    return found


def _paragraph(title, names):
    return textwrap.fill(f"{title} {', '.join(names)}.", 110) + "\n"


def _row(name, schemas):
    entry = TABLE[name]
    mapped = {opset: schema for opset, schema in schemas.items() if is_mapped(schema)}
    operands = {
        formal.name: None
        for schema in mapped.values()
        for position, formal in enumerate(schema.inputs)
        if entry.input(position).fixes_shape
    }
    limits = [f"opsets before {min(mapped)}"] if len(mapped) < len(schemas) else []
    for attribute in sorted({each for schema in mapped.values() for each in schema.attributes}):
        if attribute not in entry.named:
            limits.append(f"`{attribute}`")
        elif len(entry.named[attribute].choices) == 1:
            limits.append(f"`{attribute}` other than {entry.named[attribute].choices[0]}")
    cells = ", ".join(f"`{each}`" for each in operands), ", ".join(limits)
    return f"| {name} | {cells[0]} | {cells[1]} |\n" if any(cells) else ""


def section():
    versions = _versions()
    rest = {name: [*schemas.values()][-1] for name, schemas in versions.items() if name not in TABLE}
    defined = [
        name for name, each in rest.items() if each.has_function or each.has_context_dependent_function
    ]
    return "\n".join(
        [
            HEADING,
            "<!-- Written from the table by `python -m tests.onnx_models.op_list`. -->\n",
            _paragraph(
                f"These {len(TABLE)} are mapped, in opsets {OLDEST_OPSET} to {NEWEST_OPSET}:", sorted(TABLE)
            ),
            _paragraph("These run as the graphs by which ONNX defines them:", defined),
            _paragraph("These are refused:", [name for name in rest if name not in defined]),
            "A mapped op takes all its inputs and attributes but those that are refused here:\n",
            "| op | read as sizes | refused |\n| --- | --- | --- |\n"
            + "".join(_row(name, versions[name]) for name in sorted(TABLE)),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(HEADING)[0] + section())
