"""One SSH host: keeping a connection to its worker for as long as that is wanted."""

import errno
import subprocess
from dataclasses import dataclass
from typing import Any, Protocol

import trio

from lwj.client import ssh
from lwj.errors import LwjError
from lwj.messages.packing import pack_messages, unpack_messages
from lwj.resource.inventory import Inventory
from lwj_broker.sched.placing import choose_layout
from lwj_broker.sched.resources import Node
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.workers import handshake
from lwj_broker.workers.admission import Admission
from lwj_broker.workers.invitations import Invited, digest_of
from lwj_broker.workers.pool import IDLE, WorkerPool
from lwj_broker.workers.roster import REMOVED, Worker

_OPTIONS = (*ssh.CHANNEL_OPTIONS, "-oBatchMode=yes")  # Nobody is there to type a password.
_PAUSED = "its host was paused"
_CONNECT_SECONDS = 120
_EXIT_SECONDS = 2
_LOOK_SECONDS = 1
_LONGEST_DELAY = 30
_STDERR_BYTES = 4096


@dataclass
class Facts:
    name: str
    host: str
    tag: str
    flags: list[str]
    environ: dict[str, str]  # It says where ssh, its configuration and its agent are.
    cwd: str
    is_paused: bool = False
    is_removed: bool = False
    inventory: bytes | None = None  # From its last worker.


class Owner(Protocol):
    pool: WorkerPool
    admission: Admission
    scheduler: Scheduler

    def save(self, host: "SshHost") -> None: ...


