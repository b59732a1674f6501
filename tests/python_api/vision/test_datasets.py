import gzip
import pickle
import struct
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageOps

import dygrad
from dygrad import vision
from dygrad.vision import datasets, transforms
from tests.python_api.vision.idx import idx_bytes, write_mnist

IMAGES, LABELS = np.random.default_rng(0).integers(0, 256, (5, 4, 3)), np.array([3, 1, 4, 1, 5])


@pytest.mark.parametrize("compressed", [False, True])
def test_mnist_items(tmp_path, compressed):
    paths = write_mnist(tmp_path, "train", IMAGES, LABELS, compressed)
    image, label = datasets.MNIST(*paths)[2]
    assert (image.mode, np.asarray(image).tolist()) == ("L", IMAGES[2].tolist())
    assert (label.dtype, label.tolist()) == (np.int64, [4])
    arrays = [image for image, _ in datasets.FashionMNIST(*map(str, paths), backend="cv2")]
    assert arrays[0].dtype == np.float32 and np.array_equal(arrays, IMAGES)


def test_mnist_in_a_data_loader(tmp_path):
    steps = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.5], [0.5])])
    dataset = datasets.MNIST(*write_mnist(tmp_path, "train", IMAGES, LABELS), transform=steps)
    images, labels = next(iter(dygrad.io.DataLoader(pickle.loads(pickle.dumps(dataset)), batch_size=5)))
    np.testing.assert_allclose(images.numpy(), IMAGES[:, None] / 127.5 - 1, atol=1e-6)
    assert labels.tolist() == LABELS[:, None].tolist()


