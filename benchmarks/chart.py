"""Speed-ups as a bar chart in SVG."""

import math
from html import escape

_LEFT, _PLOT, _RIGHT, _TOP, _ROW, _GAP = 250, 400, 50, 40, 20, 10  # pixels


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def svg(title: str, groups: dict[str, dict[str, float]]) -> str:
    """A bar for each workload of each group. Bars start at 1, on a logarithmic axis."""
    powers = [math.log2(ratio) for ratios in groups.values() for ratio in ratios.values()]
    low, high = min(0, math.floor(min(powers))), max(1, math.ceil(max(powers)))

    def place(ratio: float) -> float:
        return _LEFT + _PLOT * (math.log2(ratio) - low) / (high - low)

    bars, y = [], _TOP
    for group, ratios in groups.items():
        bars.append(_text(10, y + 13, group, 'font-weight="bold"'))
        for name, ratio in ratios.items():
            left, right = sorted((place(1), place(ratio)))
            colour = "#2f6fb3" if ratio >= 1 else "#c0472f"
            bars += [
                _text(_LEFT - 8, y + 13, name, 'text-anchor="end"'),
                f'<rect x="{left:.0f}" y="{y + 2}" width="{right - left:.0f}" height="14" fill="{colour}"/>',
                _text(right + 5, y + 13, f"{ratio:.2f}"),
            ]
            y += _ROW
        y += _GAP
    axis = []
    for tick in (2.0**power for power in range(low, high + 1)):
        stroke = "#444" if tick == 1 else "#ddd"
        axis.append(f'<path d="M{place(tick):.0f} {_TOP - 4}V{y - 4}" stroke="{stroke}"/>')
        axis.append(_text(place(tick), y + 10, f"{tick:g}x", 'text-anchor="middle"'))
    size = f'width="{_LEFT + _PLOT + _RIGHT}" height="{y + 20}"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="white"/>',
        _text(10, 22, title, 'font-size="14"'),
    ]
    return "\n".join([*head, *axis, *bars, "</svg>", ""])
