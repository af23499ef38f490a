"""What a job is: a `Spec` of what was asked for, a `Phase`, and its `Attempt`s to run.

Only `lifecycle` changes a job. The store keeps attempts, results and events by position, so these types
may only gain members, at their end and with defaults.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, Self

from lwj.job import outcome, params, states
from lwj.messages.launch import GpuUse, NodeAllocation
from lwj_broker.sched.request import GpuId, ResourceRequest

Fields = Mapping[str, Any]  # By the keys of `lwj.job.fields`.

_QUICK_SECONDS = 60


class Phase(IntEnum):
    RESERVED = 0  # Recorded, but not to be queued yet.
    QUEUED = 1
    PENDING = 2  # It waits at its executor: in a shell's prefetch queue, or in an engine's queue.
    DISPATCHED = 3
    STARTING = 4
    SUSPENDED = 5  # Its tasks were started stopped, for a debugger.
    RUNNING = 6
    CLEANUP = 7  # Its tasks have exited, and its epilog runs.
    DONE = 8


# The `state` that users see in each phase. That of a job that is done is part of its result.
STATES = {
    Phase.RESERVED: states.RESERVED,
    Phase.QUEUED: states.SUBMITTED,
    Phase.PENDING: states.SUBMITTED,
    Phase.DISPATCHED: states.RUNREQUEST,
    Phase.STARTING: states.STARTING,
    Phase.SUSPENDED: states.SYNC,
    Phase.RUNNING: states.RUNNING,
    Phase.CLEANUP: states.COMPLETING,
}


class StopCause(IntEnum):
    """Why lwj has interrupted an attempt. The store holds these numbers."""

    KILL = 1
    SHUTDOWN = 2
    REQUEUE = 3
    CANCEL = 4
    PREEMPT = 5

    def outranks(self, other: "StopCause | None") -> bool:
        return other is None or _PRECEDENCE.index(self) > _PRECEDENCE.index(other)


_PRECEDENCE = (StopCause.KILL, StopCause.PREEMPT, StopCause.SHUTDOWN, StopCause.REQUEUE, StopCause.CANCEL)

STOP_REASONS = {
    StopCause.KILL: "killed by its user",
    StopCause.SHUTDOWN: outcome.INSTANCE_STOPPED,
    StopCause.REQUEUE: "requeued by its user",
    StopCause.CANCEL: outcome.CANCELLED_BY_USER,
    StopCause.PREEMPT: "preempted",
}


@dataclass(frozen=True, slots=True, eq=False)
class Spec:
    """What was asked for. It is parsed once for a submission, and again for a job that is updated."""

    ids: range
    fields: Fields
    token: bytes | None  # With which the client made it safe to submit twice.
    request: ResourceRequest
    name: str | None
    priority: int
    retries: int
    requeue: bool
    is_held: bool
    after: str | None
    after_any: str | None
    not_before: float
    array: int | None
    max_running: int | None
    parent: int | None  # The job of which this one is a step.
    bypasses_scheduler: bool
    engine: str | None

    @classmethod
    def parse(cls, ids: range, fields: Fields, token: bytes | None = None) -> Self:
        return cls(
            ids=ids,
            fields=fields,
            token=token,
            request=ResourceRequest.of(fields),
            name=fields.get("name"),
            priority=fields.get("priority", 0),
            retries=fields.get("retries", 0),
            requeue=fields.get("requeue", False),
            is_held=fields.get("hold", False),
            after=fields.get("after"),
            after_any=fields.get("after-any"),
            not_before=fields.get("not-before", 0),
            array=fields.get("array"),
            max_running=fields.get("max-running"),
            parent=fields.get("inside"),
            bypasses_scheduler=bool(fields.get("immediate") or "inside" in fields or "R_lite" in fields),
            engine=fields["on"] if "engine" in fields else None,
        )

    def overridden(self, job_id: int, overrides: Fields) -> "Spec":
        """The spec of one of its jobs."""
        return Spec.parse(range(job_id, job_id + 1), {**self.fields, **overrides})


class Result(NamedTuple):
    """How an attempt ended, whichever executor ran it."""

    outcome: str
    exit_code: int
    state: str = states.FAILED
    reason: str | None = None
    statuses: Mapping[int, str] = {}  # Raw wait status -> the id set of the tasks that ended so.
    errors: tuple[str, ...] = ()
    cpu_time: float | None = None
    peak_mem: int | None = None
    tasks_finished: bool = False  # They are known to have exited before anything interrupted them.
    tasks_may_live: bool = False  # Some are out of reach, so that nobody has seen them die.
    is_final: bool = False  # Another attempt would fare no better.
    gpu_uses: tuple[tuple[Any, ...], ...] = ()  # Each is a `GpuUse`.
    gpu_overuse: float = 0  # If it was ended for its GPU memory, how many times its share it had.


class EngineProgress(NamedTuple):
    """How far an attempt on an engine has come, so that a new broker can go on from there."""

    tag: str  # Names all that is made for it.
    id: str | None = None  # What the engine calls it.
    line: int = 0  # How much of its result log has been taken in.
    inputs: int = 0  # How many pieces of standard input it has been sent.
    last_input: tuple[bytes, int] | None = None  # The writer and the serial of the last one.


@dataclass(slots=True, eq=False)
class Attempt:
    """One run of a job. It is empty while the job waits for it."""

    number: int = 1
    allocation: tuple[NodeAllocation, ...] = ()
    hosts: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()  # The names in its masks.
    follows: int | None = None  # While it is prefetched, the job whose allocation it will take over.
    engine: EngineProgress | None = None
    starting_time: float | None = None
    running_time: float | None = None
    completing_time: float | None = None
    end_time: float | None = None
    stop: StopCause | None = None
    # Why some of its ranks bring the others down; or on an engine, why a restored copy has given it up.
    abort_reason: str | None = None
    result: Result | None = None  # It may be known while the executor is still cleaning up.
    failed_tasks: tuple[tuple[int, int], ...] = ()  # The first few that others outlived, with wait statuses.
    stop_reason: str | None = None  # Where there is more to say than its stop cause does.

    @property
    def ranks(self) -> list[int]:
        return [node.rank for node in self.allocation]

    @property
    def gpu_ids(self) -> list[GpuId]:
        return [(node.rank, index) for node in self.allocation for index in node.all_gpus()]

    @property
    def was_quick(self) -> bool:
        """Of one that has ended."""
        return (self.completing_time or self.end_time or 0) - (self.starting_time or 0) < _QUICK_SECONDS


class Event(NamedTuple):
    """Something that was done to a job. The ordinary events follow from the times of its attempts."""

    time: float
    name: str
    detail: str = ""


@dataclass(slots=True, eq=False)
class Job:
    id: int
    submission: Spec
    spec: Spec  # The submission's, with the overrides.
    phase: Phase
    attempt: Attempt
    index: int | None = None  # In its array.
    line: str | None = None  # Of `--each`, or a point as `params.as_line` writes it.
    overrides: Fields = field(default_factory=dict)
    past_attempts: tuple[Attempt, ...] = ()
    retries_used: int = 0
    losses: int = 0
    events: tuple[Event, ...] = ()
    rerun_as: int | None = None
    gpu_samples: Mapping[GpuId, GpuUse] | None = None  # The latest of the attempt that runs. Not stored.

    @property
    def state(self) -> str:
        return self.result.state if self.phase is Phase.DONE else STATES[self.phase]

    @property
    def result(self) -> Result:
        """Of a job that is done."""
        assert self.attempt.result
        return self.attempt.result

    @property
    def has_ended(self) -> bool:
        return self.phase is Phase.DONE

    @property
    def is_active(self) -> bool:
        """Whether an executor has it."""
        return Phase.QUEUED < self.phase < Phase.DONE

    @property
    def has_started(self) -> bool:
        """Whether it is active, and no longer waits."""
        return Phase.PENDING < self.phase < Phase.DONE

    @property
    def own_fields(self) -> dict[str, Any]:
        """Where it differs from its submission."""
        own: dict[str, Any] = {} if self.index is None else {"array-index": self.index}
        if self.line is not None:
            own |= params.fields_of_line(self.line)
        elif self.index is not None and "grid" in self.submission.fields:
            own["params"] = params.at(self.submission.fields["grid"], self.index)
        own.update(self.overrides)
        return own
