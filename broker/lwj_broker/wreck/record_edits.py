"""What a commit does to jobs. The scheduler cannot roll back, so all is checked before any of it is done."""

from errno import EBUSY, EPERM
from typing import Any

from lwj import wire
from lwj.errors import LwjError
from lwj.idset import LARGEST_ID
from lwj.job import fields, states, views
from lwj.job.totals import TOTALS, with_options_for_totals
from lwj.kvs_values import decoded
from lwj.limits import JOBS_UNLINKED_AT_ONCE
from lwj_broker.executors import bypass
from lwj_broker.job.describe import fields_of
from lwj_broker.job.ingest.checks import Checks
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, Phase
from lwj_broker.job.table import HAS_ENDED, check_size
from lwj_broker.kvs.keys import Entry, Path, is_within
from lwj_broker.wreck import notes
from lwj_broker.wreck.records import COMPLETE, JOBS, JobKeys, link_path

_WRITABLE = {field.key for field in fields.with_flag(fields.MESSAGE)} | {*TOTALS, "R_lite"}
_WRITABLE_LIVE = [field.key for field in fields.with_flag(fields.WRITABLE_LIVE)]


class JobEdits:
    def __init__(self, lifecycle: Lifecycle, keys: JobKeys, checks: Checks) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        # Otherwise a query could write jobs' changes inside the commit's savepoint, for a rollback to lose.
        self._table.flush()
        self._checks = checks
        self._keys = keys
        self._changes: dict[int, dict[str, Any]] = {}
        self._purged: dict[int, Job] = {}

    def write(self, path: Path, entry: Entry) -> bool:
        """Take the write if it is to a job's field; refuse it if it would replace anything else of a job."""
        job, key = self._keys.job_at(path), ".".join(path[2:])
        if job and key in views.RECORD_KEYS and isinstance(entry, bytes):
            self._changes.setdefault(job.id, {}).update(views.from_record({key: _storable(path, entry)}))
            return True
        if job and any(".".join(path[2:end]) in views.RECORD_KEYS for end in range(3, len(path) + 1)):
            raise _refusal(path, "a job's field is one JSON value; write it whole")
        in_link = path[0] == COMPLETE and self._keys.get(path[:3]) is not None
        if in_link or self._keys.get(path) is not None:
            raise _refusal(path, "it holds jobs' records; choose another key")
        return False

    def remove(self, path: Path) -> None:
        if self._keys.get(path) is None:
            return
        if path[0] == COMPLETE:
            self._remove_links(path)
        elif path == (JOBS,):
            if self._table.query(f"SELECT 1 FROM jobs LIMIT 1 OFFSET {JOBS_UNLINKED_AT_ONCE}").fetchone():
                raise _refusal(path, f"it holds more than {JOBS_UNLINKED_AT_ONCE} jobs; use lwj purge --all")
            for job in self._table.select(""):
                self._purge(job)
        elif len(path) == 2 and (found := self._keys.job_at(path)):
            self._purge(found)
        else:
            raise _refusal(path, "a job's field cannot be removed; write another value")

    def check(self) -> None:
        for job_id, written in self._changes.items():
            job = self._table.get(job_id)
            present = fields_of(job)
            changes = {key: value for key, value in written.items() if _matters(key, value, present)}
            if "R_lite" in changes:
                bypass.from_r_lite(changes["R_lite"], len(changes["R_lite"]), range(LARGEST_ID))
            if not job.has_ended:
                changes = with_options_for_totals(changes, present)
            is_on_its_way = job.state == states.RESERVED and changes.get("state") not in (None, *states.ENDED)
            noted = notes.adding(job, {"state": changes.pop("state")}) if is_on_its_way else {}
            _check_writable(job, changes)
            overrides, spec = self._lifecycle.preview(job, changes | noted)
            if job.phase is Phase.QUEUED:  # A reserved job may be filled in piece by piece.
                self._checks.check(spec)
            check_size(len(wire.pack(overrides)))
            self._changes[job_id] = changes | noted

    def apply(self) -> None:
        for job_id, changes in self._changes.items():
            if changes:
                self._lifecycle.update(self._table.get(job_id), changes)
        for job in self._purged.values():
            self._lifecycle.purge(job)

    def _purge(self, job: Job) -> None:
        if not job.has_ended:
            raise LwjError(f"{JOBS}.{job.id}: the job is {job.state}; cancel it or wait for it first", EBUSY)
        self._purged[job.id] = job

    def _remove_links(self, path: Path) -> None:
        for job in self._table.select(f"WHERE {HAS_ENDED}"):
            if job.id not in self._purged and is_within(link_path(job) or (), path):
                raise _refusal(path, f"a link goes with its job; unlink -R {JOBS}.{job.id} instead")


def _matters(key: str, value: object, present: dict[str, Any]) -> bool:
    """Writing back what was read is no change; but a total that is stated stays so when others change."""
    return present.get(key, fields.BY_KEY[key].default) != value or key in TOTALS


def _check_writable(job: Job, changes: dict[str, Any]) -> None:
    for key in changes:
        path = (JOBS, str(job.id), key)
        if key not in _WRITABLE:
            raise _refusal(path, "only the broker writes it; use a key of your own")
        if key == "on":
            raise _refusal(path, "a job's engine is fixed when it is submitted; use lwj rerun --on")
        if job.attempt.allocation and not job.has_ended and key not in _WRITABLE_LIVE:
            raise _refusal(path, f"the job has been started; only {', '.join(_WRITABLE_LIVE)} can change")


def _storable(path: Path, value: bytes) -> object:
    """JSON can say things that a job's row cannot hold, and the row is written only at the round's end."""
    parsed = decoded(value)
    try:
        wire.pack(parsed)
    except (OverflowError, ValueError):
        raise _refusal(path, "a number is too large, or the nesting too deep") from None
    return parsed


def _refusal(path: Path, why: str) -> LwjError:
    return LwjError(f"{'.'.join(path)}: {why}", EPERM)
