"""The progress bar of a wait, drawn on stderr."""

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeRemainingColumn


class ProgressBar:
    def __init__(self) -> None:
        self._progress = Progress(
            BarColumn(),
            "{task.completed}/{task.total} done, {task.fields[failed]} failed,",
            TimeRemainingColumn(),
            "left",
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            # Jobs may take hours, and an estimate needs several ends within this many seconds.
            speed_estimate_period=7 * 86400,
        )
        self._task = self._progress.add_task("", failed=0)

    def show(self, total: int, ended: int, failed: int) -> None:
        self._progress.update(self._task, total=total, completed=ended, failed=failed)
        self._progress.start()

    def close(self) -> None:
        self._progress.stop()
