import random
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from tests.parity.table import case, fixed, layer, normal, uniform
from tests.python_api.vision.idx import write_mnist

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 27, 3), np.uint8)


def transform(name, *args, kinds="pil tensor", differs=None, **keywords):
    """A few calls of one transform from one seed, so that the random draws are compared too."""
    images = {
        "pil": lambda p: Image.fromarray(PIXELS),
        "grey": lambda p: Image.fromarray(PIXELS[..., 0]),
        "array": lambda p: PIXELS.copy(),
        "tensor": lambda p: p.to_tensor(PIXELS.transpose(2, 0, 1) / np.float32(255)),
    }

    def run(p, kind):
        random.seed(0)
        np.random.seed(0)
        step = getattr(p.vision.transforms, name)(*args, **keywords)
        results = [np.array(step(images[kind](p))) for _ in range(4)]
        return results, str(results[0].dtype)

    for kind in kinds.split():
        case(run, kind, label=f"{name}-{kind}", differs=differs)


transform("ToTensor", kinds="pil grey array tensor")
transform("ToTensor", "HWC", kinds="pil array tensor")
transform("Transpose", kinds="pil grey array tensor")
transform("Normalize", [1, 2, 3], [4, 5, 6], "HWC", True, kinds="pil array")
transform("Normalize", 0.5, 0.25, kinds="grey tensor")
transform("Normalize", [127.5], [127.5], kinds="grey")
transform("Resize", 13)
transform("Resize", (31, 9), "bicubic")
transform("Resize", (31, 9), "nearest")
transform("Resize", 13, "lanczos", kinds="pil")
transform("CenterCrop", (7, 10), kinds="pil array tensor")
transform("CenterCrop", 25, kinds="pil")
transform("CenterCrop", 25, kinds="tensor", differs="`center_crop` larger than the image")
transform("Pad", (1, 2, 3, 4), (9, 8, 7), kinds="pil")
transform("Pad", (1, 2), 3, kinds="grey tensor")
transform("Pad", 1, 3, kinds="pil", differs="`fill` of one number")
transform("Pad", 3, padding_mode="reflect")
transform("Pad", 3, padding_mode="edge")
transform("Pad", 3, padding_mode="symmetric", kinds="pil")
transform("Grayscale", 3, kinds="pil")
transform("RandomHorizontalFlip", 0.6)
transform("RandomVerticalFlip", 0.6)
transform("RandomCrop", 16, 2)
transform("RandomCrop", (24, 30), pad_if_needed=True)
transform("RandomResizedCrop", 12)
transform("RandomResizedCrop", (9, 12), (0.99, 1), (3, 4), "nearest")
transform("BrightnessTransform", 0.4)
transform("ContrastTransform", 0.4, kinds="pil")
transform("SaturationTransform", 0.4, kinds="pil")
transform("HueTransform", 0.4)
transform("ColorJitter", 0.4, 0.4, 0.4, 0.2, kinds="pil grey")
transform("ColorJitter", contrast=0.4, kinds="pil")
transform("RandomRotation", 50, center=(4, 5))
transform("RandomRotation", 50, "bilinear", kinds="pil")
transform("RandomRotation", 50, "bilinear", kinds="tensor", differs="Warps of tensors")
transform("RandomRotation", (10, 80), expand=True, kinds="pil")
transform("RandomRotation", (10, 80), expand=True, kinds="tensor", differs="`rotate` with `expand`")
transform("RandomAffine", 30, (0.2, 0.3), (0.8, 1.2), (-9, 9, -5, 5))
transform("RandomAffine", 30, shear=10, interpolation="bilinear", center=(4, 5), kinds="pil")
transform("RandomAffine", 30, center=(4, 5), kinds="tensor", differs="Warps of tensors")
transform("RandomPerspective", 0.9, interpolation="bilinear", kinds="pil")
transform("RandomErasing", 0.9, value=(1, 2, 3), kinds="pil array tensor")
transform("RandomErasing", 0.9, value="random", kinds="array", differs='`RandomErasing(value="random")`')


def datasets(p):
    with tempfile.TemporaryDirectory() as folder:
        rng, root = np.random.default_rng(0), Path(folder)
        paths = write_mnist(root, "train", rng.integers(0, 256, (100, 28, 28)), rng.integers(0, 10, 100))
        items = [p.vision.datasets.MNIST(*map(str, paths), backend=kind)[7] for kind in ("pil", "cv2")]
        for index, name in enumerate(["b/2.png", "b/10.png", "b/0/z.png", "a/1.bmp"]):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(PIXELS[index]).save(root / name)
        items += [*p.vision.datasets.DatasetFolder(folder), *p.vision.datasets.ImageFolder(folder)]
    return [[(np.asarray(part), str(np.asarray(part).dtype)) for part in item] for item in items]


def resnet(p, block, **options):
    return p.vision.models.ResNet(getattr(p.vision.models.resnet, block), 18, num_classes=3, **options)


# Corners that are not whole numbers, so that no pixel's centre lands on the edge between two others.
CORNERS = [(0, 0), (26, 0), (26, 19), (0, 19)], [(1.31, 2.17), (24.23, 0.71), (22.93, 18.37), (3.11, 16.59)]
case(
    lambda p, x: p.vision.transforms.perspective(x, *CORNERS), fixed(uniform(3, 20, 27)), label="perspective"
)
case(lambda p: p.nn.Layer()._helper.get_default_dtype())
case(datasets)
layer(lambda p: p.vision.models.LeNet(), normal(2, 1, 28, 28))
layer(lambda p: resnet(p, "BasicBlock"), fixed(normal(2, 3, 40, 40)), gradient=False, tolerance=1e-3)
layer(
    lambda p: resnet(p, "BottleneckBlock", width=4, groups=2),
    fixed(normal(2, 3, 40, 40)),
    gradient=False,
    tolerance=1e-3,
)
layer(
    lambda p: p.vision.models.vgg11(batch_norm=True, num_classes=0),
    fixed(uniform(2, 3, 32, 32)),
    gradient=False,
    tolerance=1e-3,
)


def dilated_stages(p):
    """Stages built as a subclass of ResNet builds them."""
    block = p.vision.models.resnet.BottleneckBlock
    model = p.vision.models.ResNet(block, 18, width=4, num_classes=0)
    model.inplanes, model._norm_layer = 3, p.nn.InstanceNorm2D
    return p.nn.Sequential(*(model._make_layer(block, 16, 2, stride=2, dilate=True) for _ in range(2)))


layer(dilated_stages, fixed(normal(1, 3, 6, 6)), gradient=False, tolerance=1e-3)
