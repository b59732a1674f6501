"""The fused functions that Paddle has only for GPUs."""

import numpy as np

from dygrad.incubate.nn import functional as fused
from tests.ops.table import cases, error, normal, sample


def rotary(q, sin=None, cos=None, position_ids=None, use_neox_rotary_style=True, time_major=False):
    x = q.swapaxes(0, 1) if time_major else q
    places = np.arange(x.shape[1])[None] if position_ids is None else position_ids
    width = x.shape[3]
    first = np.arange(0, width, 2) if use_neox_rotary_style else np.arange(width // 2)
    second = first + (1 if use_neox_rotary_style else width // 2)
    out = np.empty_like(x)
    if sin is None:
        angles = places[:, :, None, None] / 10000 ** (np.arange(0, width, 2) / width)
        turned = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles)
        out[..., first], out[..., second] = turned.real, turned.imag
    else:
        out[..., first], out[..., second] = -x[..., second], x[..., first]
        out = out * sin[places][:, :, None] + x * cos[places][:, :, None]
    return out.swapaxes(0, 1) if time_major else out


PLACES = np.array([[4, 0, 1], [2, 2, 3]])
cases(
    lambda q, *tables, **options: fused.fused_rotary_position_embedding(q, q, None, *tables, **options)[1],
    name="api.fused_rotary_position_embedding",
    reference=rotary,
    samples=[
        sample(normal(2, 3, 2, 6)),
        sample(normal(3, 2, 1, 4), None, None, PLACES, False, True),
        sample(normal(2, 3, 2, 4), normal(5, 4), normal(5, 4), PLACES),
        sample(normal(2, 3, 2, 4), normal(5, 4), normal(5, 4), None, False),
    ],
    errors=[error(ValueError, "a row for each", normal(2, 3, 2, 4), normal(2, 4), normal(2, 4))],
)
cases(
    fused.fused_linear_activation,
    reference=lambda x, y, bias, trans_x, trans_y, activation: np.maximum(x @ y.T + bias, 0),
    samples=[sample(normal(2, 3), normal(4, 3), normal(4), False, True, "relu")],
)
cases(
    fused.fused_dropout_add,
    reference=lambda x, y, p, training, mode: x * (1 - p) + y,
    samples=[sample(normal(5), normal(5), 0.25, False, "downscale_in_infer")],
)
