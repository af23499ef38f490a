"""`lwj exec`. The protocol is described in `lwj_broker.admin.execute`."""

import os
import select
import signal
from typing import Any

from lwj import wire
from lwj.client import Body, Client, connect, refusal
from lwj.errors import LwjError, counted, nearest, printable, quoted
from lwj.idset import IdSet
from lwj.job.submitter import find_folder
from lwj.kinds import Text
from lwj.options import Option
from lwj_cmd import ranks as rank_text
from lwj_cmd.command import MACHINES, Given, command
from lwj_cmd.terminal import STDERR, STDOUT, warn, write

_STDIN = 0
_CHUNK = 1 << 16


@command(
    "CMD...",
    Option(
        "rank",
        "run on these ranks or workers, such as 0-3,box, not on all",
        Text("RANKS"),
        letter="r",
        default="all",
    ),
    Option(
        "label_io",
        "start each line with its rank, or its worker's name",
        letter="l",
        aliases=("labelio",),
        default=False,
    ),
    Option("noinput", "give the command no stdin", aliases=("n",), default=False),
    Option("cwd", "run in DIR, not in this folder", Text("DIR"), aliases=("dir", "d"), default="."),
    section=MACHINES,
    examples={
        "lwj exec -l hostname": "Print each rank's host",
        "lwj exec -r 1 nvidia-smi": "Look at the GPUs of rank 1",
    },
)
def main(given: Given) -> int:
    """Run CMD on ranks of the instance, outside any job.

    It gets the environment of each rank's broker. The exit code is the highest of all.
    """
    if given["noinput"] and given.operands[0].isdecimal():
        raise LwjError("-n takes no count here; choose ranks with -r, or start tasks with lwj run -n")
    with connect() as client:
        size = int(client.call("attr.get", {"name": "size"})["value"])
        workers = rank_text.workers(rank_text.known(client))
        return _Execution(client, given, _ranks(given["rank"], size, workers)).follow()


def _ranks(text: str, size: int, workers: list[Body]) -> dict[int, Body]:
    known = {rank: {"rank": rank} for rank in range(size)} | {worker["rank"]: worker for worker in workers}
    absent = {worker["rank"] for worker in workers if worker["state"] == "unreachable"}
    if text == "all":
        return {rank: each for rank, each in known.items() if rank not in absent}
    named = {worker["name"]: str(worker["rank"]) for worker in workers}
    try:
        ranks = IdSet.parse(",".join(named.get(part, part) for part in text.split(",")))
    except ValueError:
        if workers:
            remedy = nearest(text, list(named), "lwj resources lists them")
            raise LwjError(f"no ranks or workers {quoted(text)}; {remedy}") from None
        ranks = IdSet()
    if not ranks.ranges or any(rank not in known for rank in ranks):
        raise LwjError(
            f"no ranks {quoted(text)} in an instance of {counted(len(known), 'rank')}; "
            f"choose from {IdSet(known)}"
        )
    if missing := absent.intersection(ranks):
        raise LwjError(f"{rank_text.label(known[min(missing)])} is out of reach; lwj workers list says why")
    return {rank: known[rank] for rank in ranks}


def _catch_signals() -> int:
    """A descriptor from which the number of each SIGINT and SIGTERM can be read."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return reader


class _Execution:
    def __init__(self, client: Client, given: Given, ranks: dict[int, Body]) -> None:
        self._ranks = ranks
        self._client = client
        self._prog = given.prog
        self._labelled = given["label_io"]
        self._has_input = not given["noinput"]
        self._name = {"name": os.urandom(8).hex()}
        umask = os.umask(0)
        body = {"argv": given.operands, "cwd": find_folder(given["cwd"])[0], "umask": umask}
        body |= {**self._name, "stdin": self._has_input}
        self._signals = _catch_signals()  # Before any command starts, so that each signal is passed on.
        self._running = {client.send("exec.run", body, rank=rank): rank for rank in ranks}
        self._writes: set[int] = set()
        self._partial_lines: dict[tuple[int, int], bytes] = {}
        self._code = 0

    def follow(self) -> int:
        while True:
            while frame := self._client.take():
                self._hear(*frame)
            if not self._running:
                return self._code
            wanted = [_STDIN] if self._has_input and not self._writes else []
            ready = select.select([self._client.fileno(), self._signals, *wanted], [], [])[0]
            if self._signals in ready:
                self._tell_all("exec.signal", number=os.read(self._signals, 1)[0])
            if wanted and _STDIN in ready:
                self._forward_input()
            if self._client.fileno() in ready:
                self._client.read()

    def _tell_all(self, topic: str, **body: Any) -> set[int]:
        return {self._client.send(topic, self._name | body, rank=rank) for rank in self._running.values()}

    def _forward_input(self) -> None:
        try:
            data = os.read(_STDIN, _CHUNK)
        except OSError:
            data = b""
        self._has_input = bool(data)
        self._writes = self._tell_all("exec.write", data=data)

    def _hear(self, kind: int, tag: int, payload: Any) -> None:
        if tag not in self._running:
            self._writes.discard(tag)
        elif kind == wire.ITEM:
            self._show(self._running[tag], *payload)
            self._client.send("exec.more", self._name, rank=self._running[tag])
        else:
            rank = self._running.pop(tag)
            for fd in (STDOUT, STDERR):
                if self._partial_lines.get((rank, fd)):
                    self._show(rank, fd, b"\n")
            outcome: Any = payload if kind == wire.REPLY else {"code": 1, "error": str(refusal(payload))}
            if "error" in outcome:
                warn(f"{self._prog}: {rank_text.label(self._ranks[rank])}: {printable(outcome['error'])}")
            self._code = max(self._code, outcome["code"])

    def _show(self, rank: int, fd: int, data: bytes) -> None:
        if self._labelled:
            unshown = self._partial_lines.get((rank, fd), b"") + data
            *lines, self._partial_lines[rank, fd] = unshown.split(b"\n")
            name = rank_text.name(self._ranks[rank]).encode()
            data = b"".join(b"%b: %b\n" % (name, line) for line in lines)
        write(data, fd)
