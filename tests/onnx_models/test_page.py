import re

from tests.onnx_models import op_list


def test_the_op_list_is_current():
    assert op_list.PAGE.read_text().endswith(op_list.section()), "run python -m tests.onnx_models.op_list"


def test_the_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", op_list.PAGE.read_text(), re.S)
    assert any("assert" in block for block in blocks)
    exec("\n".join(blocks), {})
