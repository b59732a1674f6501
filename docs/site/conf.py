"""Sphinx's settings. The pages are plain Markdown, so the navigation is derived from index.md."""

import re
import shutil
import sys
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx import addnodes

import dygrad

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE), str(HERE.parents[1])]

import api_reference  # noqa: E402

project = "dygrad"
release = dygrad.__version__
extensions = ["myst_parser"]
exclude_patterns = ["site"]
nitpicky = True
smartquotes = False  # the quotes in docstrings are Python's
highlight_language = "text"
myst_enable_extensions = ["colon_fence"]
myst_heading_anchors = 4
toc_object_entries = False  # a page of the API lists its own names, and this would slow down every page
python_maximum_signature_line_length = 100

html_theme = "furo"
html_title = f"dygrad {release}"
html_static_path = ["static"]
html_css_files = ["style.css"]
html_copy_source = False
html_show_copyright = False
html_show_search_summary = False  # a browser cannot fetch the excerpts from plain files
html_use_index = False


def _write_api_reference(app: Any) -> None:
    folder = Path(app.srcdir, "reference", "api")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, text in api_reference.pages().items():
        (folder / f"{name}.md").write_text(text, "utf-8")


def _add_navigation(app: Any, name: str, source: list[str]) -> None:
    if name == "index":
        for title, section in re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", source[0], re.M):
            if links := re.findall(r"^\| \[.*?\]\((.*?)\.md\)", section, re.M):
                source[0] += f"\n{api_reference.toctree(links, title)}\n"
    elif name == "reference/api":
        source[0] += api_reference.contents("api")


def _unlink_annotations(app: Any, doctree: nodes.document) -> None:
    """Types are plain text. `Tensor` names two classes, and resolving thousands of them is slow."""
    kinds = (addnodes.desc_parameter, addnodes.desc_returns)
    for signature in doctree.findall(addnodes.desc_signature):
        for part in list(signature.findall(lambda node: isinstance(node, kinds))):
            part[:] = [nodes.Text("".join(child.astext() for child in part.children))]


def setup(app: Any) -> None:
    app.connect("builder-inited", _write_api_reference)
    app.connect("source-read", _add_navigation)
    app.connect("doctree-read", _unlink_annotations)
