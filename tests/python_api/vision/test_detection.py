"""What the comparison with Paddle cannot show: higher orders, corrections, empty input and bad input."""

import importlib
import pickle

import numpy as np
import pytest

import dygrad
from dygrad import to_tensor
from dygrad.kernels.core.errors import DygradError
from dygrad.vision import datasets, ops
from tests.python_api.vision.cifar import write_cifar

BOXES, COUNTS = to_tensor([[0.3, 0.6, 3.1, 2.7], [-2.0, 1.2, 2.4, 7.5]]), to_tensor([2])
ANCHORS = [10, 13, 16, 30]


def leaf(*shape):
    return to_tensor(np.random.default_rng(sum(shape)).standard_normal(shape), stop_gradient=False)


def shared_cell_loss(x):
    truth = to_tensor([[[0.7, 0.2, 0.3, 0.6], [0.72, 0.22, 0.35, 0.7], [1.0, 1.0, 0.5, 1.0]]], "float64")
    return ops.yolo_loss(x, truth, to_tensor([[0, 1, 0]]), ANCHORS, [0, 1], 2, 0.7, 8)


@pytest.mark.training
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x: ops.roi_align(x, BOXES, COUNTS, 2), [(1, 2, 4, 4)]),
        (lambda x: ops.roi_pool(x, BOXES, COUNTS, 2), [(1, 2, 4, 4)]),
        (lambda x: ops.psroi_pool(x, BOXES, COUNTS, (1, 2)), [(1, 2, 4, 4)]),
        (
            lambda x, offset, weight, mask: ops.deform_conv2d(x, offset, weight, mask=mask),
            [(1, 2, 2, 3), (1, 4, 2, 2), (2, 2, 1, 2), (1, 2, 2, 2)],
        ),
        (shared_cell_loss, [(1, 14, 2, 3)]),
    ],
)
def test_two_orders_of_derivatives(function, shapes):
    for check in (dygrad.testing.gradcheck, dygrad.testing.gradgradcheck):
        assert check(lambda *inputs: function(*inputs) ** 2, [leaf(*shape) for shape in shapes])


def test_yolo_loss_treats_both_axes_alike():
    x, truth, labels = leaf(1, 14, 3, 5), to_tensor([[[0.7, 0.2, 0.3, 0.6]]]), to_tensor([[1]])
    turned = x.reshape([1, 2, 7, 3, 5])[:, :, [1, 0, 3, 2, 4, 5, 6]].flatten(1, 2).transpose([0, 1, 3, 2])
    loss = ops.yolo_loss(x, truth, labels, ANCHORS, [0, 1], 2, 0.2, 8)
    other = ops.yolo_loss(turned, truth[..., [1, 0, 3, 2]], labels, [13, 10, 30, 16], [0, 1], 2, 0.2, 8)
    assert loss.item() == pytest.approx(other.item())


def test_each_argument_of_nms_applies_on_its_own():
    boxes = to_tensor([[0.0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6], [8, 8, 9, 9]])
    assert ops.nms(boxes, top_k=2).tolist() == [0, 2]
    assert ops.nms(boxes, scores=to_tensor([0.1, 0.5, 0.2, 0.9]), top_k=2).tolist() == [3, 1]
    assert ops.nms(boxes, category_idxs=to_tensor([7, 3, 7, 3])).tolist() == [0, 1, 2, 3]


def test_the_older_raw_ops_take_named_attributes():
    raw, older = (importlib.import_module(f"dygrad.{name}") for name in ("_C_ops", "_legacy_C_ops"))
    boxes, scores = BOXES[None], to_tensor([[[0.25, 0.5], [0.75, 0.0]]])
    limits = "score_threshold", 0.1, "nms_top_k", 9, "keep_top_k", 2, "background_label", -1
    rows, index, counts = older.multiclass_nms3(boxes, scores, None, *limits)
    assert (rows[:, :2].tolist(), index.tolist(), counts.tolist()) == ([[0, 0.5], [1, 0.75]], [[1], [0]], [2])
    rows, index, counts = older.matrix_nms(boxes, scores, *limits, "post_threshold", 0.0)
    assert (rows[:, :2].tolist(), index.tolist(), counts.tolist()) == ([[1, 0.75], [0, 0.5]], [[0], [1]], [2])
    values, order = older.argsort(to_tensor([1.0, 3, 2]), "axis", 0, "descending", True)
    assert (values.tolist(), order.tolist()) == ([3, 2, 1], [1, 2, 0])
    assert not hasattr(raw, "fused_gemm_epilogue") and not hasattr(older, "fused_gemm_epilogue")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_no_boxes_give_empty_results(dtype):
    x, none, zero = dygrad.ones([1, 4, 3, 3], dtype), dygrad.zeros([0, 4], dtype), to_tensor([0])
    for pool, channels in ((ops.roi_align, 4), (ops.roi_pool, 4), (ops.psroi_pool, 1)):
        out = pool(x, none, zero, 2)
        assert (out.shape, out.dtype) == ([0, channels, 2, 2], x.dtype)
    assert ops.nms(none, scores=none[:, 0]).shape == [0]
    assert ops.matrix_nms(none[None], dygrad.zeros([1, 2, 0], dtype), 0, 0, 5, 5)[1].tolist() == [0]
    assert [level.shape for level in ops.distribute_fpn_proposals(none, 2, 3, 2, 9)[0]] == [[0, 4]] * 2
    head, labels = dygrad.zeros([1, 6, 1, 1], dtype), dygrad.zeros([1, 0], "int32")
    loss = ops.yolo_loss(head, none[None], labels, ANCHORS, [0], 1, 0.5, 8)
    assert loss.dtype == head.dtype and loss.item() == pytest.approx(np.log(2), 1e-3)


