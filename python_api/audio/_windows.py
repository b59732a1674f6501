"""Symmetric windows of two or more samples. Each takes their distances from its centre, from 0 to 1."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def _cosines(r: Array, weights: Sequence[float]) -> Any:
    return np.cos(math.pi * r[:, None] * np.arange(len(weights))) @ np.asarray(weights, float)


def _samples(r: Array) -> Array:
    return r * ((r.size - 1) / 2)


def _exponential(r: Array, center: float | None = None, tau: float = 1.0) -> Any:
    return np.exp(-(_samples(r) if center is None else abs(np.arange(r.size) - center)) / tau)


def _tukey(r: Array, alpha: float = 0.5) -> Any:
    return _cosines(np.maximum(1 - (1 - r) / min(alpha, 1), 0), [0.5, 0.5]) if alpha > 0 else np.ones(r.size)


def _taylor(r: Array, nbar: int = 4, sll: float = 30, norm: bool = True) -> Any:
    """The first nbar - 1 side lobes are about `sll` decibels below the main one."""
    m, level = np.arange(1, nbar), (math.acosh(10 ** (sll / 20)) / math.pi) ** 2
    zeros = nbar**2 * (level + (m - 0.5) ** 2) / (level + (nbar - 0.5) ** 2)
    poles = 1 - (m[:, None] / m) ** 2 + np.eye(m.size)
    weights = [1, *((-1.0) ** (m + 1) * np.prod((1 - m[:, None] ** 2 / zeros) / poles, 1))]
    return _cosines(r * (1 - 1 / r.size), weights) / (sum(weights) if norm else 1)


WINDOWS: dict[str, Callable[..., Any]] = {
    "bartlett": lambda r: 1 - r,
    "blackman": lambda r: _cosines(r, [0.42, 0.5, 0.08]),
    "bohman": lambda r: (1 - r) * np.cos(math.pi * r) + np.sin(math.pi * r) / math.pi,
    "cosine": lambda r: np.cos(math.pi * _samples(r) / r.size),
    "exponential": _exponential,
    "gaussian": lambda r, std: np.exp(-0.5 * (_samples(r) / std) ** 2),
    "general_cosine": _cosines,
    "general_gaussian": lambda r, p, sig: np.exp(-0.5 * abs(_samples(r) / sig) ** (2 * p)),
    "general_hamming": lambda r, alpha: _cosines(r, [alpha, 1 - alpha]),
    "hamming": lambda r: _cosines(r, [0.54, 0.46]),
    "hann": lambda r: _cosines(r, [0.5, 0.5]),
    "kaiser": lambda r, beta: np.i0(beta * np.sqrt(1 - r * r)) / np.i0(beta),
    "nuttall": lambda r: _cosines(r, [0.3635819, 0.4891775, 0.1365995, 0.0106411]),
    "taylor": _taylor,
    "triang": lambda r: 1 - _samples(r) / ((r.size + 1) // 2),
    "tukey": _tukey,
}
