"""The addresses at which other hosts may reach this one. Pods and compute nodes often have no DNS."""

import socket
from ipaddress import IPv6Address
from pathlib import Path

import psutil

from lwj.errors import LwjError

_MOST_ADDRESSES = 6  # They must fit in a contact, beside the certificate.


def own_addresses(interface: str | None) -> list[str]:
    """The addresses of `interface`, or else of all, those on the default route first and loopback last."""
    found = [pair for pair in _routable() if interface in (None, pair[0])]
    if not found:
        cause = f"the network interface {interface!r} has no address" if interface else "no network is up"
        raise LwjError(f"{cause} on {socket.gethostname()}; check the setting instance.interface")
    routes = [line.split() for line in Path("/proc/net/route").read_text().splitlines()]
    preferred = {route[0] for route in routes if route[1] == "00000000"}
    found.sort(key=lambda pair: (pair[0] not in preferred, pair[0] == "lo"))
    return [address for _, address in found[:_MOST_ADDRESSES]]


def listen(address: str | None, port: int = 0) -> socket.socket:
    """Listen on `address`, or on every address. Port 0 is any free one."""
    if address is None and socket.has_dualstack_ipv6():
        return socket.create_server(
            ("", port), backlog=socket.SOMAXCONN, family=socket.AF_INET6, dualstack_ipv6=True
        )
    family = socket.AF_INET6 if address and ":" in address else socket.AF_INET
    return socket.create_server((address or "", port), backlog=socket.SOMAXCONN, family=family)


def _routable() -> list[tuple[str, str]]:
    """Pairs of interface and address: IPv4's, then IPv6's without the loopback and link-local ones."""
    entries = [(name, entry) for name, entries in psutil.net_if_addrs().items() for entry in entries]
    ipv4 = [(name, it.address) for name, it in entries if it.family == socket.AF_INET]
    ipv6 = [(name, IPv6Address(it.address)) for name, it in entries if it.family == socket.AF_INET6]
    return ipv4 + [(name, str(it)) for name, it in ipv6 if not (it.is_link_local or it.is_loopback)]
