"""A worker's side of the handshake: reaching rank 0, for the first time or again."""

import errno
import os
import socket
import ssl
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio

from lwj import wire, workers
from lwj.errors import LwjError, printable
from lwj.host import restart_lock, sockets
from lwj.host.processes import boot_id
from lwj.messages.packing import pack_messages, unpack_messages
from lwj.resource.inventory import Inventory
from lwj.workers import Invitation
from lwj_broker.clients.server import accept_owner
from lwj_broker.core.config import Config
from lwj_broker.overlay import remote
from lwj_broker.overlay.wiring import RemoteParent
from lwj_broker.resource.discovery import discover
from lwj_broker.workers import handshake
from lwj_broker.workers.handshake import Greeting, Welcome

_STATE_FILE = "state"
_DIAL_SECONDS = 15
_RESTART_SECONDS = 5  # For so long, a closed port may be that of a broker that is starting.
_WELCOME_SECONDS = 60
_FIRST_DELAY, _LONGEST_DELAY = 0.1, 5
_LOOPBACK = "127.0.0.1"


class Joined(NamedTuple):
    stream: trio.abc.Stream
    welcome: Welcome
    inventory: Inventory
    address: str  # Where rank 0's host reaches this one.


class _Connection(NamedTuple):
    stream: trio.abc.Stream
    address: str
    root_address: str


class Joining:
    """What it keeps in the worker's folder makes each new broker there the same worker."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._folder = Path(config.runtime_dir)
        self._secret, self._packed_inventory = os.urandom(32), b""
        self._joined_by = 0  # The process id of the `lwj join` that was last welcomed.
        with suppress(FileNotFoundError):
            self._secret, self._joined_by, self._packed_inventory = wire.unpack(
                (self._folder / _STATE_FILE).read_bytes()
            )
        invitation = self._folder / workers.INVITATION_FILE
        self._invitation = Invitation.read(str(invitation)) if invitation.exists() else None
        self._inventory: Inventory | None = None

    @property
    def has_joined(self) -> bool:
        return bool(self._joined_by)

    @property
    def is_over_stdio(self) -> bool:
        return self._invitation is None

    @property
    def holds_jobs(self) -> bool:
        """A shell that is cut off stays only while it has jobs or results."""
        return restart_lock.is_kept(str(self._folder))

    async def join(self) -> Joined:
        """Raises `LwjError` if it is turned away, or if it never has joined and cannot get through."""
        delay, patience = _FIRST_DELAY, trio.current_time() + _RESTART_SECONDS
        while True:
            try:
                connection = await (self._dial(self._invitation) if self._invitation else self._accept())
            except LwjError as error:
                if error.errno != errno.EHOSTUNREACH or not (
                    self.has_joined or trio.current_time() < patience
                ):
                    raise
            else:
                with suppress(trio.BrokenResourceError, trio.TooSlowError), trio.fail_after(_WELCOME_SECONDS):
                    return await self._greet(connection)
                await trio.aclose_forcefully(connection.stream)
            await trio.sleep(delay)
            delay = min(1.5 * delay, _LONGEST_DELAY)

    async def _dial(self, invitation: Invitation) -> _Connection:
        self._discover()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version, context.check_hostname = ssl.TLSVersion.TLSv1_3, False
        try:
            context.load_verify_locations(cadata=invitation.certificate)
            stream = await remote.dial(
                RemoteParent(invitation.addresses, invitation.port, context), _DIAL_SECONDS
            )
        except (ssl.SSLError, ValueError):
            raise LwjError("the invitation's certificate is damaged; copy the file again") from None
        except remote.DialError as tried:
            cause = printable(
                f"{workers.UNREACHABLE} on {invitation.host}, port {invitation.port} of {tried}"
            )
            remedy = (
                "the invitation is of another instance, so write a new one"
                if tried.met_other_key
                else "check that it runs and has not revoked the invitation, and where nodes cannot dial "
                "the login node, use lwj start --on"
            )
            raise LwjError(f"{cause}; {remedy}", errno.EHOSTUNREACH) from None
        plain = stream.transport_stream.socket
        return _Connection(stream, plain.getsockname()[0], plain.getpeername()[0])

    async def _accept(self) -> _Connection:
        """`lwj join --stdio`, which ssh runs, connects here and passes the bytes on."""
        path = self._folder / workers.STDIO_SOCKET
        with sockets.listen(str(path)) as listener:
            connection = await accept_owner(listener)
            path.unlink()
        stream = trio.SocketStream(trio.socket.from_stdlib_socket(connection))
        try:
            self._discover()
        except LwjError as error:
            await handshake.refuse(stream, error)
            raise
        client, _, server, *_ = [*os.environ.get("SSH_CONNECTION", "").split(), *[_LOOPBACK] * 3]
        return _Connection(stream, server, client)

    async def _greet(self, connection: _Connection) -> Joined:
        given, inventory = self._config.given, self._discover()
        self._save()
        lifetime = given["end"] - time.time() if "end" in given else inventory.lifetime
        greeting = Greeting(
            self._invitation.credential if self._invitation else "",
            self._secret,
            self.has_joined and self.holds_jobs,
            pack_messages([inventory._replace(lifetime=lifetime)]),
            boot_id(),
            given.get("idle_timeout"),
            connection.root_address,
            self._joined_by == given["starter"],
        )
        await handshake.send(connection.stream, greeting)
        welcome = await handshake.receive(connection.stream, Welcome)
        self._joined_by = given["starter"]
        self._save()
        inventory = inventory._replace(rank=welcome.rank, name=welcome.name)
        return Joined(connection.stream, welcome, inventory, connection.address)

    def _discover(self) -> Inventory:
        """While it has jobs, their GPUs must keep their indexes."""
        if self._inventory is None and self._packed_inventory and self.holds_jobs:
            (self._inventory,) = unpack_messages(self._packed_inventory)
        if self._inventory is None:
            name = self._config.given.get("name") or workers.name_for(socket.gethostname())
            self._inventory = discover(self._config)._replace(name=name, placeholders=False)
            self._packed_inventory = pack_messages([self._inventory])
        return self._inventory

    def _save(self) -> None:
        """Only a change is written, so that a full disk keeps no worker from coming back."""
        state, draft = self._folder / _STATE_FILE, self._folder / f"{_STATE_FILE}.new"
        packed = wire.pack([self._secret, self._joined_by, self._packed_inventory])
        if not state.exists() or state.read_bytes() != packed:
            draft.write_bytes(packed)
            draft.rename(state)
