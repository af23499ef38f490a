"""A timeline as SVG. Its size is bounded by the lanes, however many jobs there were."""

import heapq
import math
import time
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

from lwj.errors import printable
from lwj.units import format_duration
from lwj_cmd.timeline.allocations import CORE, GPU, MOST_LANES, Lane, LaneAllocation, Run, Timeline

MOST_BARS = 4000
_LEFT, _PLOT, _RIGHT, _TOP = 110, 1000, 90, 92
_NARROWEST_BAR = 1.5
_LETTER = 6.6  # The width of one, roughly.
_INK, _FAINT, _IDLE, _FAILED, _MERGED, _OTHER = (
    "#1f2430",
    "#6b7280",
    "#eef0f4",
    "#d6404e",
    "#64748b",
    "#9aa5b8",
)
_PALETTE = ("#3b74d9", "#1f9e89", "#d98a1f", "#8a5cd0", "#5a9e2f", "#2397c0")
_TICKS = (0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400)


def draw(timeline: Timeline) -> str:
    return tostring(_Picture(timeline).svg, encoding="unicode")


def _add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    shown = {
        name.replace("_", "-"): f"{round(value, 2):g}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, shown)
    element.text, element.tail = text and printable(text), "\n"
    return element


class _Picture:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._scale = _PLOT / timeline.seconds
        held: Counter[str] = Counter()
        for run in timeline.runs:
            held[run.group] += math.ceil(1000 * (run.end - run.start))
        self._colours = dict(zip((group for group, _ in held.most_common()), _PALETTE, strict=False))
        self._shortest = self._shortest_bar()
        self._keys: dict[str, str] = {}  # The colours in use, with their meanings.

        self.svg = Element("svg", xmlns="http://www.w3.org/2000/svg", fill=_INK)
        self.svg.attrib |= {"font-family": "system-ui, DejaVu Sans, sans-serif", "font-size": "11"}
        _add(self.svg, "rect", width="100%", height="100%", fill="white")
        began = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(timeline.start))
        _add(self.svg, "text", timeline.summary(), x=_LEFT, y=32, font_size=17, font_weight="bold")
        _add(self.svg, "text", f"from {began}", x=_LEFT, y=52, fill=_FAINT)
        _add(self.svg, "text", "idle", x=_LEFT + _PLOT + 44, y=_TOP - 10, fill=_FAINT, text_anchor="end")
        bottom = _TOP
        for kind, tallest in ((GPU, 36), (CORE, 14)):
            bottom = self._section(timeline.lanes[kind], bottom, tallest)
        self._axis(bottom - 18)
        width, height = _LEFT + _PLOT + _RIGHT, self._legend(bottom + 4) + 30
        self.svg.attrib |= {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}

    def _x(self, moment: float) -> float:
        return _LEFT + (moment - self._timeline.start) * self._scale

    def _shortest_bar(self) -> float:
        """The seconds that a job must exceed to get a bar of its own."""
        lanes = [lane for lanes in self._timeline.lanes.values() for lane in lanes if lane.units == 1]
        lengths = (run.end - run.start for lane in lanes for run, _ in lane.allocations)
        longest = heapq.nlargest(MOST_BARS + 1, lengths)
        return max([_NARROWEST_BAR / self._scale, *longest[MOST_BARS:]])

    def _section(self, lanes: list[Lane], top: int, tallest: int) -> int:
        """Draw lanes of one kind, and return where the next section starts."""
        if not lanes:
            return top
        height = max(4, min(tallest, 4 * MOST_LANES // len(lanes)))
        pitch = height + max(1, height // 8)
        for place, lane in enumerate(lanes):
            y = top + place * pitch
            self._lane(lane, y, height)
            if place % math.ceil(12 / pitch) == 0:
                baseline, idle = y + height / 2 + 4, f"{self._timeline.idle([lane]):.0%}"
                _add(self.svg, "text", _fitted(lane.label), x=_LEFT - 8, y=baseline, text_anchor="end")
                _add(self.svg, "text", idle, x=_LEFT + _PLOT + 44, y=baseline, text_anchor="end")
        return top + len(lanes) * pitch + 18

    def _lane(self, lane: Lane, y: int, height: int) -> None:
        if lane.worker:
            x, width = self._x(lane.start), max(0, lane.end - lane.start) * self._scale
            track = _add(self.svg, "rect", x=x, y=y, width=width, height=height, fill=_IDLE)
            _add(track, "title", f"worker {lane.worker}")
        else:
            _add(self.svg, "rect", x=_LEFT, y=y, width=_PLOT, height=height, fill=_IDLE)
        bars = [each for each in lane.allocations if lane.units == 1 and self._is_long(each.run)]
        if len(bars) < len(lane.allocations):
            self._profile(lane, y + height, height)
        for (run, share), below in _stacked(bars):
            self._bar(run, y + height * (1 - below - share), height * share)

    def _is_long(self, run: Run) -> bool:
        return run.end - run.start > self._shortest

    def _profile(self, lane: Lane, floor: int, height: int) -> None:
        """How full the lane was in each column of pixels. It shows wherever no bar covers it."""
        columns = [0.0] * _PLOT
        for start, end, level in lane.load():
            left, right = self._x(start) - _LEFT, self._x(end) - _LEFT
            for column in range(int(left), min(_PLOT, math.ceil(right))):
                columns[column] += level * (min(right, column + 1) - max(left, column))
        steps, last = [], 0.0
        for column, level in enumerate(columns):
            if (filled := round(2 * level * height) / 2) != last:
                steps.append(f"H{_LEFT + column}V{floor - filled:g}")
                last = filled
        outline = f"M{_LEFT} {floor}{''.join(steps)}H{_LEFT + _PLOT}V{floor}Z"
        profile = _add(self.svg, "path", d=outline, fill=_MERGED)
        if lane.worker:  # Among many lanes, only some have a label.
            _add(profile, "title", f"worker {lane.worker}")
        self._keys[_MERGED] = "many jobs, merged"

    def _bar(self, run: Run, y: float, height: float) -> None:
        colour = _FAILED if run.exit_code else self._colours.get(run.group, _OTHER)
        self._keys[colour] = {_FAILED: "failed", _OTHER: "others"}.get(colour, run.group)
        x, width = self._x(run.start), (run.end - run.start) * self._scale
        bar = _add(self.svg, "rect", x=x, y=y, width=width, height=height, fill=colour)
        if width > 6 and height > 6:
            bar.attrib |= {"stroke": "white", "stroke-width": "0.6", "rx": "2"}
        outcome = "still running" if run.exit_code is None else f"exit {run.exit_code}"
        _add(bar, "title", f"job {run.id}: {run.title}, {format_duration(run.end - run.start)}, {outcome}")
        label = next(
            (text for text in (f"{run.id} {run.title}", str(run.id)) if _width(text) + 8 < width), ""
        )
        if label and height >= 12:
            _add(self.svg, "text", label, x=x + 4, y=y + height / 2 + 4, fill="white", pointer_events="none")

    def _axis(self, bottom: int) -> None:
        least = self._timeline.seconds / 12
        step = next((tick for tick in _TICKS if tick >= least), _TICKS[-1] * math.ceil(least / _TICKS[-1]))
        for count in range(int(self._timeline.seconds / step) + 1):
            x, seconds = _LEFT + count * step * self._scale, count * step
            label = format_duration(seconds) if step >= 0.1 else f"{seconds:.2f}s"
            _add(self.svg, "line", x1=x, x2=x, y1=_TOP - 6, y2=bottom, stroke=_INK, stroke_opacity=0.1)
            _add(self.svg, "text", label, x=x, y=_TOP - 10, fill=_FAINT, text_anchor="middle")

    def _legend(self, y: int) -> int:
        """Draw it from `y` down, and return its last line's."""
        x = float(_LEFT)
        for colour in (*_PALETTE, _OTHER, _MERGED, _FAILED, _IDLE):
            if meaning := "idle" if colour == _IDLE else self._keys.get(colour):
                if x + _width(meaning) > _LEFT + _PLOT:
                    x, y = _LEFT, y + 20
                _add(self.svg, "rect", x=x, y=y, width=12, height=12, rx=2, fill=colour)
                _add(self.svg, "text", meaning, x=x + 17, y=y + 10)
                x += _width(meaning) + 38
        return y


def _fitted(label: str) -> str:
    """Names of workers and GPUs differ at their ends."""
    return label if len(label) <= 15 else f"{label[:5]}…{label[-9:]}"


def _width(text: str) -> float:
    return _LETTER * len(text)


def _stacked(allocations: list[LaneAllocation]) -> Iterator[tuple[LaneAllocation, float]]:
    """Each allocation with the share of the lane below it: the lowest gap that fits, else the top."""
    held: list[tuple[float, float, float]] = []
    for allocation in sorted(allocations, key=lambda each: each.run.start):
        held = sorted(each for each in held if each[2] > allocation.run.start)
        below = 0.0
        for low, high, _ in held:
            if low - below >= allocation.share - 1e-9:
                break
            below = max(below, high)
        below = min(below, 1 - allocation.share)
        held.append((below, below + allocation.share, allocation.run.end))
        yield allocation, below
