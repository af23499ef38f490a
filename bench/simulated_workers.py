"""Many workers in one process: real TLS links to a real rank 0, and shells whose jobs end at once.

python simulated_workers.py INVITATION COUNT
"""

import os
import ssl
import sys
import time

import trio

from lwj import wire
from lwj.messages.launch import Ended, Hello, ShellId, Started, StartRequest
from lwj.messages.packing import pack_messages, unpack_messages
from lwj.resource.inventory import Inventory
from lwj.workers import Invitation
from lwj_broker.overlay import remote
from lwj_broker.overlay.wiring import RemoteParent
from lwj_broker.workers import channels, handshake

CORES = 2


async def serve(invitation, context, number, task_status):
    stream = await remote.dial(RemoteParent(invitation.addresses, invitation.port, context), 60)
    inventory = Inventory(0, "simulated", CORES, 1 << 40, name=f"simulated{number}")
    greeting = invitation.credential, os.urandom(32), False, pack_messages([inventory]), "", None, "127.0.0.1"
    await handshake.send(stream, handshake.Greeting(*greeting))
    rank = (await handshake.receive(stream, handshake.Welcome)).rank

    async def report(reports):
        await stream.send_all(wire.frame(wire.ITEM, 0, ("reports", [0], (rank, pack_messages(reports)))))

    await report([Hello(rank, ShellId(rank, "simulated", "", "", 0, 0, "", ""), (), (), {}, ())])
    task_status.started()
    reader = wire.FrameReader()
    async for data in stream:
        reader.feed(data)
        reports, now = [], time.time()
        while frame := reader.next():
            match frame[2]:
                case None:
                    await stream.send_all(wire.frame(wire.ITEM, 0, None))
                case "stop", _, _:
                    await trio.aclose_forcefully(stream)
                    return
                case channels.ORDERS, _, [packed]:
                    for job, attempt, *_ in filter(_is_start_request, unpack_messages(packed)):
                        reports += (
                            Started(job, attempt, now, now),
                            Ended(job, attempt, {0: "0"}, now, now + 0.001),
                        )
        if reports:
            await report(reports)


def _is_start_request(order):
    return isinstance(order, StartRequest)


async def main(path, count):
    invitation = Invitation.read(path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(cadata=invitation.certificate)
    async with trio.open_nursery() as nursery:
        for number in range(int(count)):
            await nursery.start(serve, invitation, context, number)
        print("joined", flush=True)


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])
