"""Transforms of arrays: the kernels for bytes, OpenCV's "area", and pairs of images."""

import numpy as np
import pytest

from dygrad.vision import transforms

SHAPES = [
    (1, 1, 3),
    (7, 5),
    (9, 6, 1),
    (5, 17, 2),
    (23, 150, 3),
    (40, 37, 4),
    (4, 140),
    (6, 86, 3),
    (2, 2, 3),
    (4, 22, 2),
    (2, 10, 4),
]


def images(shape):
    """As it is, as a view with gaps, and read-only."""
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    frozen = pixels.copy()
    frozen.flags.writeable = False
    return pixels, pixels[::-1, ::2], frozen


def assert_rounds(found, floats):
    assert (found.dtype, found.shape) == (np.uint8, floats.shape) and found.flags.writeable
    np.testing.assert_allclose(found, floats.clip(0, 255), atol=0.501, rtol=0)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic", "area"])
def test_bytes_resize_as_floats_do(shape, method):
    for image in images(shape):
        for size in [
            (1, 1),
            (3, 4),
            shape[:2],
            (11, 70),
            (50, 19),
            (47, 161),
            (-(-shape[0] // 2), -(-shape[1] // 2)),
        ]:
            assert_rounds(
                transforms.resize(image, size, method), transforms.resize(image * 1.0, size, method)
            )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("method", ["nearest", "bilinear"])
def test_bytes_warp_as_floats_do(shape, method):
    corners = (
        [(0, 0), (26, 0), (26, 19), (0, 19)],
        [(1.3, 2.17), (24.23, 0.71), (22.93, 18.37), (3.11, 16.59)],
    )
    for warp in [
        lambda image: transforms.rotate(image, 31, method, expand=True, fill=9),
        lambda image: transforms.rotate(image, 90, method),
        lambda image: transforms.affine(image, 10, (1.3, -2), 1.2, 7, method, fill=255),
        lambda image: transforms.perspective(image, *corners, method),
    ]:
        for image in images(shape):
            assert_rounds(warp(image), warp(image * 1.0))


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
def test_flips(channels):
    for width in range(1, 40):
        for image in images((6, width, channels)):
            np.testing.assert_array_equal(transforms.hflip(image), image[:, ::-1])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_bytes_pad_as_floats_do(shape, mode):
    for image in images(shape):
        fill = [9, 200, 3, 4][: image[0, 0].size]
        for padding in (0, (1, 0, 3, 2), (4, 5)):
            assert_rounds(*[transforms.pad(x, padding, fill, mode) for x in (image, image * 1.0)])


@pytest.mark.parametrize("shape", [(1, 1, 3), (7, 5), (9, 6, 1), (23, 150, 3), (1, 258, 3)])
def test_bytes_change_colour_as_floats_do(shape):
    for change in [
        lambda image: transforms.adjust_brightness(image, 1.3),
        lambda image: transforms.adjust_contrast(image, 0.4),
        lambda image: transforms.adjust_saturation(image, 1.7),
        lambda image: transforms.adjust_hue(image, -0.43),
        lambda image: transforms.adjust_hue(image, 0.5),
        transforms.to_grayscale,
        lambda image: transforms.to_grayscale(image, 3),
    ]:
        for image in images(shape):
            assert_rounds(change(image), change(image * 1.0))


@pytest.mark.parametrize("shape", SHAPES)
def test_bytes_become_planes_of_floats(shape):
    for image in images(shape):
        planes = np.atleast_3d(image).transpose(2, 0, 1)
        np.testing.assert_array_equal(
            transforms.to_tensor(image).numpy(), planes / np.float32(255), strict=True
        )
        means = np.arange(len(planes), dtype="float32")[:, None, None] * 7
        for step in (1, -1):
            expected = (planes[::step] - means) / np.float32(3)
            np.testing.assert_array_equal(
                transforms.normalize(planes, means, 3, "CHW", step < 0), expected, strict=True
            )
            found = transforms.normalize(image, means, 3, "HWC", step < 0)
            np.testing.assert_array_equal(found, expected.transpose(1, 2, 0), strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_area_gives_opencvs_values(dtype):
    row = np.array([[0, 0, 0, 255, 0]], dtype)
    np.testing.assert_allclose(transforms.resize(row, (1, 2), "area"), [[0, 102]], atol=1e-4)
    np.testing.assert_allclose(transforms.resize(row, (1, 7), "area"), [[0, 0, 0, 0, 204, 153, 0]], atol=1e-4)
    # Once an axis grows, the other one reads two pixels only.
    np.testing.assert_allclose(transforms.resize(row, (2, 2), "area"), [[0, 204]] * 2, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("RandomCrop", [5]),
        ("RandomResizedCrop", [5]),
        ("RandomHorizontalFlip", []),
        ("RandomRotation", [40]),
        ("RandomErasing", []),
        ("ColorJitter", [0.4, 0.4]),
    ],
)
def test_paired_images_share_one_draw(name, args):
    image, transform = images((12, 12, 3))[0], getattr(transforms, name)(*args, keys=("image", "image"))
    pairs = [transform((image, image)) for _ in range(30)]
    assert all(np.array_equal(*pair) for pair in pairs)
    assert len({first.tobytes() for first, _ in pairs}) > 1


def test_a_subclass_keeps_its_own_draws_and_can_ask_for_a_window():
    class Windows(transforms.RandomCrop):
        def _apply_image(self, img):
            return self._get_param(img, self.size)

    image = np.zeros((900, 800))
    pairs = [Windows((5, 7), keys=("image", "image"))((image, image)) for _ in range(3)]
    assert any(first != second for first, second in pairs)
    assert all(top <= 895 and left <= 793 and size == [5, 7] for (top, left, *size), _ in pairs)
