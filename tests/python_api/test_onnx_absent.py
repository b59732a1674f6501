import sys

import pytest

import dygrad
from dygrad.errors import UnavailableError
from dygrad.onnx._command import convert_command


def test_without_the_onnx_package(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(UnavailableError, match="pip install onnx"):
        dygrad.onnx.export(dygrad.tanh, tmp_path / "model", [dygrad.ones([1])])
    assert convert_command(["model.onnx", str(tmp_path / "model")]) == 1
    assert "pip install onnx" in capsys.readouterr().err
