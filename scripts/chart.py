"""A bar chart of gains, as SVG."""

import math
from collections.abc import Mapping

WIDTH, LINE, BARS_START, LONGEST_BAR = 720, 24, 330, 330


def bars(title: str, gains: Mapping[str, float]) -> str:
    """The scale is logarithmic, so a bar starts at 1x, and a loss would point to the left."""
    scale = LONGEST_BAR / math.log(max(*gains.values(), 2))
    parts, y = [f'<text x="12" y="24" font-weight="bold">{title} (log scale)</text>'], 32
    for name, gain in gains.items():
        y, length = y + LINE, round(math.log(gain) * scale)
        parts += [
            f'<text x="12" y="{y}">{name}</text>',
            f'<path d="M{BARS_START} {y - 5}h{length}" stroke="#1f6feb" stroke-width="16"/>',
            f'<text x="{BARS_START + max(length, 0) + 6}" y="{y}">{gain:.1f}x</text>',
        ]
    size = f'width="{WIDTH}" height="{y + LINE}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
