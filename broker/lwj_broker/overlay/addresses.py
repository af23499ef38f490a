"""The addresses at which other hosts may reach this one. Pods and compute nodes often have no DNS."""

import fcntl
import ipaddress
import socket
from contextlib import suppress
from pathlib import Path

from lwj.errors import LwjError

_SIOCGIFADDR = 0x8915
_MOST_ADDRESSES = 6  # They must fit in a contact, beside the certificate.


def own_addresses(interface: str | None) -> list[str]:
    """The addresses of `interface`, or else of all, those on the default route first and loopback last."""
    found = [pair for pair in _ipv4() + _ipv6() if interface in (None, pair[0])]
    if not found:
        cause = f"the network interface {interface!r} has no address" if interface else "no network is up"
        raise LwjError(f"{cause} on {socket.gethostname()}; check the setting instance.interface")
    routes = [line.split() for line in Path("/proc/net/route").read_text().splitlines()]
    preferred = {route[0] for route in routes if route[1] == "00000000"}
    found.sort(key=lambda pair: (pair[0] not in preferred, pair[0] == "lo"))
    return [address for _, address in found[:_MOST_ADDRESSES]]


def listen(address: str | None) -> socket.socket:
    """Listen on a free port of `address`, or of every address."""
    if address is None and socket.has_dualstack_ipv6():
        return socket.create_server(("", 0), family=socket.AF_INET6, dualstack_ipv6=True)
    family = socket.AF_INET6 if address and ":" in address else socket.AF_INET
    return socket.create_server((address or "", 0), family=family)


def _ipv4() -> list[tuple[str, str]]:
    found = []
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # It has no IPv4 address.
                reply = fcntl.ioctl(probe, _SIOCGIFADDR, name.encode().ljust(40, b"\0"))
                found.append((name, socket.inet_ntoa(reply[20:24])))
    return found


def _ipv6() -> list[tuple[str, str]]:
    try:
        rows = [line.split() for line in Path("/proc/net/if_inet6").read_text().splitlines()]
    except FileNotFoundError:
        return []
    return [
        (name, str(ipaddress.IPv6Address(int(bits, 16))))
        for bits, _, _, scope, _, name in rows
        if scope == "00"
    ]
