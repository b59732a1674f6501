"""Prints the tables of coefficients with the given names, or all. Needs mpmath; the build does not run it.

C takes them from kernels/cpu/simd/vector_math.h, and bodies from kernels/dispatch/polynomials.txt.
"""

import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

Function = Callable[[Any], Any]


class Problem(NamedTuple):
    target: Function
    low: Any
    high: Any
    terms: tuple[int, int]  # for float32 and for float64
    weight: Function | None = None  # turns an error into the final result's; by default it is relative
    divisor_terms: tuple[int, int] = (1, 1)


def remez(problem: Problem, terms: int, divisor_terms: int) -> tuple[list[Any], list[Any], Any]:
    """The quotient of polynomials, highest power first, with the least weighted error, and that error."""
    low, high, size = mp.mpf(problem.low), mp.mpf(problem.high), terms + divisor_terms
    count = 24 * (size - 1)
    shares = [(1 - mp.cos(mp.pi * (i + 0.37) / count)) / 2 for i in range(count)]
    # The quotients start at 0, and their errors alternate fastest there.
    grid = [(high + 1) ** s - 1 if divisor_terms > 1 else low + (high - low) * s for s in shares]
    targets = [problem.target(x) for x in grid]
    weights = [problem.weight(x) for x in grid] if problem.weight else [1 / abs(t) for t in targets]
    nodes, divisor = [round((count - 1) * (i + 0.5) / size) for i in range(size)], [1]
    for _ in range(6):
        rows = [
            [grid[i] ** power for power in reversed(range(terms))]
            + [-targets[i] * grid[i] ** power for power in range(divisor_terms - 1, 0, -1)]
            + [(-1) ** row * mp.polyval(divisor, grid[i]) / weights[i]]
            for row, i in enumerate(nodes)
        ]
        solution = list(mp.lu_solve(mp.matrix(rows), [targets[i] for i in nodes]))
        dividend, divisor = solution[:terms], [*solution[terms:-1], 1]
        errors = [
            w * (mp.polyval(dividend, x) / mp.polyval(divisor, x) - t)
            for x, t, w in zip(grid, targets, weights, strict=True)
        ]
        nodes = [0]
        for i, error in enumerate(errors):
            if error * errors[nodes[-1]] < 0:
                nodes.append(i)
            elif abs(error) > abs(errors[nodes[-1]]):
                nodes[-1] = i
        while len(nodes) > size:
            nodes.pop(0 if abs(errors[nodes[0]]) < abs(errors[nodes[-1]]) else -1)
    return dividend, divisor, max(map(abs, errors))


