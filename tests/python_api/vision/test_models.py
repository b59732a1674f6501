import pytest

import dygrad
from dygrad.utils import download
from dygrad.vision import models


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


def test_pretrained_weights_fill_all_but_another_classifier(tmp_path, monkeypatch):
    published, path, asked = models.resnet18(num_classes=5), str(tmp_path / "weights.pdparams"), []
    dygrad.save(published.state_dict(), path)
    monkeypatch.setattr(download, "get_weights_path_from_url", lambda *args: asked.extend(args) or path)
    with pytest.warns(UserWarning, match=r"\['fc.weight', 'fc.bias'\]"):
        model = models.resnet18(pretrained=True, num_classes=3)
    assert asked[0].endswith("/resnet18.pdparams") and len(asked[1]) == 32
    assert model.conv1.weight.tolist() == published.conv1.weight.tolist()


def test_bad_arguments():
    with pytest.raises(RuntimeError, match="no weights for vgg11"):
        models.vgg11(pretrained=True, num_classes=0)
    with pytest.raises(ValueError, match="depth"):
        models.ResNet(models.resnet.BasicBlock, 20)
