"""A real job shell and its helper shell, with the test in the place of their broker."""

import itertools
import os
import signal
import time

import pytest
from test_shell_link import ABSENT_BROKER, GATE, TIMEOUT, start  # noqa: F401  (`start` is a fixture.)

from lwj.host.sockets import SHELL_NAME
from lwj.messages.launch import (
    Acknowledge,
    Ended,
    Goodbye,
    NodeAllocation,
    Quit,
    Revoke,
    Revoked,
    Signal,
    Started,
)
from lwj.messages.stdio import Follow, Wrote
from lwj.output import spool
from lwj_shell.tracking.processes import is_running

FIRST = 1_000_000  # Above the jobs that it took to bring the helper shell on.


class PrefetchQueue:
    """Start requests for one allocation on the second core, each following the last."""

    def __init__(self, broker):
        self.broker = broker
        self.last = None

    def start_request(self, job, script):
        start_request = self.broker.start_request(job, script, after=self.last)._replace(
            allocation=(NodeAllocation(0, 0, 1, (1,)),)
        )
        self.last = job
        return start_request

    def await_helper(self):
        """Run short jobs until one has a parent other than the shell. The last stays unacknowledged."""
        broker, ids, deadline = self.broker, itertools.count(1), time.monotonic() + TIMEOUT
        self.parent = broker.shell.pid
        while self.parent == broker.shell.pid:
            assert time.monotonic() < deadline
            broker.order(*(self.start_request(next(ids), "echo $PPID >parent") for _ in range(10)))
            ended = [broker.next(Ended).job for _ in range(10)]
            broker.order(*(Acknowledge(job, 1) for job in [ended[0] - 1, *ended[:-1]]))
            self.parent = int(broker.await_line("parent"))
        broker.reports.clear()


@pytest.fixture
def queue(start):  # noqa: F811
    broker = start()
    queue = PrefetchQueue(broker)
    queue.hello = broker.connect(restart=ABSENT_BROKER, silence=TIMEOUT, shells=2)
    queue.await_helper()
    return queue


def await_death(pid):
    deadline = time.monotonic() + TIMEOUT
    while is_running(int(pid)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_helper_keeps_the_order_and_obeys_revokes_and_signals(queue):
    broker = queue.broker
    broker.order(
        queue.start_request(FIRST, "echo $PPID >up; exec sleep 1000"),
        queue.start_request(FIRST + 1, "echo 1 >>log"),
    )
    broker.order(Revoke(FIRST + 1), *(queue.start_request(FIRST + n, f"echo {n} >>log") for n in (2, 3)))
    assert broker.next(Revoked).job == FIRST + 1
    assert int(broker.await_line("up")) == queue.parent
    assert not (broker.folder / "log").exists()
    broker.order(Signal(FIRST, signal.SIGTERM))
    assert [broker.next(Ended).statuses for _ in range(3)] == [{signal.SIGTERM: "0"}, {0: "0"}, {0: "0"}]
    assert (broker.folder / "log").read_text() == "2\n3\n"


def test_a_reader_who_came_before_the_start_request_hears_of_output(queue):
    broker, folder = queue.broker, spool.folder_in(str(queue.broker.folder))
    os.makedirs(folder, exist_ok=True)
    broker.order(Follow(FIRST, b"reader", 0, None), queue.start_request(FIRST, f"echo hello; {GATE}"))
    assert broker.next(Wrote).job == FIRST
    assert spool.size(spool.path_of(folder, FIRST)) == spool.HEADER.size + len("hello\n")


def test_the_shell_answers_a_new_broker_for_its_helper(queue):
    broker, unacknowledged = queue.broker, queue.last
    broker.order(queue.start_request(FIRST, GATE), queue.start_request(FIRST + 1, "exit 7"))
    broker.next(Started)
    broker.link.close()
    hello = broker.connect()
    assert hello.attempts == ((unacknowledged, 1), (FIRST, 1), (FIRST + 1, 1))
    assert hello.queues == ((FIRST, FIRST + 1),)
    assert {broker.next(Started).job, broker.next(Started).job} == {unacknowledged, FIRST}
    assert broker.next(Ended).job == unacknowledged
    (broker.folder / "open").touch()
    assert [broker.next(Ended).statuses for _ in range(2)] == [{0: "0"}, {7 << 8: "0"}]


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL])
def test_a_successor_clears_up_after_the_helper_too(start, queue, fate):  # noqa: F811
    broker = queue.broker
    broker.order(
        queue.start_request(FIRST, "setsid env -i sleep 1000 & echo $! >pid; wait"),
        queue.start_request(FIRST + 1, ":"),
    )
    task = int(broker.await_line("pid"))
    broker.shell.send_signal(signal.SIGSTOP)
    os.kill(queue.parent, fate)
    broker.shell.kill()
    (broker.folder / SHELL_NAME).unlink()
    begun = start().connect(predecessors=(queue.hello.shell,)).cleared[0]
    assert (FIRST, 1) in begun and (FIRST + 1, 1) not in begun
    assert not is_running(task) and not is_running(queue.parent)


def test_a_helper_that_dies_with_jobs_brings_the_shell_down(queue):
    broker = queue.broker
    broker.order(queue.start_request(FIRST, "echo $$ >pid; exec sleep 1000"))
    task = int(broker.await_line("pid"))
    os.kill(queue.parent, signal.SIGKILL)
    broker.shell.wait(TIMEOUT)
    assert not is_running(task)


def test_a_helper_that_dies_idle_is_done_without(queue):
    broker = queue.broker
    broker.order(Acknowledge(queue.last, 1), broker.start_request(FIRST, "true"))
    broker.next(Ended)
    os.kill(queue.parent, signal.SIGKILL)
    await_death(queue.parent)
    broker.order(broker.start_request(FIRST + 1, "true"))
    broker.next(Ended)
    queue.last = None
    broker.order(queue.start_request(FIRST + 2, "true"), queue.start_request(FIRST + 3, "echo $PPID >parent"))
    assert [broker.next(Ended).job, broker.next(Ended).job] == [FIRST + 2, FIRST + 3]
    assert int(broker.await_line("parent")) == broker.shell.pid


def test_quit_waits_for_the_results_of_the_helper(queue):
    broker = queue.broker
    broker.order(
        queue.start_request(FIRST, "exec sleep 1000"), queue.start_request(FIRST + 1, "true"), Quit()
    )
    assert broker.next(Revoked).job == FIRST + 1
    assert broker.next(Ended).statuses == {signal.SIGTERM: "0"}
    assert broker.next(Goodbye) == ()
    assert broker.shell.wait(TIMEOUT) == 0
    assert not is_running(queue.parent)
