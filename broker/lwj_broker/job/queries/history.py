"""What happened to a job, and when. Most of it follows from the times of its attempts."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from lwj_broker.core.router import Request, handles
from lwj_broker.job.describe import attempts_of
from lwj_broker.job.model import Attempt, Event, Job
from lwj_broker.job.table import JobTable


class Histories:
    def __init__(self, table: JobTable) -> None:
        self._table = table

    @handles("job.history")
    def history(self, request: Request, id: int) -> list[dict[str, Any]]:
        """The job's events, oldest first, each with its `time`, its `event` and some `detail`."""
        job = self._table.get(id)
        events = sorted([*_ordinary_events(job), *job.events], key=attrgetter("time"))
        if rerun := self._table.find(job.rerun_as or 0):
            events.append(Event(rerun.spec.fields["create-time"], "rerun", f"as job {rerun.id}"))
        submission = Event(job.spec.fields["create-time"], "submitted")
        return [
            {"time": time, "event": name, "detail": detail} for time, name, detail in (submission, *events)
        ]


def _ordinary_events(job: Job) -> Iterator[Event]:
    for attempt in attempts_of(job):
        if started := attempt.running_time or attempt.starting_time:
            yield Event(started, "started", _place(attempt))
    for attempt in (*job.past_attempts, job.attempt):
        if attempt.end_time and (result := attempt.result):
            code = f"exit code {result.exit_code}"
            yield Event(
                attempt.end_time, result.outcome, f"{code}: {result.reason}" if result.reason else code
            )
            if attempt is not job.attempt:
                yield Event(attempt.end_time, "requeued", f"for attempt {attempt.number + 1}")


def _place(attempt: Attempt) -> str:
    words = [f"attempt {attempt.number}"]
    if attempt.hosts:
        words.append(f"on {', '.join(dict.fromkeys(attempt.hosts))}")
    if attempt.gpus:
        words.append(f"with GPU{'s' * (len(attempt.gpus) > 1)} {','.join(attempt.gpus)}")
    if attempt.engine and attempt.engine.id:
        words.append(f"as the engine's job {attempt.engine.id}")
    return " ".join(words)
