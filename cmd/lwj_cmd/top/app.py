"""The screen of `lwj top`, and its keys."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import ClassVar, TypeVar

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Footer, Static

from lwj.client import Body, Client
from lwj.errors import LwjError, printable
from lwj.job import states
from lwj_cmd import job_text
from lwj_cmd.top import feed, lines
from lwj_cmd.top.feed import Row, Snapshot
from lwj_cmd.top.tail import Tail
from lwj_cmd.top.widgets import Chooser, Pane, Question

T = TypeVar("T")

INTERVAL = 1.0
REST = 10  # Times as long as a snapshot took: watching never gets much of a busy broker.
_MARGINS = 4  # The border, the cursor's column and the scroll bar.


class Top(App[LwjError]):
    """Its result is the error that ended it, if any did."""

    TITLE = "lwj top"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#jobs"
    CSS = """
    Screen { layout: vertical; overflow: hidden; }
    #summary { height: 1; background: $panel 40%; }
    Pane {
        border: round $panel; border-title-color: $foreground; border-title-style: bold;
        border-subtitle-color: $foreground 60%; background: $background;
        overflow: hidden auto; scrollbar-size-vertical: 1; scrollbar-background: $background;
        scrollbar-color: $panel;
    }
    Pane:focus { border: round $secondary; }
    #gpus { height: auto; max-height: 35%; }
    #workers { height: auto; max-height: 25%; display: none; }
    #gpus.beside-workers { max-height: 25%; }
    #jobs { height: 3fr; }
    #output { height: 2fr; }
    Footer { background: $panel 40%; }
    Question { align: center middle; }
    Question Label { border: round $error; background: $surface; padding: 1 3; max-width: 90%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("c", "cancel", "cancel"),
        Binding("h", "hold", "hold/release"),
        Binding("plus,equals_sign", "priority(1)", "priority", key_display="+/-"),
        Binding("minus", "priority(-1)", show=False),
        Binding("enter", "fold", "open array", key_display="enter"),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, client: Client) -> None:
        super().__init__()
        self.theme = "tokyo-night"
        self._client = client
        self._caller = ThreadPoolExecutor(1)  # Clients block, and serve one thread.
        self._tail: Tail | None = None
        self._seen: Snapshot | None = None
        self._unfolded: int | None = None
        self._output_of: int | None = None
        self._is_steered = False
        self._stale, self._output_stale = asyncio.Event(), asyncio.Event()
        self._summary = Static(id="summary")
        self._worker_pane = Pane("workers", "Workers")
        self._gpus = Pane("gpus", "GPUs")
        self._jobs = Chooser("jobs", "Jobs")
        self._output = Pane("output", "Output", follows=True)

    @property
    def selected(self) -> Row | None:
        return self._seen.rows[self._jobs.cursor] if self._seen and self._seen.rows else None

    def compose(self) -> ComposeResult:
        yield from (self._summary, self._worker_pane, self._gpus, self._jobs, self._output, Footer())

    def on_mount(self) -> None:
        self._watch_instance()
        self._watch_output()

    def on_unmount(self) -> None:
        self._caller.submit(self._drop_tail)
        self._caller.shutdown(wait=False)

    def on_resize(self) -> None:
        self._stale.set()

    def on_chooser_moved(self) -> None:
        self._is_steered = True
        self._output_stale.set()

    @work
    async def action_cancel(self) -> None:
        # The row is fixed now, so the answer is about the job that the question names.
        if (row := self.selected) and row.job["state"] not in states.ENDED:
            question = Question(f"Cancel {row} ({job_text.title(row.job)})?")
            if await self.push_screen_wait(question):
                self._act(feed.cancel, row)

    def action_hold(self) -> None:
        self._act(feed.toggle_hold, self.selected)

    def action_priority(self, step: int) -> None:
        self._act(partial(feed.shift_priority, step), self.selected)

    def action_fold(self) -> None:
        if row := self.selected:
            self._unfolded = row.array["first"] if row.array else None
            self._is_steered = True
            self._stale.set()

    @work
    async def _act(self, action: Callable[[Client, Row], str], row: Row | None) -> None:
        if row is None:
            return
        self._is_steered = True
        try:
            done = await self._call(partial(action, self._client, row))
        except LwjError as error:
            self.notify(printable(str(error)), severity="error", markup=False)
        else:
            self.clear_notifications()
            self.notify(done, timeout=2, markup=False)
        self._stale.set()

    @work
    async def _watch_instance(self) -> None:
        while True:
            self._stale.clear()
            started = time.monotonic()
            try:
                self._show(await self._call(partial(feed.snapshot, self._client, self._unfolded)))
            except LwjError as error:
                self.exit(error)
                return
            self._output_stale.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), max(INTERVAL, REST * (time.monotonic() - started)))

    @work
    async def _watch_output(self) -> None:
        while True:
            await self._output_stale.wait()
            self._output_stale.clear()
            if row := self.selected:
                self._show_output(row, await self._call(partial(self._read_output, row.job)))
            else:
                self._output.show([], [])

    async def _call(self, function: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._caller, function)

    def _show(self, seen: Snapshot) -> None:
        before, self._seen, width = self.selected, seen, self.size.width
        self._summary.update(lines.summary(seen, width))
        gpus, jobs = lines.gpus(seen, width - _MARGINS), lines.jobs(seen, width - _MARGINS)
        workers = lines.workers(seen, width - _MARGINS)
        self._worker_pane.display = bool(workers)
        self._worker_pane.show(workers[:1], workers[1:])
        self._gpus.set_class(bool(workers), "beside-workers")
        self._gpus.display = bool(gpus)
        self._gpus.show(gpus[:1], gpus[1:])
        if not seen.rows:
            jobs = [Text("No jobs yet. Queue one with lwj submit CMD.", lines.DIM)]
        self._jobs.show(jobs[:1], jobs[1:])
        self._jobs.border_subtitle = lines.left_out(seen)
        # Until the user chooses a job, the cursor stays at the top, where the running ones are.
        if before and self._is_steered:
            self._jobs.place(feed.index_of(before, seen.rows, self._jobs.cursor))

    def _show_output(self, row: Row, output: list[str]) -> None:
        width = max(1, self.size.width - _MARGINS)
        head = [part for line in lines.about(row) for part in line.wrap(self.console, width)[:2]]
        self._output.border_title = f"Output of job {row.job['id']}"
        self._output.show(head, [Text(line) for line in output], anew=row.job["id"] != self._output_of)
        self._output_of = row.job["id"]

    def _read_output(self, job: Body) -> list[str]:
        if job["state"] in states.WAITING and job["attempt"] == 1:
            return []
        try:
            if self._tail is None or self._tail.job_id != job["id"]:
                self._drop_tail()
                self._tail = Tail(self._client.uri, job["id"])
            return self._tail.lines()
        except (LwjError, OSError) as error:
            self._drop_tail()
            return [printable(f"lwj top: {error}")]

    def _drop_tail(self) -> None:
        if self._tail:
            self._tail.close()
            self._tail = None
