"""An instance's jobs as Slurm would show them. Those that did not come through the front are shown too."""

from __future__ import annotations

import grp
import os
import re
import time
from collections.abc import Container, Iterator
from functools import cache, cached_property

from lwj.host import users
from lwj.idset import IdSet
from lwj.job import outcome, states
from lwj_slurm import patterns, values
from lwj_slurm.options import Given

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from lwj.client import Body

PARTITION = "lwj"  # Of the jobs that name none.
_PREFIX = "slurm."  # Of the front's annotations.
BATCH = "batch"

PENDING, RUNNING, COMPLETING, COMPLETED = "PENDING", "RUNNING", "COMPLETING", "COMPLETED"
# In Slurm's order. Jobs here never take those of the last line, but queries may name them.
STATE_CODES = {
    PENDING: "PD", RUNNING: "R", COMPLETING: "CG", COMPLETED: "CD", "CANCELLED": "CA", "FAILED": "F",
    "TIMEOUT": "TO", "NODE_FAIL": "NF", "PREEMPTED": "PR", "OUT_OF_MEMORY": "OOM",
    "SUSPENDED": "S", "CONFIGURING": "CF", "BOOT_FAIL": "BF", "DEADLINE": "DL", "REQUEUED": "RQ",
    "RESIZING": "RS", "REVOKED": "RV", "SPECIAL_EXIT": "SE", "STOPPED": "ST", "REQUEUE_HOLD": "RH",
}  # fmt: skip
OPEN_STATES = frozenset((PENDING, RUNNING, COMPLETING))
_STATES = {outcome.SUCCEEDED: COMPLETED, outcome.LOST: "NODE_FAIL"}  # The other outcomes have Slurm's names.
_END_REASONS = {
    outcome.FAILED: "NonZeroExitCode",
    outcome.TIMEOUT: "TimeLimit",
    outcome.OUT_OF_MEMORY: "OutOfMemory",
    outcome.LOST: "NodeDown",
}
# By what the instance says.
_WAIT_REASONS = {
    "Dependency": r"^waiting for ([0-9]+ of the )?jobs? [0-9]",
    "BeginTime": "begin time",
    "JobArrayTaskLimit": "max-running",
}


@cache
def user() -> str:
    return users.name_of(os.geteuid()) or str(os.geteuid())


@cache
def group() -> str:
    try:
        return grp.getgrgid(os.getegid()).gr_name
    except KeyError:
        return str(os.getegid())


def as_annotations(given: Given) -> dict[str, str]:
    """Listings show them, so the variables of --export are left out."""
    return {_PREFIX + name: value for name, value in given.items() if name != "export"}


def deal(ntasks: int, nnodes: int) -> list[int]:
    each, extra = divmod(ntasks, nnodes)
    return [each + (node < extra) for node in range(nnodes)]


