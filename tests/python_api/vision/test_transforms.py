import pickle
import random

import numpy as np
import pytest
from PIL import Image

import dygrad
from dygrad.errors import DygradError
from dygrad.vision import transforms as T

PIXELS = np.random.default_rng(0).integers(0, 256, (10, 13, 3), np.uint8)
KINDS = {
    "pil": Image.fromarray,
    "array": np.copy,
    "tensor": lambda pixels: dygrad.to_tensor(pixels.transpose(2, 0, 1)),
    "batch": lambda pixels: dygrad.to_tensor(np.stack([pixels.transpose(2, 0, 1)] * 2)),
}


def pixels_of(image):
    if isinstance(image, dygrad.Tensor):
        image = (image[1] if image.ndim == 4 else image).numpy().transpose(1, 2, 0)
    return np.atleast_3d(np.asarray(image))


def seeded(transform, image):
    random.seed(4)
    np.random.seed(4)
    return transform(image)


# Each with the largest difference from Pillow, which truncates where the others round, and has 8-bit hues.
TRANSFORMS = [
    (T.CenterCrop((5, 4)), 0),
    (T.CenterCrop(12), 0),
    (T.Pad((1, 2, 3, 0), (9, 8, 7)), 0),
    (T.Pad(2, 9), 0),
    *[(T.Pad((12, 2), padding_mode=mode), 0) for mode in ("edge", "reflect", "symmetric")],
    (T.Resize(20), 1),
    (T.Grayscale(1), 1),
    (T.Grayscale(3), 1),
    (T.RandomHorizontalFlip(1), 0),
    (T.RandomVerticalFlip(1), 0),
    (T.RandomCrop((15, 6), 1, True), 0),
    (T.RandomResizedCrop(30), 1),
    (T.RandomErasing(1, value=(1, 2, 3)), 0),
    (T.RandomRotation(60, fill=(1, 2, 3)), 0),
    (T.RandomRotation(60, expand=True, center=(2.3, 3.4)), 0),
    (T.RandomRotation((90, 90), expand=True), 0),
    (T.RandomAffine(30, (0.2, 0.3), (0.8, 1.2), (-9, 9, -5, 5), fill=7), 0),
    (T.RandomPerspective(1), 0),
    (T.BrightnessTransform((1.5, 1.5)), 1),
    (T.ContrastTransform(0.5), 1),
    (T.SaturationTransform(0.9), 1),
    (T.HueTransform(0.5), 12),
    (T.ColorJitter(0.3, 0.3, 0.3), 3),
]


@pytest.mark.parametrize("kind", ["array", "tensor", "batch"])
@pytest.mark.parametrize(("transform", "tolerance"), TRANSFORMS, ids=lambda value: type(value).__name__)
def test_arrays_and_tensors_agree_with_pillow(transform, tolerance, kind):
    image = KINDS[kind](PIXELS)
    out = seeded(pickle.loads(pickle.dumps(transform)), image)
    expected = pixels_of(seeded(transform, Image.fromarray(PIXELS)))
    assert type(out) is type(image) and out.dtype == image.dtype and pixels_of(out).shape == expected.shape
    assert abs(pixels_of(out).astype(int) - expected).max() <= tolerance
    assert not np.array_equal(expected, PIXELS) and np.array_equal(pixels_of(image), PIXELS)


@pytest.mark.parametrize("kind", ["pil", "array"])
def test_grey_images_have_no_channel_axis(kind):
    steps = [
        T.Resize(12),
        T.Pad(1),
        T.Pad(1, 0, "edge"),
        T.RandomRotation(9),
        T.ColorJitter(0.1, 0.1, 0.1, 0.1),
    ]
    out = T.Compose([*steps, T.RandomErasing(1, value="random"), T.RandomCrop(8)])(
        KINDS[kind](PIXELS[..., 0])
    )
    assert np.asarray(out).shape == (8, 8) and T.to_tensor(out).shape == [1, 8, 8]


def test_padding_keeps_a_palette():
    image = Image.fromarray(PIXELS).quantize(8)
    for mode in ("constant", "reflect"):
        inner = T.crop(T.pad(image, 2, padding_mode=mode), 2, 2, 10, 13)
        assert inner.mode == "P" and inner.convert("RGB").tobytes() == image.convert("RGB").tobytes()


def test_sixteen_bit_pixels_are_whole_numbers():
    depths = np.full((2, 2), 60000, np.uint16)
    assert T.to_tensor(depths).unique().tolist() == [60000]
    assert T.resize(depths, 3).dtype == np.uint16 and (T.resize(depths, 3) == 60000).all()


@pytest.mark.parametrize("kind", KINDS)
def test_erase_in_place(kind):
    image, expected = KINDS[kind](PIXELS), PIXELS.copy()
    expected[1:4, 2:6] = 5
    assert T.erase(image, 1, 2, 3, 4, 5, inplace=True) is image
    np.testing.assert_array_equal(pixels_of(image), expected)


def test_to_tensor_and_normalize():
    mean, std = np.array([0.1, 0.2, 0.3]), np.array([2.0, 3.0, 4.0])
    expected = (PIXELS[..., ::-1] / 255 - mean) / std
    tensor = T.Compose([T.ToTensor(), T.Normalize(mean, std, to_rgb=True)])(Image.fromarray(PIXELS))
    array = T.Compose([T.Transpose(), T.Normalize(mean * 255, std * 255, to_rgb=True)])(PIXELS)
    assert (tensor.dtype, array.dtype) == (dygrad.float32, np.float32)
    for out in (tensor.numpy(), array):
        np.testing.assert_allclose(out.transpose(1, 2, 0), expected, atol=1e-6)


