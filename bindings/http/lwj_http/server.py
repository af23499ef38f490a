"""Listening: on loopback, or anywhere else with TLS."""

import ipaddress
import signal
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from starlette.types import ASGIApp

from lwj.errors import LwjError, quoted


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    certificate: str | None = None
    key: str | None = None  # By default it is in the certificate's file.


def run(app: ASGIApp, address: Address, announce: Callable[[str], object]) -> None:
    """Serve until SIGINT or SIGTERM. `announce` gets the URL once connections are accepted."""
    config = Config()
    config.loglevel = "WARNING"
    config.graceful_timeout = 1
    config.include_server_header = False
    if address.certificate:
        config.certfile, config.keyfile = address.certificate, address.key or address.certificate
        _check_certificate(config)
    listener = _listen(address)
    host, port = listener.getsockname()[:2]
    url = f"{'https' if address.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    config.bind = [f"fd://{listener.detach()}"]

    async def serve_until_signalled() -> None:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            announce(url)
            await serve(cast(Any, app), config, shutdown_trigger=cast(Any, partial(anext, signals)))

    trio.run(serve_until_signalled)


def _check_certificate(config: Config) -> None:
    try:
        config.create_ssl_context()
    except (ssl.SSLError, OSError) as error:
        cause = f"cannot use the certificate {quoted(config.certfile)} ({error.strerror})"
        raise LwjError(f"{cause}; give PEM files with --tls-cert and --tls-key") from None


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
