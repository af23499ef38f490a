"""New jobs from ended ones. Those of one array become one array again, with the same indexes."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from lwj import wire
from lwj.idset import IdSet
from lwj.job import outcome, states, views
from lwj.job.fields import FIRST_RUN_ONLY, names_with
from lwj_broker.core.router import Request, handles
from lwj_broker.job.ingest.checks import check_files_differ, refuse_array_options
from lwj_broker.job.ingest.ingest import Ingest
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Fields, Job
from lwj_broker.job.selection import Selection

_PARENTS = ("after", "after_any")
_NOT_AGAIN = names_with(FIRST_RUN_ONLY)


@dataclass
class Batch:
    """Old jobs that one submission can repeat."""

    request: dict[str, Any]
    ids: list[int] = field(default_factory=list)
    indexes: list[int] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


class Reruns:
    def __init__(self, lifecycle: Lifecycle, ingest: Ingest) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._ingest = ingest

    @handles("job.rerun")
    def rerun(
        self,
        request: Request,
        jobs: dict[str, Any],
        fields: dict[str, Any],
        user_file: str | None = None,
        site_files: list[str] | None = None,
    ) -> dict[str, Any]:
        """`fields` override the old ones. Nothing is recorded unless all can run; the reply has the `ids`."""
        overrides = views.check_request(fields)
        settings = self._ingest.settings(user_file, site_files or [])
        selection = Selection.parse(jobs).require(self._table, states.ENDED, "run again")
        chosen = selection.jobs(self._table)
        batches = self._batches(self._still_failed(chosen) if selection.failed else chosen)
        if batches and not any(batch.indexes for batch in batches):
            refuse_array_options(overrides)
        resolved = [
            self._ingest.resolve(_overridden(batch.request, overrides), settings) for batch in batches
        ]
        for batch, job in zip(batches, resolved, strict=True):
            self._ingest.check(job)
            if len(batch.ids) > 1:
                check_files_differ(job)
        first = self._table.last_id + 1
        old_ids = sorted(job_id for batch in batches for job_id in batch.ids)
        new_ids: dict[int, int] = {}
        for batch, job in zip(batches, resolved, strict=True):
            parents = {
                name: self._parents_now(batch.request[name], old_ids, new_ids)
                for name in _PARENTS
                if batch.request.get(name) and name not in overrides
            }
            job |= views.job_of({name: str(ids) for name, ids in parents.items() if ids})
            spec = self._ingest.record(job, batch.indexes or None, batch.lines or None)
            new_ids.update(zip(batch.ids, spec.ids, strict=True))
        for old, new in new_ids.items():
            earlier = self._table.get(old)
            self._lifecycle.update(earlier, {"rerun-as": new})
            self._lifecycle.note(earlier, "rerun", f"as job {new}")
        return {"ids": str(IdSet([range(first, self._table.last_id + 1)]))}

    def _still_failed(self, jobs: Iterable[Job]) -> Iterable[Job]:
        """A job's latest rerun stands for it, so that nothing is repeated twice, or after its success."""
        ids = set()
        for job in jobs:
            while (later := self._table.find(job.overrides.get("rerun-as", 0))) and later.id > job.id:
                job = later
            if job.has_ended and job.result.outcome != outcome.SUCCEEDED:
                ids.add(job.id)
        return map(self._table.get, sorted(ids))

    def _batches(self, jobs: Iterable[Job]) -> list[Batch]:
        """In the order of their submissions, so that parents come before their children."""
        batches: dict[tuple[int, bytes], Batch] = {}
        for job in jobs:
            own, line = _own_request(job)
            key = (job.submission.ids[0], wire.pack(sorted(own.items())))
            if key not in batches:
                batches[key] = Batch(views.request_of(job.submission.fields) | own)
            batch = batches[key]
            batch.ids.append(job.id)
            if limit := job.spec.max_running:  # Jobs that ended before an update still have the old one.
                batch.request["max_running"] = limit
            if job.index is not None:
                batch.indexes.append(job.index)
            if line is not None:
                batch.lines.append(line)
        return list(batches.values())

    def _parents_now(self, text: str, old_ids: list[int], new_ids: dict[int, int]) -> IdSet:
        """Parents that run again are waited for again, and so are those that have not ended yet."""
        parents = IdSet.parse(text)
        again = [
            new_ids[old]
            for span in parents.ranges
            for old in old_ids[bisect_left(old_ids, span.start) : bisect_left(old_ids, span.stop)]
            if old in new_ids
        ]
        return IdSet(again) | Selection(parents).only(states.OPEN).resolve(self._table)


def _own_request(job: Job) -> tuple[dict[str, Any], str | None]:
    """Where a job differs from its submission; apart from that, its line of `--each`."""
    own = views.request_of(job.own_fields)
    own.pop("hold", None)
    own.pop("max_running", None)
    if job.index is not None and own.get("cmdline", [])[:-1] == ["sh", "-c"]:
        return own, own.pop("cmdline")[-1]
    return own, None


def _overridden(request: Fields, overrides: Fields) -> dict[str, Any]:
    kept = {name: value for name, value in request.items() if name not in _NOT_AGAIN}
    merged = {**kept, **overrides, "awaited": True}
    if not (merged.get("gpus_per_task") or merged.get("gpu_mem") or "gpu_model" in overrides):
        merged.pop("gpu_model", None)  # A default leaves it on jobs without GPUs too.
    if "options" in kept:
        merged["options"] = kept["options"] | merged["options"]
    return merged
