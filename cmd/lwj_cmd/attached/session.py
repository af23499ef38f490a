"""Staying with a job: its output, its input, its progress, and at the end its outcome."""

from __future__ import annotations

import os
import time

from lwj.attached import feeder
from lwj.errors import printable
from lwj.job import outcome, states
from lwj_cmd.attached.display import Display
from lwj_cmd.terminal import STDERR, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from lwj.output.follower import Follower


class AttachedSession:
    def __init__(self, prog: str, follower: Follower, *, label: bool = False, verbose: bool = False) -> None:
        # The job of `lwj start --on` is an allocation, whose number means nothing to the user.
        is_allocation = "engine-instance" in follower.job
        self._subject = "the allocation" if is_allocation else f"job {follower.id}"
        self._prog = prog
        self._follower = follower
        self._display = Display(ntasks=1 if is_allocation else follower.job["ntasks"], label=label)
        self._verbose = verbose
        self._began = time.monotonic()
        self._state = states.NULL
        self._reason: str | None = None

    @property
    def output_code(self) -> int:
        """The exit code of a command that only reads: 1 if it could not show all."""
        return int(self._display.gap is not None)

    def say(self, text: str) -> None:
        warn(f"{self._prog}: {printable(text)}")

    def detail(self, text: str) -> None:
        if self._verbose:
            self.say(f"{time.monotonic() - self._began:.3f}s: {text}")

    def show_submission(self) -> None:
        self.detail(f"Registered jobid {self._follower.id}")
        self._show_progress({"state": states.RESERVED})
        for warning in self._follower.warnings:
            self.say(f"warning: {warning}")

    def replay(self) -> None:
        self._follower.replay(self._display)

    def follow(self, until: Callable[[Mapping[str, Any]], bool] | None = None) -> None:
        """Show output and progress to the job's end, or `until` that holds of the job."""
        follower = self._follower
        self._show_progress(follower.job)
        while not (until and until(follower.job)) and follower.step(self._display):
            self._show_progress(follower.job)

    def converse(self, uri: str) -> None:
        """As `follow`, and forward stdin."""
        follower = self._follower
        if follower.job.get("pty"):
            # While the job waits, Ctrl-C must still reach this process.
            self.follow(until=lambda job: has_reached(job, states.RUNNING))
        if follower.job["state"] in states.ENDED or not feeder.is_wanted(follower.job):
            self.follow()
        elif follower.job.get("pty"):
            from lwj.attached import raw_terminal

            with raw_terminal.handed_to(uri, follower.id):
                feeder.start(uri, follower.id)
                self.follow()
        else:
            feeder.start(uri, follower.id)
            self.follow()

    def show_errors(self) -> None:
        errors = self._follower.job.get("errors", ())
        if self._prog.startswith("lwj "):  # Wreck's commands keep wreck's form.
            errors = [
                f"{self._prog}: {self._subject}: {outcome.without_wrecks_form(error)}" for error in errors
            ]
        if errors:
            warn("\n".join(map(printable, errors)))

    def explain(self) -> None:
        """A job that was killed, or never started, cannot tell of that in its own output."""
        self.show_errors()
        if self._follower.job["state"] in states.ENDED and os.isatty(STDERR):
            self._show_reason()

    def _show_reason(self) -> None:
        """Unless one of the errors has said the same."""
        job = self._follower.job
        reason = job.get("reason")
        if reason and not any(error.split("Error: ", 1)[-1] in reason for error in job.get("errors", ())):
            self.say(f"{self._subject}: {reason}")

    def conclude(self, *, as_wreck: bool = False) -> int:
        """Say how the job ended, unless it succeeded, and return its exit code."""
        job = self._follower.job
        self.show_errors()
        code: int = outcome.wreck_exit_code(job) if as_wreck else job["exit_code"]
        reason = job.get("reason")
        if job["state"] == states.CANCELLED:
            self.say(f"{self._subject} was cancelled: {reason}".removesuffix(": cancelled by its user"))
        elif code:
            self._show_reason()
            if job["state"] == states.FAILED:
                if "engine" not in job or job.get("errors"):  # Else the engine's words have said so.
                    self.say(f"{self._subject} failed")
            else:
                for tasks, words in outcome.task_groups(job.get("exit_status")):
                    self.say(f"{'tasks' if len(tasks) > 1 else 'task'} {tasks.bracketed()}: {words}")
        return code or self.output_code

    def _show_progress(self, job: Mapping[str, Any]) -> None:
        if job["state"] != self._state:
            # A quick job goes through several states between two reports, and leaves their times.
            passed = range(states.NUMBERS[self._state] + 1, states.NUMBERS[job["state"]])
            for state in states.STARTED if self._state != states.NULL else ():
                if states.NUMBERS[state] in passed and f"{state}-time" in job:
                    self.detail(f"State = {state}")
            self._state = job["state"]
            self.detail(f"State = {self._state}")
        reason = job.get("reason") if self._state in (states.SUBMITTED, states.RUNNING) else None
        if reason and reason != self._reason:
            if self._state == states.SUBMITTED:
                self.say(f"{self._subject} is waiting: {reason}")
            elif not self._prog.startswith("flux"):  # Wreck says nothing before the end.
                self.say(f"{self._subject}: {reason}")
        self._reason = reason


def has_reached(job: Mapping[str, Any], state: str) -> bool:
    """Whether the job is in this state or beyond it."""
    return states.NUMBERS[job["state"]] >= states.NUMBERS[state] or job["state"] in states.ENDED
