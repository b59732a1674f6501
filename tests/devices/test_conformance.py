"""The conformance suite passes a sound plug-in, and finds planted faults."""

import subprocess
import sys

import pytest

from dygrad.device._conformance import check_device
from tests.devices.numpy_device import NumpyDevice, view

REQUIRED = ("bool", "int32", "int64", "float32")


def planted(op, kernel):
    def forgets_the_offset(out, x):
        kernel(out, x._replace(offset=0, strides=tuple(map(abs, x.strides))))

    def drops_nan(out, x, axes, keepdim):
        kernel(out, x, axes, keepdim)
        view(out)[view(out) != view(out)] = 0

    def drifts(out, x, axes, keepdim):
        kernel(out, x, axes, keepdim)
        if len(x.shape) == 1 and x.shape[0]:
            view(out)[...] = view(x).cumsum()[-1]

    def overwrites_repeats(out, x, index, values, axis):
        key = (slice(None),) * axis + (view(index),)
        view(out)[key] += view(values)

    def ignores_bad_indices(*args):
        try:
            kernel(*args)
        except IndexError:
            pass

    def crashes(*args):
        raise OSError("device lost")

    return {
        "exp": forgets_the_offset,
        "max": drops_nan,
        "sum": drifts,
        "index_add": overwrites_repeats,
        "take": ignores_bad_indices,
        "matmul": crashes,
        "softmax": lambda out, x, axis: view(out).fill(0.25),
        "cumsum": None,
    }.get(op, kernel)


def test_the_required_dtypes_and_the_primitives_are_enough(variant, capsys):
    assert check_device(variant(lambda op, dtype, kernel: kernel if dtype in REQUIRED else None)) == 0
    report = capsys.readouterr().out
    assert "beyond the primitives: none" in report and "lacks: uint8, " in report
    assert "PASSED: all 29 primitives" in report


def test_each_planted_fault_is_listed_and_nothing_else(variant, capsys):
    def change(op, dtype, kernel):
        return planted(op, kernel) if dtype == "float32" else kernel if dtype in REQUIRED else None

    assert check_device(variant(change)) == 1
    lines = [line.split(None, 2) for line in capsys.readouterr().out.splitlines()]
    wrong = {line[1]: line[2] for line in lines if line[0] == "WRONG"}
    assert [line[1:] for line in lines if line[0] == "MISSING"] == [["cumsum:", "float32"]]
    assert sorted(wrong) == ["exp", "index_add", "matmul", "max", "softmax", "sum", "take"]
    assert "reversed with gaps" in wrong["exp"] and "should be nan" in wrong["max"]
    assert "IndexError" in wrong["take"] and "OSError: device lost" in wrong["matmul"]


def test_a_fault_in_the_copies_is_reported_alone(variant, capsys):
    name = variant(download=lambda self, buffer, offset, data: NumpyDevice.download(self, buffer, 0, data))
    assert check_device(name) == 1
    (line,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("WRONG")]
    assert "read from offset 1" in line


@pytest.mark.parametrize(("arguments", "message"), [(["tpu"], "no device type 'tpu'"), ([], "usage:")])
def test_the_command_refuses_bad_arguments(arguments, message):
    command = [sys.executable, "-m", "dygrad", "check-device", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr
