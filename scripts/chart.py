"""A bar chart as SVG."""

from collections.abc import Mapping, Sequence

WIDTH, LINE, BARS_START, LONGEST_BAR = 640, 20, 110, 470
OURS, OTHERS = "#1f6feb", "#9aa4af"


def bars(title: str, names: Sequence[str], groups: Mapping[str, Sequence[float]]) -> str:
    """Each group has a bar for each name, and the first name's stands out."""
    scale = LONGEST_BAR / max(map(max, groups.values()))
    parts, y = [f'<text x="12" y="24">{title}</text>'], 24
    for group, values in groups.items():
        y += LINE + 12
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{group}</text>')
        for name, value in zip(names, values, strict=True):
            y, length = y + LINE, round(value * scale)
            color = OURS if name == names[0] else OTHERS
            parts += [
                f'<text x="24" y="{y}">{name}</text>',
                f'<path d="M{BARS_START} {y - 5}h{length}" stroke="{color}" stroke-width="15"/>',
                f'<text x="{BARS_START + length + 6}" y="{y}">{value:.1f}</text>',
            ]
    size = f'width="{WIDTH}" height="{y + LINE}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
