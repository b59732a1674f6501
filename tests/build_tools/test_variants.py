"""Builds of a miniature project that has the real setup.py, build_tools and _variant.py."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

from build_tools import sources, stubs

ROOT = Path(__file__).parents[2]
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
COPIED = ["setup.py", "pyproject.toml", "MANIFEST.in", "python_api/_variant.py", "kernels/core/errors.py"]
COPIED += ["python_api/_binding/lazy.py", "kernels/dispatch/bodies.py"]
ALWAYS = [
    "python_api/__init__.py",
    "python_api/py.typed",
    "python_api/clip_grad.py",
    "kernels/__init__.py",
    "kernels/variant.pyi",
    "kernels/core/__init__.py",
    "kernels/core/named_grad.py",
    "kernels/dispatch/__init__.py",
    "python_api/_binding/__init__.py",
]
MARKED = {"kernels/core/slopes.py": b"dict(training=True)", "kernels/core/steps.py": b'"""Training only."""'}
TRAINING = [
    "eager/__init__.py",
    "eager/engine.pyi",
    *MARKED,
    "python_api/optimizer/__init__.py",
    "python_api/testing/__init__.py",
]
NEVER = ["kernels/core/sum_grad.c", "kernels/core/array.h", "kernels/core/tensor.pxd"]


@pytest.fixture
def project(tmp_path):
    shutil.copytree(ROOT / "build_tools", tmp_path / "build_tools")
    for name in COPIED + ALWAYS + TRAINING + NEVER:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes((ROOT / name).read_bytes() if name in COPIED else MARKED.get(name, b""))
    (tmp_path / "README.md").touch()
    return tmp_path


def build(project, hook, flag):
    code = f"from setuptools import build_meta; print(build_meta.{hook}('dist'))"
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=project,
        env={**os.environ, sources.FLAG: flag},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return project / "dist" / result.stdout.splitlines()[-1]


def is_inference_only(folder):
    code = "import variant; print(variant.INFERENCE_ONLY)"
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True).strip() == "True"


def test_one_variant_after_the_other_leaks_nothing(project):
    common = [*ALWAYS, *[name for name in COPIED if "/" in name], f"kernels/variant{SUFFIX}"]
    build(project, "build_editable", "0")
    for turn, flag in enumerate("010"):
        with zipfile.ZipFile(build(project, "build_wheel", flag)) as wheel:
            shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
            wheel.extractall(project / f"unpacked{turn}")
        expected = common if flag == "1" else common + TRAINING
        installed = {sources.installed_path(Path(name)).as_posix() for name in expected}
        assert shipped == installed | {stubs.PACKAGE_STUB, stubs.METHODS_STUB}
        assert is_inference_only(project / f"unpacked{turn}/dygrad/kernels") == (flag == "1")
    assert not is_inference_only(project / "kernels")


def test_an_editable_build_replaces_the_modules_of_the_last_one(project):
    stale = project / "eager" / f"engine{SUFFIX}"
    stale.touch()
    build(project, "build_editable", "1")
    assert is_inference_only(project / "kernels") and not stale.exists()
    build(project, "build_editable", "0")
    assert not is_inference_only(project / "kernels")


def test_an_sdist_holds_everything_under_the_flag_too(project):
    (project / "kernels" / f"variant{SUFFIX}").touch()
    with tarfile.open(build(project, "build_sdist", "1")) as sdist:
        shipped = {name.partition("/")[2] for name in sdist.getnames()}
    assert {*COPIED, *ALWAYS, *TRAINING, *NEVER, "build_tools/variant.c"} <= shipped
    assert not any(name.endswith(".so") for name in shipped)


@pytest.mark.parametrize("value", ["2", "ture", " 1"])
def test_an_unclear_flag_is_an_error(monkeypatch, value):
    monkeypatch.setenv(sources.FLAG, value)
    with pytest.raises(SystemExit, match="DYGRAD_INFERENCE_ONLY must be 1"):
        sources.inference_only_requested()
