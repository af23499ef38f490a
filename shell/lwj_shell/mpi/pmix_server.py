"""The process that serves PMIx to one job's tasks on one node.

It is apart from the shell so that libpmix's threads and faults stay out of that, and so that each job can
have the libpmix of its own Open MPI.
"""

from __future__ import annotations

import os
import signal
import socket
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

from lwj import wire
from lwj.errors import LwjError
from lwj.host.signals import WARNING_SIGNALS
from lwj.messages import pmix
from lwj.messages.packing import Message, frames_of, unpack_messages
from lwj_shell.mpi.libpmix import Attributes, Libpmix, PendingFence, Rank

# A fence on one node is to pass through the shell too. Otherwise a task's death would release the others,
# and one of them might fail before the shell has seen the cause.
_SETTINGS = {"PMIX_MCA_pmix_server_fence_localonly_opt": "0"}


class PmixServer:
    def __init__(self, link: socket.socket, order: pmix.Serve) -> None:
        self._link = link
        self._order = order
        self._fences: deque[PendingFence] = deque()
        bounds = accumulate(order.tasks_per_node, initial=0)
        self._tasks_by_node = [range(first, end) for first, end in pairwise(bounds)]
        self._tasks = self._tasks_by_node[order.node]

    def start(self) -> None:
        order = self._order
        os.environ.update(_SETTINGS)
        try:
            self._library = library = Libpmix(order.library)
            library.start_server(self, _server_attributes(order))
            library.register_job(
                order.namespace, len(self._tasks), _job_attributes(order, self._tasks_by_node)
            )
            variables = {task: library.register_task(order.namespace, task) for task in self._tasks}
            self._report(pmix.Serving(variables))
        except LwjError as error:
            self._report(pmix.CannotServe(str(error)))

    def release_fence(self, data: bytes) -> None:
        self._fences.popleft().release(data)

    def initialized(self, rank: int) -> None:
        self._report(pmix.Initialized(rank))

    def finalized(self, rank: int) -> None:
        self._report(pmix.Finalized(rank))

    def aborted(self, rank: int, status: int) -> None:
        self._report(pmix.Aborted(rank, status))

    def fence(self, fence: PendingFence) -> None:
        if fence.ranks is None or len(fence.ranks) == sum(self._order.tasks_per_node):
            self._fences.append(fence)
            self._report(pmix.FenceEntered(fence.data))
        elif fence.ranks.issubset(self._tasks):
            fence.release(fence.data)
        else:  # The brokers gather from all of a job's nodes or from none.
            self.unsupported("a fence of only some tasks on several nodes")

    def logged(self, rank: int, text: bytes) -> None:
        self._report(pmix.Logged(rank, text))

    def unsupported(self, what: str) -> None:
        self._report(pmix.Unsupported(what))

    def _report(self, report: Message) -> None:
        with suppress(ConnectionError):  # The main thread will find that the shell is gone.
            self._link.sendall(frames_of([report]))


def _server_attributes(order: pmix.Serve) -> Attributes:
    return {
        "pmix.srv.nspace": f"{order.namespace}.servers",
        "pmix.srv.rank": Rank(order.node),
        "pmix.srvr.tmpdir": order.scratch,
        "pmix.sys.tmpdir": order.scratch,
        "pmix.hname": socket.gethostname(),
        "pmix.srvr.share": True,  # The host's topology, which each task would otherwise explore on its own.
    }


def _job_attributes(order: pmix.Serve, tasks_by_node: list[range]) -> Attributes:
    """The library derives each task's node and local rank from the two maps."""
    size, local_tasks = sum(order.tasks_per_node), tasks_by_node[order.node]
    # Nodes may share a host, but their names must differ. Those of the others appear only in messages.
    names = [f"lwj-node-{node}" for node in range(len(tasks_by_node))]
    names[order.node] = socket.gethostname()
    attributes: dict[str, bool | int | str] = {
        "pmix.jobid": order.namespace,
        "pmix.job.size": size,
        "pmix.univ.size": size,
        "pmix.max.size": size,
        "pmix.job.napps": 1,
        "pmix.appnum": 0,
        "pmix.local.size": len(local_tasks),
        "pmix.lpeers": _listed(local_tasks),
        "pmix.nmap": "raw:" + ",".join(names),
        "pmix.pmap": "raw:" + ";".join(map(_listed, tasks_by_node)),
        "pmix.tmpdir": order.scratch,
        "pmix.tdir.rmclean": True,
    }
    if len(local_tasks) > len(os.sched_getaffinity(0)):
        attributes["pmix.ndosub"] = True  # A task that waits then yields its CPU, and does not spin.
    return attributes


def _listed(tasks: range) -> str:
    return ",".join(map(str, tasks))


def _orders(link: socket.socket) -> Iterator[Any]:
    frames = wire.FrameReader()
    with suppress(ConnectionError):
        while data := link.recv(1 << 16):
            frames.feed(data)
            while frame := frames.next():
                yield from unpack_messages(frame[2])


def main() -> None:
    # A batch system signals every process. Tasks that lost their server would abort, and not save their work.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, *WARNING_SIGNALS):
        signal.signal(number, signal.SIG_IGN)
    link = socket.socket(fileno=pmix.LINK_FD)
    for order in _orders(link):
        match order:
            case pmix.Serve():
                server = PmixServer(link, order)
                server.start()
            case pmix.ReleaseFence(data):
                server.release_fence(data)
    os._exit(0)  # The library's threads may be in an upcall, and all of its files are in the job's scratch.


if __name__ == "__main__":
    main()
