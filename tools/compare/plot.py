"""Draws the speed-ups as an SVG bar chart with a logarithmic axis."""

from __future__ import annotations

import html
import math

from tools.compare.results import Row, name_of

_WIDTH, _LEFT, _RIGHT, _TOP, _STEP = 780, 170, 170, 62, 24
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_FASTER, _SLOWER = "#2a7f9e", "#d9822b"


def _text(x: float, y: float, text: str, anchor: str = "start", size: int = 13) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} font-size="{size}">{html.escape(text)}</text>'


def _upright(x: float, top: float, bottom: float, color: str) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{color}"/>'


def draw(rows: list[Row]) -> str:
    """Returns a bar from 1x to each workload's speed-up."""
    bars = [(row, row.speedup) for row in rows if row.speedup and row.workload != "import"]
    values = [0.5, 2, *(speedup for _, speedup in bars)]
    low, high = math.log(min(values) / 1.2), math.log(max(values) * 1.2)
    bottom = _TOP + _STEP * len(bars)

    def x_of(value: float) -> float:
        return _LEFT + (math.log(value) - low) / (high - low) * (_WIDTH - _LEFT - _RIGHT)

    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        _text(16, 26, "The fastest peer's time over Shardwise's", size=16),
        _text(16, 46, "In an orange bar, the peer is faster.", size=12),
    ]
    for tick in _TICKS:
        if low <= math.log(tick) <= high:
            parts.append(_upright(x_of(tick), _TOP, bottom, "#555" if tick == 1 else "#ddd"))
            parts.append(_text(x_of(tick), bottom + 16, f"{tick:g}x", "middle", 12))
    for index, (row, speedup) in enumerate(bars):
        y = _TOP + _STEP * index
        start, end = sorted((x_of(1), x_of(speedup)))
        color = _FASTER if speedup >= 1 else _SLOWER
        parts += [
            _text(_LEFT - 10, y + 16, row.workload, "end"),
            f'<path d="M{start:.1f} {y + 12}H{end:.1f}" stroke="{color}" stroke-width="14"/>',
            _text(_WIDTH - _RIGHT + 10, y + 16, f"{speedup:.3g}x {name_of(row.rival or '')}"),
        ]
    size = f'width="{_WIDTH}" height="{bottom + 30}" viewBox="0 0 {_WIDTH} {bottom + 30}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([head, *parts, "</svg>\n"])
