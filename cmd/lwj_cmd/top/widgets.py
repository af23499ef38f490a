"""Panes of ready-made lines, which draw only those in view, and a question."""

from collections.abc import Sequence
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.screen import ModalScreen
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Label

from lwj_cmd.top.lines import BLUE, DIM

_SELECTED = Style(bgcolor="#2b3354")


class Pane(ScrollView, can_focus=True):
    """Lines that scroll under a `head` that stays. One that `follows` keeps to its end unless scrolled up."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "app.focus_next", "pane")]

    def __init__(self, id: str, title: str, *, follows: bool = False) -> None:
        super().__init__(id=id)
        self.border_title = title
        self.head: Sequence[Text] = ()
        self.lines: Sequence[Text] = ()
        self._follows = follows

    def show(self, head: Sequence[Text], lines: Sequence[Text], *, anew: bool = False) -> None:
        was_at_end = self.scroll_y >= self.max_scroll_y
        self.head, self.lines = head, lines
        self.virtual_size = Size(0, len(head) + len(lines))
        if self._follows and (was_at_end or anew):
            self.scroll_end(animate=False, x_axis=False)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index = y - len(self.head) + self.scroll_offset.y
        if y < len(self.head):
            line = Text.assemble(" ", self.head[y])
        else:
            line = self._line(index) if index < len(self.lines) else Text()
        line.truncate(self.scrollable_content_region.width, overflow="ellipsis", pad=True)
        line.stylize_before(line.style)
        return Strip(line.render(self.app.console)).apply_style(self.rich_style)

    def _line(self, index: int) -> Text:
        return Text.assemble(" ", self.lines[index])


class Chooser(Pane):
    """A pane with a cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", show=False),
        Binding("down,j", "step(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "step(-1000000)", show=False),
        Binding("end", "step(1000000)", show=False),
    ]
    cursor = 0

    class Moved(Message):
        """The user has moved the cursor."""

    def place(self, cursor: int) -> None:
        before, self.cursor = self.cursor, max(0, min(cursor, len(self.lines) - 1))
        if self.cursor != before:
            self.call_after_refresh(self._reveal)
            self.refresh()

    def action_step(self, rows: int) -> None:
        self.place(self.cursor + rows)
        self.post_message(self.Moved())

    def action_page(self, pages: int) -> None:
        self.action_step(pages * (self.size.height - len(self.head)))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y >= len(self.head):
            self.action_step(offset.y - len(self.head) + self.scroll_offset.y - self.cursor)

    def _reveal(self) -> None:
        self.scroll_to_region(Region(0, self.cursor, 1, 1 + len(self.head)), animate=False, immediate=True)

    def _line(self, index: int) -> Text:
        if index != self.cursor:
            return super()._line(index)
        return Text.assemble(("▌", BLUE), self.lines[index], style=_SELECTED)


class Question(ModalScreen[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)"),
        Binding("n,escape,q", "dismiss(False)"),
    ]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        keys = ("y", f"bold {BLUE}"), (" yes   ", DIM), ("n", f"bold {BLUE}"), (" no", DIM)
        yield Label(Text.assemble(self._question, "\n\n", *keys))
