"""Read the text in an image with PP-OCRv4, from Paddle's own files. The inference-only build is enough.

One model marks the pixels that are text, and another reads each line. The folders are PaddleOCR's
`ch_PP-OCRv4_det_infer` and `ch_PP-OCRv4_rec_infer`, and the characters are its `ppocr_keys_v1.txt`.
This needs `pip install pillow scipy protobuf`.

    python examples/ocr.py IMAGE --detection FOLDER --recognition FOLDER --characters FILE
"""

import argparse
import itertools
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy import ndimage

from dygrad import inference

Floats = NDArray[np.float64]

LONGEST_SIDE, STRIDE = 960, 32  # of the detector's input
PIXEL_THRESHOLD, LINE_THRESHOLD, TEXT_THRESHOLD = 0.3, 0.6, 0.5
GROWTH = 1.5  # The detector is trained to mark a shrunken line.
LINE_HEIGHT, LEAST_WIDTH = 48, 320  # of the reader's input
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def predicted(predictor: inference.Predictor, pixels: Floats) -> NDArray[np.float32]:
    (result,) = predictor.run([pixels.transpose(2, 0, 1)[None].astype("float32")])
    return np.asarray(result)[0]


def bgr(image: Image.Image) -> Floats:
    return np.asarray(image)[..., ::-1] / 255


def rectangle_around(points: Floats) -> Floats:
    """The corners of a grown line of text, anticlockwise from the top left. It lies along its main axis."""
    centre = points.mean(0)
    spreads, directions = np.linalg.eigh(np.cov(points.T))
    is_line = spreads[1] > 4 * spreads[0] and abs(directions[0, 1]) > 0.5  # and not a lone character
    right = directions[:, 1] * np.sign(directions[0, 1]) if is_line else np.array([1.0, 0.0])
    axes = np.array([right, [-right[1], right[0]]])
    along = (points - centre) @ axes.T
    low, high = along.min(0), along.max(0)
    margin = GROWTH * (high - low).prod() / (2 * (high - low).sum())
    (x0, y0), (x1, y1) = low - margin, high + margin
    return np.asarray(centre + np.array([[x0, y0], [x0, y1], [x1, y1], [x1, y0]]) @ axes)


def find_lines(detector: inference.Predictor, image: Image.Image) -> list[Floats]:
    scale = min(LONGEST_SIDE / max(image.size), 1)
    width, height = (max(round(side * scale / STRIDE), 1) * STRIDE for side in image.size)
    (chances,) = predicted(detector, (bgr(image.resize((width, height))) - MEAN) / STD)
    labels, _ = ndimage.label(chances > PIXEL_THRESHOLD)
    lines = []
    for rows, columns in ndimage.value_indices(labels, ignore_value=0).values():
        if min(np.ptp(rows), np.ptp(columns)) >= 3 and chances[rows, columns].mean() > LINE_THRESHOLD:
            points = (np.stack([columns, rows], 1) + 0.5) * image.size / (width, height)
            lines.append(rectangle_around(points))
    return in_reading_order(lines)


def in_reading_order(lines: list[Floats]) -> list[Floats]:
    rows: list[list[Floats]] = []
    for line in sorted(lines, key=lambda corners: corners[0, 1]):
        if not rows or line[0, 1] > rows[-1][0][:2, 1].mean():
            rows.append([])
        rows[-1].append(line)
    return [line for row in rows for line in sorted(row, key=lambda corners: corners[0, 0])]


def read_line(
    reader: inference.Predictor, characters: list[str], image: Image.Image, corners: Floats
) -> tuple[str, float]:
    """The text, and the model's confidence in it."""
    width, height = (math.ceil(math.dist(corners[0], corners[i])) for i in (3, 1))
    line = image.transform(
        (width, height), Image.Transform.QUAD, corners.ravel().tolist(), Image.Resampling.BICUBIC
    )
    width = math.ceil(width * LINE_HEIGHT / height)
    pixels = np.zeros((LINE_HEIGHT, max(width, LEAST_WIDTH), 3))
    pixels[:, :width] = bgr(line.resize((width, LINE_HEIGHT))) * 2 - 1
    chances = predicted(reader, pixels)
    if chances.shape[1] != len(characters):
        raise SystemExit(f"The model knows {chances.shape[1] - 2} characters, not {len(characters) - 2}.")
    # CTC: a class that repeats counts once, and class 0 stands between characters.
    best = chances.argmax(1)
    text = "".join(characters[index] for index, _ in itertools.groupby(best))
    return text.strip(), float(chances.max(1)[best > 0].mean()) if text else 0.0


def main(arguments: list[str] | None = None) -> list[str]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("image", type=Path)
    for option in ("--detection", "--recognition", "--characters"):
        parser.add_argument(option, type=Path, required=True)
    args = parser.parse_args(arguments)
    if missing := [str(path) for path in vars(args).values() if not path.exists()]:
        parser.error(f"there is no {', '.join(missing)}")
    characters = ["", *args.characters.read_text("utf-8").removesuffix("\n").split("\n"), " "]
    detector, reader = (
        inference.create_predictor(inference.Config(at)) for at in (args.detection, args.recognition)
    )
    with Image.open(args.image) as file:
        upright = ImageOps.exif_transpose(file).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    found = []
    for corners in find_lines(detector, image):
        text, confidence = read_line(reader, characters, image, corners)
        if confidence > TEXT_THRESHOLD:
            print(f"{corners[0, 0]:5.0f} {corners[0, 1]:5.0f}  {confidence:.2f}  {text}")
            found.append(text)
    return found


if __name__ == "__main__":
    main()