def test_mnist_looks_in_the_cache_and_then_in_the_system(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(datasets.mnist, "_SYSTEM_HOME", tmp_path / "system")
    with pytest.raises(FileNotFoundError, match="t10k-images.*dataset-fashion-mnist"):
        datasets.FashionMNIST(mode="test")
    write_mnist(tmp_path / "system/fashion-mnist", "t10k", IMAGES, LABELS, compressed=False)
    assert len(datasets.FashionMNIST(mode="test")) == 5
    write_mnist(tmp_path / ".cache/paddle/dataset/fashion-mnist", "t10k", IMAGES[:2], LABELS[:2])
    assert len(datasets.FashionMNIST(mode="test")) == 2


WHOLE = idx_bytes(IMAGES)
ZIPPED = gzip.compress(WHOLE)
DAMAGED = {
    "empty": b"",
    "labels": idx_bytes(np.zeros(20)),
    "cut": WHOLE[:-1],
    "longer": WHOLE + b"\0",
    "huge": idx_bytes(IMAGES, (2**32 - 1,) * 3),
    "huge_and_empty": idx_bytes(IMAGES[:0], (2**32 - 1, 0, 9)),
    "huge_gzip": gzip.compress(idx_bytes(IMAGES, (2**20, 28, 28))),
    "plausible_gzip": gzip.compress(
        idx_bytes(np.random.default_rng(0).integers(0, 256, 50_000), (50_000, 28, 28))
    ),
    "cut_gzip": ZIPPED[:-5],
    "checksum": ZIPPED[:-8] + bytes(4) + ZIPPED[-4:],
    "garbled_gzip": ZIPPED[:10] + b"\xff" * 40,
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused_by_name_in_little_memory(tmp_path, name):
    images, labels = write_mnist(tmp_path, name, IMAGES, LABELS)
    images.write_bytes(DAMAGED[name])
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"{images.name} is damaged"):
            datasets.MNIST(images, labels, backend="cv2")
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_images_and_labels_must_be_equally_many(tmp_path):
    with pytest.raises(ValueError, match="5 images.*4 labels"):
        datasets.MNIST(*write_mnist(tmp_path, "train", IMAGES, LABELS[:4]))


def test_without_pillow_arrays_still_work(tmp_path, monkeypatch):
    paths = write_mnist(tmp_path, "train", IMAGES, LABELS)
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(RuntimeError, match="pip install pillow"):
        datasets.MNIST(*paths)
    assert datasets.MNIST(*paths, backend="cv2", transform=transforms.Resize(6))[0][0].shape == (8, 6)


@pytest.fixture
def root(tmp_path):
    for shade, name in enumerate(["cat/b.png", "cat/deep/a.PNG", "dog/a.bmp"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (3, 2), (shade, 10, 20)).save(tmp_path / name)
    (tmp_path / "dog/notes.txt").write_text("woof")
    (tmp_path / "cat/deep/loop").symlink_to(tmp_path / "cat")
    return tmp_path


def test_folders(root):
    labelled = datasets.DatasetFolder(root, transform=lambda image: image.getpixel((0, 0))[0])
    assert (labelled.classes, labelled.targets) == (["cat", "dog"], [0, 0, 1])
    assert list(labelled) == [(0, 0), (1, 0), (2, 1)]
    assert [image.size for (image,) in datasets.ImageFolder(root)] == [(3, 2)] * 3
    notes = [[str(root / "dog/notes.txt")]]
    assert list(datasets.ImageFolder(root, str, [".TXT"])) == notes
    assert list(datasets.ImageFolder(root, str, is_valid_file=lambda path: path.endswith("txt"))) == notes
    with pytest.raises(RuntimeError, match="no files that end in .gif"):
        datasets.DatasetFolder(root, extensions=[".gif"])
    with pytest.raises(FileNotFoundError):
        datasets.ImageFolder(root / "absent")


def test_image_backends(root, monkeypatch):
    path = root / "dog/a.bmp"
    assert vision.image_load(path).getpixel((0, 0)) == (2, 10, 20)
    assert vision.image_load(path, "tensor")[:, 0, 0].tolist() == [2, 10, 20]
    monkeypatch.setattr(vision.image, "_backend", "pil")
    vision.set_image_backend("cv2")
    assert vision.image_load(path)[0, 0].tolist() == [20, 10, 2]
    assert datasets.DatasetFolder(root)[2][0][0, 0].tolist() == [2, 10, 20]


def test_a_damaged_image_is_named(root):
    path = root / "dog/a.bmp"
    path.write_bytes(path.read_bytes()[:-10])
    for damaged in (path, root / "dog/notes.txt"):
        with pytest.raises(ValueError, match=f"{damaged.name} is not a readable image"):
            vision.image_load(damaged)


def test_what_tools_leave_in_a_folder_is_no_sample_and_no_class(root):
    for name in ["cat/._b.png", "cat/.thumbs/b.png", ".ipynb_checkpoints/a.png", "__MACOSX/cat/._b.png"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"")
    assert datasets.DatasetFolder(root).targets == [0, 0, 1]
    assert len(datasets.ImageFolder(root)) == 3


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bit_files_keep_their_high_bytes(tmp_path, suffix):
    path = tmp_path / f"ramp.{suffix}"
    Image.fromarray(np.uint16([[0, 9000, 63000]])).save(path)
    for pixels in (vision.image_load(path, "cv2"), np.asarray(datasets.ImageFolder(tmp_path)[0][0])):
        assert pixels.tolist() == [[[0] * 3, [35] * 3, [246] * 3]]


@pytest.mark.parametrize("pixels", [np.float32([[0, 0.5]]), np.int32([[-5, 70000]])])
def test_an_image_on_an_unknown_scale_is_not_made_rgb(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "scan.tif")
    with pytest.raises(ValueError, match=r"scan\.tif.*do not say what white is"):
        datasets.ImageFolder(tmp_path)[0]


@pytest.mark.parametrize("orientation", range(10))
def test_photos_are_turned_upright_despite_a_mistyped_tag(tmp_path, orientation):
    tags = struct.pack("<HHI4sHHI4s", 274, 3, 1, bytes([orientation]), 282, 2, 3, b"72")
    image, path = Image.fromarray(IMAGES.astype("uint8")), tmp_path / "photo.png"
    image.save(path, exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4))
    image.getexif()[274] = orientation
    np.testing.assert_array_equal(vision.image_load(path, "cv2")[..., ::-1], ImageOps.exif_transpose(image))


def test_unreadable_tags_leave_the_pixels_readable(tmp_path):
    Image.new("RGB", (3, 2)).save(tmp_path / "photo.png", exif=b"Exif\0\0nonsense")
    assert vision.image_load(tmp_path / "photo.png", "cv2").shape == (2, 3, 3)


def test_later_pages_of_a_file_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    first, second = (Image.new("L", (2, 2), shade) for shade in (1, 2))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=[second])
    image = vision.image_load("~/stack.tif")
    image.seek(1)
    assert image.getpixel((0, 0)) == 2
