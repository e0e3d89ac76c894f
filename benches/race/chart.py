"""Draws each job's speed-up as a bar."""

from collections.abc import Mapping
from pathlib import Path

LEFT, WIDTH, ROW = 120, 440, 24


def draw(path: Path, ratios: Mapping[str, float]) -> None:
    scale, height = WIDTH / max(2, *ratios.values()), ROW * (len(ratios) + 2)
    parts = [
        f'<rect width="100%" height="100%" fill="white"/><text x="{LEFT}" y="18">Times as fast as the best peer</text>'
    ]
    for row, (name, ratio) in enumerate(ratios.items(), 1):
        y, length, colour = row * ROW + 6, round(ratio * scale), "#2a7ab0" if ratio >= 1 else "#c0504d"
        parts.append(
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{name}</text>'
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="17" fill="{colour}"/>'
            f'<text x="{LEFT + max(length, round(scale)) + 6}" y="{y + 13}">{ratio:.2f}</text>'
        )
    level = LEFT + round(scale)
    parts.append(f'<path d="M{level} {ROW}V{height - 16}" stroke="black" stroke-dasharray="3"/>')
    parts.append(f'<text x="{level}" y="{height - 3}" text-anchor="middle">1</text>')
    size = f'width="{LEFT + WIDTH + 50}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    path.write_text("\n".join([opening, *parts, "</svg>\n"]))