def test_keys_choose_what_happens_to_each_input():
    class Flip(T.BaseTransform):
        def _get_params(self, inputs):
            return inputs[0].shape[1]

        def _apply_image(self, image):
            return T.hflip(image)

        def _apply_coords(self, x):
            return self.params - 1 - x

    image, x, label = Flip(("image", "coords"))((PIXELS, 2, "cat"))
    assert (image[:, x] == PIXELS[:, 2]).all() and label == "cat"
    with pytest.raises(NotImplementedError, match="_apply_mask"):
        Flip(("image", "mask"))


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda: T.hflip([[1]]), "hflip: img must be"),
        (lambda: T.Resize(0), "Resize: size"),
        (lambda: T.resize(PIXELS, 4, "lanczos"), "interpolation"),
        (lambda: T.crop(PIXELS, -1, 0, 2, 2), "crop: top"),
        (lambda: T.Pad((1, 2, 3)), "Pad: padding"),
        (lambda: T.pad(PIXELS, 1, (1, 2)), "pad: fill"),
        (lambda: T.RandomCrop(11)(PIXELS), "pad_if_needed"),
        (lambda: T.Normalize()(PIXELS), "each channel of the CHW image"),
        (lambda: T.normalize(PIXELS, 0, 0, "HWC"), "std no zero"),
        (lambda: T.ColorJitter(hue=0.6), "HueTransform: value"),
        (lambda: T.RandomHorizontalFlip(2), "prob"),
        (lambda: T.RandomRotation(-5), "degrees"),
        (lambda: T.rotate(PIXELS, np.inf), "angle"),
        (lambda: T.affine(PIXELS, 0, (0, 0), 0, 0), "scale"),
        (lambda: T.perspective(PIXELS, [(0, 0)], [(1, 1)]), "four points"),
        (lambda: T.adjust_contrast(PIXELS.astype("int64"), 2), "uint8 or floating"),
    ],
)
def test_bad_arguments(call, match):
    with pytest.raises(DygradError, match=match):
        call()


DEPTHS = np.random.default_rng(0).integers(1000, 60000, (10, 13)).astype("uint16")
WARPS = {
    "resize": lambda image: T.resize(image, (15, 7), "bicubic"),
    "rotate": lambda image: T.rotate(image, 10, "bilinear", fill=300),
    "affine": lambda image: T.affine(image, 10, (1, 0), 1.2, 5, "bicubic"),
    "pad": lambda image: T.pad(image, 1, 300),
}


@pytest.mark.parametrize("name", WARPS)
@pytest.mark.parametrize(("mode", "code"), [("I;16", "<u2"), ("I;16B", ">u2")])
def test_sixteen_bit_images_move_as_their_numbers_do(name, mode, code):
    out = WARPS[name](Image.frombytes(mode, (13, 10), DEPTHS.astype(code).tobytes()))
    expected = WARPS[name](Image.fromarray(DEPTHS.astype("int32")))
    assert out.mode == mode
    np.testing.assert_array_equal(out, np.clip(expected, 0, 65535))


@pytest.mark.parametrize("kind", [Image.fromarray, np.copy, lambda pixels: pixels.astype(">u2")])
def test_sixteen_bit_colours(kind):
    image = kind(DEPTHS)
    np.testing.assert_array_equal(T.adjust_brightness(image, 2), np.minimum(DEPTHS * 2.0, 65535))
    np.testing.assert_array_equal(T.to_grayscale(image), DEPTHS)
    np.testing.assert_array_equal(T.resize(image, DEPTHS.shape), DEPTHS)


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "P", "PA", "RGBA"])
@pytest.mark.parametrize("what", ["brightness", "contrast", "saturation", "hue"])
def test_colour_changes_act_on_the_colours_shown(mode, what):
    image, adjust = Image.fromarray(PIXELS).convert(mode), getattr(T, f"adjust_{what}")
    out, expected = adjust(image, 0.4), adjust(image.convert("RGB"), 0.4)
    assert out.mode == mode
    np.testing.assert_allclose(
        np.asarray(out.convert("RGB"), float), np.asarray(expected, float), atol=3 if mode == "YCbCr" else 0
    )


@pytest.mark.parametrize("mode", ["P", "RGBA", "CMYK"])
@pytest.mark.parametrize("fill", [(250, 1, 2), "#fa0102"])
def test_a_fill_may_be_an_rgb_colour(mode, fill):
    image = Image.fromarray(PIXELS).convert(mode)
    for out in (T.pad(image, 1, fill), T.rotate(image, 45, fill=fill)):
        assert out.convert("RGB").getpixel((0, 0)) == (250, 1, 2)


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [([0, 0.25, 1], [0, 0.5, 1]), ([0, 100, 200], [0, 200, 255]), ([-2, 0, 2.5], [-4, 0, 5])],
)
def test_floats_saturate_on_their_own_scale(pixels, expected):
    assert T.adjust_brightness(np.float32([pixels]), 2).tolist() == [expected]
