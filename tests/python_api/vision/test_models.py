import hashlib

import pytest

import dygrad
from dygrad.vision import models
from dygrad.vision.models import _weights


@pytest.mark.parametrize(
    ("build", "count", "features"),
    [
        (lambda: models.resnet18(num_classes=0, with_pool=False), 11_176_512, [1, 512, 1, 1]),
        (lambda: models.resnext50_32x4d(), 25_028_904, [1, 1000]),
        (lambda: models.vgg16(num_classes=0), 14_714_688, [1, 512, 7, 7]),
    ],
)
def test_published_sizes(build, count, features):
    model = build()
    assert sum(p.size for p in model.parameters() if not p.stop_gradient) == count
    model.eval()
    assert model(dygrad.ones([1, 3, 32, 32])).shape == features


def test_pretrained_weights_come_through_the_cache(tmp_path, monkeypatch):
    from dygrad.utils import download

    published, path = models.LeNet(), tmp_path / "lenet.pdparams"
    dygrad.save(published.state_dict(), str(path))
    monkeypatch.setattr(download, "WEIGHTS_HOME", str(tmp_path))
    monkeypatch.setattr(_weights, "_FOLDER", (tmp_path / "absent").as_uri())
    monkeypatch.setitem(_weights._MD5, "lenet", hashlib.md5(path.read_bytes()).hexdigest())
    with pytest.warns(UserWarning, match="fc.2.weight"):
        model = _weights.with_weights(models.LeNet(3), "lenet", True)
    assert model.fc[1].weight.tolist() == published.fc[1].weight.tolist()


def test_bad_arguments():
    with pytest.raises(RuntimeError, match="no weights for vgg11"):
        models.vgg11(pretrained=True, num_classes=0)
    with pytest.raises(ValueError, match="depth"):
        models.ResNet(models.resnet.BasicBlock, 20)
