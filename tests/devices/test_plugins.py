"""Finding and loading plug-ins, and what their kernels are given."""

import ast
import sys
from pathlib import Path

import numpy as np
import pytest

import dygrad
from dygrad.device import plugin
from dygrad.errors import NotFoundError, UnavailableError
from dygrad.kernels.dispatch import library
from dygrad.kernels.dispatch.op import OPS
from tests.devices.numpy_device import NumpyDevice, view
from tests.support import assert_values, run_python

ROOT = Path(__file__).parents[2]
SUBCLASS = "from tests.devices.numpy_device import NumpyDevice\nclass Device(NumpyDevice):\n    "


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays out a package with an entry point, as pip would."""

    def make(kind, source, package=None):
        package = package or f"plugin_{kind}"
        (tmp_path / f"{package}.py").write_text(source)
        info = tmp_path / f"{package}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[dygrad.devices]\n{kind} = {package}:Device\n")
        monkeypatch.syspath_prepend(tmp_path)

    return make


def test_an_installed_plugin_is_imported_when_its_type_is_asked_for(install):
    install("acme", SUBCLASS + "pass")
    dygrad.set_device("numpy")
    assert "plugin_acme" not in sys.modules
    dygrad.set_device("acme:1")
    assert (dygrad.ones([2]) + 1).device == "acme:1"
    assert "acme" in dygrad.device.get_all_custom_device_type()


def test_ordinary_use_never_looks_for_plugins():
    code = "import sys, dygrad; dygrad.set_device('cpu'); dygrad.ones([1]).to('int32'); print(*sys.modules)"
    loaded = run_python(code).stdout.split()
    assert "dygrad.device" in loaded and "dygrad.kernels.devices.plugin_driver" not in loaded


BROKEN = {
    "newer": (
        "class Device:\n    interface_version = 2",
        "interface version 2, but this dygrad has version 1",
    ),
    "unimportable": ("import absent_sdk", "failed to load from plugin_unimportable:Device.*absent_sdk"),
    "misnamed": ("", "failed to load.*AttributeError"),
    "foreign": ("Device = dict", "must be a subclass of dygrad.device.plugin.Plugin"),
    "partial": (
        "from dygrad.device.plugin import Plugin\nclass Device(Plugin):\n    pass",
        "does not define __init__, allocate, .*upload, interface_version",
    ),
    "uncounted": (SUBCLASS + "device_count = classmethod(lambda cls: 1 / 0)", "to count.*ZeroDivisionError"),
    "unopened": (SUBCLASS + "def __init__(self, index): raise OSError('busy')", "to open device 0.*busy"),
    "uncallable": (SUBCLASS + "def kernel(self, op, dtype): return 'code'", "gave 'code', not a function"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_plugin_is_explained_and_harms_no_other(install, kind):
    source, message = BROKEN[kind]
    install(kind, source)
    for _ in range(2):
        with pytest.raises(UnavailableError, match=f"the plug-in for '{kind}' .*{message}"):
            dygrad.set_device(kind)
    assert dygrad.get_device() == "cpu"
    assert dygrad.is_compiled_with_custom_device(kind) == (kind in ("unopened", "uncallable"))
    assert dygrad.is_compiled_with_custom_device("numpy")


def test_two_plugins_for_one_type_are_refused(install):
    install("twin", SUBCLASS + "pass", "first_twin")
    install("twin", SUBCLASS + "pass", "second_twin")
    with pytest.raises(UnavailableError, match="first_twin:Device and second_twin:Device"):
        dygrad.set_device("twin")


@pytest.mark.parametrize("name", ["cpu", "gpu", "cuda", "numpy", "NPU", "npu:0", "", None])
def test_register_refuses_a_name_that_is_taken_or_malformed(name):
    with pytest.raises(ValueError, match="register"):
        plugin.register(name, NumpyDevice)


def test_kernels_get_plain_descriptions_with_operands_broadcast(variant):
    seen = []
    name = variant(lambda op, dtype, kernel: (lambda *args: seen.append(args)) if op == "where" else kernel)
    x = dygrad.to_tensor(np.zeros((2, 3), "float32"), place=name)
    dygrad.where(x > 0, x[1, ::-1], 2.5)
    dygrad.where(x[:0] > 0, x[:0], 2.5)
    ((out, condition, row, number),) = seen
    assert out[1:] == (0, (2, 3), (3, 1), "float32", 4) and condition.dtype == "bool"
    assert row[1:] == (5, (2, 3), (0, -1), "float32", 4) and number == 2.5


def test_a_fused_kernel_replaces_a_composite(variant):
    def softmax(out, x, axis):
        view(out)[...] = 7

    name = variant(lambda op, dtype, kernel: softmax if (op, dtype) == ("softmax", "float32") else kernel)
    dygrad.set_device(name)
    for dtype, value in [("float32", 7), ("float16", 7), ("float64", 0.5)]:
        assert_values(dygrad.nn.functional.softmax(dygrad.ones([2], dtype)), [value, value])


def test_devices_of_one_type_may_differ(variant):
    def open_device(self, index):
        NumpyDevice.__init__(self, index)
        if index == 1:
            self.kernel = lambda op, dtype: (
                None if dtype == "float64" else NumpyDevice.kernel(self, op, dtype)
            )

    name, x = variant(__init__=open_device), dygrad.ones([1], "float64")
    assert_values(x.to(f"{name}:0") * 2, [2])
    with pytest.raises(NotFoundError, match=f"float64 on {name}:1"):
        x.to(f"{name}:1")


def test_no_op_but_the_library_calls_needs_a_kernel_beyond_the_primitives():
    required = {name for name, op in OPS.items() if op.needs_kernel and op.composite is None}
    assert set(plugin.PRIMITIVES) <= required and len(plugin.PRIMITIVES) <= 30
    assert required - set(plugin.PRIMITIVES) <= {op.name for op in library.KERNELS}


def test_the_manual_describes_every_primitive():
    manual = (ROOT / "docs/guide/devices.md").read_text("utf-8")
    assert [name for name in plugin.PRIMITIVES if f"`{name}" not in manual] == []


def test_the_opencl_plugin_imports_only_the_public_interface():
    nodes = [
        node
        for path in (ROOT / "plugins/opencl/dygrad_opencl").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
    ]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {name for name in imported if name.split(".")[0] == "dygrad"} == {
        "dygrad.device.plugin",
        "dygrad.errors",
    }
