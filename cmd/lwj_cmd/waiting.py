"""Waiting for jobs at a command line: a progress bar on a terminal, then a summary of the failures."""

from __future__ import annotations

import _signal
import os

from lwj.errors import counted, printable
from lwj.job import params, queries
from lwj.units import format_duration
from lwj_cmd.terminal import STDERR, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body, Client
    from lwj_cmd.progress_bar import ProgressBar

TIMED_OUT = 124  # As for timeout(1).


class _TimedOut(BaseException):
    pass


def wait_for(client: Client, selection: Body, prog: str, *, verbose: bool = False, timeout: float = 0) -> int:
    """Returns the highest exit code. Success is silent, unless `verbose` or on a terminal."""
    on_terminal = os.isatty(STDERR)
    try:
        _set_alarm(timeout)
        result = _wait_with_bar(client, selection, prog) if on_terminal else queries.wait(client, selection)
        _set_alarm(0)
    except _TimedOut:
        warn(
            f"{prog}: timed out after {format_duration(timeout)}, and the jobs carry on; lwj cancel ends them"
        )
        return TIMED_OUT
    queries.mark_seen(client, result)
    if job := result.get("code_changed"):
        cause = (
            f"the code changed while job {job['id']} waited ({printable(', '.join(job['changed_files']))})"
        )
        remedy = "it lies outside the snapshot" if job["snapshot"] else "--snapshot prevents this"
        warn(f"{prog}: warning: {cause}; lwj results marks each such job, and {remedy}")
    if result["failed"]:
        lines = _failures(result)
        if on_terminal and result["failures"]:
            lines.append(f"see a job's output with lwj logs {result['failures'][0]['id']}")
        warn("\n".join(f"{prog}: {line}" for line in lines))
    elif on_terminal or verbose:
        warn(f"{prog}: {counted(result['total'], 'job')} succeeded")
    code: int = result["exit_code"]
    return code


def _set_alarm(seconds: float) -> None:
    """A signal also ends the wait for a broker that is being restarted, or is stuck. 0 calls it off."""

    def time_out(*_: object) -> None:
        raise _TimedOut

    if seconds:
        _signal.signal(_signal.SIGALRM, time_out)
    _signal.setitimer(_signal.ITIMER_REAL, seconds)


def _wait_with_bar(client: Client, selection: Body, prog: str) -> Body:
    bar: ProgressBar | None = None
    goodbye = ""

    def show(progress: Body) -> None:
        nonlocal bar
        # A wait that ends at once has no progress, and is spared the import.
        from lwj_cmd.progress_bar import ProgressBar

        bar = bar or ProgressBar()
        bar.show(**progress)

    try:
        return queries.wait(client, selection, show)
    except KeyboardInterrupt:
        goodbye = f"{prog}: stopped waiting, and the jobs carry on; lwj cancel ends them"
        raise
    finally:
        if bar:
            bar.close()
        if goodbye:
            warn(goodbye)


def _failures(result: Body) -> list[str]:
    from lwj_cmd.job_text import title

    lines = []
    for job in result["failures"]:
        index = "" if job["array_index"] is None else f"index {job['array_index']}, "
        if job["params"]:
            index = f"{printable(params.label(job['params']))}, "
        reason = f": {printable(job['reason'])}" if job["reason"] else ""
        lines.append(f"job {job['id']} ({index}{title(job)}): exit code {job['exit_code']}{reason}")
    if result["total"] > 1:
        lines.append(f"{result['failed']} of {result['total']} jobs failed; lwj jobs --failed lists them")
    return lines
