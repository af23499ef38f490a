"""Telling wreck's scripts of changes to jobs: by the events `wreck.state.*`, and through watches on records.

A script may wait for any of wreck's states, so it hears of each, also of those that a quick job skipped.
"""

from lwj.job import events, states, views
from lwj.kvs_values import to_json
from lwj_broker.executors.shell import ShellExecutor
from lwj_broker.job.describe import fields_of
from lwj_broker.job.feed import Changes
from lwj_broker.job.model import STATES, Job, Phase, Spec
from lwj_broker.kvs.service import Kvs
from lwj_broker.overlay.events import Events
from lwj_broker.wreck.records import JOBS, job_path, link_path


class StateEvents:
    def __init__(self, publisher: Events, shells: ShellExecutor) -> None:
        self._publisher = publisher
        self._shells = shells

    def hear(self, changes: Changes) -> None:
        if not self._publisher.is_wanted(events.PREFIX):
            return
        for spec, phase in changes.added:
            first, last = spec.ids[0], spec.ids[-1]
            ids = events.payload_of(first) if first == last else {"jobid": [first, last], "kvs_path": None}
            payload = ids | views.event(spec.fields)
            self._publisher.publish(events.PREFIX + states.RESERVED, payload)
            if phase is Phase.QUEUED and self._is_submitted(spec):
                self._publisher.publish(events.PREFIX + states.SUBMITTED, payload)
        for job, before, after in changes.transitions:
            if (before, after) == (Phase.RESERVED, Phase.QUEUED) and not self._is_submitted(job.spec):
                continue
            for state in _states_entered(job, before, after):
                sizes = views.event(fields_of(job)) if state == states.SUBMITTED else {}
                self._publisher.publish(events.PREFIX + state, events.payload_of(job.id) | sizes)

    def _is_submitted(self, spec: Spec) -> bool:
        """In wreck, a job that goes around the scheduler is never `submitted`."""
        return bool(spec.engine) or self._shells.is_scheduled(spec)


class RecordWatches:
    def __init__(self, kvs: Kvs) -> None:
        self._kvs = kvs

    def hear(self, changes: Changes) -> None:
        for job in changes.purged:  # The keys that scripts have put beside its fields.
            self._kvs.stored.remove(job_path(job.id))
        if not (watches := self._kvs.watches):
            return
        for job, before, after in changes.transitions:
            for state in _states_entered(job, before, after):
                watches.show((*job_path(job.id), "state"), to_json(state))
        jobs = (*changes.changed().values(), *changes.purged)
        paths = [path for job in jobs for path in (job_path(job.id), link_path(job)) if path]
        paths += [job_path(spec.ids[0]) if len(spec.ids) == 1 else (JOBS,) for spec, _ in changes.added]
        for watch in watches.concerned(paths):
            # Whoever watches the directory of all jobs wants to hear of a change to any.
            watches.refresh(watch, was_written=len(watch.path) < 2 and isinstance(watch.entry, dict))


def _states_entered(job: Job, before: Phase, after: Phase) -> list[str]:
    if after is Phase.DONE:
        state = job.result.state
        has_run = state == states.COMPLETE or (state == states.FAILED and job.attempt.allocation)
        passed = _states_before_running(job, before) if has_run else []
        if state == states.COMPLETE and before is not Phase.CLEANUP:
            passed.append(states.COMPLETING)
        return [] if before is after else [*passed, state]
    if STATES[before] == STATES[after]:
        return []
    return [*(_states_before_running(job, before) if after > Phase.STARTING else ()), STATES[after]]


def _states_before_running(job: Job, phase: Phase) -> list[str]:
    if phase is Phase.PENDING and not job.spec.engine:
        return [states.RUNREQUEST, states.STARTING]
    return [states.STARTING] if phase in (Phase.PENDING, Phase.DISPATCHED) else []
