"""When brokers and shells give each other up, on clocks that the test moves."""

import socket
from types import SimpleNamespace

import pytest
import trio
from trio.testing import MockClock

from lwj import wire
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds
from lwj_broker.overlay import liveness
from lwj_broker.overlay.links import Links
from lwj_broker.overlay.routing import Overlay
from lwj_broker.overlay.topology import Topology
from lwj_broker.overlay.wiring import Child, Wiring
from lwj_shell.recovery.silence import Silence

SILENCE = 30


class Loop:
    def __init__(self):
        self.delays, self.due = [], None

    def call_later(self, delay, action):
        self.delays.append(delay)
        self.due = action
        return SimpleNamespace(cancel=lambda: None)


def seconds_until_a_shell_gives_up(word_after_ticks=None):
    loop, ends = Loop(), []
    silence = Silence(loop, lambda: ends.append(sum(loop.delays)))
    silence.watch(SILENCE)
    for tick in range(100):
        if tick == word_after_ticks:
            silence.interrupt()
        loop.due()
        if ends:
            return ends[0]
    return None


def seconds_until_a_broker_gives_up(rank):
    async def wait_for_the_other():
        topology = Topology(rank, 2, 2)
        wiring = Wiring(topology, ours) if rank else Wiring(topology, children={1: Child(0, ours)})
        overlay, gone = Overlay(topology), trio.Event()
        links = Links(wiring, overlay, Rounds(None), Log(0, print))
        async with trio.open_nursery() as nursery:
            await links.open(nursery, lambda *_: gone.set())
            nursery.start_soon(links.watch, SILENCE, lambda: None)
            with trio.fail_after(10 * SILENCE):
                await gone.wait()
            nursery.cancel_scope.cancel()
        return trio.current_time()

    ours, theirs = socket.socketpair()
    with theirs:
        if not rank:
            theirs.sendall(wire.frame(wire.HELLO, 0, (1, "host")))
        return trio.run(wait_for_the_other, clock=MockClock(autojump_threshold=0))


def test_a_rank_has_killed_its_tasks_before_its_parent_gives_it_up(monkeypatch):
    monkeypatch.setattr(liveness, "is_busy", lambda *_, **__: False)  # Its parent is this very process.
    assert seconds_until_a_shell_gives_up() == pytest.approx(33)
    assert seconds_until_a_broker_gives_up(rank=1) == pytest.approx(33)
    assert seconds_until_a_broker_gives_up(rank=0) == pytest.approx(48)


def test_a_word_starts_the_silence_afresh():
    assert seconds_until_a_shell_gives_up(word_after_ticks=9) == pytest.approx(27 + 33)


async def test_a_broker_on_another_host_counts_as_busy_while_its_kernel_acknowledges():
    with socket.create_server(("127.0.0.1", 0)) as never_accepting:
        async with await trio.open_tcp_stream(*never_accepting.getsockname()) as stream:
            await stream.send_all(b"beat")
            assert liveness.is_busy(stream, within=SILENCE) and not liveness.is_busy(stream, within=0)
