"""A job's Lua plugins. They run in a process of their own, so that only this job waits for them."""

from __future__ import annotations

import os
import signal
import socket
from collections.abc import Callable
from typing import Any

from lwj.isolated import python_command
from lwj.job import outcome, templates
from lwj.messages import plugins as said
from lwj.messages.packing import Message
from lwj_shell.connection import Connection
from lwj_shell.job import ShellJob
from lwj_shell.loop import Timer
from lwj_shell.starting import environment
from lwj_shell.tasks import spawn
from lwj_shell.tasks.spawn import TaskSetup
from lwj_shell.tracking import processes

_COMMAND = python_command("lwj_lua.plugins")


class Plugins:
    """Adds the hooks to a job's stages."""

    def __init__(self, job: ShellJob) -> None:
        self._job = job
        self._loop = job.node.loop
        self._pid: int | None = None
        self._link: Connection | None = None
        self._next_stage: Callable[[], None] | None = None  # The job's, while it waits for the hooks.
        self._is_dismissed = False  # The process is expected to exit.
        self._timeout: Timer | None = None
        self._on_exit: Callable[[int], None] | None = None
        job.preparations.append(self._start)
        job.finalizers.append(self._complete)
        job.postscripts += (self._finish,)
        job.on_task_exit = lambda task, status: self._send(said.TaskExited(task, status))
        job.on_stop = self._hurry

    def _start(self, job: ShellJob) -> None:
        ours, theirs = socket.socketpair()
        # With the id of a job around this instance, the plugins' orphans would pass for some job's here.
        environ = {name: value for name, value in os.environ.items() if name != "FLUX_JOB_ID"}
        environ["FLUX_URI"] = job.node.configuration.uri
        streams = [
            (os.POSIX_SPAWN_DUP2, theirs.fileno(), said.LINK_FD),
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, 2, 1),
        ]
        with theirs:
            self._pid = job.node.children.spawn_helper(_COMMAND, environ, streams, self._exited)
        # If it hangs up, the process is ending, and its status will tell why.
        self._link = Connection(self._loop, ours, self._hear_all, lambda: None)
        self._next_stage = job.prepare
        self._send(_load_order(job))

    def _complete(self, job: ShellJob) -> None:
        if self._pid is None:
            job.finalize()
            return
        self._next_stage = job.finalize
        self._send(said.TasksGone())
        if job.stopper.number:
            self._limit_wait()

    def _finish(self, _job: ShellJob, on_exit: Callable[[int], None]) -> int | None:
        self._is_dismissed, self._on_exit = True, on_exit
        self._send(said.JobComplete())
        return self._pid

    def _hurry(self, number: int) -> None:
        """The job is being stopped. Hooks that clean up after tasks get a grace period, as tasks do."""
        if self._next_stage == self._job.prepare:
            self._is_dismissed = True
            self._kill()
        elif self._next_stage and number == signal.SIGKILL:
            self._kill()
        elif self._next_stage:
            self._limit_wait()

    def _limit_wait(self) -> None:
        self._timeout = self._timeout or self._loop.call_later(
            self._job.node.configuration.kill_grace, self._kill
        )

    def _kill(self) -> None:
        if self._pid is not None:
            if not self._is_dismissed:
                self._job.complain("the plugins were killed, since they held up the job's end")
            self._is_dismissed = True
            processes.kill_trees([self._pid])

    def _exited(self, status: int) -> None:
        assert self._link
        self._link.drain()
        self._link.close()
        self._pid = None
        if not self._is_dismissed:
            self._fail(f"the process of the plugins {outcome.describe(status)}; see lwj dmesg")
        self._proceed()
        if self._on_exit:
            self._on_exit(0)  # It is not the user's -p, whose failure the record would show.

    def _fail(self, message: str) -> None:
        self._is_dismissed = True
        if self._job.start_request.job in self._job.node.jobs:
            self._job.fail(message, outcome.NEVER_RAN)

    def _proceed(self) -> None:
        if self._timeout:
            self._timeout.cancel()
        stage, self._next_stage, self._timeout = self._next_stage, None, None
        if stage:
            stage()

    def _send(self, order: Message) -> None:
        if self._link:
            self._link.post(order)

    def _hear_all(self, reports: list[Any]) -> None:
        for report in reports:
            self._hear(report)

    def _hear(self, report: Any) -> None:
        job = self._job
        match report:
            case said.HooksDone() if not self._is_dismissed:
                self._proceed()
            case said.PluginError(text, fatal=True):
                self._fail(text)
            case said.PluginError(text):
                job.complain(text)
            case said.PluginSetup(None, environ):
                job.environ = environment.changed(job.environ, environ)
            case said.PluginSetup(int(task), environ, cwd, cpus):
                old = job.setups.get(task, TaskSetup())
                job.setups[task] = TaskSetup({**old.environ, **environ}, cwd or old.cwd, cpus or old.cpus)


def _load_order(job: ShellJob) -> said.LoadPlugins:
    additions = tuple(
        {os.fsdecode(name): os.fsdecode(value) for name, value in job.additions[local].items()}
        | dict(job.setups.get(task, TaskSetup()).environ)
        for local, task in enumerate(job.tasks)
    )
    return said.LoadPlugins(
        files=job.fields["plugins"],
        uri=job.node.configuration.uri,
        job=job.start_request.job,
        node=job.start_request.allocation.index(job.node_allocation),
        tasks_per_node=tuple(node.ntasks for node in job.start_request.allocation),
        argv=tuple(templates.command_line(job.fields)),
        options=job.options,
        cwd=job.fields["cwd"],
        umask=job.fields.get("umask", spawn.DEFAULT_UMASK),
        environ=job.environ,
        additions=additions,
    )
