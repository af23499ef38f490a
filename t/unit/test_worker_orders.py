"""How orders travel to a worker."""

from lwj.messages.launch import Revoke, StartRequest
from lwj_broker.overlay.routing import Overlay
from lwj_broker.overlay.topology import Topology
from lwj_broker.workers import channels, orders

ONE, OTHER = b"1" * 1000, b"2" * 1000


def start(job, shared):
    return StartRequest(job, 1, (), shared, {})


def linked():
    overlay, sent = Overlay(Topology(0, 1, 2)), []
    overlay.links[1] = sent.append
    collected = orders.Orders(overlay, lambda: None)
    overlay.before_sending = collected.send_to
    return overlay, collected, sent


def test_the_orders_of_a_round_are_one_message_in_which_no_environment_is_repeated():
    _, collected, sent = linked()
    told = [start(1, ONE), Revoke(7), start(2, ONE), start(3, OTHER), start(4, OTHER), start(5, ONE)]
    for order in told:
        collected.tell(1, order)
    collected.flush()
    ((_, _, (packed,)),) = sent
    assert list(orders.unpack_orders(packed)) == told
    assert (packed.count(ONE), packed.count(OTHER)) == (2, 1)


def test_no_other_message_overtakes_an_order():
    overlay, collected, sent = linked()
    collected.tell(1, Revoke(1))
    overlay.send([1], channels.DISMISS, "why")
    collected.tell(1, Revoke(2))
    overlay.send_down("stop")
    collected.flush()
    assert [channel for channel, _, _ in sent] == [channels.ORDERS, channels.DISMISS, channels.ORDERS, "stop"]


def test_orders_that_no_frame_would_hold_are_split(monkeypatch):
    monkeypatch.setattr(orders, "FRAME_BYTES", 5000)
    told = [start(job, (ONE, OTHER)[job % 2]) for job in range(9)]
    messages = orders.pack_orders(told)
    assert max(map(len, messages)) < 5000
    assert [order for packed in messages for order in orders.unpack_orders(packed)] == told
