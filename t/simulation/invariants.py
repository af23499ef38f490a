"""What must hold. Shells and the engine say what really runs; the broker's side is its committed records."""

from collections import Counter
from dataclasses import dataclass, field

from lwj.idset import IdSet
from lwj.job import outcome, states
from lwj.limits import LOSSES_PER_JOB
from lwj.workers import OUT_OF_TIME

_ENGINE = "engine"  # Stands for the ranks of an attempt that is on the engine.
_WHOLE_GPU = 1000


@dataclass
class _Attempt:
    places: tuple
    started: set = field(default_factory=set)
    on_workers: int = 0  # How many of its parts have started there.
    statuses: dict = field(default_factory=dict)  # By place.

    @property
    def succeeded(self):
        return len(self.statuses) == len(self.places) and not any(self.statuses.values())


class Invariants:
    def __init__(self, user):
        self._user = user
        self._records = {}  # What `job.info` said when each job last changed.
        self._attempts = {}  # By (job, attempt).
        self._tasks = []  # Those that are alive, whether or not their shell is.
        self._on_engine = set()
        self._lost_results = set()
        self._last_attempt = {}  # Of each job whose cancel was acknowledged.
        user.on_cancelled = self._cancelled

    @property
    def open_jobs(self):
        return [record for record in self._records.values() if record["state"] not in states.ENDED]

    # What really happens.

    def tasks_start(self, tasks, inventory, locked_gpus):
        start_request, node_allocation = tasks.start_request, tasks.node_allocation
        self._start(
            start_request.job,
            start_request.attempt,
            tuple(each.rank for each in start_request.allocation),
            node_allocation.rank,
        )
        self._tasks.append(tasks)
        self._attempts[start_request[:2]].on_workers += tasks.node.is_worker
        if tasks.parent:
            locked_gpus = [gpu.uuid for gpu in inventory.gpus]  # Its parent has the locks.
        here = [each for each in self._tasks if each.node is tasks.node]
        owners = {
            (core, each.parent or each.start_request.job)
            for each in here
            for core in each.node_allocation.cores
        }
        assert len(owners) == len(dict(owners)), f"a core is allocated twice: {sorted(owners)}"
        allocation = [each.node_allocation for each in here if not each.parent]
        load = Counter()
        for each in allocation:
            for task, gpus in enumerate(each.gpus):
                load.update(dict.fromkeys(gpus, each.shares[task] if each.shares else _WHOLE_GPU))
        assert max(load.values(), default=0) <= _WHOLE_GPU, f"a GPU is allocated twice: {allocation}"
        uuids = {inventory.gpus[gpu].uuid for gpus in node_allocation.gpus for gpu in gpus} - {None}
        assert uuids.issubset(locked_gpus), f"job {start_request.job} starts on a GPU that it has not locked"

    def tasks_ended(self, tasks):
        self._tasks.remove(tasks)

    def exited(self, job, attempt, place, status):
        self._attempts[job, attempt].statuses[place] = status

    def results_lost(self, attempts):
        self._lost_results.update(attempts)

    def engine_accepts(self, job, attempt):
        self._start(job, attempt, (_ENGINE,), _ENGINE)
        self._on_engine.add((job, attempt))

    def engine_ended(self, job, attempt, status):
        self._on_engine.remove((job, attempt))
        self.exited(job, attempt, _ENGINE, status)

    def _start(self, job, number, places, place):
        attempt = self._attempts.setdefault((job, number), _Attempt(places))
        is_new = attempt.places == places and place not in attempt.started
        assert is_new, f"attempt {number} of job {job} starts twice"
        attempt.started.add(place)
        alive = self._on_engine | {tasks.start_request[:2] for tasks in self._tasks}
        assert all(each == (job, number) for each in alive if each[0] == job), (
            f"job {job} runs beside its retry"
        )
        assert job in self._records, f"job {job} starts before it is committed"
        record = self._records[job]
        submission = self._user.submissions[record["name"]]
        fields = submission.fields
        assert not fields.get("hold") or job in submission.released, f"job {job} starts while it is held"
        lost = [each for each in record["attempts"][: number - 1] if each["outcome"] == outcome.LOST]
        planned = sum(OUT_OF_TIME in (each["reason"] or "") for each in lost)
        losses = planned + min(len(lost) - planned, LOSSES_PER_JOB - 1)
        is_preemptible = fields.get("preemptible", False)
        preemptions = sum(each["outcome"] == outcome.PREEMPTED for each in record["attempts"][: number - 1])
        assert is_preemptible or not preemptions, f"job {job} is preempted without its consent"
        requeues = self._user.requeues[job] + losses * fields.get("requeue", is_preemptible) + preemptions
        assert number <= 1 + fields.get("retries", 0) + requeues, f"job {job} runs too often"
        assert number <= self._last_attempt.get(job, number), f"job {job} is retried after its cancel"
        assert not self._is_known_success(job, number - 1), f"job {job} is retried after its success"
        for parent in IdSet.parse(fields.get("after", "")):
            assert self._records[parent]["exit_code"] == 0, (
                f"job {job} starts, but {parent} has not succeeded"
            )
        for parent in IdSet.parse(fields.get("after_any", "")):
            assert self._records[parent]["state"] in states.ENDED, f"job {job} starts before {parent} ends"
        running = {job, *(each for each, _ in self._on_engine)}
        running |= {tasks.start_request.job for tasks in self._accounted_tasks()}
        of_array = [each for each in running if self._records[each]["name"] == record["name"]]
        assert len(of_array) <= submission.max_running, f"jobs {of_array} pass their array's --max-running"

    def _accounted_tasks(self):
        """Rank 0 may give up on a task that it cannot reach only if nobody wants it any more."""
        for tasks in self._tasks:
            is_unwanted = tasks.node.is_evicted or tasks.start_request.job in self._user.cancelled
            if not (tasks.is_orphan or (tasks.was_cut_off and is_unwanted)):
                yield tasks

    def _cancelled(self, ids):
        for job in ids:
            self._last_attempt.setdefault(job, self._records[job]["attempt"])

    def _is_known_success(self, job, number):
        attempt = self._attempts.get((job, number))
        return attempt and attempt.succeeded and (job, number) not in self._lost_results

    # What the broker says.

    def committed(self, record):
        job = record["id"]
        before, self._records[job] = self._records.get(job), record
        if before and before["state"] in states.ENDED:
            changes = {key: (before[key], value) for key, value in record.items() if before[key] != value}
            assert not changes, f"the record of job {job} changes after its end: {changes}"
        elif record["state"] in states.ENDED:
            self._check_end(record)

    def listed(self, records):
        """These are all the jobs that the broker has."""
        missing = self._records.keys() - {record["id"] for record in records}
        assert not missing, f"jobs {missing} are lost"
        for record in records:
            self.committed(record)

    def validate(self):
        for name, submission in self._user.submissions.items():
            if submission.ids:
                recorded = [job for job, record in self._records.items() if record["name"] == name]
                assert recorded == list(submission.ids), f"{submission.ids} was acknowledged, not {recorded}"

    def _check_end(self, record):
        job, number = record["id"], record["attempt"]
        attempt = self._attempts.get((job, number))
        alive = self._on_engine | {tasks.start_request[:2] for tasks in self._accounted_tasks()}
        assert (job, number) not in alive, f"job {job} has ended, but still runs"
        assert (record["outcome"] == outcome.SUCCEEDED) == (record["exit_code"] == 0), record
        listed = {each["attempt"] for each in record["attempts"] if each["outcome"] in outcome.ALL}
        assert listed >= {ran for each, ran in self._attempts if each == job}, f"job {job} hides an attempt"
        for each in record["attempts"]:
            ran = self._attempts.get((job, each["attempt"]))
            if ran and ran.on_workers == len(ran.places) and each["outcome"] == outcome.LOST:
                assert (job, each["attempt"]) in self._lost_results, f"job {job} is lost with a mere link"
        if record["exit_code"] == 0:
            assert attempt and attempt.succeeded, f"job {job} counts as a success, but is none"
        elif job not in self._user.cancelled:
            assert not self._is_known_success(job, number), f"job {job} succeeded, but counts as a failure"
            parents = IdSet.parse(self._user.submissions[record["name"]].fields.get("after", ""))
            may_be_cancelled = parents or self._user.requeues[job]  # If its ranks are gone, it stays stopped.
            assert may_be_cancelled or record["outcome"] != outcome.CANCELLED, f"nobody cancelled job {job}"
