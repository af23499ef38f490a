"""TLS connections between hosts. A peer is nobody until its certificate or credential has been checked."""

import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import trio

from lwj.errors import LwjError
from lwj_broker.core.log import Log
from lwj_broker.overlay.wiring import RemoteParent, Wiring

TlsStream = trio.SSLStream[trio.SocketStream]
Proof = TypeVar("Proof")

_HANDSHAKE_SECONDS = 60
_HEAD_START_SECONDS = 0.25  # Of each address over the next.
_HANDSHAKES_AT_ONCE = 256


class DialError(Exception):
    def __init__(self, faults: dict[str, BaseException | None]) -> None:
        super().__init__(", ".join(f"{address} ({_words(fault)})" for address, fault in faults.items()))
        self.met_other_key = any(isinstance(fault, ssl.SSLCertVerificationError) for fault in faults.values())


def _words(fault: BaseException | None) -> str:
    while isinstance(fault, BaseExceptionGroup):
        fault = fault.exceptions[0]
    if isinstance(fault, ssl.SSLCertVerificationError):
        return "another key"
    return "no answer" if fault is None else getattr(fault, "strerror", None) or str(fault) or "it hung up"


async def dial(peer: RemoteParent, seconds: float) -> TlsStream:
    """Try its addresses, and keep the first at which the holder of its key answers. Raises `DialError`."""
    reached: list[TlsStream] = []
    faults: dict[str, BaseException | None] = dict.fromkeys(peer.addresses)
    # A parent admits a child once, at its greeting, which is sent on the winning stream alone.

    async def attempt(address: str, delay: float) -> None:
        await trio.sleep(delay)
        try:
            stream = trio.SSLStream(await trio.open_tcp_stream(address, peer.port), peer.context)
            await stream.do_handshake()
        except (OSError, UnicodeError, trio.BrokenResourceError) as error:
            faults[address] = error.__cause__ or error
        else:
            reached.append(stream)
            nursery.cancel_scope.cancel()

    with trio.move_on_after(seconds):
        async with trio.open_nursery() as nursery:
            for index, address in enumerate(peer.addresses):
                nursery.start_soon(attempt, address, index * _HEAD_START_SECONDS)
    if not reached:
        raise DialError(faults)
    return reached[0]


async def dial_parent(parent: RemoteParent) -> TlsStream:
    try:
        return await dial(parent, _HANDSHAKE_SECONDS)
    except DialError as tried:
        remedy = "open the firewall between the hosts, or set instance.interface"
        raise LwjError(f"cannot reach the parent rank on port {parent.port} of {tried}; {remedy}") from None


async def accept(
    listening: socket.socket,
    context: ssl.SSLContext,
    examine: Callable[[TlsStream, str], Awaitable[Proof | None]],
    serve: Callable[[trio.abc.Stream, Proof], Awaitable[None]],
    nursery: trio.Nursery,
) -> None:
    """Serve each peer for which `examine(stream, address)` finds a proof. They outlast this call."""
    # Strangers who connect and say nothing must not use up the broker's descriptors.
    handshakes = trio.Semaphore(_HANDSHAKES_AT_ONCE)

    async def meet(plain: trio.SocketStream) -> None:
        proof, stream = None, trio.SSLStream(plain, context, server_side=True)
        with trio.move_on_after(_HANDSHAKE_SECONDS), suppress(OSError, trio.BrokenResourceError):
            proof = await examine(stream, plain.socket.getpeername()[0].removeprefix("::ffff:"))
        handshakes.release()
        await (plain.aclose() if proof is None else serve(stream, proof))

    with trio.socket.from_stdlib_socket(listening) as own:
        listener = trio.SocketListener(own)
        while True:
            await handshakes.acquire()
            try:
                nursery.start_soon(meet, await listener.accept())
            except OSError:
                handshakes.release()
                await trio.sleep(_HEAD_START_SECONDS)


async def admit(wiring: Wiring, log: Log, serve: Callable[[trio.abc.Stream, int], Awaitable[None]]) -> None:
    """Call `serve(stream, rank)` for each child that proves its rank, and turn all others away."""
    assert wiring.remote_listener
    async with trio.open_nursery() as nursery:
        await accept(*wiring.remote_listener, partial(_certified_rank, wiring, log), serve, nursery)


async def _certified_rank(wiring: Wiring, log: Log, stream: TlsStream, peer: str) -> int | None:
    rank = None
    try:
        await stream.do_handshake()
        rank = wiring.rank_by_certificate.get(stream.getpeercert(binary_form=True))
    finally:
        if rank is None:
            log.error(f"turned away {peer}, which has no key of this instance")
    return rank
