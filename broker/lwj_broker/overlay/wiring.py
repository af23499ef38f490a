"""Working out, at start-up, how a broker and its neighbours in the tree will connect.

Neighbours that share a host use a unix socket. Only between hosts is a port opened, and TLS imported.
"""

import os
import socket
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from lwj import __version__, wire
from lwj.errors import LwjError
from lwj.host import sockets
from lwj.host.processes import boot_id
from lwj.resource.share import SHARE_VARIABLE
from lwj_broker.overlay.bootstrap import Bootstrap
from lwj_broker.overlay.topology import Topology

if TYPE_CHECKING:
    from ssl import SSLContext

    from trio.abc import Stream


class RemoteParent(NamedTuple):
    addresses: list[str]
    port: int
    context: "SSLContext"


class Child(NamedTuple):
    pid: int
    link: socket.socket


@dataclass
class Wiring:
    topology: Topology
    parent: "socket.socket | str | RemoteParent | Stream | None" = None  # A string is a socket's path.
    local_listener: socket.socket | None = None
    remote_listener: "tuple[socket.socket, SSLContext] | None" = None
    rank_by_certificate: dict[bytes, int] = field(default_factory=dict)
    address: str = "127.0.0.1"
    local_rank: int = 0
    local_size: int = 1
    bootstrap: Bootstrap | None = None
    children: dict[int, Child] = field(default_factory=dict)  # By rank, those that this broker started.


class _Introduction(NamedTuple):
    version: str
    place: str  # Equal for brokers that can reach each other's unix sockets.
    gpu_view: int  # Equal for brokers that see the same GPUs.
    socket_path: str


def _socket_path(runtime_dir: str) -> str:
    return f"{runtime_dir}/tree"


def on_this_host(topology: Topology, parent_fd: int | None) -> Wiring:
    """For `--size`, where each broker starts its own children."""
    parent = None if parent_fd is None else socket.socket(fileno=parent_fd)
    return Wiring(topology, parent, local_rank=topology.rank, local_size=topology.size)


def by_exchange(bootstrap: Bootstrap, topology: Topology, runtime_dir: str, interface: str | None) -> Wiring:
    """For brokers that a launcher started. They introduce themselves, and then trade certificates."""
    listener = sockets.listen(_socket_path(runtime_dir)) if topology.children else None
    wiring = Wiring(topology, local_listener=listener, bootstrap=bootstrap)
    adjacent = [*topology.children, *([] if topology.parent is None else [topology.parent])]
    own = _Introduction(__version__, _place(), _gpu_view(), _socket_path(runtime_dir))
    contacts = bootstrap.exchange(wire.pack(own), {*adjacent, *bootstrap.neighbours})
    known = {rank: _Introduction(*wire.unpack(contact)) for rank, contact in contacts.items()}
    for rank, other in known.items():
        if other.version != own.version:
            versions = f"rank {rank} runs lwj {other.version}, and rank {topology.rank} runs {own.version}"
            raise LwjError(f"{versions}; install one version on every host")
    # A task of a parent instance has a share of its own, which it divides with nobody.
    if SHARE_VARIABLE not in os.environ:
        dividing = [rank for rank in bootstrap.neighbours if known[rank].gpu_view == own.gpu_view]
        wiring.local_rank, wiring.local_size = dividing.index(topology.rank), len(dividing)
    if topology.parent is not None:
        wiring.parent = known[topology.parent].socket_path
    remote = [rank for rank in adjacent if known[rank].place != own.place]
    if remote:
        _trade_certificates(bootstrap, wiring, remote, interface)
    else:
        bootstrap.exchange(b"", ())
    return wiring


def _trade_certificates(
    bootstrap: Bootstrap, wiring: Wiring, remote: list[int], interface: str | None
) -> None:
    from lwj_broker.overlay import addresses, tls

    topology = wiring.topology
    identity = tls.Identity(topology.rank)
    own_addresses = addresses.own_addresses(interface)
    wiring.address = own_addresses[0]
    listener = None
    if any(rank in topology.children for rank in remote):
        listener = addresses.listen(wiring.address if interface else None)
    contact = (identity.certificate, own_addresses, listener.getsockname()[1] if listener else 0)
    for rank, packed in bootstrap.exchange(wire.pack(contact), remote).items():
        certificate, its_addresses, port = wire.unpack(packed)
        if rank == topology.parent:
            wiring.parent = RemoteParent(its_addresses, port, identity.context([certificate], server=False))
        else:
            wiring.rank_by_certificate[certificate] = rank
    if listener:
        wiring.remote_listener = listener, identity.context(wiring.rank_by_certificate, server=True)


def _place() -> str:
    return " ".join([boot_id(), os.readlink("/proc/self/ns/net"), os.readlink("/proc/self/ns/mnt")])


def _gpu_view() -> int:
    import zlib

    masks = sorted(
        item for item in os.environ.items() if item[0].endswith(("_VISIBLE_DEVICES", "_STEP_GPUS"))
    )
    return zlib.crc32(wire.pack(masks))
