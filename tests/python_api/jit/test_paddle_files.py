"""Paddle's programs with no Paddle installed, and Paddle's names for dygrad's."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import dygrad
from dygrad import inference, nn
from dygrad.errors import InvalidArgumentError, ResourceExhaustedError, UnavailableError, UnimplementedError
from dygrad.static import InputSpec
from tests.python_api.jit.models import assert_same

STORED = Path(__file__).parents[2] / "stored"
PIR, OLD = STORED / "paddle-3.3.1-small.json", STORED / "paddle-2.6.2-small.pdmodel"


def copied(source, folder):
    for suffix in (".pdiparams", source.suffix):
        path = shutil.copy(source.with_suffix(suffix), folder / f"inference{suffix}")
    return path


def run(*names, x):
    return inference.create_predictor(inference.Config(*names)).run([x])


@pytest.fixture(params=[PIR, OLD], ids=["json", "pdmodel"])
def source(request):
    if request.param is OLD:
        pytest.importorskip("google.protobuf")
    return request.param


def test_every_way_to_name_the_files_gives_paddles_results(source, tmp_path):
    path, stored = copied(source, tmp_path), load_file(source.with_suffix(".safetensors"))
    weights = shutil.copy(path.with_suffix(".pdiparams"), tmp_path / "elsewhere")
    layers = [
        dygrad.jit.load(tmp_path / "inference"),
        dygrad.jit.load(tmp_path, model_filename=path.name, params_filename="elsewhere"),
    ]
    other_format = path.with_suffix(".json" if source is OLD else ".pdmodel")  # as PaddleSeg's settings say
    namings = [(path,), (path, weights), (tmp_path,), (tmp_path, "inference"), (other_format,)]
    for case in "ab":
        x, expected = stored[f"{case}.x"], [dygrad.to_tensor(stored[f"{case}.{i}"]) for i in range(3)]
        for results in [*[layer(x) for layer in layers], *[run(*names, x=x) for names in namings]]:
            assert_same(results, expected)


def test_branches_and_loops_give_paddles_results_and_can_be_saved_again(source, tmp_path):
    source = source.with_name(source.name.replace("small", "control"))
    stored = load_file(source.with_suffix(".safetensors"))
    dygrad.jit.save(dygrad.jit.load(source), tmp_path / "again")
    for case in "ab":
        x, expected = stored[f"{case}.x"], [dygrad.to_tensor(stored[f"{case}.{i}"]) for i in range(4)]
        assert_same(run(source, x=x), expected)
        assert_same(run(tmp_path, x=x), expected)
    assert stored["a.x"].sum() * stored["b.x"].sum() < 0, "each way of the branch is taken"


@pytest.mark.training
def test_all_weights_but_the_statistics_are_trained(source):
    model, x = dygrad.jit.load(source), dygrad.randn([3, 4, 4, 4])
    assert sorted(name.rpartition(".")[2][:3] for name, _ in model.named_buffers()) == ["w_1", "w_2"]
    sum(y.square().sum() for y in model(x)).backward()
    assert len(model.parameters()) == 12
    assert all(weight.grad.abs().max() > 0 for weight in model.parameters())


def test_only_the_old_format_needs_protobuf(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.protobuf.message", None)
    dygrad.jit.load(PIR)
    with pytest.raises(UnavailableError, match="pip install protobuf"):
        dygrad.jit.load(OLD)


def edited(folder, *changes):
    path = copied(PIR, folder)
    text = path.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return path


def test_one_error_lists_all_that_is_missing(tmp_path):
    changes = ('"1.hardswish"', '"1.yolo_loss"'), ('"1.tile"', '"1.svd"'), ('"N":"transpose_x"', '"N":"odd"')
    path = edited(tmp_path, *changes, ('"D":"max"', '"D":"median"'), ('"N":"start_axis"', '"N":"first"'))
    with pytest.raises(UnimplementedError) as caught:
        dygrad.jit.load(path)
    missing = "flatten with first", "pool2d with pooling_type='median'", "the op svd", "the op yolo_loss"
    assert tuple(line.strip() for line in str(caught.value).splitlines()[1:]) == missing


@pytest.mark.parametrize("value", ["{}", "[[]]", '"no"'])
def test_an_attribute_must_be_of_its_kind(value, tmp_path):
    with pytest.raises(InvalidArgumentError, match="damaged.*a_bool"):
        dygrad.jit.load(edited(tmp_path, ('false},"N":"transpose_x"', value + '},"N":"transpose_x"')))


def test_a_newer_version_is_refused(tmp_path):
    with pytest.raises(UnimplementedError, match="PIR version 5"):
        dygrad.jit.load(edited(tmp_path, ('"version":4', '"version":5')))


@pytest.mark.parametrize(
    "change",
    [('"0.a_f64","D":2.0', '"0.a_f64","D":9000.0'), ("[-1,4,4,4]", "[-1,4,9000,9000]")],
    ids=["result", "input"],
)
def test_a_huge_size_is_refused_before_it_is_allocated(change, tmp_path):
    with pytest.raises(ResourceExhaustedError, match="loading allows"):
        dygrad.jit.load(edited(tmp_path, change))


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data + b"0", lambda data: data[40:]])
def test_weights_must_be_just_those_of_the_program(damage, source, tmp_path):
    weights = copied(source, tmp_path).with_suffix(".pdiparams")
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(InvalidArgumentError, match="damaged"):
        dygrad.jit.load(tmp_path / "inference")


@pytest.mark.parametrize("has_links", [True, False])
def test_an_export_can_be_moved_under_paddles_two_names(has_links, tmp_path, monkeypatch):
    model, x, link = nn.Linear(4, 2), dygrad.randn([3, 4]), os.link

    def no_link(source, target, **options):
        return link(source, target, **options) if options else os.rmdir(source)  # which raises an OSError

    monkeypatch.setattr(os, "link", link if has_links else no_link)
    copied(PIR, tmp_path)  # An export takes the place of an older one.
    dygrad.jit.save(model, tmp_path / "inference", [InputSpec([None, 4])])
    assert sorted(os.listdir(tmp_path)) == ["inference.dygrad", "inference.json", "inference.pdiparams"]
    assert (tmp_path / "inference.pdiparams").samefile(tmp_path / "inference.dygrad") is has_links
    (tmp_path / "inference.dygrad").unlink()
    files = [
        (tmp_path / f"inference{end}").rename(tmp_path / f"model{end}") for end in (".json", ".pdiparams")
    ]
    for names in files, [tmp_path], [tmp_path / "model"]:
        assert_same(run(*names, x=x), [model(x)])


def test_settings_with_the_models_prefix_are_left_alone(tmp_path):
    (tmp_path / "model.json").write_text('{"rate": 1}')
    dygrad.jit.save(lambda x: x * 2, tmp_path / "model", [InputSpec([2])])
    assert json.loads((tmp_path / "model.json").read_text()) == {"rate": 1}
    assert run(tmp_path / "model.json", x=np.ones(2, "float32"))[0].tolist() == [2, 2]


def test_a_folder_of_paddle_1_is_named_as_such(tmp_path):
    (tmp_path / "__model__").touch()
    with pytest.raises(UnimplementedError, match="If each weight has a file"):
        inference.create_predictor(inference.Config(tmp_path))
