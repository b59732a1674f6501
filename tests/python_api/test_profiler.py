import json
import os

import pytest

import dygrad
from dygrad.profiler import Profiler, RecordEvent, export_chrome_tracing, make_scheduler


def rows(profiler):
    """(op, pass) -> (calls, bytes)"""
    lines = [line.split() for line in profiler.summary().splitlines()[1:]]
    return {(cells[0], cells[1]): (int(cells[2]), int(cells[-1].replace(",", ""))) for cells in lines}


@pytest.mark.training
def test_the_table_counts_each_op_once_in_each_pass():
    x = dygrad.ones([1000]).requires_grad_()
    seed = dygrad.ones([1000])
    with Profiler() as profiler, RecordEvent("mine"):
        dygrad.tanh(dygrad.tanh(x)).backward(seed)
    dygrad.exp(x)
    assert rows(profiler) == {
        ("tanh", "forward"): (2, 8000),
        ("tanh", "backward"): (2, 8000),
        ("accumulation", "backward"): (1, 0),
        ("mine", "user"): (1, 16000),
    }


@pytest.mark.training
def test_the_trace_nests_a_rule_inside_its_node(tmp_path):
    y = dygrad.tanh(dygrad.ones([2, 3]).requires_grad_())
    with Profiler(record_shapes=True) as profiler:
        y.backward()
    profiler.export(tmp_path / "trace.json")
    events = {
        event["name"]: event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    }
    node, op = events["tanh_backward"], events["tanh_grad"]
    assert node["ts"] <= op["ts"] <= op["ts"] + op["dur"] <= node["ts"] + node["dur"]
    assert op["args"]["shapes"] == [[2, 3], [2, 3]]


@pytest.mark.parametrize(
    ("scheduler", "expected"),
    [((2, 5), [3 + 4 + 5]), (make_scheduler(closed=1, ready=1, record=1, repeat=2, skip_first=1), [4, 7])],
)
def test_a_scheduler_picks_the_steps(tmp_path, scheduler, expected):
    x = dygrad.ones([1])
    with Profiler(scheduler=scheduler, on_trace_ready=export_chrome_tracing(tmp_path)) as profiler:
        for step in range(12):
            for _ in range(step + 1):
                dygrad.exp(x)
            profiler.step(num_samples=8)
    assert [
        len(json.loads(path.read_text())["traceEvents"]) for path in sorted(tmp_path.iterdir())
    ] == expected
    assert "images/s" in profiler.step_info("images")


def test_an_error_ends_the_recording_and_only_one_runs_at_a_time():
    with pytest.raises(ValueError, match="add"), Profiler():
        dygrad.ones([2]) + dygrad.ones([3])
    with Profiler() as profiler:
        with pytest.raises(RuntimeError, match="another"):
            Profiler().start()
        dygrad.ones([1])
    assert rows(profiler) == {("full", "forward"): (1, 4)}


def test_overlapping_events_get_tracks_of_their_own(tmp_path):
    load, step = RecordEvent("load"), RecordEvent("step")
    with Profiler() as profiler:
        load.begin(), step.begin(), load.end(), step.end()
        with RecordEvent("after"):
            pass
    profiler.export(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    track = {event["name"]: event["tid"] for event in events}
    assert track["load"] == track["after"] != track["step"] == track["thread_name"]


def test_a_failed_export_keeps_the_old_trace(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "trace.json").write_text("old")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space.*trace.json"):
        Profiler().export("~/trace.json")
    assert (tmp_path / "trace.json").read_text() == "old"
