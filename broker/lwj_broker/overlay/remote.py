"""TLS connections between hosts. A peer is nobody until its certificate has been checked."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from lwj.errors import LwjError
from lwj_broker.core.log import Log
from lwj_broker.overlay.wiring import RemoteParent, Wiring

_HANDSHAKE_SECONDS = 60
_HEAD_START_SECONDS = 0.25  # Of each address over the next.
_HANDSHAKES_AT_ONCE = 256


async def dial(parent: RemoteParent) -> trio.abc.Stream:
    """Try the parent's addresses, and keep the first at which the holder of its key answers."""
    reached: list[trio.abc.Stream] = []
    faults = dict.fromkeys(parent.addresses, "no answer")
    # A parent admits a child once, at its greeting, which is sent on the winning stream alone.

    async def attempt(address: str, delay: float) -> None:
        await trio.sleep(delay)
        try:
            stream = trio.SSLStream(await trio.open_tcp_stream(address, parent.port), parent.context)
            await stream.do_handshake()
        except (OSError, trio.BrokenResourceError) as error:
            faults[address] = str(error.__cause__ or error)
        else:
            reached.append(stream)
            nursery.cancel_scope.cancel()

    with trio.move_on_after(_HANDSHAKE_SECONDS):
        async with trio.open_nursery() as nursery:
            for index, address in enumerate(parent.addresses):
                nursery.start_soon(attempt, address, index * _HEAD_START_SECONDS)
    if not reached:
        tried = ", ".join(f"{address} ({fault})" for address, fault in faults.items())
        remedy = "open the firewall between the hosts, or set instance.interface"
        raise LwjError(f"cannot reach the parent rank on port {parent.port} of {tried}; {remedy}")
    return reached[0]


async def admit(wiring: Wiring, log: Log, serve: Callable[[trio.abc.Stream, int], Awaitable[None]]) -> None:
    """Call `serve(stream, rank)` for each child that proves its rank, and turn all others away."""
    assert wiring.remote_listener
    listening, context = wiring.remote_listener
    listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
    # Strangers who connect and say nothing must not use up the broker's descriptors.
    handshakes = trio.Semaphore(_HANDSHAKES_AT_ONCE)

    async def examine(plain: trio.SocketStream) -> None:
        peer, rank = "a peer", None
        stream = trio.SSLStream(plain, context, server_side=True)
        with trio.move_on_after(_HANDSHAKE_SECONDS), suppress(OSError, trio.BrokenResourceError):
            peer = plain.socket.getpeername()[0]
            await stream.do_handshake()
            rank = wiring.rank_by_certificate.get(stream.getpeercert(binary_form=True))
        handshakes.release()
        if rank is None:
            log.error(f"turned away {peer}, which has no key of this instance")
            await plain.aclose()
        else:
            await serve(stream, rank)

    async with trio.open_nursery() as nursery:
        while True:
            await handshakes.acquire()
            try:
                nursery.start_soon(examine, await listener.accept())
            except OSError:
                handshakes.release()
                await trio.sleep(_HEAD_START_SECONDS)
