"""Orders from the job module to the shells, and reports back.

A start request is committed before it is sent. A shell runs each (job, attempt) at most once, answers it with
exactly one `Ended` or `Revoked`, and repeats `Ended` to each new broker until it is acknowledged.
"""

from typing import Any, NamedTuple

from lwj.messages.packing import message

Attempts = tuple[tuple[int, int], ...]  # Each is (job, attempt).


class NodeAllocation(NamedTuple):
    """A job's place on one rank. Cores and GPUs are indexes into that rank's inventory."""

    rank: int
    first_task: int
    ntasks: int
    cores: tuple[int, ...]
    gpus: tuple[tuple[int, ...], ...] = ()  # For each task; empty if the job has none.
    shares: tuple[int, ...] = ()  # For each task, thousandths of its GPU; empty for whole GPUs.

    def all_gpus(self) -> tuple[int, ...]:
        return tuple(sorted(set().union(*self.gpus)))


class ShellId(NamedTuple):
    """Tells one job shell from any other, and lets a successor find what it left."""

    rank: int
    host: str
    boot: str
    namespace: str  # In which `pid` has its meaning.
    pid: int
    birth: int  # In clock ticks since the boot.
    uri: str
    journal: str
    retired: tuple[Any, ...] = ()  # The ids of the shells of other versions that ran beside it.

    def with_retired(self) -> tuple["ShellId", ...]:
        """An id for each process, this shell's first."""
        return self._replace(retired=()), *(ShellId(*each)._replace(retired=()) for each in self.retired)


class FenceCount(NamedTuple):
    """How far one rank of a job has come through its fences."""

    job: int
    attempt: int
    passed: int = 0
    released_with: dict[str, str] | None = None  # The puts of all ranks, from the last that it passed.
    waiting_with: dict[str, str] | None = None  # Its own puts, if it waits in the next.


class GpuUse(NamedTuple):
    """What one job has made of one GPU, by the driver's samples. None stands for what those cannot tell."""

    rank: int
    gpu: int
    seconds: float = 0  # For which its utilization is known.
    busy_seconds: float = 0
    idle_seconds: float = 0  # With no work at all.
    peak_mem: int | None = None
    utilization: int | None = None  # The latest, in percent.
    idle_for: float = 0  # Until now.
    foreign_process: str | None = None


@message("Welcome", predecessors=ShellId, siblings=ShellId)
class Configure(NamedTuple):
    """A broker's first order on each connection. The rank's `Inventory` follows, before any start request."""

    rank: int
    uri: str  # This rank's broker, for the tasks.
    state_dir: str  # Holds the spool, on rank 0.
    runtime_dir: str  # This rank's own; holds the shell's socket.
    journal_dir: str
    address: str = "127.0.0.1"  # How the other ranks' hosts reach this one.
    kill_grace: float = 10
    silence: float = 30  # How long tasks outlive the last frame (ranks above 0), or brokers may keep dying.
    broker_pid: int = 0
    restart: tuple[str, ...] = ()  # The command for a new broker, should this one die.
    outlasts_brokers: bool = False  # If not, the tasks are killed as soon as no broker can be started.
    scratch: tuple[str, ...] = ()  # Folders that are of no use once the broker has died.
    predecessors: tuple[
        ShellId, ...
    ] = ()  # Shells that were given start requests; this one may be among them.
    siblings: tuple[ShellId, ...] = ()  # Of other ranks: orphans, maybe, but not this one's to kill.
    shells: int | None = None  # The most that the rank may run; by default, that follows its cores.
    helper_journal: str | None = None  # Set when it is a shell that configures a helper shell of its own.
    keeps_results: bool = False  # If the broker dies for good, `state_dir` is to be moved to the kept ones.
    is_worker: bool = False  # Then the silence ends only the jobs that may run again.
    lock_dir: str = ""  # Where prefetched jobs lock their GPUs.


@message("Quit")
class Quit(NamedTuple):
    """End every job (SIGTERM, the grace period, SIGKILL), report that, and exit."""

    linger: bool = False  # Exit only at a further `Quit`: other ranks may have output to spool yet.


@message("StandBy")
class StandBy(NamedTuple):
    """This broker is leaving, and another will come. Keep the tasks for it, through the silence at least."""


@message("Outage")
class Outage(NamedTuple):
    """From a worker's shell to its helper shells: whether rank 0 is out of reach, and past the silence."""

    is_on: bool
    is_overdue: bool = False


@message("TakeOver")
class TakeOver(NamedTuple):
    """A retired shell has died. Kill what it left, and report `TookOver`."""

    shell: tuple[Any, ...]  # Its `ShellId`.


@message("TookOver")
class TookOver(NamedTuple):
    shell: tuple[Any, ...]
    begun: Attempts | None  # As in `Hello.cleared`.


@message("Grant", allocation=NodeAllocation)
class StartRequest(NamedTuple):
    """Run a job. Its fields, by key, are `own` laid over `wire.unpack(shared)`.

    All jobs of one submission have the same `shared` bytes, so what follows from them can be cached by
    them. `own` is small: `array-index`, the `cmdline` of a line of `--each`, and whatever was changed
    since. `{{index}}` is not filled in yet. Instance-wide defaults are already merged. With a `refusal` in
    `own`, the job fails for that reason and nothing is run.
    """

    job: int
    attempt: int
    allocation: tuple[NodeAllocation, ...]
    shared: bytes
    own: dict[str, Any]
    after: int | None = None  # Wait until every process of this job, and of those it waits for, is gone.