class SshHost:
    keeps_local = True

    def __init__(self, facts: Facts, owner: Owner) -> None:
        self.facts = facts
        self._owner = owner
        self._pool = owner.pool
        self._wanted = trio.Event()
        self._was_idle = False
        self.fault: LwjError | None = None
        self.lacks_folder = False
        self.is_ending = False
        self.tried = trio.Event()  # It has joined, or failed to.

    @property
    def name(self) -> str:
        return self.facts.name

    @property
    def worker(self) -> Worker | None:
        return next(iter(self._pool.roster.of(self.facts.tag)), None)

    @property
    def is_removed(self) -> bool:
        return self.facts.is_removed

    def shapes(self) -> list[Inventory] | None:
        if self.is_removed:
            return []
        return unpack_messages(self.facts.inventory) if self.facts.inventory else None

    def describe(self) -> dict[str, Any]:
        worker = self.worker
        if self.is_removed:
            state, reason = (
                "removing",
                "waiting for its worker to leave" if worker else "waiting for ssh to end",
            )
        elif self.facts.is_paused:
            state, reason = "paused", "by its user"
        elif worker and worker.is_connected:
            state, reason = "connected", f"as worker {worker.name}"
        elif self._was_idle:
            state, reason = "idle", "no job waits that would fit"
        else:
            state, reason = "connecting", str(self.fault or "ssh is logging in")
        return {"name": self.name, "kind": "ssh", "host": self.facts.host, "state": state, "reason": reason}

    def pause(self) -> None:
        self.facts.is_paused = True
        self._dismiss(_PAUSED, force=False)

    def resume(self) -> None:
        self.facts.is_paused = False
        self._owner.save(self)
        if (worker := self.worker) and worker.cause == _PAUSED:
            self._pool.undo_dismissal(worker)
        self._wanted.set()

    def remove(self, *, force: bool) -> None:
        self.facts.is_removed = True
        self._dismiss(REMOVED, force=force)

    def hear(self, worker: Worker) -> None:
        self._was_idle = worker.cause == IDLE
        if worker.is_connected:
            self.fault, self.facts.inventory = None, pack_messages([worker.inventory])
            self._owner.save(self)
            self.tried.set()
            if not worker.is_leaving and (self.is_removed or self.facts.is_paused):
                # That happened while ssh was logging in.
                self._dismiss(REMOVED if self.is_removed else _PAUSED, force=False)

    async def keep_connected(self) -> None:
        """Return once the host is removed, and its worker has gone."""
        delay = 0.0
        while (self.worker or not self.is_removed) and not self.is_ending:
            if self.worker or self._is_wanted():
                began = trio.current_time()
                try:
                    await self._connect()
                except LwjError as error:
                    self.fault = error
                self.tried.set()
                was_steady = not self.fault and trio.current_time() - began > _LOOK_SECONDS
                delay = 0 if was_steady else min(2 * delay or _LOOK_SECONDS / 4, _LONGEST_DELAY)
            else:
                delay = _LOOK_SECONDS
            with trio.move_on_after(delay):
                await self._wanted.wait()
            self._wanted = trio.Event()

    def _is_wanted(self) -> bool:
        if self.facts.is_paused or not self._was_idle:
            return not self.facts.is_paused
        nodes = [Node(shape, None) for shape in self.shapes() or ()]
        waiting = self._owner.scheduler.waiting()
        return any(choose_layout(request._replace(ntasks=1, nnodes=0), nodes) for request, _ in waiting)

    def _dismiss(self, cause: str, *, force: bool) -> None:
        self._owner.save(self)
        if worker := self.worker:
            self._pool.dismiss(worker, cause, force=force)
        self._wanted.set()

    async def _connect(self) -> None:
        facts = self.facts
        words = ["join", f"--stdio={facts.cwd}", f"--name={facts.name}", *facts.flags, "--", facts.tag]
        command = ssh.RemoteCommand(facts.host, words, options=_OPTIONS)
        pipe = subprocess.PIPE
        try:
            process = await trio.lowlevel.open_process(
                command.argv, env=facts.environ, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise ssh.not_startable(error) from None
        said = bytearray()
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_keep_tail, process, said)
                refusal = await self._speak(process, command)
                # If lwj never started there, only ssh's exit code tells why.
                patience = _EXIT_SECONDS if command.version or refusal else _LONGEST_DELAY
                nursery.cancel_scope.deadline = trio.current_time() + patience
        finally:
            with trio.CancelScope(shield=True):
                process.kill()
                code = await process.wait()
        if refusal:
            raise LwjError(f"{facts.host}: {refusal}", refusal.errno)
        if code and (self.worker or not self.tried.is_set() or not command.version):
            raise command.failure(code, bytes(said))

    async def _speak(self, process: trio.Process, command: ssh.RemoteCommand) -> LwjError | None:
        assert process.stdin and process.stdout
        async with trio.StapledStream(process.stdin, process.stdout) as stream:
            try:
                with trio.fail_after(_CONNECT_SECONDS):
                    await _skip_banner(stream, command)
                    self.lacks_folder = await stream.receive_some(1) == b"0"
                    greeting = await handshake.receive(stream, handshake.Greeting)
                if (worker := self.worker) and worker.digest != digest_of(greeting.secret):
                    self._pool.write_off(worker, "its host has started another in its place")
                invited = Invited(self.facts.tag, self.name)
                await self._owner.admission.serve(stream, greeting, invited, has_dialled=False)
            except LwjError as error:
                return error
            except trio.TooSlowError:
                return LwjError(
                    f"no worker answered in {_CONNECT_SECONDS} s; check that ssh works", errno.ETIMEDOUT
                )
            except trio.BrokenResourceError:
                pass  # ssh's exit code tells why.
        return None


async def _skip_banner(stream: trio.abc.Stream, command: ssh.RemoteCommand) -> None:
    """Byte by byte, so as to leave all that follows."""
    while byte := await stream.receive_some(1):
        if command.feed(bytes(byte)) is not None:
            return
    raise trio.BrokenResourceError


async def _keep_tail(process: trio.Process, said: bytearray) -> None:
    assert process.stderr
    async with process.stderr:
        async for data in process.stderr:
            said[:] = (said + data)[-_STDERR_BYTES:]
    await process.wait()
