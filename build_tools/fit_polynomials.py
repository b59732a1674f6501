"""Prints the coefficients in kernels/cpu/simd/vector_math.h. Needs mpmath; the build does not run it."""

import struct
from collections.abc import Callable
from typing import Any

import mpmath as mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

Function = Callable[[Any], Any]


def remez(target: Function, weight: Function, low: Any, high: Any, terms: int) -> tuple[list[Any], Any]:
    """The polynomial, highest power first, with the least maximum of weight * |polynomial - target|."""
    count = 24 * terms
    grid = [(low + high) / 2 - (high - low) / 2 * mp.cos(mp.pi * (i + 0.37) / count) for i in range(count)]
    targets, weights = [target(x) for x in grid], [weight(x) for x in grid]
    nodes = [round((count - 1) * (i + 0.5) / (terms + 1)) for i in range(terms + 1)]
    for _ in range(6):
        rows = [
            [grid[i] ** power for power in reversed(range(terms))] + [(-1) ** row / weights[i]]
            for row, i in enumerate(nodes)
        ]
        coefficients = list(mp.lu_solve(mp.matrix(rows), [targets[i] for i in nodes]))[:terms]
        errors = [
            w * (mp.polyval(coefficients, x) - t) for x, t, w in zip(grid, targets, weights, strict=True)
        ]
        nodes = [0]
        for i, error in enumerate(errors):
            if error * errors[nodes[-1]] < 0:
                nodes.append(i)
            elif abs(error) > abs(errors[nodes[-1]]):
                nodes[-1] = i
        while len(nodes) > terms + 1:
            nodes.pop(0 if abs(errors[nodes[0]]) < abs(errors[nodes[-1]]) else -1)
    return coefficients, max(map(abs, errors))


def problems(single: bool) -> dict[str, tuple[Function, Function, Any, Any, int]]:
    """Each table's target, its weight (for relative error in the final result), interval and size."""
    half_ln2, zero, root = mp.log(2) / 2 * 1.001, mp.mpf(0), mp.sqrt
    quarter_turn = (mp.pi / 4 * 1.04) ** 2
    pivot, last = (2, mp.mpf(11)) if single else (4, mp.mpf(28))

    def erfc_tail(q: Any) -> Any:
        a = pivot * (1 + q) / (1 - q)
        return mp.erfc(a) * mp.exp(a * a) * (a + pivot)

    tables: dict[str, tuple[Function, Function, Any, Any, int]] = {
        "exp": (lambda r: (mp.expm1(r) - r) / r**2, abs, -half_ln2, half_ln2, 5 if single else 11),
        "log": (
            lambda z: (2 * mp.atanh(root(z)) / root(z) - 2) / z,
            lambda z: z / 2,
            zero,
            (3 - root(8)) ** 2,
            3 if single else 7,
        ),
        "sin": (lambda z: (mp.sinc(root(z)) - 1) / z, abs, zero, quarter_turn, 3 if single else 6),
        "cos": (
            lambda z: (mp.cos(root(z)) - 1 + z / 2) / z**2,
            lambda z: z * z,
            zero,
            quarter_turn,
            3 if single else 6,
        ),
        "tanh": (
            lambda z: (mp.tanh(root(z)) / root(z) - 1) / z,
            abs,
            zero,
            (half_ln2 / 2) ** 2,
            3 if single else 6,
        ),
        "erf": (lambda z: mp.erf(root(z)) / root(z) - 1, lambda z: 1, zero, mp.mpf(1), 7 if single else 13),
        "erfc": (
            erfc_tail,
            lambda q: 1 / erfc_tail(q),
            mp.mpf(-1),
            (last - pivot) / (last + pivot),
            10 if single else 22,
        ),
    }
    if single:  # for kernels/cpu/matmul/linear_simd.c, which needs only absolute accuracy
        tables["log_tail"] = (
            lambda a: mp.log(mp.ncdf(-a)),
            lambda a: mp.ncdf(-a) * (1 + a),
            zero,
            zero + 5.5,
            9,
        )
    return tables


def main() -> None:
    mp.mp.dps = 50
    for kind, suffix in ("float", "f32"), ("double", "f64"):
        for name, problem in problems(kind == "float").items():
            coefficients, error = remez(*problem)
            if kind == "float":
                texts = [f"{struct.unpack('f', struct.pack('f', c))[0]:.9g}f" for c in coefficients]
            else:
                texts = [repr(float(c)) for c in coefficients]
            print(f"/* error 2^{float(mp.log(error, 2)):.1f} */")
            print(f"static const {kind} {name}_terms_{suffix}[] = {{{', '.join(texts)}}};")


if __name__ == "__main__":
    main()
