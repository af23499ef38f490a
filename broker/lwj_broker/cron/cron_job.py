"""A cron job: its definition, and how far it has got. The KVS holds it as JSON, field for field."""

from dataclasses import dataclass, field
from typing import Any

from lwj.errors import LwjError
from lwj_broker.cron.schedule import Schedule, parse


@dataclass
class Run:
    """One attempt. It has no job while it waits to be retried."""

    queued: float
    attempt: int = 0
    arguments: list[str] = field(default_factory=list)
    job: int | None = None
    started: float | None = None
    ended: float | None = None
    succeeded: bool = False
    elements: int = 0

    def task_id(self, name: str) -> str:
        return f"ct:{int(self.queued * 1000)}:{self.attempt}:{name}:{' '.join(self.arguments)}"


@dataclass
class Definition:
    """What a user may give. That includes the counters, so that they can be brought along from Chronos."""

    name: str = ""
    fields: dict[str, Any] = field(default_factory=dict)  # The job request of each run.
    schedule: str | None = None
    time_zone: str | None = None
    parents: list[str] = field(default_factory=list)
    retries: int = 2
    disabled: bool = False
    concurrent: bool = False
    soft_error: bool = False
    chronos: dict[str, Any] = field(default_factory=dict)  # What a Chronos client gave, to list it again.

    success_count: int = 0
    error_count: int = 0
    errors_since_last_success: int = 0
    last_success: float | None = None
    last_error: float | None = None


@dataclass
class CronJob(Definition):
    created: float = 0
    environ: str = ""  # The name under which the request's environment is kept, apart from `fields`.
    user_file: str | None = None  # These settings apply to each run, as they would to a submission.
    site_files: list[str] = field(default_factory=list)
    due: float | None = None
    remaining: int | None = None
    # Those whose latest run has succeeded, and which have not released it since.
    ready_parents: list[str] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    history: list[Run] = field(default_factory=list)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "CronJob":
        runs: dict[str, Any] = {name: [Run(**run) for run in stored[name]] for name in ("runs", "history")}
        return cls(**stored | runs)

    def to_json(self) -> dict[str, Any]:
        """It shares its lists and tables with this object."""
        return vars(self) | {name: list(map(vars, getattr(self, name))) for name in ("runs", "history")}

    def check_timing(self) -> None:
        if bool(self.parents) == (self.schedule is not None):
            raise LwjError("a cron job has either a schedule or parents; give one of them")
        if self.schedule is not None:
            self.parse_schedule()

    def parse_schedule(self) -> Schedule:
        assert self.schedule is not None
        return parse(self.schedule, self.time_zone, self.created)

    @property
    def is_released(self) -> bool:
        return bool(self.parents) and set(self.parents) <= set(self.ready_parents)

    @property
    def status(self) -> str:
        if self.errors_since_last_success:
            return "failure"
        return "success" if self.success_count or self.last_success else "fresh"
