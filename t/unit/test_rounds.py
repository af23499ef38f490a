"""The broker's rounds, and how far a fault in one of them reaches."""

import errno

import trio
import trio.testing

from lwj import wire
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Request


async def test_rounds_go_on_after_one_that_was_run_out_of_turn(nursery):
    rounds, delivered = Rounds(None), trio.Event()
    nursery.start_soon(rounds.run)
    await trio.testing.wait_all_tasks_blocked()
    rounds.finish()
    rounds.after_commit(delivered.set)
    await trio.testing.wait_all_tasks_blocked()
    assert delivered.is_set()


async def test_a_timer_that_fails_is_logged_and_stops_no_other(nursery):
    logged, later = [], trio.Event()
    rounds = Rounds(None, logged.append)
    nursery.start_soon(rounds.run)
    rounds.call_later(0, lambda: 1 / 0)
    rounds.call_later(0, later.set)
    await later.wait()
    assert ["ZeroDivisionError" in text for text in logged] == [True]


def test_an_answer_that_no_frame_holds_fails_only_its_request(monkeypatch):
    class Client:
        def __init__(self):
            self.held, self.frames = {}, wire.FrameReader()

        def send(self, kind, tag, payload):
            self.frames.feed(wire.frame(kind, tag, payload))

    monkeypatch.setattr(wire, "FRAME_BYTES", 1000)
    client = Client()
    request = Request(client, 7, "job.wait", {})
    request.hold()
    request.reply("x" * 1000)
    kind, tag, (number, _) = client.frames.next()
    assert (kind, tag, number, client.frames.next(), client.held) == (wire.ERROR, 7, errno.EMSGSIZE, None, {})
