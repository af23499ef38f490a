"""One job on this node, from its start request to its `Ended`.

    preparations -> spawn -> all of its processes are gone -> finalizers -> output is spooled -> Ended

Most jobs have no preparation and no finalizer. Each may take its time, and calls `prepare` or `finalize`
when it is done.
"""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from resource import struct_rusage
from typing import TYPE_CHECKING, Any, NamedTuple

from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj.job import outcome
from lwj.job.output_names import has_files
from lwj.messages.launch import Abort, Ended, GpuUse, Started, StartRequest, TaskFailed
from lwj_shell.starting import commands
from lwj_shell.tasks import spawn
from lwj_shell.tasks.pmi import PmiSession
from lwj_shell.tasks.stopper import Stopper
from lwj_shell.tasks.time_limits import TimeLimits
from lwj_shell.tracking import memory

if TYPE_CHECKING:
    from lwj_shell.node import NodeContext
    from lwj_shell.stdio import JobStdio
    from lwj_shell.tracking.cgroup import JobGroup

Stage = Callable[["ShellJob"], None]
# Runs after `complete`. Returns the pid to wait for, if any, and calls back with its wait status.
Postscript = Callable[["ShellJob", Callable[[int], None]], int | None]

_LOSS_SECONDS = 1


class StopCause(NamedTuple):
    """Why the shell ended a job, as the fields of `Ended` that say so."""

    reason: str
    abort_time: float
    exit_code: int | None = None
    failed: bool = False
    out_of_memory: bool = False
    lost: bool = False
    gpu_overuse: float = 0


