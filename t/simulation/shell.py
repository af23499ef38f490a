"""A rank's node and its job shell. The tasks are make-believe, but the queue of prefetched jobs is real."""

import math
import signal
from dataclasses import dataclass

from lwj import wire
from lwj.job.outcome import OUT_OF_TIME
from lwj.messages import launch
from lwj.messages.packing import unpack_messages
from lwj.workers import may_run_again
from lwj_shell.recovery.reminders import Reminders
from lwj_shell.start_requests import StartRequests

from .user import script_of
from .world import Connection

GRACE = 0.3  # No task outlives a signal by more.


@dataclass(eq=False)
class Tasks:
    """The tasks of one attempt on one rank."""

    node: "FakeNode"
    start_request: launch.StartRequest
    node_allocation: launch.NodeAllocation
    started: launch.Started
    exits_at: float
    status: int
    walltime: float
    parent: int | None
    fences: int  # How many they have yet to pass, before which they exit only at a signal.
    dies_after: float  # From a signal.
    is_orphan: bool = False
    was_cut_off: bool = False
    is_interrupted: bool = False
    is_lost: bool = False

    @property
    def deadline(self):
        exits_at = math.inf if self.fences else self.exits_at
        return min(exits_at, self.started.running_time + (self.walltime or math.inf))


class FakeNode:
    """It outlives its shells, and so do their tasks and journals."""

    is_worker = is_cut_off = False
    is_evicted = False  # Whether it has ever had to leave without finishing its jobs.

    def __init__(self, world, invariants, inventory):
        self.world = world
        self.invariants = invariants
        self.inventory = inventory
        self.boots = 0
        self.shell = None
        self.tasks = {}  # Each with the shell that started it.
        self.journals = {}  # By shell, what it has begun.

    def connect(self):
        self.shell = self.shell or Shell(self)
        return self.shell.accept()

    def end_due_tasks(self):
        for tasks, shell in list(self.tasks.items()):
            if tasks.deadline <= self.world.now:
                self.remove(tasks)
                if shell is self.shell:
                    shell.end(tasks)

    def remove(self, tasks):
        del self.tasks[tasks]
        self.invariants.tasks_ended(tasks)

    def cut_off(self):
        """The rank's broker is gone. Its shell takes a while to kill the tasks, and tells nobody."""
        self.kill_shell()
        for tasks in self.tasks:
            tasks.fences = 0
            tasks.exits_at = min(tasks.exits_at, self.world.now + self.world.one_of(0, 5, 25))

    def kill_shell(self):
        if self.shell:
            self.shell.die()
            self.shell = None
        for tasks in self.tasks:
            tasks.is_orphan = True

    def reboot(self):
        self.kill_shell()
        self.journals.clear()
        self.boots += self.is_worker
        for tasks in list(self.tasks):
            self.remove(tasks)


