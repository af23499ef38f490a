"""The port at which workers dial rank 0, and the key by which they know it. Both outlast a broker."""

import errno
import os
import random
import socket
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path

import trio

from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj.workers import Invitation
from lwj_broker.core.config import Config
from lwj_broker.core.log import Log
from lwj_broker.overlay import addresses
from lwj_broker.storage.store import Store

_KEY_FILE = "key.pem"  # Not in the store, so that a dump holds no key.
_SCHEMA = "CREATE TABLE IF NOT EXISTS worker_port (port INTEGER NOT NULL)"
_CERTIFICATE_START = "-----BEGIN CERTIFICATE-----"
_RETRY_SECONDS = 2


class Port:
    accept: Callable[[socket.socket, ssl.SSLContext], Awaitable[None]]  # It goes on until it is cancelled.

    def __init__(self, config: Config, store: Store, nursery: trio.Nursery, log: Log) -> None:
        store.declare(_SCHEMA)
        self._key = Path(config.state_dir, _KEY_FILE)
        self._interface: str | None = config.settings["instance.interface"]
        self._choices = IdSet.parse(config.settings["workers.ports"])
        self._store = store
        self._nursery = nursery
        self._log = log
        self._last: int | None = store.read("SELECT max(port) FROM worker_port").fetchone()[0]
        self._scope = trio.CancelScope()
        self.number: int | None = None  # While it is open.

    def invitation(self, credential: str) -> Invitation:
        assert self.number
        host = os.uname().nodename
        # The name still leads here after a change of address.
        reached_at = addresses.own_addresses(self._interface) + [host] * (self._interface is None)
        pem = self._key.read_text()
        certificate = ssl.PEM_cert_to_DER_cert(pem[pem.index(_CERTIFICATE_START) :])
        return Invitation(host, reached_at, self.number, certificate, credential)

    def open(self) -> None:
        """At the same number as before, if that is free. Raises `LwjError`."""
        if self.number:
            return
        ports = sorted(self._choices, key=lambda port: (port != self._last, random.random()))
        if not any(map(self._open_at, ports)):
            cause = f"none of the ports {self._choices} is free on {os.uname().nodename}"
            raise LwjError(f"{cause}; give others in the setting workers.ports", errno.EADDRINUSE)

    def reopen(self) -> None:
        """After a restart, the workers know only the earlier number."""
        if self._last and not self.number and self._key.exists():
            self._scope = trio.CancelScope()
            self._nursery.start_soon(self._keep_trying, self._last, self._scope)

    def close(self) -> None:
        self._scope.cancel()
        self.number = None

    async def _keep_trying(self, port: int, scope: trio.CancelScope) -> None:
        told = None
        with scope:
            while not self.number:
                try:
                    if self._open_at(port):
                        return
                    cause = "another program has it"
                except LwjError as error:
                    cause = str(error)
                if cause != told:
                    self._log.error(f"workers cannot reach this instance on port {port}: {(told := cause)}")
                await trio.sleep(_RETRY_SECONDS)

    def _open_at(self, port: int) -> bool:
        context = self._context()
        try:
            address = addresses.own_addresses(self._interface)[0] if self._interface else None
            listener = addresses.listen(address, port)
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):
                return False
            raise LwjError(f"cannot listen for workers: {error.strerror}; check instance.interface") from None
        if port != self._last:
            self._store.write("DELETE FROM worker_port")
            self._store.write("INSERT INTO worker_port VALUES (?)", [port])
        self.number = self._last = port
        self._scope = trio.CancelScope()
        self._nursery.start_soon(self._serve, listener, context, self._scope)
        return True

    async def _serve(self, listener: socket.socket, context: ssl.SSLContext, scope: trio.CancelScope) -> None:
        with listener, scope:
            await self.accept(listener, context)

    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        try:
            if not self._key.exists():
                self._make_key()
            context.load_cert_chain(self._key)
        except OSError as error:
            remedy = "check its disk, or remove the file and invite anew"
            raise LwjError(f"cannot use the key {self._key}: {error.strerror or error}; {remedy}") from None
        return context

    def _make_key(self) -> None:
        from lwj_broker.overlay.tls import Identity

        draft = self._key.with_suffix(".new")
        draft.unlink(missing_ok=True)
        with open(draft, "xb") as file:
            file.write(Identity(0).pem)
            file.flush()
            os.fsync(file.fileno())
        draft.rename(self._key)
