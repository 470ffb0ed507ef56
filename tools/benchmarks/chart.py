"""Turns the output of `race.py --json` into the tables and the chart of models in docs/performance.md.

chart.py race.json docs/race.svg
"""

from __future__ import annotations

import json
import sys
from html import escape
from pathlib import Path
from typing import Any

COLUMNS = {
    "chainrt": ["chainrt"],
    "TensorFlow": ["tf", "tf-onednn", "tf-xla"],
    "ONNX Runtime": ["onnxruntime"],
    "OpenVINO": ["openvino"],
    "LiteRT": ["litert"],
}
PEERS = [name for title, names in COLUMNS.items() if title != "chainrt" for name in names]
LEFT, UNIT, ROW = 130, 380, 24


def least(model: dict[str, Any], names: list[str], key: str) -> float | None:
    values = [model["runtimes"].get(name, {}).get(key) for name in names]
    return min((value for value in values if value is not None), default=None)


def cell(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def tables(models: dict[str, Any]) -> str:
    times, costs = [], []
    for name, model in models.items():
        cells = [cell(least(model, names, "median_ms")) for names in COLUMNS.values()]
        times.append([name, *cells, f"{model['vs_best_peer']:.2f}"])
        sides = [(side, key) for key in ("cold_ms", "rss_mb") for side in (["chainrt"], PEERS)]
        costs.append([name, *(cell(least(model, side, key)) for side, key in sides)])
    first = table(["model", *COLUMNS, "ratio to the best peer"], times)
    return first + "\n\n" + table(["model", "cold start, ms", "best peer", "peak memory, MB", "leanest peer"], costs)


def chart(models: dict[str, Any]) -> str:
    ratios = sorted((model["vs_best_peer"], name) for name, model in models.items())
    width, height = LEFT + round(UNIT * max(1, ratios[-1][0])) + 60, ROW * (len(ratios) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" '
        'font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="18">Time, as a share of the best peer\'s (dashed)</text>',
    ]
    for row, (ratio, name) in enumerate(ratios):
        y, length = ROW * (row + 1) + 6, round(UNIT * ratio)
        parts.append(f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{length}" height="17" fill="#3b6ea8"/>')
        parts.append(f'<text x="{LEFT + length + 5}" y="{y + 13}">{ratio:.2f}</text>')
    parts.append(f'<path d="M{LEFT + UNIT} {ROW}V{height - 12}" stroke="#666" stroke-dasharray="4"/>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    raced = json.loads(Path(sys.argv[1]).read_text())["models"]
    raced = {name: model for name, model in raced.items() if not model["dispatch_ops"]}
    Path(sys.argv[2]).write_text(chart(raced))
    print(tables(raced))
