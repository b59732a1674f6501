import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from tests.parity.table import case, fixed, integers, layer, normal, uniform
from tests.python_api.vision.cifar import write_cifar


def op(name, *inputs, label="", differs=None, **keywords):
    def call(p, *args):
        return getattr(p.vision.ops, name)(*args, **keywords)

    case(call, *inputs, label=name + label, differs=differs)


def boxes(*shape, reach=20.0):
    corners = uniform(*shape, 2, low=-reach / 10, high=reach * 0.6)
    return fixed(
        np.concatenate([corners, corners + uniform(*shape, 2, low=reach / 30, high=reach * 0.6)], -1)
    )


def counts(*values):
    return np.array(values, np.int32)


for settings in [{}, {"sampling_ratio": 2}, {"aligned": False}, {"spatial_scale": 0.3, "aligned": False}]:
    op("roi_align", normal(3, 2, 13, 17), boxes(9), counts(4, 0, 5), (3, 2), label=str(settings), **settings)
for scale in (1.0, 0.4):
    op("roi_pool", normal(2, 3, 9, 12), boxes(9), counts(4, 5), (3, 2), scale, label=str(scale))
    op("psroi_pool", normal(2, 12, 9, 12), boxes(9), counts(4, 5), (3, 2), scale, label=str(scale))
layer(lambda p: p.vision.ops.RoIAlign(2, 0.5), normal(1, 2, 9, 9), boxes(3), counts(3))
layer(lambda p: p.vision.ops.RoIPool(2, 0.5), normal(1, 2, 9, 9), boxes(3), counts(3))
layer(lambda p: p.vision.ops.PSRoIPool(2, 0.5), normal(1, 8, 9, 9), boxes(3), counts(3))

op("deform_conv2d", normal(2, 3, 5, 6), normal(2, 12, 3, 5), normal(4, 3, 3, 2))
# Offsets start at zero, where each tap lies on a kink.
op("deform_conv2d", normal(1, 2, 4, 4), np.zeros((1, 18, 4, 4)), normal(2, 2, 3, 3), normal(2), padding=1)
layer(
    lambda p: p.vision.ops.DeformConv2D(12, 6, (2, 3), (2, 1), (1, 2), (1, 2), 2, 3),
    normal(2, 12, 5, 6),
    normal(2, 24, 3, 6) * 2,
    uniform(2, 12, 3, 6),
)
layer(lambda p: p.vision.ops.ConvNormActivation(2, 3, 5, norm_layer=None, dilation=2), normal(1, 2, 5, 5))

op("nms", boxes(200), 0.4)
op("nms", boxes(200), 0.2, fixed(uniform(200)))
op("nms", boxes(200), 0.3, fixed(uniform(200)), integers(200, high=4), [0, 1, 3])
op("nms", boxes(200), 0.3, fixed(uniform(200)), integers(200, high=4), [0, 1, 2, 3], 7)
op("nms", boxes(50), 0.3, fixed(uniform(50)), top_k=2, differs="`nms` with `top_k`")
for settings in [{}, {"use_gaussian": True, "background_label": -1}, {"normalized": False}]:
    for limits in [(0.2, 0.3, 25, 20), (0.5, 0.1, -1, -1), (2.0, 0.0, 5, 5)]:
        scores = fixed(uniform(2, 3, 60))
        op(
            "matrix_nms",
            boxes(2, 60),
            scores,
            *limits,
            return_index=True,
            label=f"{settings}{limits}",
            **settings,
        )


def multiclass(p, *args):
    return __import__(f"{p.__name__}._C_ops", fromlist=["*"]).multiclass_nms3(*args)


for settings in [
    (0.2, 30, 20, 0.4, True, 1.0, -1),
    (0.1, -1, -1, 0.8, False, 0.9, 0),
    (2.0, 5, 5, 0.3, True, 1.0, 0),
]:
    case(multiclass, boxes(2, 90), fixed(uniform(2, 3, 90)), None, *settings, label=f"multiclass{settings}")
    case(
        multiclass, boxes(90, 3), fixed(uniform(90, 3)), counts(50, 0, 40), *settings, label=f"own{settings}"
    )

