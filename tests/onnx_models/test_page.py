from tests.onnx_models import op_list
from tests.test_docs import ROOT, run_page


def test_the_op_list_is_current():
    assert op_list.PAGE.read_text().endswith(op_list.section()), "run python -m tests.onnx_models.op_list"


def test_the_code_runs(tmp_path):
    run_page(ROOT / "docs/guide/onnx.md", tmp_path)
