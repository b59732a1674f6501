"""Making boxes, coding them against each other, and sorting them by size. The results are constants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

import dygrad
from dygrad._binding.api import api
from dygrad._binding.numbers import choice, integer, positive, real
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import larger
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops._host import box_levels
from dygrad.kernels.ops.copy import clone, full, on_device
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.taps import remembered
from dygrad.vision._images import numbers
from dygrad.vision.ops._shared import constant, counting, images_of, on_host, positives, shaped


def _sides_first(boxes: Tensor) -> Tensor:
    """Arithmetic is faster along the boxes than along their four numbers."""
    return widen(boxes.detach()).moveaxis(-1, 0).contiguous()


def decoded(priors: Tensor, deltas: Tensor, border: int, growth: float | None = None) -> Tensor:
    """The boxes that `deltas` make of `priors`. Here the four numbers of each lie along axis 0."""
    sizes = priors[2:] - priors[:2] + border
    centres = deltas[:2] * sizes + (priors[:2] + sizes / 2)
    halves = (deltas[2:] if growth is None else deltas[2:].clip(max=growth)).exp() * (sizes / 2)
    return dygrad.concat([centres - halves, centres + halves - border])


@api
def box_coder(
    prior_box: Tensor,
    prior_box_var: Tensor | Sequence[float] | None,
    target_box: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """Encode boxes relative to prior boxes, or decode them.

    A code is the shift of the centre and the log of the ratio of the sizes, divided by `prior_box_var`.
    Encoding takes N targets and M priors to [N, M, 4]. Decoding takes that back, with the priors repeated
    along `axis`. Unless `box_normalized`, a box includes the pixels of its far edges.
    """
    op, border = "box_coder", int(not box_normalized)
    count = shaped(prior_box, op, "prior_box", "priors", 4)._shape[0]
    priors = _sides_first(prior_box)[:, None]
    if isinstance(prior_box_var, Tensor):
        spread = _sides_first(shaped(prior_box_var, op, "prior_box_var", count, 4))[:, None]
    else:
        four = [1.0] * 4 if prior_box_var is None else numbers(prior_box_var, op, "prior_box_var")
        spread = shaped(constant(np.array(four), priors), op, "prior_box_var", 4)[:, None, None]
    if choice(code_type, op, "code_type", "encode_center_size", "decode_center_size")[0] == "e":
        targets = _sides_first(shaped(target_box, op, "target_box", "targets", 4))[..., None]
        sizes = priors[2:] - priors[:2] + border
        shifts = ((targets[2:] + targets[:2]) / 2 - (priors[:2] + sizes / 2)) / sizes
        out = dygrad.concat([shifts, ((targets[2:] - targets[:2] + border) / sizes).abs().log()]) / spread
    elif parse_int(axis, op, "axis") == 0:
        deltas = _sides_first(shaped(target_box, op, "target_box", "targets", count, 4))
        out = decoded(priors, deltas * spread, border)
    elif axis == 1:
        deltas = _sides_first(shaped(target_box, op, "target_box", count, "targets", 4))
        out = decoded(priors.moveaxis(1, 2), deltas * spread.moveaxis(1, 2), border)
    else:
        raise InvalidArgumentError(f"{op}: axis must be 0 or 1, but it is {axis}.")
    return dygrad.stack(out.astype(target_box.dtype).unbind(0), -1)


def _prior_sizes(
    least: list[float], most: list[float], aspect_ratios: list[float], flip: bool, square_second: bool
) -> tuple[tuple[float, float], ...]:
    ratios = [1.0]
    for ratio in aspect_ratios:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sizes = []
    for i, size in enumerate(least):
        own = [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios]
        if most:
            side = math.sqrt(size * most[i])
            own.insert(1 if square_second else len(own), (side, side))
        sizes += own
    return tuple(sizes)


@remembered  # A model asks for the same ones at every step.
def _priors(height: int, width: int, frame: Shape, *settings: Any) -> tuple[Tensor, Tensor]:
    sizes, spread, cell, shift, clip, dtype, device = settings
    like = widen(full((), 0, dtype, device))

    def on_axes(wide: float, high: float) -> Tensor:
        return dygrad.to_tensor([wide, high], like.dtype, device).tile([2 * len(sizes)])

    def centres(axis: int, count: int) -> Tensor:
        step = cell[axis] / frame[axis] if all(cell) else 1 / larger(count, 1)
        return (counting(count, like)[:, None] + shift) * (on_axes(0.0, step) if axis else on_axes(step, 0.0))

    reach = constant(np.ravel([[-wide, -high, wide, high] for wide, high in sizes]) / 2, like)
    boxes = centres(1, height)[:, None] + (centres(0, width) + reach / on_axes(*frame))
    boxes = (boxes.clip(0, 1) if clip else boxes).astype(dtype)
    variances = constant(np.tile(spread, len(sizes)), boxes).expand(boxes._shape)
    return boxes.unflatten(2, [len(sizes), 4]), variances.unflatten(2, [len(sizes), 4])


@api
def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: float | Sequence[float],
    max_sizes: float | Sequence[float] | None = None,
    aspect_ratios: float | Sequence[float] = [1.0],
    variance: Sequence[float] = [0.1, 0.1, 0.2, 0.2],
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = [0.0, 0.0],
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """SSD's default boxes, [H, W, boxes, 4] in shares of `image`, and `variance` for each.

    Each cell of `input` gets, for each of `min_sizes`, a square, a box for each other ratio, and a square
    between that size and its `max_sizes`, which `min_max_aspect_ratios_order` puts second. `steps` is the
    (width, height) of a cell, where it does not follow from the sizes.
    """
    op = "prior_box"
    height, width = shaped(input, op, "input", "N", "C", "H", "W")._shape[2:]
    frame = shaped(image, op, "image", "N", "C", "H", "W", kind="numbers")._shape[:1:-1]
    least, spread = positives(min_sizes, op, "min_sizes"), numbers(variance, op, "variance")
    most = [] if max_sizes is None else positives(max_sizes, op, "max_sizes")
    cell = [real(step, op, "steps", 0) for step in numbers(steps, op, "steps")]
    if not least or len(most) not in (0, len(least)) or len(spread) != 4 or len(cell) != 2 or 0 in frame:
        raise InvalidArgumentError(
            f"{op}: it takes an image with pixels, min_sizes, no max_sizes or as many, four variances "
            f"and two steps, but they are {image.shape}, {least}, {most}, {spread} and {cell}."
        )
    ratios, shift = positives(aspect_ratios, op, "aspect_ratios"), real(offset, op, "offset")
    shapes = _prior_sizes(least, most, ratios, flip, min_max_aspect_ratios_order)
    settings = shapes, tuple(spread), tuple(cell), shift, bool(clip), input.dtype, input._device
    boxes, variances = _priors(height, width, frame, *settings)
    return clone(boxes), clone(variances)


@api
def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:
    """Assign boxes to the levels of a feature pyramid, by their size.

    A box with a side of `refer_scale` goes to `refer_level`, and one level up for each doubling. Returns each
    level's boxes; where each box lies in their concatenation; and, with `rois_num`, how many boxes each image
    has on each level.
    """
    op = "distribute_fpn_proposals"
    boxes = widen(shaped(fpn_rois, op, "fpn_rois", "boxes", 4).detach())
    low = integer(min_level, op, "min_level", 0)
    count = integer(max_level, op, "max_level", low) - low + 1
    if low + count > 100:
        raise InvalidArgumentError(f"{op}: max_level must be below 100, but it is {max_level}.")
    scale, shift = positive(refer_scale, op, "refer_scale"), real(refer_level, op, "refer_level")
    images = None if rois_num is None else images_of(rois_num, len(boxes), op, "rois_num")
    order, restore, counts = box_levels(
        on_host(boxes),
        images if images is None else on_host(images),
        *(float(bool(pixel_offset)), scale, shift, low, count, 1 if rois_num is None else len(rois_num)),
    )
    device, ends = fpn_rois._device, list(accumulate(map(sum, counts.tolist())))
    rois, order = fpn_rois.detach(), on_device(order, device)
    levels = [take(rois, order[start:end], 0) for start, end in zip([0, *ends], ends)]
    per_image = None if images is None else [clone(row) for row in on_device(counts, device)]
    return levels, on_device(restore, device), per_image