class ShellJob:
    # What most jobs never change.
    stop_cause: StopCause | None = None
    warning: StopCause | None = None  # What the end of a job that has been warned counts as.
    time_limits: TimeLimits | None = None
    started: Started | None = None
    stdio: JobStdio | None = None
    on_fence: Callable[[dict[str, str]], None] | None = None
    on_task_exit: Callable[[int, int], None] | None = None  # Gets the task and its wait status.
    on_stop: Callable[[int], None] | None = None  # Gets the signal with which the job is being stopped.
    postscripts: tuple[Postscript, ...] = ()
    errors: tuple[str, ...] = ()
    closing_note: str | None = None  # What its output files end with, unless it has a `stop_cause`.
    cleanups: tuple[Callable[[], object], ...] = ()
    cgroup: JobGroup | None = None
    gpu_uses: Mapping[int, GpuUse] = {}  # By GPU.
    epilog_pids: frozenset[int] = frozenset()
    strays = 0  # Processes that may be this job's, and are being killed.
    _failed_tasks = 0
    _is_preparing = True
    _tasks_are_gone = False
    _is_settling = False
    _loss_expected_until = 0.0

    def __init__(
        self,
        node: NodeContext,
        start_request: StartRequest,
        on_start: Callable[[Started], None],
        on_end: Callable[[ShellJob, Ended], None],
    ) -> None:
        self.node = node
        self.start_request = start_request
        self.starting_time = self.completing_time = time.time()
        self.tag = node.tags.new()
        self.submission = submission = node.submissions.of(start_request)
        self.fields = fields = submission.fields | start_request.own
        if not fields.get("cwd", "").startswith("/"):  # The shell moves about, so nothing is relative to it.
            fields["cwd"] = f"/{fields.get('cwd', '')}"
        self.options: dict[str, Any] = fields.get("options", {})
        allocation = start_request.allocation
        self.node_allocation = (
            allocation[0]
            if len(allocation) == 1
            else next(s for s in allocation if s.rank == node.configuration.rank)
        )
        self.tasks = range(
            self.node_allocation.first_task, self.node_allocation.first_task + self.node_allocation.ntasks
        )
        self.environ, self.additions = submission.environments.of(
            start_request, self.node_allocation, fields.get("array-index")
        )
        self.setups: dict[int, spawn.TaskSetup] = {}  # By task, for those that differ from the job.
        self.memory_limit: int = fields.get("mem", 0) // fields["ntasks"] * self.node_allocation.ntasks
        self.preparations: list[Stage] = []
        self.finalizers: list[Stage] = []
        self.pids: dict[int, int] = {}  # The task of each pid that was spawned.
        self.live: set[int] = set()  # Those that are not reaped yet.
        self.orphans: set[int] = set()
        self.statuses: dict[int, int] = {}
        self.usage = memory.Usage()
        self.pmi = PmiSession(self)
        self.stopper = Stopper(self)
        self._on_start = on_start
        self._on_end = on_end

    def prepare(self) -> None:
        """Take the next preparation, or when none is left, spawn the tasks."""
        if not self._is_preparing:
            return
        try:
            if self.preparations:
                self.preparations.pop(0)(self)
            else:
                self._spawn()
        except LwjError as error:
            self.fail(str(error), getattr(error, "exit_code", None))
        except OSError as error:
            self.fail(f"cannot start the job: {commands.explain(error)}")
        except Exception as error:  # What a plugin has set up, say, must not end every job's shell.
            self.fail(f"cannot start the job: {error}")

    def fail(self, message: str, exit_code: int | None = None) -> None:
        """End the job as one that could not start."""
        self.complain(message)
        self._end_early(
            StopCause(f"rank {self.node_allocation.rank}: {message}", time.time(), exit_code, True), True
        )

    def abort(self, reason: str, exit_code: int | None) -> None:
        """End a running job on all of its nodes."""
        self._end_early(StopCause(reason, time.time(), exit_code), False)

    def run_out_of_memory(self) -> None:
        reason = memory.out_of_memory(self.memory_limit, self.usage.peak)
        self._end_early(StopCause(reason, time.time(), 128 + signal.SIGKILL, out_of_memory=True), True)

    def run_out_of_gpu_memory(self, reason: str, overuse: float) -> None:
        cause = StopCause(reason, time.time(), 128 + signal.SIGKILL, out_of_memory=True, gpu_overuse=overuse)
        self._end_early(cause, True)

    def run_out_of_time(self, reason: str) -> None:
        self.stop_cause = self.stop_cause or StopCause(reason, time.time())

    def note_warning(self, reason: str, *, lost: bool) -> None:
        self.warning = StopCause(reason, time.time(), lost=lost)

    def set_walltime(self, seconds: int) -> None:
        self.fields["walltime"] = seconds
        self.time_limits = self.time_limits or TimeLimits(self)
        self.time_limits.arm()

    def lose(self, reason: str = outcome.INSTANCE_STOPPED) -> None:
        """The instance is ending, so the tasks are being stopped, whatever they will return."""
        is_unfinished = self.live or self._is_preparing or time.monotonic() < self._loss_expected_until
        if is_unfinished and not (self.stop_cause or self.stopper.number):
            self.stop_cause = StopCause(reason, time.time(), lost=True)
            self.stopper.has_interrupted = True

    def expect_loss(self) -> None:
        """If the tasks exit in the next moment, the result waits to see whether the instance is ending."""
        if self.live:
            self._loss_expected_until = time.monotonic() + _LOSS_SECONDS
            self.finalizers.insert(0, ShellJob._await_loss)

    def complain(self, message: str) -> None:
        self.errors += (outcome.error_line(self.node_allocation.rank, message),)

    def tell_of_leftovers(self, message: str) -> None:
        self.complain(message)
        self.closing_note = self.closing_note or message

    def roots(self) -> set[int]:
        """The processes from which all others of the job descend."""
        return self.live | self.orphans

    def give_up_preparing(self, signal_number: int) -> None:
        """The job is being stopped. If it has no tasks yet, it ends as if they had died of the signal."""
        if self._is_preparing:
            self._is_preparing, self.stopper.has_interrupted = False, True
            self.statuses = {} if self.stop_cause else dict.fromkeys(self.tasks, int(signal_number))
            if has_files(self.fields):
                self._open_files()
        if not self.pids:
            self._await_leftovers()

    def task_exited(self, pid: int, status: int, usage: struct_rusage) -> None:
        task = self.pids[pid]
        self.live.remove(pid)
        self.statuses[task] = status
        self.usage.add(usage)
        if status and self.cgroup and self.cgroup.ran_out():
            self.usage.peak = max(self.usage.peak, self.memory_limit)
            self.run_out_of_memory()
        self.pmi.task_exited(task)
        if self.on_task_exit:
            self.on_task_exit(task, status)
        if status:
            self._task_failed(task, status)
        if not self.live:
            self.completing_time = time.time()
            self._await_leftovers()

    def settle(self) -> None:
        """The job's orphans are known. Go on if there are none."""
        if not self._is_settling:
            return
        if self.orphans or self.strays:
            self.stopper.evict()
            return
        self._is_settling = False
        self.pmi.close()
        self.stopper.rest()
        self.finalize()

    def finalize(self) -> None:
        if self.finalizers:
            self.finalizers.pop(0)(self)
        elif self.stdio:
            self.spool_output()
        else:
            self._end()

    def spool_output(self) -> None:
        """A finalizer: the last, unless a job's stages have it earlier."""
        if self.stdio:
            cause = self.warning or self.stop_cause
            note = cause.reason if cause else self.closing_note
            self.stdio.finish(note, self._output_is_spooled)
        else:
            self.finalize()

    def result(self) -> Ended:
        ended = Ended(
            self.start_request.job,
            self.start_request.attempt,
            _tasks_by_status(self.statuses),
            self.completing_time,
            time.time(),
            self.usage.cpu_time,
            self.usage.peak or None,
            errors=self.errors,
            tasks_finished=not self.stopper.has_interrupted,
            gpu_uses=tuple(self.gpu_uses.values()) if self.gpu_uses else (),
        )
        cause = self.warning or self.stop_cause
        return ended._replace(**cause._asdict()) if cause else ended

    def finalize_when_all_are_gone(self) -> None:
        """For a finalizer that has run processes under the job's tag."""
        self._is_settling = True
        self.node.orphans.settle(self)

    def _spawn(self) -> None:
        self._is_preparing = False
        start_request, node = self.start_request, self.node
        stopped = bool(self.options.get("stop-children-in-exec"))
        if self.fields.get("walltime") or "allocation-end" in self.fields:
            self.time_limits = TimeLimits(self)
            self.environ[b"LWJ_DEADLINE"] = b"%d" % self.time_limits.deadline(time.time())
        spawn.spawn_tasks(self, stopped)
        self.started = Started(
            start_request.job, start_request.attempt, self.starting_time, time.time(), stopped
        )
        self._on_start(self.started)
        node.sampler.wake()
        if self.time_limits:
            self.time_limits.arm()

    def _task_failed(self, task: int, status: int) -> None:
        request = self.start_request
        if self.options.get("exit-on-error"):
            self.abort(f"task {task} {outcome.describe(status)}", outcome.exit_code(status))
        elif (self.live or len(request.allocation) > 1) and not self.stopper.number:
            self._failed_tasks += 1
            if self._failed_tasks <= outcome.FAILED_TASKS_NAMED + 1:
                self.node.report(TaskFailed(request.job, request.attempt, task, status))

    def _open_files(self) -> None:
        """For a job that ends before its spawn, so that they can say why."""
        request = self.start_request
        self.stdio = self.node.stdio.open(request.job, request.attempt, self.fields, self.tasks)
        with suppress(LwjError):
            self.stdio.target.start()

    def _end_early(self, stop_cause: StopCause, at_once: bool) -> None:
        # Once a job is being stopped, what its tasks then do is no cause but a consequence.
        if self.stop_cause is None and not self.stopper.number:
            self.stop_cause = stop_cause
            if len(self.start_request.allocation) > 1:
                self.node.report(Abort(self.start_request.job, self.start_request.attempt))
        elif not at_once:
            return
        self.stopper.stop(signal.SIGKILL if at_once else signal.SIGTERM)

    def _await_loss(self) -> None:
        self.node.loop.call_later(self._loss_expected_until - time.monotonic(), self.finalize)

    def _await_leftovers(self) -> None:
        if not self._tasks_are_gone:
            self._tasks_are_gone = True
            self.finalize_when_all_are_gone()

    def _output_is_spooled(self) -> None:
        assert self.stdio is not None
        for error in self.stdio.errors:
            self.complain(error)
        self.stdio = None
        self.finalize()

    def _end(self) -> None:
        self.stopper.rest()
        if self.time_limits:
            self.time_limits.disarm()
        for cleanup in self.cleanups:
            cleanup()
        self._on_end(self, self.result())


def _tasks_by_status(statuses: dict[int, int]) -> dict[int, str]:
    if len(statuses) == 1:
        return {status: str(task) for task, status in statuses.items()}
    groups: dict[int, list[int]] = {}
    for task, status in statuses.items():
        groups.setdefault(status, []).append(task)
    return {status: str(IdSet(tasks)) for status, tasks in groups.items()}