class Job:
    """A job, or one of its steps, or the waiting jobs of an array taken together."""

    def __init__(self, listing: Body, parent: Job | None = None) -> None:
        self.listing = listing
        self.parent = parent
        self.steps: list[Job] = []  # If they have been looked up.
        self.id: int = listing["id"]
        self.array: int | None = listing["array"]
        self.indexes: list[int] = []
        if self.array is not None:
            self.indexes += listing.get("array_indexes") or [listing["array_index"]]
        self.ids = range(self.id, self.id + max(len(self.indexes), 1))

    def unfolded(self, wanted: Container[int] | None = None) -> Iterator[Job]:
        """Each of the jobs that it stands for, or those of them that have these indexes."""
        if len(self.ids) == 1:
            if wanted is None or self.listing["array_index"] in wanted:
                yield self
            return
        for job_id, index in zip(self.ids, self.indexes, strict=True):
            if wanted is None or index in wanted:
                yield Job(self.listing | {"id": job_id, "array_index": index, "array_indexes": None})

    @cached_property
    def options(self) -> Given:
        """What sbatch or srun was given, and what it worked out, such as `layout` and `command`."""
        notes = (self.listing["annotations"] or {}).items()
        return Given((name.removeprefix(_PREFIX), value) for name, value in notes if name.startswith(_PREFIX))

    # Names.

    @property
    def step(self) -> str | None:
        if self.parent is None:
            return None
        return BATCH if self.parent.id == self.id else str(self.parent.listing["steps"].index(self.id))

    @property
    def job(self) -> Job:
        return self.parent or self

    @property
    def raw_id(self) -> str:
        return f"{self.parent.id}.{self.step}" if self.parent else str(self.id)

    @property
    def full_id(self) -> str:
        """`7`, `7_3`, `7_[4-9%2]` or `7_3.0`."""
        if self.parent:
            return f"{self.parent.full_id}.{self.step}"
        if self.array is None:
            return str(self.id)
        return (
            f"{self.array}_[{self.index_text}]"
            if len(self.indexes) > 1
            else f"{self.array}_{self.indexes[0]}"
        )

    @property
    def index_text(self) -> str:
        limit = self.listing["max_running"]
        return f"{IdSet(self.indexes)}{f'%{limit}' if limit and len(self.indexes) > 1 else ''}"

    @property
    def name(self) -> str:
        if self.step == BATCH:
            return BATCH
        return str(self.listing["name"] or os.path.basename((self.listing["cmdline"] or [""])[0]))

    @property
    def partition(self) -> str:
        return self.job.options.get("partition") or PARTITION

    @property
    def command(self) -> str:
        return self.options.get("command", "") if self.options else " ".join(self.listing["cmdline"] or ())

    @property
    def is_batch(self) -> bool:
        return "batch-flag" in self.options

    def file(self, option: str) -> str:
        """Where `input`, `output` or `error` is, as far as that is known."""
        if not self.is_batch:
            return ""
        default = os.devnull if option == "input" else patterns.default(is_array=self.array is not None)
        pattern = self.options.get(option) or (option == "error" and self.options.get("output")) or default
        host = self.hosts[0] if self.hosts else "%N"
        known = {"s": BATCH, "J": self.id, "t": 0, "n": 0, "N": host}
        return os.path.join(self.listing["cwd"], patterns.expand(pattern, self.pattern_values() | known))

    def pattern_values(self) -> dict[str, object]:
        index = self.indexes[0] if len(self.indexes) == 1 else patterns.NO_INDEX
        return {"j": self.id, "A": self.array or self.id, "a": index, "x": self.name, "u": user()}

    # State.

    @property
    def state(self) -> str:
        state, ending = self.listing["state"], self.listing["outcome"]
        if state in states.ENDED:
            if self.parent and ending in (outcome.FAILED, outcome.TIMEOUT) and os.WIFSIGNALED(self.status):
                return "CANCELLED"  # Slurm's word for any step that a signal has ended.
            return _STATES.get(ending) or str(ending).upper().replace("-", "_")
        return PENDING if state in states.WAITING else COMPLETING if state == states.COMPLETING else RUNNING

    @property
    def reason(self) -> str:
        if self.state != PENDING:
            return _END_REASONS.get(self.listing["outcome"], "None")
        said = self.listing["reason"] or ""
        if self.listing["hold"]:
            return "JobHeldUser"
        return next(
            (word for word, pattern in _WAIT_REASONS.items() if re.search(pattern, said)), "Resources"
        )

    @property
    def status(self) -> int:
        """The highest raw wait status of its tasks."""
        if statuses := self.listing["exit_status"]:
            return int(statuses["max"])
        return 1 << 8 if self.listing["outcome"] in (outcome.FAILED, outcome.LOST) else 0

    @property
    def exit_code(self) -> str:
        status = self.status
        return f"0:{os.WTERMSIG(status)}" if os.WIFSIGNALED(status) else f"{os.WEXITSTATUS(status)}:0"

    # Times.

    @cached_property
    def attempt(self) -> dict[str, Any]:
        """The present one; empty while the job waits for it."""
        attempts = self.listing["attempts"] or ()
        return next((each for each in attempts if each["attempt"] == self.listing["attempt"]), {})

    @property
    def submit_time(self) -> float:
        return float(self.listing["create_time"])

    @property
    def eligible_time(self) -> float:
        return max(float(self.options.get("begin-time", 0)), self.submit_time)

    @property
    def expected_start_time(self) -> float | None:
        return self.start_time or (self.eligible_time if self.eligible_time > time.time() else None)

    @property
    def start_time(self) -> float | None:
        return self.attempt.get("running_time") or self.attempt.get("starting_time") or self.end_time

    @property
    def end_time(self) -> float | None:
        state = self.listing["state"]
        return self.listing[f"{state}_time"] if state in states.ENDED else None

    @property
    def deadline(self) -> float | None:
        return self.start_time + self.time_limit if self.start_time and self.time_limit else None

    @property
    def elapsed(self) -> int:
        return int(self.end_time or time.time()) - int(self.start_time) if self.start_time else 0

    @property
    def time_limit(self) -> int:
        return int(self.listing["walltime"] or 0)

    def show_time_limit(self, *, short: bool = False) -> str:
        return values.show_duration(self.time_limit, short=short) if self.time_limit else "UNLIMITED"

    # Resources.

    @property
    def hosts(self) -> list[str]:
        hosts: list[str] = self.attempt.get("hosts", [])
        return hosts[:1] if self.step == BATCH else hosts

    @property
    def nodelist(self) -> str:
        return values.show_hosts(self.hosts)

    @cached_property
    def layout(self) -> list[int]:
        """How many tasks each node has."""
        if self.step == BATCH:
            return [1]
        if "layout" in self.options:
            return list(map(int, self.options.words("layout")))
        return deal(self.listing["ntasks"], self.listing["nnodes"] or 1)

    @property
    def cpus_per_task(self) -> int:
        own = 1 if self.options else self.listing["opts"]["cores_per_task"] or 1
        return self.options.read("cpus-per-task", values.count) or int(-(-own // 1))

    @property
    def cpus_by_node(self) -> list[int]:
        if "cpus" not in self.options:
            return [tasks * self.cpus_per_task for tasks in self.layout]
        return list(map(int, self.options.words("cpus")))[: len(self.layout)]

    @property
    def cpus(self) -> int:
        return sum(self.cpus_by_node)

    @property
    def gpus(self) -> float:
        parts = self.listing["parts"]
        total: float = sum(part["gpus"] for part in parts) if parts else self.listing["ngpus"]
        return total // len(self.job.layout) if self.step == BATCH else total

    @property
    def mem_per_node(self) -> int:
        """In bytes; 0 for no limit."""
        return int(self.job.listing["mem"] or 0) // len(self.job.layout)

    @property
    def tres(self) -> str:
        nodes = len(self.layout)
        mem = self.mem_per_node and values.show_size(self.mem_per_node * nodes)
        billing = 0 if self.parent else self.cpus
        amounts = {"cpu": self.cpus, "mem": mem, "node": nodes, "billing": billing, "gres/gpu": self.gpus}
        return ",".join(f"{name}={amount}" for name, amount in amounts.items() if amount)
