"""Rank 0's side of a worker's handshake, whichever way the connection came about."""

import errno
import math
import socket
import ssl
import time
from contextlib import suppress

import trio

from lwj.errors import LwjError
from lwj.messages.packing import unpack_messages
from lwj.resource.inventory import Inventory
from lwj.workers import check_name
from lwj_broker.core.config import Config
from lwj_broker.core.lifetime import Lifetime
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds
from lwj_broker.overlay import remote
from lwj_broker.overlay.links import Links
from lwj_broker.workers import handshake
from lwj_broker.workers.handshake import Greeting, Welcome
from lwj_broker.workers.invitations import Invited, digest_of
from lwj_broker.workers.pool import WorkerPool, link_silence
from lwj_broker.workers.roster import Worker

_Proof = tuple[Greeting, Invited]


class Admission:
    def __init__(
        self,
        config: Config,
        pool: WorkerPool,
        links: Links,
        lifetime: Lifetime,
        rounds: Rounds,
        nursery: trio.Nursery,
        log: Log,
    ) -> None:
        self._config = config
        self._pool = pool
        self._roster = pool.roster
        self._links = links
        self._lifetime = lifetime
        self._rounds = rounds
        self._nursery = nursery
        self._log = log
        self._serving: dict[bytes, tuple[trio.CancelScope, trio.Event]] = {}  # By the digest of the secret.
        self.opened = trio.Event()  # Until the jobs of an earlier broker are taken up, workers must wait.

    async def accept(self, listener: socket.socket, context: ssl.SSLContext) -> None:
        await remote.accept(listener, context, self._examine, self._serve_dialled, self._nursery)

    async def serve(
        self, stream: trio.abc.Stream, greeting: Greeting, invited: Invited, *, has_dialled: bool
    ) -> None:
        """Carry a worker's link until it ends. Raises the `LwjError` with which it was turned away."""
        await self.opened.wait()
        digest = digest_of(greeting.secret)
        while earlier := self._serving.get(digest):  # The worker has given that link up, unnoticed here.
            earlier[0].cancel()
            await earlier[1].wait()
        if self._lifetime.stopping:
            return
        try:
            worker = self._admit(greeting, invited, has_dialled)
        except LwjError as error:
            await handshake.refuse(stream, error)
            raise
        scope, done = self._serving[digest] = trio.CancelScope(), trio.Event()
        cause = "it has connected anew"
        try:
            with scope:
                cause = await self._carry(stream, worker)
        finally:
            del self._serving[digest]
            done.set()
        self._pool.link_down(worker, cause)

    async def _examine(self, stream: remote.TlsStream, peer: str) -> _Proof | None:
        try:
            greeting = await handshake.receive(stream, Greeting)
            invited = self._invitation_of(greeting)
        except LwjError as error:
            self._log.error(f"turned away {peer}: {error}")
            await handshake.refuse(stream, error)
            return None
        return greeting, invited

    def _invitation_of(self, greeting: Greeting) -> Invited:
        if known := self._roster.with_digest(digest_of(greeting.secret)):
            return Invited(known.tag, known.source)
        if invited := self._pool.invitations.find(greeting.credential):
            return invited
        cause = "the instance has turned this worker away: its invitation is wrong, or was revoked"
        raise LwjError(f"{cause}; write a new one with lwj invite", errno.EACCES)

    async def _serve_dialled(self, stream: trio.abc.Stream, proof: _Proof) -> None:
        with suppress(LwjError):
            await self.serve(stream, *proof, has_dialled=True)
        await trio.aclose_forcefully(stream)

    def _admit(self, greeting: Greeting, invited: Invited, has_dialled: bool) -> Worker:
        if has_dialled:
            invited = self._invitation_of(greeting)  # It may have been revoked while the worker waited.
        inventory, now = _inventory_of(greeting), time.time()
        worker = self._roster.with_digest(digest_of(greeting.secret))
        if worker is None:
            is_redialling = has_dialled and greeting.is_reconnecting
            if greeting.has_joined or (
                is_redialling and self._roster.was_removed(digest_of(greeting.secret))
            ):
                raise LwjError("the instance has removed this worker; join it anew", errno.EIDRM)
            name = self._pool.free_name(inventory, greeting.boot)
            inventory = inventory._replace(rank=self._roster.new_rank(), name=name)
            worker = Worker(inventory, digest_of(greeting.secret), *invited, now, has_dialled)
        worker.inventory = inventory._replace(rank=worker.rank, name=worker.name)
        worker.end_time = now + inventory.lifetime if inventory.lifetime < math.inf else None
        worker.boot, worker.root_address = greeting.boot, greeting.root_address
        worker.idle_timeout = greeting.idle_timeout
        self._pool.link_up(worker)
        return worker

    async def _carry(self, stream: trio.abc.Stream, worker: Worker) -> str:
        config, committed = self._config, trio.Event()
        settings = {
            "instance.silence": link_silence(config),
            "workers.timeout": config.worker_timeout,
            "jobs.kill-grace": config.settings["jobs.kill-grace"],
        }
        self._rounds.after_commit(committed.set)
        await committed.wait()
        try:
            await handshake.send(
                stream, Welcome(worker.rank, worker.name, config.size, settings, worker.shell)
            )
        except trio.BrokenResourceError:
            return "it hung up"
        if self._lifetime.stopping or not worker.is_connected:
            return "it came too late"
        return await self._links.serve_worker(stream, worker.rank, link_silence(config))


def _inventory_of(greeting: Greeting) -> Inventory:
    try:
        (inventory,) = unpack_messages(greeting.inventory)
        check_name(inventory.name)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise LwjError("the worker's inventory is malformed; use lwj join", errno.EBADMSG) from None
    assert isinstance(inventory, Inventory)
    return inventory._replace(placeholders=False)
