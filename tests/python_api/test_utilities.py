import hashlib
import importlib
import importlib.util
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

import dygrad
from dygrad import metric, nn
from dygrad.static import InputSpec
from dygrad.utils import download


def test_accuracy():
    scores, labels = dygrad.to_tensor([[0.1, 0.2, 0.7], [0.5, 0.3, 0.2]]), dygrad.to_tensor([1, 0])
    meter = metric.Accuracy(topk=(1, 2))
    for form in (labels, labels.unsqueeze(1), nn.functional.one_hot(labels, 3)):
        assert meter.update(meter.compute(scores, form)) == [0.5, 1]
    assert (meter.accumulate(), meter.name()) == ([0.5, 1], ["acc_top1", "acc_top2"])
    correct, total = dygrad.zeros([1], "int32"), dygrad.zeros([1], "int32")
    assert metric.accuracy(scores, labels, 1, correct, total).item() == 0.5
    assert (correct.item(), total.item()) == (1, 2)
    with pytest.raises(ValueError, match="label must have shape"):
        metric.accuracy(scores, labels[:1])


def test_binary_metrics():
    chances, labels = np.array([0.1, 0.4, 0.35, 0.8, 0.8]), np.array([0, 0, 1, 1, 0])
    precision, recall, auc = metric.Precision(), metric.Recall(), metric.Auc()
    precision.update(chances, labels)
    recall.update(chances, labels)
    auc.update(dygrad.to_tensor(np.stack([1 - chances, chances], 1)), labels)
    assert (precision.accumulate(), recall.accumulate(), auc.accumulate()) == (0.5, 0.5, 3.5 / 6)
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        auc.update(np.array([[0, np.nan]]), [1])


@pytest.mark.parametrize("size", [(None, 2), [(1, 2)], InputSpec([-1, 2])])
def test_summary_changes_nothing(size, capsys):
    net = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1D(3))
    net[0].eval()
    assert dygrad.summary(net, size) == {"total_params": 21, "trainable_params": 15}
    assert "[1, 3]" in capsys.readouterr().out
    assert (net[0].training, net[1].training, net[1]._variance.tolist()) == (False, True, [1, 1, 1])


def test_to_static_says_once_that_it_runs_eagerly():
    dygrad.jit.api._say_once.cache_clear()
    with pytest.warns(UserWarning, match="eagerly") as said:
        assert (
            dygrad.jit.to_static(abs, property=True)
            is dygrad.jit.to_static(input_spec=[InputSpec([None])])(abs)
            is abs
        )
    assert len(said) == 1 and dygrad.jit.not_to_static(abs) is abs


def test_dlpack_shares_memory():
    tensor = dygrad.zeros([2])
    dygrad.utils.dlpack.from_dlpack(dygrad.utils.dlpack.to_dlpack(tensor)).add_(dygrad.ones([2]))
    assert tensor.tolist() == [1, 1]


def test_try_import():
    assert dygrad.utils.try_import("numpy") is np
    with pytest.raises(ImportError, match="no_such_package.*Install"):
        dygrad.utils.try_import("no_such_package")


@pytest.mark.parametrize(
    "path", ["", ".nn", ".nn.functional", ".tensor", ".device", ".io", ".utils", ".base.framework", ".linalg"]
)
def test_a_missing_name_says_so(path):
    with pytest.raises(AttributeError, match="'absent'.*dygrad does not implement it"):
        _ = importlib.import_module(f"dygrad{path}").absent


def test_a_missing_tensor_member_says_so():
    with pytest.raises(AttributeError, match="Paddle has Tensor.set_vocab"):
        dygrad.ones([1]).set_vocab()


def test_download_checks_and_caches(tmp_path, monkeypatch):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Length", "99" if "short" in self.path else "7")
            self.end_headers()
            self.wfile.write(b"weights")

    monkeypatch.setattr(download, "WEIGHTS_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    fetch, md5 = download.get_weights_path_from_url, hashlib.md5(b"weights").hexdigest()
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        try:
            path = Path(fetch(f"{site}/a", md5))
            assert fetch(f"{site}/a", md5) == str(path) and len(asked) == 1
            path.write_bytes(b"damaged")
            assert Path(fetch(f"{site}/a", md5)).read_bytes() == b"weights"
            for name, checksum, message in (
                ("b", "0", "md5"),
                ("short", None, "early"),
                ("absent", None, "404"),
            ):
                with pytest.raises(RuntimeError, match=message):
                    fetch(f"{site}/{name}", checksum)
        finally:
            server.shutdown()
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


def test_paddles_other_paths():
    assert dygrad.framework.ParamAttr is dygrad.base.ParamAttr is dygrad.ParamAttr
    assert dygrad.framework.save is dygrad.framework.io.save is dygrad.save
    assert dygrad.version.full_version == "3.3.1"


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize(
    ("names", "result"), [(["top/a", "top/b/c"], "top"), (["a"], "a"), (["a", "b/c"], "pack")]
)
def test_an_archive_is_unpacked_beside_itself(tmp_path, kind, names, result):
    for name in names:
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / name).write_text(name)
    cache = tmp_path / "cache"
    archive = shutil.make_archive(cache / "pack", kind, tmp_path / "source")
    url = f"http://127.0.0.1/pack.{kind}"  # It is not asked, since the file is there.
    assert download.get_path_from_url(url, cache, decompress=False) == str(archive)
    for _ in range(2):
        assert download.get_path_from_url(url, cache) == str(cache / result)
    assert [(cache / ("pack" if result == "pack" else "") / name).read_text() for name in names] == names
    assert sorted(path.name for path in cache.iterdir()) == sorted([result, f"pack.{kind}"])


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with tarfile.open(tmp_path / "pack.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../outside"))
    with pytest.raises(ValueError, match="cannot unpack"):
        download._decompress(str(tmp_path / "pack.tar"))
    assert [path.name for path in tmp_path.iterdir()] == ["pack.tar"]
