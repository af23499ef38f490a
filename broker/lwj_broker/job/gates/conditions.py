"""Jobs with `conditions`, for the dependencies of other batch systems that `--after` cannot express.

A condition is `VERB:IDS`. It holds once those jobs have all started, ended or succeeded; `fail` holds once
they have all ended, and not all well. A job whose conditions can never hold is cancelled in the same commit.
So where all the jobs of a condition have been purged, it is taken to hold.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.job import outcome, states
from lwj_broker.job.feed import Changes
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, Phase, Spec
from lwj_broker.job.selection import Selection
from lwj_broker.job.table import JobTable

_VERBS = _START, _END, _SUCCEED, _FAIL = "start", "end", "succeed", "fail"


class Condition:
    def __init__(self, text: str, table: JobTable) -> None:
        self.verb, self._parents = _parse(text)
        parents = Selection(self._parents)
        unended = parents.only(states.OPEN)
        self.left = set(unended.resolve(table))
        if self.verb == _START:
            self.left.difference_update(replace(unended, has_run=True).resolve(table))
        self._has_failure = replace(parents, failed=True).exists(table)
        self._is_purged = not parents.exists(table)

    def __str__(self) -> str:
        return f"{'job' if len(self._parents) == 1 else 'jobs'} {self._parents} to {self.verb}"

    def hear(self, parent: Job) -> None:
        """Of one that has started, and may have ended."""
        if parent.has_ended or self.verb == _START:
            self.left.discard(parent.id)
            self._has_failure |= parent.has_ended and parent.result.outcome != outcome.SUCCEEDED

    @property
    def holds(self) -> bool | None:
        """None while that is open."""
        if self.verb == _SUCCEED and self._has_failure:
            return False
        if self.left:
            return None
        return self.verb != _FAIL or self._has_failure or self._is_purged


class _Asked(NamedTuple):
    conditions: tuple[str, ...]
    is_any_enough: bool


@dataclass(eq=False)
class _Wait:
    """The jobs that have asked for the same."""

    asked: _Asked
    conditions: list[Condition]
    children: dict[int, Spec] = field(default_factory=dict)

    @property
    def holds(self) -> bool | None:
        verdicts, decisive = {each.holds for each in self.conditions}, self.asked.is_any_enough
        return decisive if decisive in verdicts else None if None in verdicts else not decisive

    def describe(self, holds: bool | None) -> str:
        """Those of its conditions that stand so."""
        joint = ", or " if self.asked.is_any_enough else ", and "
        return joint.join(str(each) for each in self.conditions if each.holds is holds)


class Conditions:
    def __init__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._waits: dict[_Asked, _Wait] = {}
        self._by_parent: dict[int, list[tuple[_Wait, Condition]]] = {}

    def check(self, spec: Spec) -> None:
        for text in _asked(spec).conditions:
            if _parse(text)[1].ranges[-1][-1] >= spec.ids[0]:
                raise LwjError(f"{text}: job {spec.ids[0]} can wait only for earlier jobs; name those")

    def keep(self, ids: Sequence[int], spec: Spec) -> bool:
        if "conditions" not in spec.fields:
            return False
        asked = _asked(spec)
        wait = self._waits.get(asked) or self._begin(asked)
        if wait.holds:
            return False
        wait.children |= dict.fromkeys(ids, spec)
        self._settle(wait)
        return True

    def withdraw(self, job: Job) -> None:
        if wait := self._wait_of(job):
            del wait.children[job.id]

    def reason(self, job: Job) -> str | None:
        wait = self._wait_of(job)
        return f"waiting for {wait.describe(None)}" if wait else None

    def hear(self, changes: Changes) -> None:
        concerned: list[_Wait] = []
        for parent, _, phase in changes.transitions if self._by_parent else ():
            if phase > Phase.PENDING:
                for wait, condition in self._by_parent.get(parent.id, ()):
                    condition.hear(parent)
                    concerned.append(wait)
            if parent.has_ended:
                self._by_parent.pop(parent.id, None)
        for wait in dict.fromkeys(concerned):
            self._settle(wait)

    def _wait_of(self, job: Job) -> _Wait | None:
        wait = self._waits.get(_asked(job.spec)) if self._waits else None
        return wait if wait and job.id in wait.children else None

    def _begin(self, asked: _Asked) -> _Wait:
        wait = _Wait(asked, [Condition(text, self._table) for text in asked.conditions])
        if wait.holds is None:
            self._waits[asked] = wait
            for condition in wait.conditions:
                for parent in condition.left:
                    self._by_parent.setdefault(parent, []).append((wait, condition))
        return wait

    def _settle(self, wait: _Wait) -> None:
        """Let its jobs go, or cancel them, if that is decided."""
        if wait.holds is None:
            return
        if self._waits.get(wait.asked) is wait:
            del self._waits[wait.asked]
        children, wait.children = wait.children, {}
        if wait.holds:
            for spec, ids in groupby(sorted(children), key=children.__getitem__):
                self._lifecycle.queue.enter(list(ids), spec)
            return
        reason = f"it waited in vain for {wait.describe(False)}"
        for job_id in children:
            self._lifecycle.end_unstarted(self._table.get(job_id), outcome.CANCELLED, reason)


def _asked(spec: Spec) -> _Asked:
    return _Asked(tuple(spec.fields.get("conditions", ())), spec.fields.get("any-condition", False))


def _parse(text: str) -> tuple[str, IdSet]:
    verb, _, ids = text.partition(":")
    with suppress(ValueError):
        if verb in _VERBS and (parents := IdSet.parse(ids)):
            return verb, parents
    raise LwjError(f"{quoted(text)} is no condition; write start:IDS, end:IDS, succeed:IDS or fail:IDS")
