"""The operators of detection give the CPU's results on a device that has only the primitives."""

import numpy as np
import pytest

import dygrad
from dygrad._variant import INFERENCE_ONLY
from dygrad.vision import ops

BOXES = [[0.3, 0.6, 3.1, 2.7], [0.4, 0.5, 3.0, 2.9], [-2.0, 1.2, 2.4, 7.5]]
ANCHORS = [10, 13, 16, 30]
CALLS = {
    "roi_align": lambda x, put: ops.roi_align(x, put(BOXES), put([3]), 2),
    "roi_pool": lambda x, put: ops.roi_pool(x, put(BOXES), put([3]), 2),
    "psroi_pool": lambda x, put: ops.psroi_pool(x, put(BOXES), put([3]), 2),
    "deform_conv2d": lambda x, put: ops.deform_conv2d(x, x[:, :2], x[:, :, :1, :1], mask=x[:, :1]),
    "yolo_loss": lambda x, put: ops.yolo_loss(x, put([[[0.5] * 4]]), put([[0]]), ANCHORS, [0, 1], 1, 0.5, 8),
    "yolo_box": lambda x, put: ops.yolo_box(x, put([[30, 40]]), ANCHORS, 1, 0.3, 8)[0],
    "nms": lambda x, put: ops.nms(put(BOXES), 0.5, x[0, :3, 0, 0]),
    "matrix_nms": lambda x, put: ops.matrix_nms(put([BOXES]), x[:, 0, :, :3], 0, 0, -1, -1)[0],
    "box_coder": lambda x, put: ops.box_coder(put(BOXES), [1, 1, 2, 2], x[0, :, :3], "decode_center_size"),
    "prior_box": lambda x, put: ops.prior_box(x, x, [2])[0],
    "generate_proposals": lambda x, put: ops.generate_proposals(
        x[:, :3], x, put([[9, 9]]), put(BOXES * 16), put([0.1] * 192)
    )[0],
    "distribute": lambda x, put: ops.distribute_fpn_proposals(put(BOXES), 1, 2, 2, 4, False, put([3]))[0][0],
}


@pytest.mark.parametrize("name", CALLS)
def test_results_and_gradients(name):
    def results(place):
        values = np.random.default_rng(0).standard_normal((1, 12, 4, 4))
        x = dygrad.to_tensor(values, "float32", place, stop_gradient=INFERENCE_ONLY)
        out = CALLS[name](x, lambda data: dygrad.to_tensor(data, place=place))
        assert out.place == x.place and out.size
        return [out] if out.stop_gradient else [out, *dygrad.grad((out * out).sum(), x)]

    for found, expected in zip(results("numpy"), results("cpu"), strict=True):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=1e-4, atol=1e-4)