for settings in [(6000, 1000), (0, 9, 0.7, 4.0, 0.9, True), (40, 30, 0.4), (40, 30, 0.4, 100.0)]:
    op(
        "generate_proposals",
        *(fixed(uniform(2, 3, 4, 5)), fixed(normal(2, 12, 4, 5)), fixed([[18.0, 15], [12, 21]])),
        *(boxes(4, 5, 3), fixed(uniform(4, 5, 3, 4)), *settings),
        return_rois_num=True,
        label=str(settings),
    )
op("distribute_fpn_proposals", boxes(40, reach=300), 2, 6, 4, 100, False, counts(15, 0, 25))
op("distribute_fpn_proposals", boxes(40), 1, 3, 2, 7, True, counts(40))

for normalized in (True, False):
    coder = partial(op, "box_coder", box_normalized=normalized, label=str(normalized))
    coder(boxes(5), fixed(uniform(5, 4, low=0.1)), boxes(3))
    coder(boxes(5), [0.1, 0.1, 0.2, 0.3], boxes(3))
    coder(boxes(5), fixed(uniform(5, 4)), fixed(normal(3, 5, 4)), "decode_center_size")
    coder(boxes(3), fixed(uniform(3, 4)), fixed(normal(3, 5, 4)), "decode_center_size", axis=1)
    coder(boxes(3), [0.1, 0.1, 0.2, 0.3], fixed(normal(3, 5, 4)), "decode_center_size", axis=1)
MAPS = fixed(normal(1, 2, 3, 4)), fixed(normal(1, 3, 18, 30))
op("prior_box", *MAPS, [4.0])
op("prior_box", *MAPS, [4.0, 9.0], [7.0, 12.0], [2.0, 0.5, 3.0], flip=True, clip=True)
op(
    "prior_box",
    *MAPS,
    [4.0],
    [7.0],
    [2.0, 1.0],
    steps=[5.0, 3.0],
    offset=0.2,
    min_max_aspect_ratios_order=True,
)

ANCHORS, FRAMES = [10, 13, 16, 30, 33, 23], np.array([[60, 45], [32, 80]], np.int32)
op("yolo_box", fixed(normal(2, 21, 3, 4)), FRAMES, ANCHORS, 2, 0.4, 8)
op("yolo_box", fixed(normal(2, 24, 3, 4)), FRAMES, ANCHORS, 2, 0.4, 8, False, None, 1.2, True, 0.3)
TRUTH = np.array([[[0.1, 0.2, 0.2, 0.3], [0.7, 0.4, 0.6, 0.5], [0, 0, 0, 0]], [[0.5, 0.9, 0.3, 0.6]] * 3])
TRUTH[1, 1:] = [[0.3, 0.3, 0.25, 0.25], [0.9, 0.1, 0.7, 0.4]]
LABELS = integers(2, 3, high=2).astype(np.int32)
op("yolo_loss", normal(2, 14, 6, 6), fixed(TRUTH), LABELS, ANCHORS, [2, 0], 2, 0.3, 8)
op(
    "yolo_loss",
    *(normal(2, 21, 6, 6), fixed(TRUTH), LABELS, ANCHORS, [0, 1, 2], 2, 0.5, 8, fixed(uniform(2, 3)), False),
    scale_x_y=1.1,
)
op(
    "yolo_loss",
    *(normal(2, 21, 6, 6), fixed(TRUTH[:, [0, 0, 1]]), LABELS, ANCHORS, [0, 1, 2], 2, 0.5, 8),
    differs="`yolo_loss`",
)
op("read_file", __file__)


def cifar(p):
    def batch(key):
        return {b"data": rng.integers(0, 256, (3, 3072), np.uint8), key: rng.integers(0, 10, 3).tolist()}

    rng, items = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        for kind, key, names in [
            (p.vision.datasets.Cifar10, b"labels", ["data_batch_2", "test_batch", "data_batch_1"]),
            (p.vision.datasets.Cifar100, b"fine_labels", ["train", "test"]),
        ]:
            path = write_cifar(Path(folder, "images.tar.gz"), {name: batch(key) for name in names})
            items += [*kind(path), *kind(path, "test", backend="cv2")]
    return [[(np.asarray(part), str(np.asarray(part).dtype)) for part in item] for item in items]


case(cifar)
for name in ("mobilenet_v2", "mobilenet_v3_small", "mobilenet_v3_large"):
    layer(
        lambda p, name=name: getattr(p.vision.models, name)(scale=0.35, num_classes=3),
        fixed(normal(2, 3, 32, 32)),
        gradient=False,
        training=False,
        tolerance=1e-3,
        label=name,
    )
