"""Listening: on loopback, or anywhere else with TLS."""

import ipaddress
import signal
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from starlette.types import ASGIApp

from lwj.errors import LwjError, quoted

_EVERY_ADDRESS = ("0.0.0.0", "::")
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    certificate: str | None = None
    key: str | None = None  # By default it is in the certificate's file.

    def names(self) -> list[str]:
        """What browsers may call it, the best for a link first. Those of a certificate may hold a `*`."""
        given = [] if self.host in _EVERY_ADDRESS else [self.host.lower()]
        certified = _certified_names(self.certificate) if self.certificate else []
        return sorted([*given, *certified, *_LOOPBACK], key=lambda name: "*" in name)

    def url(self, host: str, port: int) -> str:
        return f"{'https' if self.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def run(app: ASGIApp, address: Address, announce: Callable[[str, int], object]) -> None:
    """Serve until SIGINT or SIGTERM. `announce` gets the address and the port once it listens."""
    config = Config()
    config.loglevel = "WARNING"
    config.graceful_timeout = 1
    config.include_server_header = False
    if address.certificate:
        config.certfile, config.keyfile = address.certificate, address.key or address.certificate
        _check_certificate(config)
    listener = _listen(address)
    host, port = listener.getsockname()[:2]
    config.bind = [f"fd://{listener.detach()}"]

    async def serve_until_signalled() -> None:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            announce(host, port)
            await serve(cast(Any, app), config, shutdown_trigger=cast(Any, partial(anext, signals)))

    trio.run(serve_until_signalled)


def _check_certificate(config: Config) -> None:
    try:
        config.create_ssl_context()
    except (ssl.SSLError, OSError) as error:
        raise _unusable(config.certfile, error.strerror) from None


def _certified_names(path: str) -> list[str]:
    from cryptography import x509  # It is slow to import, and loopback needs none.

    try:
        certificate = x509.load_pem_x509_certificates(Path(path).read_bytes())[0]
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        raise _unusable(path, "it has no subjectAltName, which browsers need") from None
    except (OSError, ValueError) as error:
        raise _unusable(path, getattr(error, "strerror", "it is no PEM certificate")) from None
    return [str(name.value).lower() for name in names if isinstance(name, x509.DNSName | x509.IPAddress)]


def _unusable(path: str | None, why: str | None) -> LwjError:
    cause = f"cannot use the certificate {quoted(path)} ({why})"
    return LwjError(f"{cause}; give PEM files with --tls-cert and --tls-key")


def _listen(address: Address) -> socket.socket:
    try:
        family, _, _, _, place = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)[0]
        if not address.certificate and not ipaddress.ip_address(place[0]).is_loopback:
            cause = f"{quoted(address.host)} is not loopback, so credentials would travel in the clear"
            raise LwjError(f"{cause}; give --tls-cert")
        return socket.create_server(place, family=family)
    except (OSError, UnicodeError) as error:
        cause = f"cannot listen on {quoted(address.host)}, port {address.port} ({error})"
        raise LwjError(f"{cause}; choose another --host or --port") from None
