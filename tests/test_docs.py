import re
from pathlib import Path

import pytest

import dygrad

ROOT = Path(__file__).parents[1]


@pytest.mark.training
@pytest.mark.parametrize("page", ["README.md", "docs/autograd.md", "docs/limits.md", "docs/performance.md"])
def test_the_code_on_a_page_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert any("assert" in block for block in blocks)
    dygrad.seed(0)
    exec("\n".join(blocks), {})
