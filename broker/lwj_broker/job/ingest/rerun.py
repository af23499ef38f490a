"""New jobs from ended ones. Those of one array become one array again, with the same indexes."""

from dataclasses import replace
from typing import Any

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.job import states, views
from lwj.job.fields import FIRST_RUN_ONLY, names_with
from lwj.sweeps.provenance import fingerprints
from lwj_broker.core.router import Request, handles
from lwj_broker.job.ingest.batches import Batch, batches_of
from lwj_broker.job.ingest.checks import check_files_differ, refuse_array_options
from lwj_broker.job.ingest.ingest import Ingest
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Fields
from lwj_broker.job.retries import has_failed_at_once
from lwj_broker.job.selection import Selection

_PYTHON_CALL_FIELDS = frozenset(("caller", "not_rerunnable"))
_NOT_AGAIN = names_with(FIRST_RUN_ONLY)
# If more than so many failed on one GPU, the script is the likelier cause. A bad GPU is paused sooner.
_MOST_TO_BLAME_A_GPU = 8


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
        contents: dict[str, bytes | None] | None = None,
    ) -> dict[str, Any]:
        """`fields` override the old ones. Nothing is recorded unless all can run.

        The reply has the new `ids`, and as `on_engine` the first of them that goes to an engine.
        """
        overrides = views.check_request(fields)
        settings = self._ingest.settings(user_file, site_files or [], contents)
        selection = Selection.parse(jobs).require(self._table, states.ENDED, "run again")
        ids = selection.resolve(self._table) if jobs.keys() == {"ids"} else self._latest_runs(selection)
        batches = _without_calls(batches_of(ids, self._table), were_named=jobs.keys() == {"ids"})
        if batches and not any(batch.index_spans for batch in batches):
            refuse_array_options(overrides)
        resolved = [
            self._ingest.resolve(_overridden(batch.request, overrides), settings) for batch in batches
        ]
        for batch, job in zip(batches, resolved, strict=True):
            self._ingest.check(job)
            if batch.size > 1:
                check_files_differ(job, batch.lines)
        first, on_engine = self._table.last_id + 1, None
        for batch, job in zip(batches, resolved, strict=True):
            for name in {"after", "after_any"} - overrides.keys():
                keeps_failed = selection.failed and name == "after"
                if parents := self._parents_now(batch.request.get(name, ""), first, keeps_failed):
                    job |= views.job_of({name: parents})
            spec = self._ingest.record(job | self._avoidance(batch), batch.indexes, batch.lines or None)
            self._lifecycle.note_reruns(batch.spans, spec.ids)
            if spec.engine and not on_engine:
                on_engine = spec.ids[0]
        return {"ids": str(IdSet([range(first, self._table.last_id + 1)])), "on_engine": on_engine}

    def _latest_runs(self, selection: Selection) -> IdSet:
        """A job counts as its latest rerun, so nothing is repeated twice over, or after its success."""
        wanted = replace(selection, spares_cancelled=selection.failed)
        ids = selection.resolve(self._table)
        if (latest := self._table.reruns.latest(ids)) != ids:
            wanted = replace(wanted, ids=latest, name=None)
        return wanted.resolve(self._table)

    def _parents_now(self, text: str, first_new: int, keeps_failed: bool) -> str:
        """The latest run of each parent, if that is new or has not ended."""
        table = self._table
        parents = table.reruns.latest(IdSet.parse(text))
        kept = (parents - IdSet([range(first_new)])) | Selection(parents).only(states.OPEN).resolve(table)
        return str(kept | Selection(parents, failed=True).resolve(table) if keeps_failed else kept)

    def _avoidance(self, batch: Batch) -> dict[str, Any]:
        if batch.size > _MOST_TO_BLAME_A_GPU:
            return {}
        attempts = [self._table.get(job_id).attempt for job_id in IdSet(batch.spans)]
        gpus = attempts[0].gpu_ids
        is_suspect = gpus and all(has_failed_at_once(each) and each.gpu_ids == gpus for each in attempts)
        return {"avoided-gpus": gpus} if is_suspect else {}


def _without_calls(batches: list[Batch], *, were_named: bool) -> list[Batch]:
    kept = [batch for batch in batches if _PYTHON_CALL_FIELDS.isdisjoint(batch.request)]
    calls = IdSet(
        span for batch in batches if not _PYTHON_CALL_FIELDS.isdisjoint(batch.request) for span in batch.spans
    )
    if calls and (were_named or not kept):
        jobs = f"{'job' if len(calls) == 1 else 'jobs'} {quoted(str(calls))}"
        raise LwjError(f"the work of {jobs} came from a Python program; run that program again")
    return kept


def _overridden(request: Fields, overrides: Fields) -> dict[str, Any]:
    kept = {name: value for name, value in request.items() if name not in _NOT_AGAIN}
    merged = {**kept, **overrides, "awaited": True}
    if merged.get("output") or merged.get("error"):
        merged["append_output"] = True  # The files hold the output of the run that failed.
    if not (merged.get("gpus_per_task") or merged.get("gpu_mem") or "gpu_model" in overrides):
        merged.pop("gpu_model", None)  # A default leaves it on jobs without GPUs too.
    if "snapshot" not in merged:  # It runs the code of today, about which `Checkouts` asks git.
        merged.pop("git_commit", None)
        merged.pop("git_dirty", None)
    if "code_files" in merged:
        merged["code_files"] = fingerprints(merged.get("cwd", "/"), merged["code_files"])
    if "options" in kept:
        merged["options"] = kept["options"] | merged["options"]
    return merged