class Shell:
    def __init__(self, node):
        self._node = node
        self._world = node.world
        self._rank = node.inventory.rank
        self._name = f"shell {self._rank}"
        number = self._world.random.getrandbits(30)
        self._id = launch.ShellId(
            self._rank, node.inventory.host, str(node.boots), "pids", number, 0, "uri", ""
        )
        self._journal = node.journals[self._id] = {}
        self.start_requests = StartRequests()
        self._fields = {}  # By (job, attempt).
        self.gpu_locks = {}  # The UUIDs, by job.
        self._reminders = Reminders(self._report)
        self._running = {}
        self._results = {}  # Until they are acknowledged.
        self._is_greeted = self._is_quitting = self.is_stuck = False

    def accept(self):
        self._connection, self._is_greeted = Connection(self._world, self._obey), False
        return self._connection

    def die(self):
        """The broker may never get the last of what it had to say."""
        self._world.note(self._name, "dies")
        self._node.invariants.results_lost(self.start_requests.held)
        reports = self._connection.reports
        for _ in range(self._world.random.randint(0, len(reports.items))):
            reports.items.pop()
        reports.put(None)

    def lose_broker(self):
        """A worker's shell stays only while it has jobs or results."""
        self._is_greeted = False
        if orders := self._connection.orders.items:
            self._connection.orders.deliver(len(orders))
        if not self.start_requests.held:
            self.quit()

    def time_out(self):
        self._revoke_all()
        again = [each for each in self.start_requests.held if may_run_again(self._fields[each], each[1])]
        self._node.invariants.results_lost(again)
        self._lose([tasks for tasks in self._running.values() if tasks.start_request[:2] in again])

    def quit(self):
        self._is_quitting = True
        self._revoke_all()
        self._lose(self._running.values())
        self._exit_if_done()

    def end(self, tasks):
        job, attempt, now = tasks.start_request.job, tasks.start_request.attempt, self._world.now
        is_late = tasks.fences > 0 or tasks.deadline < tasks.exits_at
        status = self._status_after(signal.SIGTERM) if is_late else tasks.status
        has_finished = not (is_late or tasks.is_interrupted)
        first, last = (
            tasks.node_allocation.first_task,
            tasks.node_allocation.first_task + tasks.node_allocation.ntasks - 1,
        )
        statuses = {status: f"{first}-{last}" if last > first else str(first)}
        ended = launch.Ended(
            job,
            attempt,
            statuses,
            now,
            now,
            reason=OUT_OF_TIME if is_late else None,
            failed=tasks.is_lost,
            lost=tasks.is_lost,
            tasks_finished=has_finished,
        )
        self._world.note(self._name, "times out" if is_late else "ends", (job, attempt), statuses)
        self._node.invariants.exited(job, attempt, self._rank, status or not has_finished)
        del self._running[job]
        locks = self.gpu_locks.pop(job, None)
        self._results[job, attempt] = tasks.started, ended
        self._report(ended)
        if prefetched := self.start_requests.end(job):
            self._world.note(self._name, "takes a prefetched job", prefetched.job)
            if locks:
                self.gpu_locks[prefetched.job] = locks
            self._start_prefetched(prefetched)
        self._exit_if_done()

    def _exit_if_done(self):
        if self._is_quitting and not self._running and self._node.shell is self:
            self._report(launch.Goodbye())
            self._connection.reports.put(None)
            self._node.shell = None

    def _revoke_all(self):
        for job, _ in list(self.start_requests.held):
            self._on_revoke(launch.Revoke(job))

    def _lose(self, victims):
        for tasks in victims:
            tasks.is_lost = True
            self._on_signal(launch.Signal(tasks.start_request.job, signal.SIGTERM))

    def _status_after(self, number):
        """Tasks may save their work at a signal, and exit with 0."""
        return 0 if number != signal.SIGKILL and self._world.chance(0.5) else int(number)

    def _report(self, report):
        if self._is_greeted:
            self._connection.reports.put(report)

    def _obey(self, frames):
        reader = wire.FrameReader()
        reader.feed(b"".join(frames))
        while frame := reader.next():
            for order in unpack_messages(frame[2]):
                if self._node.shell is self and not self.is_stuck:
                    getattr(self, f"_on_{type(order).__name__.lower()}")(order)

    def _on_configure(self, configuration):
        node, cleared = self._node, {}
        for former in configuration.predecessors:
            if former != self._id and former in node.journals:
                cleared[former.rank] = tuple(node.journals[former])
                for tasks in [tasks for tasks, shell in node.tasks.items() if shell._id == former]:
                    node.remove(tasks)
        held = tuple(self.start_requests.held)
        self._world.note(self._name, "is adopted" if held else "is greeted", held, "cleared", cleared)
        self._is_greeted = True
        queues, fences = self.start_requests.queues(), self._reminders.fences
        self._report(launch.Hello(self._rank, self._id, held, queues, cleared, fences))
        for tasks in self._running.values():
            self._report(tasks.started)
        for started, ended in self._results.values():
            self._world.note(self._name, "repeats a result", ended[:2])
            self._report(started)
            self._report(ended)

    def _on_inventory(self, _inventory):
        self.gpu_locks = {job: uuids for job, uuids in self.gpu_locks.items() if job in self._running}

    def _on_claim(self, claim):
        failure = "another instance has it" if self._world.chance(0.1) else None
        self._world.note(self._name, "cannot lock" if failure else "locks", claim.uuids, "for", claim.job)
        if not failure:
            self.gpu_locks[claim.job] = claim.uuids
        self._report(launch.Claimed(claim.job, claim.serial, self._rank, failure))

    def _on_unclaim(self, order):
        self.gpu_locks.pop(order.job, None)

    def _on_startrequest(self, start_request):
        attempt = start_request[:2]
        self._fields[attempt] = wire.unpack(start_request.shared) | start_request.own
        if self._node.is_evicted:
            self._node.invariants.results_lost([attempt])
        if self._is_quitting and attempt not in self.start_requests.held:
            self._report(launch.Revoked(*attempt))
        elif self.start_requests.add(start_request):
            (self._start if start_request.after is None else self._start_prefetched)(start_request)
        else:
            self._world.note(self._name, "keeps", start_request[:2], "after", start_request.after)

    def _on_revoke(self, order):
        if start_request := self.start_requests.revoke(order.job):
            self._world.note(self._name, "gives back", start_request[:2])
            self._report(launch.Revoked(start_request.job, start_request.attempt))

    def _on_signal(self, order):
        self._world.note(self._name, "signals", order.job, "with", order.number)
        if tasks := self._running.get(order.job):
            tasks.is_interrupted = True
            dies_at = self._world.now + tasks.dies_after
            if order.number == signal.SIGKILL:  # They may be slow to go, but never exit by themselves.
                tasks.exits_at, tasks.status, tasks.fences = dies_at, int(order.number), 0
            elif tasks.fences or dies_at < tasks.exits_at:
                tasks.exits_at, tasks.status, tasks.fences = dies_at, self._status_after(order.number), 0
        elif order.then_kill or order.number == signal.SIGKILL:
            self._on_revoke(order)

    def _on_setwalltime(self, order):
        if tasks := self._running.get(order.job):
            tasks.walltime = order.seconds
        elif start_request := self.start_requests.waiting(order.job):
            start_request.own["walltime"] = order.seconds

    def _on_acknowledge(self, order):
        if self._results.pop(order, None):
            self._world.note(self._name, "forgets", tuple(order))
            self.start_requests.forget(*order)
            self._reminders.forget(order)
            del self._journal[order]

    def _on_fencerelease(self, release):
        self._reminders.pass_fence(release)
        if (tasks := self._running.get(release.job)) and tasks.fences:
            self._world.note(self._name, "passes a fence", release)
            wanted = {str(each.rank): str(tasks.fences) for each in tasks.start_request.allocation}
            assert release.puts == wanted, f"job {release.job} is let through the wrong fence"
            tasks.fences -= 1
            self._enter_fence(tasks)

    def _enter_fence(self, tasks):
        if tasks.fences:
            self._reminders.report(
                launch.Fence(*tasks.start_request[:2], {str(self._rank): str(tasks.fences)})
            )

    def _on_quit(self, _order):
        self.quit()

    def _on_closeoutput(self, _order):
        """The tasks print nothing."""

    def _start_prefetched(self, request):
        gpus = self._node.inventory.gpus
        uuids = tuple(filter(None, (gpus[gpu].uuid for gpu in request.allocation[0].all_gpus())))
        if uuids and request.job not in self.gpu_locks:
            if self._world.chance(0.3):
                self._world.note(self._name, "cannot lock", uuids, "for", request.job)
                for each in self.start_requests.revoke_queue(request.job):
                    self._report(launch.Revoked(each.job, each.attempt))
                return
            self.gpu_locks[request.job] = uuids
        self._start(request)

    def _start(self, start_request):
        now, fields = self._world.now, wire.unpack(start_request.shared) | start_request.own
        seconds, exit_code = script_of(fields["cmdline"], start_request.attempt)
        node_allocation = next(
            node_allocation
            for node_allocation in start_request.allocation
            if node_allocation.rank == self._rank
        )
        started = launch.Started(start_request.job, start_request.attempt, now, now)
        exits_at = now + seconds * self._world.one_of(1, 1, 2)
        tasks = Tasks(
            self._node,
            start_request,
            node_allocation,
            started,
            exits_at,
            exit_code << 8,
            fields.get("walltime"),
            dies_after=self._world.one_of(0, 0.002, GRACE),
            parent=fields.get("inside"),
            fences=start_request.job % 3 if len(start_request.allocation) > 1 else 0,
        )
        tasks.was_cut_off = self._node.is_cut_off
        event = "starts a part of" if len(start_request.allocation) > 1 else "starts"
        event = "starts the step" if tasks.parent else event
        self._world.note(self._name, event, start_request[:2], "on", node_allocation)
        self._node.invariants.tasks_start(
            tasks, self._node.inventory, self.gpu_locks.get(start_request.job, ())
        )
        self._journal[start_request.job, start_request.attempt] = None
        self._running[start_request.job] = tasks
        self._node.tasks[tasks] = self
        self._report(started)
        self._enter_fence(tasks)
