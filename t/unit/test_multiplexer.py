"""Two multiplexers on a socket pair, where each channel is answered with a socket that the test holds."""

import os
import queue
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lwj.client.multiplexer import WINDOW, Multiplexer


class Link:
    def __init__(self):
        self.ends = socket.socketpair()
        self.near, self.far = (Multiplexer(end.fileno(), end.fileno()) for end in self.ends)
        self.opened = queue.Queue()
        self.threads = [threading.Thread(target=self._run, args=(side,)) for side in (self.near, self.far)]
        for thread in self.threads:
            thread.start()

    def _run(self, side):
        side.run(lambda number, *_: self.opened.put(number))
        side.close()

    def answer(self):
        tests, relays = socket.socketpair()
        self.far.answer(self.opened.get(), b"!", relays)
        return tests

    def channel(self):
        near = self.near.open("topic", {})
        far = self.answer()
        assert near.recv(1) == b"!"
        return near, far

    def cut(self):
        self.ends[0].shutdown(socket.SHUT_RDWR)
        for thread in self.threads:
            thread.join()


@pytest.fixture
def link():
    link = Link()
    yield link
    link.cut()
    for end in link.ends:
        end.close()


def read_all(end):
    with end, end.makefile("rb") as file:
        return file.read()


def test_a_stalled_reader_holds_up_only_its_own_writer_and_loses_nothing(link):
    (stalled, writer), (near, far) = link.channel(), link.channel()
    bulk = os.urandom(4 * WINDOW)

    def write():
        with writer:
            writer.sendall(bulk)

    with ThreadPoolExecutor() as threads, near, far:
        writing = threads.submit(write)
        for _ in range(200):
            far.sendall(b"x")
            assert near.recv(1) == b"x"
        was_held_up = not writing.done()
        assert read_all(stalled) == bulk
    assert was_held_up


def test_a_channel_that_is_closed_before_its_answer_is_closed_there_too(link):
    link.near.open("topic", {}).close()
    assert read_all(link.answer()) == b""


def test_the_end_of_the_stream_closes_all_channels_and_later_ones(link):
    near, far = link.channel()
    link.cut()
    assert read_all(near) == read_all(far) == read_all(link.near.open("topic", {})) == b""