def _past_linear(odd: Function) -> Function:
    """The p of odd(x) = x + x^3 p(x^2)."""
    return lambda z: (odd(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def for_c(single: bool) -> dict[str, Problem]:
    half_ln2, quarter_turn, root = mp.log(2) / 2 * 1.001, (mp.pi / 4 * 1.04) ** 2, mp.sqrt
    atanh, s_square = _past_linear(mp.atanh), (3 - root(8)) ** 2

    def tail(a: Any) -> Any:
        return mp.ncdf(-a) * mp.exp(a * a / 2)

    return {
        "exp": Problem(lambda r: (mp.expm1(r) - r) / r**2, -half_ln2, half_ln2, (5, 11), abs),
        "log": Problem(lambda z: 2 * atanh(z), 0, s_square, (3, 7), lambda z: z / 2),
        "pow": Problem(lambda z: (atanh(z / 4) - 1 / mp.mpf(3)) / 4 / z, 0, 4 * s_square, (3, 7), mp.sqrt),
        "sin": Problem(_past_linear(mp.sin), 0, quarter_turn, (3, 6), abs),
        "cos": Problem(
            lambda z: (mp.cos(root(z)) - 1 + z / 2) / z**2, 0, quarter_turn, (3, 6), lambda z: z * z
        ),
        "tanh": Problem(_past_linear(mp.tanh), 0, (half_ln2 / 2) ** 2, (3, 6), abs),
        "erf": Problem(lambda z: mp.erf(root(z)) / root(z) - 1, 0, 1, (7, 13), lambda z: 1),
        "tail": Problem(tail, 0, 15, (5, 0), None, (6, 0))
        if single
        else Problem(lambda a: 1 / tail(a) - a * float(root(2 * mp.pi)), 0, 40, (0, 11), tail, (0, 11)),
    }


def _erfinv_ratio(w: Any) -> Any:
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def for_bodies() -> dict[str, Problem]:
    root, zero = mp.sqrt, mp.findroot(mp.digamma, 1.46)

    def past_stirling(a: Any) -> Any:
        return (mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2) * a

    def near(order: int) -> Problem:
        return Problem(lambda w: mp.besseli(order, 10 * root(w)) / (10 * root(w)) ** order, 0, 1, (11, 17))

    def far(order: int) -> Problem:
        scaled = lambda a: mp.besseli(order, a) * mp.exp(-a) * root(a)  # noqa: E731
        return Problem(lambda u: scaled(20 / (u + 1)), -1, 1, (5, 19))

    return {
        "asin": Problem(_past_linear(mp.asin), 0, 0.25, (5, 12), abs),
        "atan": Problem(_past_linear(mp.atan), 0, 1, (8, 19), abs),
        "softplus": Problem(_past_linear(lambda s: 2 * mp.atanh(s / 2)), 0, 4 / mp.mpf(9), (4, 9), abs),
        "sinc": Problem(lambda z: (mp.sincpi(root(z)) - 1) / z, 0, 0.25, (4, 7), abs),
        "sinc_slope": Problem(lambda z: (mp.cospi(root(z)) - mp.sincpi(root(z))) / z, 0, 0.25, (5, 8)),
        "erfinv": Problem(lambda u: _erfinv_ratio(u + 3.125), -3.125, 3.125, (11, 24)),
        "erfinv_tail": Problem(lambda u: _erfinv_ratio((u + 3.25) ** 2), -0.75, 0.75, (8, 20)),
        "erfinv_far": Problem(lambda u: _erfinv_ratio((u + 5) ** 2), -1, 1.01, (2, 18)),
        "lgamma": Problem(lambda t: mp.loggamma(1 + t) / (t * (t - 1)), 0, 7, (5, 10), None, (5, 10)),
        "lgamma_far": Problem(lambda w: past_stirling(1 / root(w)), 0, 1 / 64, (2, 5), abs),
        "digamma": Problem(lambda a: a * mp.digamma(a) / (a - zero), 0, 8, (6, 10), None, (5, 9)),
        "digamma_far": Problem(
            lambda w: (-mp.log(w) / 2 - root(w) / 2 - mp.digamma(1 / root(w))) / w, 0, 1 / 64, (2, 6), abs
        ),
        "trigamma": Problem(lambda a: a * a * mp.psi(1, a), 0, 8, (5, 9), None, (5, 9)),
        "trigamma_far": Problem(
            lambda w: (mp.psi(1, 1 / root(w)) / root(w) - 1 - root(w) / 2) / w, 0, 1 / 64, (2, 6), abs
        ),
        **{"i0": near(0), "i1": near(1), "i0_far": far(0), "i1_far": far(1)},
    }


def _text(coefficient: Any, single: bool) -> str:
    return (
        f"{struct.unpack('f', struct.pack('f', coefficient))[0]:#.9g}" if single else repr(float(coefficient))
    )


def main(names: list[str]) -> None:
    mp.mp.dps = 60
    for single, kind, bits in (True, "float", 32), (False, "double", 64):
        in_c = for_c(single)
        for name, problem in (in_c | for_bodies()).items():
            if (names and name not in names) or not problem.terms[not single]:
                continue
            *tables, error = remez(problem, problem.terms[not single], problem.divisor_terms[not single])
            texts = [[_text(c, single) for c in table] for table in tables if len(table) > 1]
            print(f"{name}, float{bits}: error 2^{float(mp.log(error, 2)):.1f}", file=sys.stderr)
            if name not in in_c:
                print(f"{name}_terms float{bits}", " / ".join(map(" ".join, texts)))
                continue
            for part, table in zip(("terms", "divisor_terms"), texts, strict=False):
                numbers = ", ".join(text + "f" * single for text in table)
                print(f"static const {kind} {name}_{part}_f{bits}[] = {{{numbers}}};")


if __name__ == "__main__":
    main(sys.argv[1:])
