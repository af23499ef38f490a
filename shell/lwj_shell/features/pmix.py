"""One job's PMIx on this node: it joins the server's process, the tasks and the other nodes."""

from __future__ import annotations

import os
import signal
import socket
from collections import deque
from typing import Any

from lwj.isolated import python_command
from lwj.job import outcome
from lwj.messages import pmi, pmix
from lwj.messages.launch import Fence
from lwj.output import spool
from lwj_shell.connection import Connection
from lwj_shell.job import ShellJob
from lwj_shell.mpi.pmix_clients import PmixClients
from lwj_shell.starting.environment import MPI_MARK, Environ
from lwj_shell.tasks.spawn import TaskSetup
from lwj_shell.tracking import processes

_COMMAND = python_command("lwj_shell.mpi.pmix_server")
_FOR_LIBPMIX = (b"PMIX_", b"HWLOC_")
_BYTES_AS_TEXT = "latin-1"  # The brokers' fences carry text.
_REMEDY = "put the bin folder of your Open MPI 5 on PATH, or give -o mpi=no if the job uses none"


class PmixSession:
    def __init__(self, job: ShellJob) -> None:
        self._job = job
        self._clients = PmixClients(lambda reason: job.pmi.abort(reason, None))
        self._fences: deque[bytes] = deque()  # This node's data for each. The first is with the brokers.
        self._pid: int | None = None
        self._is_finalizing = False

    def start(self, library: str, scratch: str) -> None:
        """Start the server, and go on with the job's preparations once it is ready."""
        job = self._job
        ours, theirs = socket.socketpair()
        streams = [
            (os.POSIX_SPAWN_DUP2, theirs.fileno(), pmix.LINK_FD),
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, 2, 1),
        ]
        environ = _server_environ(job.environ)
        with theirs:
            self._pid = job.node.children.spawn_helper(_COMMAND, environ, streams, self._server_exited)
        # If it hangs up, the process is ending, and its status will tell why.
        self._link = Connection(job.node.loop, ours, self._hear_all, lambda: None)
        job.finalizers.insert(0, self._stop)
        job.pmi.on_task_exit = self._task_exited
        request = job.start_request
        namespace = f"{MPI_MARK}.{request.job}.{request.attempt}"
        sizes = tuple(node.ntasks for node in request.allocation)
        self._link.post(
            pmix.Serve(library, namespace, scratch, sizes, request.allocation.index(job.node_allocation))
        )

    def _hear_all(self, reports: list[Any]) -> None:
        for report in reports:
            self._hear(report)

    def _hear(self, report: Any) -> None:
        job = self._job
        match report:
            case pmix.Serving(variables):
                for task, own in variables.items():
                    setup = job.setups.get(task, TaskSetup())
                    job.setups[task] = setup._replace(environ={**setup.environ, **own})
                job.prepare()
            case pmix.CannotServe(cause):
                job.fail(f"cannot serve PMIx: {cause}; {_REMEDY}")
            case pmix.Initialized(task):
                self._clients.initialized(task)
            case pmix.Finalized(task):
                self._clients.finalized(task)
            case pmix.Aborted(task, status):
                code = pmi.exit_code_of_abort(status)
                job.pmi.abort(f"task {task} aborted the job with code {code}", code)
            case pmix.Unsupported(what):
                job.pmi.abort(f"lwj does not support {what}; use mpirun in a job of one task", None)
            case pmix.Logged(task, text) if job.stdio:
                # The library's own summaries of repeated messages come from no task.
                job.stdio.target.write(spool.STDERR, task if task in job.tasks else job.tasks[0], text)
            case pmix.FenceEntered(data):
                self._fences.append(data)
                if len(self._fences) == 1:
                    self._enter_fence()

    def _task_exited(self, task: int) -> None:
        self._link.drain()
        self._clients.exited(task)

    def _enter_fence(self) -> None:
        job, request = self._job, self._job.start_request
        own = {str(job.node_allocation.rank): self._fences[0].decode(_BYTES_AS_TEXT)}
        if len(request.allocation) == 1:
            self._release_fence(own)
        else:
            job.on_fence = self._release_fence
            job.node.report(Fence(request.job, request.attempt, own))

    def _release_fence(self, data_by_rank: dict[str, str]) -> None:
        self._link.post(pmix.ReleaseFence("".join(data_by_rank.values()).encode(_BYTES_AS_TEXT)))
        self._fences.popleft()
        if self._fences:
            self._enter_fence()

    def _stop(self, job: ShellJob) -> None:
        if self._pid is None:
            job.finalize()
        else:
            self._is_finalizing = True
            self._link.drain()
            self._link.close()
            processes.send_signal(self._pid, signal.SIGKILL)

    def _server_exited(self, status: int) -> None:
        self._pid = None
        self._link.close()
        job = self._job
        if self._is_finalizing:
            job.finalize()
        elif job.live:
            job.abort(f"the PMIx server {outcome.describe(status)}", 1)
        elif not (job.pids or job.stopper.number):
            job.fail(f"the PMIx server {outcome.describe(status)}")


def _server_environ(of_job: Environ) -> Environ:
    """The shell's, in which its Python runs, but with what the job has for libpmix."""
    environ = {name: value for name, value in os.environb.items() if not name.startswith(_FOR_LIBPMIX)}
    environ |= {name: value for name, value in of_job.items() if name.startswith(_FOR_LIBPMIX)}
    paths = (each.get(b"LD_LIBRARY_PATH") for each in (of_job, environ))
    return environ | {b"LD_LIBRARY_PATH": b":".join(filter(None, paths))}
