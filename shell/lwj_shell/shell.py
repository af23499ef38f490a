"""The job shell: it obeys its broker's orders, and decides what becomes of the jobs when there is none."""

from __future__ import annotations

import os
import signal
import socket
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lwj.host import sockets
from lwj.host.signals import WARNING_SIGNALS
from lwj.messages import launch
from lwj.messages.launch import Claim, Claimed, Configure, Ended, ShellId, StartRequest, Unclaim
from lwj.resource.inventory import Inventory
from lwj_shell.features import stages
from lwj_shell.features.postponing import PostponedJobs
from lwj_shell.features.postscripts import Postscripts
from lwj_shell.helper_shells import HelperShells
from lwj_shell.job import ShellJob
from lwj_shell.link import BrokerLink
from lwj_shell.log import log
from lwj_shell.loop import Loop, Timer
from lwj_shell.node import NodeContext
from lwj_shell.recovery import takeover
from lwj_shell.recovery.journal import Journal
from lwj_shell.recovery.reminders import Reminders
from lwj_shell.recovery.silence import Silence
from lwj_shell.recovery.supervisor import Supervisor
from lwj_shell.start_requests import Results, StartRequests
from lwj_shell.stdio import ShellStdio
from lwj_shell.tracking.children import Children

if TYPE_CHECKING:
    from lwj_shell.gpu_watch.watch import GpuWatch

_QUIT_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_RELAY_SECONDS = 5  # Time enough for a command that was warned with this shell to pass the warning on.
# A prefetch queue that is down to so many start requests lasts about as long as it takes to fetch more.
_LOW_QUEUE = 5
_BATCH_SECONDS = 0.05
_START_SECONDS = 0.003  # The shortest jobs end by then, and their start and end take one commit.


