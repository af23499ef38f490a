"""Keeping track of which code a submission's jobs run.

Nothing is written for a job. When jobs have started, their submission's files are looked at once, and a
change is noted in its spec with its time. A job's `code_changed` follows from that and its own start.
"""

import os
import time
from functools import lru_cache

import trio

from lwj.places import DEFAULT_PATH
from lwj.sweeps.git import Git, GitStatus
from lwj.sweeps.provenance import fingerprint
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.feed import Changes
from lwj_broker.job.model import Phase, Spec
from lwj_broker.job.table import JobTable

_FILES, _CHANGES = "code-files", "code-changes"
_MOST_CHANGES = 100
# A file's times come from a coarse clock. Without this, a job's own write could seem to precede its start.
_CLOCK_TICK = 0.01
_GIT_SECONDS = 300
_GIT_PAUSE_SECONDS = 0.1


class CodeChanges:
    def __init__(self, table: JobTable) -> None:
        self._table = table

    def hear(self, changes: Changes) -> None:
        started = {
            job.submission
            for job, before, after in changes.transitions
            if _FILES in job.submission.fields
            and before < Phase.RUNNING <= after
            and job.attempt.starting_time
        }
        for spec in started:
            self._look(spec)

    def _look(self, spec: Spec) -> None:
        cwd, noted = spec.fields.get("cwd", "/"), spec.fields.get(_CHANGES, [])
        paths = {name: os.path.join(cwd, name) for name in spec.fields[_FILES]}
        times = {name: _change_time(path) for name, path in paths.items()}
        differing = [
            name
            for name, mark in spec.fields[_FILES].items()
            if _fingerprint(paths[name], times[name]) != mark
        ]
        last_time, before = noted[-1] if noted else (0, [])
        if (news := set(differing) ^ set(before)) and len(noted) < _MOST_CHANGES:
            since = min(max(last_time, *(times[name] + _CLOCK_TICK for name in news)), time.time())
            self._table.amend(spec.ids[0], {_CHANGES: [*noted, [since, differing]]})


class Checkouts:
    """Asks git what the submitter did not wait for: in a large repository, in a loop, and for a rerun."""

    def __init__(self, table: JobTable, rounds: Rounds, nursery: trio.Nursery) -> None:
        self._table = table
        self._rounds = rounds
        self._nursery = nursery
        self._waiting: dict[str, list[Spec]] = {}  # By checkout, while git runs in it.

    def hear(self, changes: Changes) -> None:
        for spec, _ in changes.added:
            if (checkout := spec.fields.get("checkout")) and spec.fields.keys().isdisjoint(
                ("git_dirty", "snapshot")
            ):
                if checkout not in self._waiting:
                    self._nursery.start_soon(self._ask, checkout)
                self._waiting.setdefault(checkout, []).append(spec)

    async def _ask(self, checkout: str) -> None:
        """One answer serves all the submissions that came before its question."""
        while specs := self._waiting[checkout]:
            self._waiting[checkout] = []
            git = Git(checkout, specs[0].fields.get("environ", {}).get("PATH", DEFAULT_PATH), _GIT_SECONDS)
            if status := await trio.to_thread.run_sync(git.status, abandon_on_cancel=True):
                for spec in specs:
                    self._table.amend(spec.ids[0], _git_fields(spec, status))
                self._rounds.wake()
            if self._waiting[checkout]:  # Submissions keep coming, and git must not take a core for itself.
                await trio.sleep(_GIT_PAUSE_SECONDS)
        del self._waiting[checkout]


def _git_fields(spec: Spec, status: GitStatus) -> dict[str, object]:
    commit = spec.fields.get("git_commit", status.commit)
    # A commit that was made meanwhile may have taken the changes in.
    is_dirty = commit != status.commit or status.is_dirty(
        spec.fields.get("cwd", "/"), spec.fields.get(_FILES, ())
    )
    return {"git_dirty": is_dirty} | ({"git_commit": commit} if commit else {})


@lru_cache(1024)
def _fingerprint(path: str, _change_time: float) -> str | None:
    """The file is read again only when it has been touched."""
    return fingerprint(path)


def _change_time(path: str) -> float:
    """Of a file that has gone, its folder's."""
    for candidate in (path, os.path.dirname(path)):
        try:
            return os.stat(candidate).st_ctime
        except OSError:
            continue
    return 0
