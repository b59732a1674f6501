"""Formulas on x and y of [6, 10] and a row of [10], each with the launches that it takes when it is fused."""

import numpy as np

import dygrad
import dygrad.nn.functional as F


def gate(x, y, row):
    return dygrad.where(x > y, x * y + row, x / 3)


def written_into_a_slice(x, y, row):
    y[1:, 2:] = (x * 2 + row)[:-1, :-2]
    return y


def two_results(x, y, row):
    shared = dygrad.tanh(x + y)
    results = [shared * 2, (shared - row).astype("float16")]
    del shared
    dygrad.device.synchronize()
    return results


def in_half(dtype):
    def formula(x, y, row):
        x, y = x.astype(dtype), y.astype(dtype)
        return (F.gelu(x * y + 0.1) * 1000 - x).clone()

    return formula


def narrow_integers(x, y, row):
    wrapped = (x * 50).astype("int8") * 7 + 100
    return (wrapped // 3).astype("int64") + 2**40 + (y > 0).astype("int64")


def too_large_for_arguments(x, y, row):
    """Each window needs three axes, and so 96 bytes."""
    total = 0
    for i in range(20):
        total = total + x.as_strided([2, 8, 8], [3, 2, 1], 4 * i) * y.as_strided([2, 8, 8], [3, 2, 1], 4 * i)
    return total


FORMULAS = {
    "a gate": (gate, 1),
    "slices": (lambda x, y, row: x[1:, 1:] * y[:-1, :-1] + x[::-1][1:, :-1] - row[1:], 1),
    "shapes with no axes in common": (lambda x, y, row: (x + row).reshape([10, 6]) * y[:, 0] - 1, 1),
    "a write": (written_into_a_slice, 1),
    "two results": (two_results, 1),
    "float16": (in_half("float16"), 1),
    "bfloat16": (in_half("bfloat16"), 1),
    "float64": (lambda x, y, row: dygrad.exp(x.astype("float64") * 0.1) + 1e-9, 1),
    "narrow integers": (narrow_integers, 1),
    "too large for arguments": (too_large_for_arguments, 1),
    "a sum of rows": (lambda x, y, row: ((x - row) ** 2).sum(1), 1),
    "a mean of columns": (lambda x, y, row: (x * y).astype("float16").mean(0), 1),
    "a maximum": (lambda x, y, row: (x - y).abs().max(), 1),
    "a position": (lambda x, y, row: (x * row).argmin(1), 1),
    "a sum in parts": (lambda x, y, row: (x.flatten().expand([1000, 60]) * 3 - y.flatten()).sum(), 2),
}


def outcome(formula, fuses, launched, rows=6):
    """The bytes of the results. `launched` is left with the formula's own kernels."""
    rng = np.random.default_rng(0)
    inputs = [dygrad.to_tensor(rng.standard_normal(shape, "f")) for shape in [(rows, 10), (rows, 10), 10]]
    launched.clear()
    before = dygrad.get_flags(["FLAGS_fusion", "FLAGS_fusion_min_size"])
    dygrad.set_flags({"FLAGS_fusion": fuses, "FLAGS_fusion_min_size": 0})
    try:
        results = formula(*inputs)
        return [each.numpy().tobytes() for each in (results if isinstance(results, list) else [results])]
    finally:
        dygrad.set_flags(before)