class Shell:
    _configuration: Configure
    _id: ShellId
    _journal: Journal
    _postponed: PostponedJobs
    _node: NodeContext
    _helpers: HelperShells

    def __init__(self, listener: socket.socket, restart_lock: int | None) -> None:
        self._loop = Loop()
        self._link = BrokerLink(self._loop, listener, self._obey, self._lose_broker)
        self._children = Children(self._loop)
        self._supervisor = Supervisor(self._loop, self._children, restart_lock, self._do_without_broker)
        self._warned_at: dict[int, float] = {}  # By signal.
        self._jobs: dict[int, ShellJob] = {}  # Those that have started and not ended.
        self._watch_signals()
        self._start_requests = StartRequests()
        self._results: Results = {}  # Unacknowledged.
        self._reminders = Reminders(self._link.report)
        self._postscripts = Postscripts(self._reminders.report, self._exit_if_done)
        self._is_set_up = False
        self._is_abandoned = False
        self._is_quitting = False
        self._lingers = False
        self._is_standing_by = False
        self._silence = Silence(self._loop, self._end_silence)
        self._timeout: Timer | None = None
        self._handlers: dict[type, Callable[[Any], None]] = {
            Configure: self._greet,
            Inventory: self._set_up,
            Claim: self._claim,
            Unclaim: lambda order: self._node.gpu_locks.release(order.job),
            StartRequest: self._take,
            launch.Revoke: lambda order: self._revoke(order.job),
            launch.Signal: self._signal,
            launch.SetWalltime: self._set_walltime,
            launch.FenceRelease: self._release_fence,
            launch.Acknowledge: self._forget,
            launch.Quit: self._obey_quit,
            launch.StandBy: self._stand_by,
            launch.Outage: self._note_outage,
            launch.TakeOver: self._take_over,
            **dict.fromkeys(ShellStdio.ORDERS, lambda order: self._node.stdio.obey(order)),
        }

    def run(self) -> None:
        self._loop.run()
        self._supervisor.stand_down()
        self._children.kill_all(spared=takeover.colleagues(self._configuration) if self._is_set_up else set())
        self._link.report(launch.Goodbye())
        self._link.close()
        if self._is_abandoned:
            import shutil

            for folder in self._configuration.scratch:
                shutil.rmtree(folder, ignore_errors=True)
            if self._configuration.keeps_results and os.path.isdir(self._configuration.state_dir):
                from lwj import kept

                log(kept.keep(self._configuration.state_dir, kept.new_folder()))

    def _watch_signals(self) -> None:
        wakeups, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGHUP, lambda _number, _frame: None)
        # Whoever ends an allocation signals the tasks too, and they may exit before `handle` runs.
        for number in _QUIT_SIGNALS:
            signal.signal(number, lambda _number, _frame: self._lose_jobs())
        # Slurm sends this to every process first. Its SIGTERM may then reach a task before this shell.
        signal.signal(signal.SIGCONT, lambda _number, _frame: self._expect_loss_of_jobs())
        for number in WARNING_SIGNALS:
            signal.signal(number, lambda number, _frame: self._warned_at.update({number: time.time()}))

        def handle() -> None:
            numbers = os.read(wakeups, 4096)
            # A helper shell quits when its own shell does.
            is_helper = self._is_set_up and self._configuration.helper_journal
            if (signal.SIGTERM in numbers or signal.SIGINT in numbers) and not is_helper:
                self._quit()

        self._loop.add_reader(wakeups, handle)

    # The broker comes and goes.

    def _obey(self, orders: list[Any]) -> None:
        self._silence.interrupt()
        for order in orders:
            if not (self._is_set_up and self._helpers.relay(order)):
                self._handlers[type(order)](order)

    def _greet(self, configuration: Configure) -> None:
        self._configuration = configuration
        self._is_standing_by = False
        self._supervisor.broker_came(configuration)
        if not self._is_set_up:
            self._id = takeover.identify(configuration)
            self._journal = Journal(configuration.helper_journal or self._id.journal)
            self._postponed = PostponedJobs(self._journal)
        cleared = takeover.take_over(self._id, configuration)
        if self._timeout:
            self._timeout.cancel()
        if configuration.rank > 0:
            self._silence.watch(configuration.silence)
        report = self._link.report
        held, queues = tuple(self._start_requests.held), self._start_requests.queues()
        fences, collecting = self._reminders.fences, self._node.stdio.collecting if self._is_set_up else ()
        report(launch.Hello(configuration.rank, self._id, held, queues, cleared, fences, collecting))
        self._reminders.repeat_failures()
        for job in self._jobs.values():
            if job.started:
                report(job.started)
        if self._is_set_up:
            for elsewhere in self._helpers.started.values():
                report(elsewhere)
        for started, ended in self._results.values():
            if started:
                report(started)
            report(ended)
        if configuration.is_worker and self._is_set_up:
            self._note_outage(launch.Outage(False))

    def _set_up(self, inventory: Inventory) -> None:
        if self._is_set_up:
            self._node.configure(self._configuration, inventory)
            self._node.gpu_locks.release_unused(self._jobs)
            self._helpers.tell_all(inventory)
        else:
            self._node = NodeContext(
                self._loop, self._children, self._reminders.report, self._jobs, self._configuration, inventory
            )
            self._helpers = HelperShells(
                self._node, self._start_requests, self._results, self._journal, self._lose_helper
            )
            self._is_set_up = True

    def _stand_by(self, _order: launch.StandBy) -> None:
        self._is_standing_by = True

    def _take_over(self, order: launch.TakeOver) -> None:
        dead = ShellId(*order.shell)
        cleared = takeover.take_over(self._id, self._configuration._replace(predecessors=(dead,)))
        self._link.report(launch.TookOver(dead, cleared.get(dead.rank)))

    def _lose_broker(self) -> None:
        if not self._is_set_up:
            self._give_up()
            return
        restarts = self._configuration.restart and os.path.isdir(self._configuration.state_dir)
        is_worker = self._configuration.is_worker
        if (restarts or is_worker or self._is_standing_by) and not self._is_quitting:
            self._link.restore_socket(f"{self._configuration.runtime_dir}/{sockets.SHELL_NAME}")
            self._journal.restore_file()
            self._supervisor.broker_went(on_purpose=self._is_standing_by)
            if is_worker:
                self._note_outage(launch.Outage(True))
                if not self._start_requests.held:  # By this, the next broker knows that the worker is idle.
                    self._quit()
        else:
            self._is_abandoned = True
            self._give_up()

    def _end_silence(self) -> None:
        configuration = self._configuration
        if configuration.is_worker and os.path.isdir(configuration.runtime_dir):
            self._note_outage(launch.Outage(True, is_overdue=True))
            self._silence.watch(configuration.silence)
        else:
            self._give_up()

    def _note_outage(self, outage: launch.Outage) -> None:
        self._helpers.tell_all(outage)
        self._node.stdio.note_outage(outage.is_on)
        if outage.is_overdue:
            from lwj.workers import may_run_again

            self._revoke_all()
            for job in list(self._jobs.values()):
                if may_run_again(job.fields, job.start_request.attempt):
                    if not job.stopper.number:
                        job.lose(f"{self._node.inventory.label} was cut off from the instance")
                        job.stopper.stop(signal.SIGTERM)
                    job.stopper.hurry()

    def _do_without_broker(self) -> None:
        """Keep the tasks and their results for a broker that the user starts, while there can be one."""
        configuration = self._configuration
        if (
            self._start_requests.held
            and configuration.outlasts_brokers
            and os.path.isdir(configuration.state_dir)
        ):
            self._timeout = self._loop.call_later(configuration.silence, self._do_without_broker)
        else:
            self._give_up()

    def _lose_helper(self, with_jobs: bool) -> None:
        if with_jobs:  # This shell's successor will find out which of them had begun.
            self._give_up()
        else:
            self._exit_if_done()

    def _give_up(self) -> None:
        """Nobody will take the results, and the jobs may soon run elsewhere. `run` kills them."""
        self._loop.stop()

    def _obey_quit(self, order: launch.Quit) -> None:
        was_lingering, self._lingers = self._lingers, order.linger
        if was_lingering:
            self._exit_if_done()
        else:
            self._quit()

    def _quit(self) -> None:
        if not self._is_quitting and self._is_set_up:
            # Postscripts get as long as tasks do.
            self._loop.call_later(self._configuration.kill_grace, self._postscripts.kill)
            self._helpers.quit()
        self._is_quitting = True
        self._revoke_all()
        self._lose_jobs()
        for job in list(self._jobs.values()):
            if job in self._postponed.jobs and not job.stopper.number:
                self._give_back(job)
            else:
                job.stopper.stop(signal.SIGTERM)
                job.stopper.hurry()
        self._exit_if_done()

    def _lose_jobs(self) -> None:
        for job in self._jobs.values():
            job.lose()

    def _expect_loss_of_jobs(self) -> None:
        for job in self._jobs.values():
            job.expect_loss()

    def _exit_if_done(self) -> None:
        is_busy = self._jobs or self._postscripts.running or (self._is_set_up and any(self._helpers))
        if self._is_quitting and not (is_busy or self._lingers):
            self._loop.stop()

    # Jobs.

    @cached_property
    def _gpu_watch(self) -> GpuWatch:
        from lwj_shell.gpu_watch.watch import GpuWatch

        return GpuWatch(self._node, self._jobs)

    def _claim(self, order: Claim) -> None:
        failure = self._node.gpu_locks.claim(order)
        self._link.report(Claimed(order.job, order.serial, self._configuration.rank, failure))

    def _take(self, start_request: StartRequest) -> None:
        if self._is_quitting and (start_request.job, start_request.attempt) not in self._start_requests.held:
            self._link.report(launch.Revoked(start_request.job, start_request.attempt))
        elif self._start_requests.add(start_request):
            is_prefetched = start_request.after is not None or self._configuration.helper_journal
            (self._start_prefetched if is_prefetched else self._start)(start_request)

    def _start_prefetched(self, request: StartRequest) -> None:
        """The locks may have lapsed before it came. If another instance has them now, its queue goes back."""
        node = self._node
        lacks_locks = node.has_real_gpus and request.job not in node.gpu_locks.descriptors
        if not (lacks_locks and request.allocation[0].gpus) or node.gpu_locks.claim_for(
            request, self._configuration, node.inventory
        ):
            self._start(request)
            return
        for each in self._start_requests.revoke_queue(request.job):
            self._link.report(launch.Revoked(each.job, each.attempt))

    def _start(self, start_request: StartRequest) -> None:
        is_noted = True
        try:  # First of all, so that not even a job that crashes the shell is begun twice.
            self._journal.note(start_request.job, start_request.attempt)
        except OSError:
            is_noted = False
        job = self._jobs[start_request.job] = ShellJob(
            self._node, start_request, self._report_progress, self._end
        )
        if not is_noted:
            job.preparations.append(self._postponed.note_or_wait)
        if refusal := start_request.own.get("refusal"):
            job.fail(refusal)
        else:
            if job.node_allocation.gpus and self._node.has_real_gpus:
                self._gpu_watch.wake()
            stages.add_to(job)
            job.prepare()

    def _end(self, job: ShellJob, ended: Ended) -> None:
        del self._jobs[ended.job]
        self._results[ended.job, ended.attempt] = job.started, ended
        if job.postscripts:
            self._postscripts.owing[ended.job, ended.attempt] = job
        self._report_progress(ended)
        prefetched_job = self._start_requests.end(ended.job)
        if prefetched_job and not self._helpers.take_queue(prefetched_job):
            self._node.gpu_locks.hand_on(ended.job, prefetched_job.job)
            self._start_prefetched(prefetched_job)
        else:
            self._node.gpu_locks.release(ended.job)
        if self._is_quitting:
            self._exit_if_done()

    def _report_progress(self, report: launch.Started | Ended) -> None:
        """Hurry only when the prefetch queue runs low, and when it has no job left to take the allocation."""
        length = self._start_requests.length_of_queue(report.job)
        if isinstance(report, Ended) and length in (1, _LOW_QUEUE):
            self._link.report(report)
        elif length == 1:
            self._link.report_soon(report, _START_SECONDS)
        else:
            self._link.report_soon(report, _BATCH_SECONDS)

    def _revoke(self, job_id: int) -> None:
        if start_request := self._start_requests.revoke(job_id):
            self._link.report(launch.Revoked(start_request.job, start_request.attempt))

    def _revoke_all(self) -> None:
        for job_id, _ in list(self._start_requests.held):
            if not self._start_requests.helper_of(job_id):
                self._revoke(job_id)

    def _give_back(self, job: ShellJob) -> None:
        """Revoke a postponed job, whose prefetch queue is empty."""
        request = job.start_request
        self._postponed.jobs.remove(job)
        del self._jobs[request.job]
        self._start_requests.revoke_first(request.job, request.attempt)
        self._link.report(launch.Revoked(request.job, request.attempt))

    def _signal(self, order: launch.Signal) -> None:
        job = self._jobs.get(order.job)
        is_fatal = order.then_kill or order.number == signal.SIGKILL
        if job is None:
            if is_fatal:
                self._revoke(order.job)
        elif is_fatal or (not job.pids and order.number in _QUIT_SIGNALS):
            job.stopper.stop(order.number)
        elif not self._has_just_had(job, order.number):
            job.stopper.send(order.number, leader=order.leader)
            if order.number == signal.SIGCONT and job.started and job.started.stopped:
                job.started = job.started._replace(stopped=False)
                self._link.report(job.started)

    def _has_just_had(self, job: ShellJob, number: int) -> bool:
        """A batch system that warns this shell warns the tasks too, and a repeat could upset their saving."""
        warned_at = self._warned_at.get(number, 0)
        return job.started is not None and warned_at > max(
            job.started.running_time, time.time() - _RELAY_SECONDS
        )

    def _set_walltime(self, order: launch.SetWalltime) -> None:
        if job := self._jobs.get(order.job):
            job.set_walltime(order.seconds)
        elif start_request := self._start_requests.waiting(order.job):
            start_request.own["walltime"] = order.seconds

    def _release_fence(self, order: launch.FenceRelease) -> None:
        self._reminders.pass_fence(order)
        job = self._jobs.get(order.job)
        if job and job.start_request.attempt == order.attempt and job.on_fence:
            release, job.on_fence = job.on_fence, None
            release(order.puts)

    def _forget(self, order: launch.Acknowledge) -> None:
        if self._results.pop(order, None):
            self._start_requests.forget(*order)
            self._journal.forget(*order)
            self._reminders.forget(order)
            if order in self._postscripts.owing:
                self._postscripts.run(order)
