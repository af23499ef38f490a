"""One job's PMI on this node: it joins the tasks' channels, the server and the other nodes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any, Protocol

from lwj.errors import printable
from lwj.job import outcome
from lwj.messages.launch import Fence, NodeAllocation, StartRequest
from lwj.output import spool
from lwj_shell.mpi.channels import PmiChannel
from lwj_shell.mpi.server import PmiServer
from lwj_shell.node import NodeContext
from lwj_shell.starting.environment import PMI_FD, wants_pmi_socket
from lwj_shell.stdio import JobStdio

_FAILED_INIT = re.compile(rb"An error occurred in MPI_Init")  # In every version of Open MPI.
_STATUS_OF_FAILED_INIT = 14 << 8  # Of Open MPI 5. Older versions exit with 1, which tells nothing.


class PmiJob(Protocol):
    node: NodeContext
    start_request: StartRequest
    node_allocation: NodeAllocation
    fields: dict[str, Any]
    options: dict[str, Any]
    statuses: dict[int, int]
    stdio: JobStdio | None
    on_fence: Callable[[dict[str, str]], None] | None

    def abort(self, reason: str, exit_code: int | None) -> None: ...
    def complain(self, message: str) -> None: ...


class PmiSession:
    advice: str | None = None  # For the user, should Open MPI fail to start. Its own words cannot be changed.
    on_task_exit: Callable[[int], None] | None = None
    _server: PmiServer | None = None  # Made when a task first speaks.

    def __init__(self, job: PmiJob) -> None:
        self.job = job
        self._channels: dict[int, PmiChannel] = {}

    def attach(self, task: int, actions: list[Any]) -> None:
        """Add PMI_FD to the file actions of a task's spawn."""
        if wants_pmi_socket(self.job.fields):
            channel = self._channels[task] = self.job.node.channels.take(task, self._hear)
            actions.append((os.POSIX_SPAWN_DUP2, channel.theirs.fileno(), PMI_FD))
            if self.advice and self.job.stdio:
                self.job.stdio.output_pipes.observer = self._advise_on_failed_init

    def task_exited(self, task: int) -> None:
        if self.on_task_exit:
            self.on_task_exit(task)
        if self._server:
            self._channels[task].read()
            self._server.task_exited(task)
        elif self.job.statuses[task] == _STATUS_OF_FAILED_INIT:  # Its output may have gone to a file.
            self._advise("exit code 14 may mean that MPI_Init failed")

    def close(self) -> None:
        """Every process of the job is gone."""
        for task in list(self._channels):
            self.job.node.channels.give_back(self._channels[task])
            del self._channels[task]

    def reply(self, task: int, line: bytes) -> None:
        self._trace(task, "S", line)
        if task in self._channels and not self._channels[task].write(line):
            self.abort(f"task {task} does not read PMI's answers", None)

    def fence(self, values: dict[str, str]) -> None:
        assert self._server is not None
        request = self.job.start_request
        if len(request.allocation) == 1:
            self._server.release({})
        else:
            self.job.on_fence = self._server.release
            self.job.node.report(Fence(request.job, request.attempt, values))

    def abort(self, reason: str, exit_code: int | None) -> None:
        worst = max(map(outcome.exit_code, self.job.statuses.values()), default=0)
        self.job.abort(reason, exit_code or worst or 1)

    def _hear(self, task: int, data: bytes) -> None:
        job = self.job
        if self._server is None:
            sizes = [node.ntasks for node in job.start_request.allocation]
            self._server = PmiServer(self, f"lwj.{job.start_request.job}", sizes, job.node_allocation.ntasks)
            for gone in job.statuses:
                self._server.task_exited(gone)
        self._trace(task, "C", data)
        self._server.feed(task, data)
        if task in job.statuses:  # It wrote this just before it exited.
            self._server.task_exited(task)

    def _advise_on_failed_init(self, output: memoryview) -> None:
        if self.advice and _FAILED_INIT.search(output):
            self._advise("MPI_Init failed")

    def _advise(self, cause: str) -> None:
        if self.advice:
            self.job.complain(f"{cause}; {self.advice}")
            self.advice = None

    def _trace(self, task: int, speaker: str, data: bytes) -> None:
        if self.job.options.get("trace-pmi-server") and self.job.stdio:
            for line in data.decode(errors="surrogateescape").splitlines():
                said = f"{task}: {speaker}: {printable(line)}\n"
                self.job.stdio.target.write(spool.STDERR, task, said.encode())
