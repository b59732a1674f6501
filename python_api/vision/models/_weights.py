"""Paddle's published ImageNet weights."""

from typing import TypeVar

import dygrad
from dygrad import nn
from dygrad.kernels.core.errors import InvalidTypeError, UnavailableError

Model = TypeVar("Model", bound=nn.Layer)

_FOLDER = "https://paddle-hapi.bj.bcebos.com/models"
_MD5 = {
    "resnet18": "cf548f46534aa3560945be4b95cd11c4",
    "resnet34": "8d2275cf8706028345f78ac0e1d31969",
    "resnet50": "ca6f485ee1ab0492d38f323885b0ad80",
    "resnet101": "02f35f034ca3858e1e54d4036443c92d",
    "resnet152": "7ad16a2f1e7333859ff986138630fd7a",
    "resnext50_32x4d": "dc47483169be7d6f018fcbb7baf8775d",
    "resnext50_64x4d": "063d4b483e12b06388529450ad7576db",
    "resnext101_32x4d": "967b090039f9de2c8d06fe994fb9095f",
    "resnext101_64x4d": "98e04e7ca616a066699230d769d03008",
    "resnext152_32x4d": "18ff0beee21f2efc99c4b31786107121",
    "resnext152_64x4d": "77c4af00ca42c405fa7f841841959379",
    "wide_resnet50_2": "0282f804d73debdab289bd9fea3fa6dc",
    "wide_resnet101_2": "d4360a2d23657f059216f5d5a1a9ac93",
    "mobilenet_v2_x1.0": "0340af0a901346c8d46f4529882fb63d",
    "mobilenet_v3_small_x1.0": "34fe0e7c1f8b00b2b056ad6788d0590c",
    "mobilenet_v3_large_x1.0": "118db5792b4e183b925d8e8e334db3df",
    "vgg16": "89bbffc0f87d260be9b8cdc169c991c4",
    "vgg19": "23b18bb13d8894f60f54e642be79a0dd",
}


def with_weights(model: Model, name: str, pretrained: bool) -> Model:
    """A classifier for another number of classes keeps its initial values, with a warning."""
    if pretrained not in (False, True, None):
        raise InvalidTypeError(
            f"{name}: pretrained must be a bool, but it is {pretrained!r}. Load a file of your own with "
            "model.set_state_dict(dygrad.load(path))."
        )
    if not pretrained:
        return model
    if name not in _MD5:
        raise UnavailableError(f"pretrained: Paddle publishes no weights for {name}.")
    from dygrad.utils.download import get_weights_path_from_url

    saved = dygrad.load(get_weights_path_from_url(f"{_FOLDER}/{name}.pdparams", _MD5[name]))
    shapes = {key: tensor.shape for key, tensor in model.state_dict().items()}
    model.set_state_dict({key: value for key, value in saved.items() if value.shape == shapes.get(key)})
    return model
