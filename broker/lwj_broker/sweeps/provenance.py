"""Keeping track of which code a submission's jobs run.

Nothing is written for a job. When jobs have started, their submission's files are looked at once, and a
change is noted in its spec with its time. A job's `code_changed` follows from that and its own start.
"""

import os
import time
from collections.abc import Mapping
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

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
# The first slow look gets longer, since the host may only be busy. Later ones suggest a slow mount.
_FIRST_PATIENCE_SECONDS, _PATIENCE_SECONDS = 2, 0.25
_GIT_SECONDS = 300
_GIT_PAUSE_SECONDS = 0.1

# By file, when it last changed, and whether it differs from its fingerprint.
_Look = dict[str, tuple[float, bool]]


class CodeChanges:
    """It waits for a look, so that a change is noted before the job ends. But briefly: a mount may hang."""

    def __init__(self, table: JobTable) -> None:
        self._table = table
        self._patience: float = _FIRST_PATIENCE_SECONDS
        # By folder: the submission whose look is late, that look, and those that wait for their own.
        self._late: dict[str, tuple[Spec, Future[_Look], set[Spec]]] = {}

    def hear(self, changes: Changes) -> None:
        due = {
            job.submission
            for job, before, after in changes.transitions
            if _FILES in job.submission.fields
            and before < Phase.RUNNING <= after
            and job.attempt.starting_time
            # If it has started within a tick, no change could be shown to have come first.
            and time.time() > job.submission.fields["create-time"] + _CLOCK_TICK
        }
        for cwd, (late_spec, look, specs) in list(self._late.items()):
            if look.done():
                del self._late[cwd]
                self._note(late_spec, look.result())
                due |= specs
        for spec in due:
            self._look_at(spec)

    def _look_at(self, spec: Spec) -> None:
        cwd = spec.fields.get("cwd", "/")
        if cwd in self._late:
            self._late[cwd][-1].add(spec)
            return
        look: Future[_Look] = Future()
        trio.lowlevel.start_thread_soon(
            partial(_look, cwd, spec.fields[_FILES]), lambda outcome: look.set_result(outcome.unwrap())
        )
        if not wait([look], _PATIENCE_SECONDS).done:
            wait([look], self._patience - _PATIENCE_SECONDS)
            self._patience = _PATIENCE_SECONDS
        if look.done():
            self._note(spec, look.result())
        else:
            self._late[cwd] = spec, look, set()

    def _note(self, spec: Spec, look: _Look) -> None:
        differing = [name for name, (_, differs) in look.items() if differs]
        noted = spec.fields.get(_CHANGES, [])
        last_time, before = noted[-1] if noted else (0, [])
        if (news := set(differing) ^ set(before)) and len(noted) < _MOST_CHANGES:
            since = min(max(last_time, *(look[name][0] + _CLOCK_TICK for name in news)), time.time())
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
            for first, news in await trio.to_thread.run_sync(_ask_git, git, specs, abandon_on_cancel=True):
                self._table.amend(first, news)
            self._rounds.wake()
            if self._waiting[checkout]:  # Submissions keep coming, and git must not take a core for itself.
                await trio.sleep(_GIT_PAUSE_SECONDS)
        del self._waiting[checkout]


def _ask_git(git: Git, specs: list[Spec]) -> list[tuple[int, dict[str, Any]]]:
    status = git.status()
    return [(spec.ids[0], _git_fields(spec, status)) for spec in specs] if status else []


def _git_fields(spec: Spec, status: GitStatus) -> dict[str, Any]:
    commit = spec.fields.get("git_commit", status.commit)
    # A commit that was made meanwhile may have taken the changes in.
    is_dirty = commit != status.commit or status.is_dirty(
        spec.fields.get("cwd", "/"), spec.fields.get(_FILES, ())
    )
    return {"git_dirty": is_dirty} | ({"git_commit": commit} if commit else {})


def _look(cwd: str, marks: Mapping[str, str]) -> _Look:
    look = {}
    for name, mark in marks.items():
        path = os.path.join(cwd, name)
        look[name] = _change_time(path), fingerprint(path) != mark
    return look


def _change_time(path: str) -> float:
    """Of a file that has gone, its folder's."""
    for candidate in (path, os.path.dirname(path)):
        try:
            return os.stat(candidate).st_ctime
        except OSError:
            continue
    return 0
