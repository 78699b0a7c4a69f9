"""A profile as a chart for notebooks, in HTML that needs no script or style sheet."""

from collections.abc import Sequence
from html import escape

from kiln_onnx import _core

MOST_BARS = 12
CELL = "padding:2px 8px;text-align:right;white-space:nowrap"


def bar_chart(title: str, times: Sequence[tuple[str, float]], total_ms: float) -> str:
    """The slowest first. Those beyond the most bars share the last."""
    bars = sorted(times, key=lambda time: -time[1])
    if len(bars) > MOST_BARS:
        rest = bars[MOST_BARS - 1 :]
        bars[MOST_BARS - 1 :] = [(f"{len(rest)} others", sum(ms for _, ms in rest))]
    longest = max((ms for _, ms in bars), default=0)
    rows = "".join(
        f'<tr><td title="{escape(label)}" style="{CELL};max-width:24em;overflow:hidden;text-overflow:ellipsis">'
        f'{escape(label)}</td><td style="width:20em">'
        f'<div style="height:1em;background:#ff8a3d;width:{100 * ms / longest:.1f}%"></div></td>'
        f'<td style="{CELL}">{ms:.3f} ms</td><td style="{CELL}">{ms / total_ms:.0%}</td></tr>'
        for label, ms in bars
        if ms > 0
    )
    return f'<table><caption style="text-align:left;font-weight:bold">{title}</caption>{rows}</table>'


def chart_of(profile: _core.Profile) -> str:
    if not profile.timestamps:
        return f"<pre>{escape(repr(profile))}</pre>"
    report, total = profile.report, profile.total_ms
    device = report.adapter.name if report.adapter else "the CPU back end"
    operators = [(f"{entry.calls} of {entry.name}", entry.ms) for entry in profile.by_operators]
    kernels = [(", ".join(kernel.nodes), time.ms) for kernel, time in zip(report.kernels, profile.kernels)]
    return (
        f"<p>{len(kernels)} kernels take {total:.3f} ms on {escape(device)}.</p>"
        + bar_chart("Operators", operators, total)
        + bar_chart("Kernels", kernels, total)
    )
