"""Jobs that wait for others: `--after` for their success, `--after-any` for their end.

Nothing is stored beyond the jobs' own fields. A parent's failure cancels its children in the same commit,
so after a restart a parent that has been purged can only have been a good one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from lwj.errors import LwjError, printable
from lwj.idset import IdSet
from lwj.job import outcome, states
from lwj_broker.job.feed import Changes
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, Spec
from lwj_broker.job.selection import Selection

MOST_NAMED = 64
MOST_REMEMBERED = 1000

Parents = tuple[str | None, str | None]  # The id sets of `--after` and of `--after-any`.


@dataclass(eq=False)
class Condition:
    """One set of parents, and all who wait for it."""

    parents: Parents
    open: dict[int, bool]
    """The parents that have not ended, and whether each must succeed."""
    children: dict[int, Spec | None] = field(default_factory=dict)
    """Each with the spec that it shares with others. One that came alone is read again when it leaves."""


class Dependencies:
    def __init__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._conditions: dict[Parents, Condition] = {}
        self._by_parent: dict[int, list[Condition]] = {}
        self._by_child: dict[int, Condition] = {}
        self._met: set[Parents] = set()

    def check(self, spec: Spec) -> None:
        for flag, text in (("--after", spec.after), ("--after-any", spec.after_any)):
            if text:
                parents = IdSet.parse(text)
                try:
                    Selection(parents).check(self._table)
                except LwjError as error:
                    raise LwjError(f"{flag} {text}: {error}", error.errno) from None
                if parents.ranges[-1][-1] >= spec.ids[0]:
                    cause = f"job {spec.ids[0]} can wait only for earlier jobs"
                    raise LwjError(f"{flag} {text}: {cause}; name those")

    def keep(self, ids: Sequence[int], spec: Spec) -> bool:
        parents = spec.after, spec.after_any
        if not any(parents) or parents in self._met:
            return False
        condition = self._conditions.get(parents)
        if condition is None:
            if failure := self._failure_among(spec.after):
                self._cancel(ids, failure)
                return True
            condition = self._begin(parents)
        if not condition.open:
            self._settle(condition)
            return False
        condition.children.update(dict.fromkeys(ids, spec if len(ids) > 1 else None))
        self._by_child.update(dict.fromkeys(ids, condition))
        return True

    def withdraw(self, job: Job) -> None:
        if condition := self._by_child.pop(job.id, None):
            del condition.children[job.id]

    def reason(self, job: Job) -> str | None:
        condition = self._by_child.get(job.id)
        if condition is None:
            return None
        left = condition.open
        if len(left) > MOST_NAMED:
            wait = f"{len(left)} of the jobs {','.join(filter(None, condition.parents))}"
        else:
            verb = "succeed" if all(left.values()) else "end"
            wait = f"{'job' if len(left) == 1 else 'jobs'} {IdSet(left)} to {verb}"
        return f"{'held, and ' if job.spec.is_held else ''}waiting for {wait}"

    def hear(self, changes: Changes) -> None:
        for parent in changes.ended if self._by_parent else ():
            for condition in self._by_parent.pop(parent.id, ()):
                self._note_end(condition, parent)

    def _failure_among(self, text: str | None) -> Job | None:
        failures = Selection(IdSet.parse(text or ""), failed=True)
        return next(iter(failures.page(self._table, range(self._table.last_id + 1), 1)), None)

    def _begin(self, parents: Parents) -> Condition:
        condition = self._conditions[parents] = Condition(parents, {})
        after, after_any = parents
        for text, must_succeed in ((after_any, False), (after, True)):
            unended = Selection(IdSet.parse(text or "")).only(states.OPEN)
            condition.open.update(dict.fromkeys(unended.resolve(self._table), must_succeed))
        for parent in condition.open:
            self._by_parent.setdefault(parent, []).append(condition)
        return condition

    def _note_end(self, condition: Condition, parent: Job) -> None:
        if parent.id not in condition.open:
            return
        if condition.open.pop(parent.id) and parent.result.outcome != outcome.SUCCEEDED:
            condition.open.clear()
            self._settle(condition, failure=parent)
        elif not condition.open:
            self._settle(condition)

    def _settle(self, condition: Condition, failure: Job | None = None) -> None:
        del self._conditions[condition.parents]
        if failure is None:
            if len(self._met) == MOST_REMEMBERED:
                self._met.clear()
            self._met.add(condition.parents)
        children = sorted(condition.children)
        for job_id in children:
            del self._by_child[job_id]
        if failure:
            self._cancel(children, failure)
            return
        for shared, ids in groupby(children, key=condition.children.get):
            if shared:
                self._lifecycle.queue.enter(list(ids), shared)
                continue
            for job_id in ids:
                self._lifecycle.queue.enter([job_id], self._table.get(job_id).spec)

    def _cancel(self, ids: Sequence[int], parent: Job) -> None:
        reason = f"its parent, job {parent.id}, {_fate(parent)}"
        for job_id in ids:
            self._lifecycle.end_unstarted(self._table.get(job_id), outcome.CANCELLED, reason)


def _fate(job: Job) -> str:
    result = job.result
    if result.outcome == outcome.CANCELLED:
        return "was cancelled"
    how = "failed" if job.state == states.FAILED else f"failed with exit code {result.exit_code}"
    return f"{how} ({printable(result.reason)})" if result.reason else how
