"""Draws the ratios of a comparison as bars.

PYTHONPATH=bench python3 -m compare.web --json results.json
PYTHONPATH=bench python3 -m compare.chart results.json > docs/ratios.svg
"""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path

from compare.web import Comparison, Measurement

LEFT, TOP, ROW, WIDTH = 130, 34, 20, 520
LARGEST = 10


def place(ratio: float) -> float:
    return round(LEFT + WIDTH * min(ratio, LARGEST) / LARGEST, 1)


def shapes(ratios: dict[str, float]) -> Iterator[str]:
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield f'<text x="{LEFT}" y="18">Times faster than onnxruntime-web. Bars end at {LARGEST}.</text>'
    for row, (name, ratio) in enumerate(ratios.items()):
        y = TOP + row * ROW
        yield f'<text x="{LEFT - 8}" y="{y + 11}" text-anchor="end">{name}</text>'
        yield f'<rect x="{LEFT}" y="{y}" width="{place(ratio) - LEFT:.1f}" height="14" fill="#e8743b"/>'
        yield f'<text x="{place(ratio) + 6}" y="{y + 11}">{ratio:.1f}</text>'


def main() -> None:
    rows = [
        Comparison(row["workload"], *(Measurement(**row[key]) for key in ("kiln", "plain", "captured")))
        for row in json.loads(Path(sys.argv[1]).read_text())
    ]
    ratios = {row.workload: ratio for row in rows if math.isfinite(ratio := row.ratio("steady_ms"))}
    size = f'width="{LEFT + WIDTH + 50}" height="{TOP + ROW * len(ratios) + 6}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    print(head, *shapes(ratios), "</svg>", sep="\n")


if __name__ == "__main__":
    main()
