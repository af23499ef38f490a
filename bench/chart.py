"""Bar charts as SVG: a bar for each median, and a whisker from the lowest run to the highest."""

from collections.abc import Iterator, Mapping
from html import escape

from measure import Samples

_WIDTH, _MARGIN, _BARS_FROM, _BARS_WIDTH = 720, 20, 180, 440
_TITLE_HEIGHT, _ROW_HEIGHT, _BAR_HEIGHT = 48, 26, 16
_STYLE = """
text { font: 14px system-ui, Helvetica, Arial, sans-serif; fill: #24292f }
.title { font-weight: 600 } .name { text-anchor: end }
.paper { fill: #fff } .ours { fill: #0b6bcb } .peer { fill: #a3adb8 } .limit { fill: #fff; stroke: #57606a }
line { stroke: #24292f }
"""

Bars = Mapping[str, Samples | None]
"""By name; None for a peer that is missing."""


def draw(panels: Mapping[str, Bars]) -> str:
    shapes, top = [], 0
    for title, bars in panels.items():
        shapes.append(f'<text class="title" x="{_MARGIN}" y="{top + 32}">{escape(title)}</text>')
        top += _TITLE_HEIGHT
        scale = _BARS_WIDTH / max(max(samples.values) for samples in bars.values() if samples)
        for name, samples in bars.items():
            shapes += _bar(name, samples, top, scale)
            top += _ROW_HEIGHT
    size = f'width="{_WIDTH}" height="{top + _MARGIN}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">'
    paper = f'<rect class="paper" {size} rx="6"/>'
    return "\n".join([opening, f"<style>{_STYLE}</style>", paper, *shapes, "</svg>\n"])


def _bar(name: str, samples: Samples | None, top: int, scale: float) -> Iterator[str]:
    middle, baseline = top + _BAR_HEIGHT / 2, top + _BAR_HEIGHT - 3
    yield f'<text class="name" x="{_BARS_FROM - 10}" y="{baseline}">{escape(name)}</text>'
    if samples is None:
        yield f'<text x="{_BARS_FROM}" y="{baseline}">missing</text>'
        return
    kind = "ours" if name.startswith("lwj") else "limit" if "limit" in name else "peer"
    low, high = (round(_BARS_FROM + end(samples.values) * scale) for end in (min, max))
    length = round(samples.median * scale)
    yield f'<rect class="{kind}" x="{_BARS_FROM}" y="{top}" width="{length}" height="{_BAR_HEIGHT}"/>'
    yield f'<line x1="{low}" x2="{high}" y1="{middle}" y2="{middle}"/>'
    yield f'<text x="{high + 8}" y="{baseline}">{samples.median:,.0f}</text>'