@message("Claim")
class Claim(NamedTuple):
    """Before a start request: lock all of these GPUs against other instances, or none, until the job ends."""

    job: int
    serial: int  # A job may claim many times; the report repeats this.
    folder: str
    holder: int
    uuids: tuple[str, ...]


@message("Unclaim")
class Unclaim(NamedTuple):
    """The start request will not come."""

    job: int


@message("Claimed")
class Claimed(NamedTuple):
    job: int
    serial: int
    rank: int
    failure: str | None


@message("Revoke")
class Revoke(NamedTuple):
    """Give a start request back if it has not started; if it has, nothing happens."""

    job: int


@message("Signal")
class Signal(NamedTuple):
    job: int
    number: int
    then_kill: bool = False  # SIGKILL follows after the grace period.
    leader: bool = False  # It is for the tasks' own processes, and not for their groups.


@message("SetWalltime")
class SetWalltime(NamedTuple):
    job: int
    seconds: int  # Counted from `running`; 0 for none.


@message("Acknowledge")
class Acknowledge(NamedTuple):
    """The result is durable, so the shell may forget it."""

    job: int
    attempt: int


@message("Holding", fences=FenceCount)
class Hello(NamedTuple):
    """A shell's first report to each broker.

    `Started` and `Ended` follow for the start requests that got so far.
    """

    rank: int
    shell: tuple[Any, ...]  # Its `ShellId`.
    attempts: Attempts  # All whose results have not been acknowledged.
    queues: tuple[tuple[int, ...], ...]  # Each job that runs, followed by those that wait for it.
    # By rank, the predecessors of which no process is left, with what each had begun, if that is known.
    cleared: dict[int, Attempts | None]
    fences: tuple[FenceCount, ...]
    collecting: Attempts | None = None  # Those whose output it is spooling. The first release does not say.

    def continues(self, former: ShellId | None) -> bool:
        """Whether `attempts` has all that the former shell, and those beside it, had begun."""
        is_alive = former is not None and former.with_retired()[0] in ShellId(*self.shell).with_retired()
        return is_alive and self.cleared.get(self.rank, ()) == ()


@message("Farewell")
class Goodbye(NamedTuple):
    """A shell's last report: it leaves no process behind."""


@message("Postponed")
class Postponed(NamedTuple):
    """The job cannot begin yet. The shell goes on trying, and repeats this each time."""

    job: int
    attempt: int
    reason: str


@message("Started")
class Started(NamedTuple):
    """Every task has been spawned."""

    job: int
    attempt: int
    starting_time: float
    running_time: float
    stopped: bool = False  # They wait for a debugger: the state is `sync`.


@message("TaskFailed")
class TaskFailed(NamedTuple):
    """A task has failed, and its job runs on. Each rank tells of its first few."""

    job: int
    attempt: int
    task: int
    status: int  # A raw wait status.


@message("Completing")
class Completing(NamedTuple):
    """Every task has exited. Sent only when an epilog is to come; the output is spooled by then."""

    job: int
    attempt: int
    time: float
    so_far: tuple[Any, ...]  # The members of `Ended` as they stand, so that `wreckrun` need not wait.


@message("Abort")
class Abort(NamedTuple):
    """One rank of several wants the whole job ended; its `Ended` will say why, unless `reason` does."""

    job: int
    attempt: int
    reason: str | None = None


@message("Revoked")
class Revoked(NamedTuple):
    job: int
    attempt: int


@message("Ended")
class Ended(NamedTuple):
    """Every process is gone and all output is spooled."""

    job: int
    attempt: int
    statuses: dict[int, str]  # Raw wait status -> the id set of the tasks that ended so.
    completing_time: float
    complete_time: float
    cpu_time: float = 0.0
    peak_mem: int | None = None
    failed: bool = False  # It could not start, or was lost.
    exit_code: int | None = None  # Stands in for the statuses: 127, or the code of `MPI_Abort`.
    reason: str | None = None
    out_of_memory: bool = False
    errors: tuple[str, ...] = ()  # Each as `rank0: Error: ...`.
    abort_time: float | None = None  # When the shell chose to end it. Among ranks, the first is the cause.
    lost: bool = False  # It was ended by the loss of its rank or the end of its instance.
    tasks_finished: bool = False  # They had all exited before anything interrupted them.
    tasks_may_live: bool = False  # A rank is out of reach, so nobody has seen its tasks die.
    gpu_uses: tuple[tuple[Any, ...], ...] = ()  # Each is a `GpuUse`.
    gpu_overuse: float = 0  # If it was ended for its GPU memory, how many times its share it had.


@message("GpuSample", uses=GpuUse)
class GpuSample(NamedTuple):
    """Each second, from each rank on whose real GPUs the job runs. It is not stored."""

    job: int
    attempt: int
    uses: tuple[GpuUse, ...]


@message("PostscriptFailed")
class PostscriptFailed(NamedTuple):
    """It comes after the job's `Acknowledge`, and the latest few are repeated to each new broker."""

    job: int
    attempt: int
    error: str


@message("Fence")
class Fence(NamedTuple):
    """All tasks below here are in a PMI barrier, having put these keys."""

    job: int
    attempt: int
    puts: dict[str, str]


@message("FenceRelease")
class FenceRelease(NamedTuple):
    job: int
    attempt: int
    puts: dict[str, str]