def test_a_nan_stays_in_the_bins_that_read_it():
    x = dygrad.ones([1, 1, 8, 8])
    x[0, 0, 0, 0] = np.nan
    boxes = to_tensor([[0.0, 0, 7, 7], [4, 4, 5, 5]])
    for pool in (ops.roi_align, ops.roi_pool):
        assert np.flatnonzero(np.isnan(pool(x, boxes, COUNTS, 2).numpy())).tolist() == [0]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: ops.roi_align(x, BOXES, to_tensor([3]), 2), "boxes_num must be counts"),
        (lambda x: ops.roi_pool(x, BOXES, to_tensor([1, 1]), 2), r"boxes_num must be \[1\]"),
        (lambda x: ops.roi_pool(x, BOXES * np.nan, COUNTS, 2), "finite"),
        (lambda x: ops.psroi_pool(x, BOXES, COUNTS, 2), "multiple of the 4 bins"),
        (lambda x: ops.deform_conv2d(x, x, dygrad.ones([1, 2, 3, 3])), r"offset must be \[1, 18, 2, 2\]"),
        (lambda x: ops.DeformConv2D(4, 4, 3, deformable_groups=3), "deformable_groups must divide"),
        (lambda x: ops.nms(x), r"boxes must be \[boxes, 4\]"),
        (lambda x: ops.box_coder(BOXES, [1, 1], BOXES), "prior_box_var"),
        (lambda x: ops.prior_box(x, x, [1, 2], [3]), "max_sizes"),
        (lambda x: ops.yolo_box(x, COUNTS, [1, 2, 3], 1, 0.1, 8), "pairs"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(DygradError, match=words):
        call(dygrad.ones([1, 2, 4, 4]))


def test_cifar_reads_the_pickles_of_python_2(tmp_path):
    """There bytes are strings, which is how the published archives hold their pixels."""
    pixels = (np.arange(3072) % 251).astype(np.uint8)
    batch = (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01"
        b"K\x01M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff"
        b"\xffK\x00tb\x89T\x00\x0c\x00\x00" + pixels.tobytes() + b"tbU\x06labels]K\x07au."
    )
    ((image, label),) = datasets.Cifar10(
        write_cifar(tmp_path / "a", {"test_batch": batch}), "test", backend="cv2"
    )
    assert label == 7 and np.array_equal(image.transpose(2, 0, 1).ravel(), pixels)


def test_cifar_runs_no_code_and_downloads_nothing(tmp_path, monkeypatch):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    for members in ({"train": pickle.dumps(Maker())}, {"train": {"data": [1]}}, {"meta": {}}):
        with pytest.raises(DygradError, match="cannot be read as cifar-100"):
            datasets.Cifar100(write_cifar(tmp_path / "a", members), backend="cv2")
    assert not (tmp_path / "made").exists()
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="does not download"):
        datasets.Cifar10(backend="cv2")


def detect(x):
    """A head of YOLOv3, and each kind of suppression."""
    frames = dygrad.full([x.shape[0], 2], 64, "int32")
    boxes, scores = ops.yolo_box(x, frames, [30, 20], 3, 0.3, 8)
    kept = ops.nms(boxes[0], 0.3, scores[0].max(1), scores[0].argmax(1), [0, 2], 5)
    rows, counts, _ = ops.matrix_nms(boxes, scores.transpose([0, 2, 1]), 0.2, 0.1, 8, 6)
    return kept, rows, counts, ops.prior_box(x, x, 2.0)[0]


def test_a_detector_can_be_saved_with_its_suppression(tmp_path):
    dygrad.seed(0)
    dygrad.jit.save(detect, tmp_path / "model", [dygrad.static.InputSpec([None, 8, None, None])])
    predictor = dygrad.inference.create_predictor(dygrad.inference.Config(tmp_path / "model"))
    for x in dygrad.randn([2, 8, 5, 7]), dygrad.randn([1, 8, 1, 2]), dygrad.full([3, 8, 4, 4], -9.0):
        for got, expected in zip(predictor.run([x]), detect(x), strict=True):
            np.testing.assert_allclose(got.numpy(), expected.numpy(), 1e-5, 1e-5, strict=True)
