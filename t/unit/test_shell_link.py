"""A real job shell, with the test in the place of its broker."""

import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from lwj import wire
from lwj.host.sockets import SHELL_NAME
from lwj.messages.launch import (
    Acknowledge,
    Configure,
    Ended,
    Goodbye,
    Hello,
    NodeAllocation,
    Quit,
    Revoke,
    Revoked,
    Signal,
    StandBy,
    Started,
    StartRequest,
)
from lwj.messages.packing import pack_messages, unpack_messages
from lwj.resource.inventory import Inventory

TIMEOUT = 120
ABSENT_BROKER = ("/bin/sleep", "1000")


class Broker:
    def __init__(self, folder, limits=":"):
        self.folder = folder
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"{folder}/{SHELL_NAME}")
            listener.listen()
            argv = [sys.executable, "-m", "lwj_shell", str(listener.fileno())]
            self.shell = subprocess.Popen(
                ["sh", "-c", f'{limits} && exec "$@"', "sh", *argv], pass_fds=[listener.fileno()]
            )

    def connect(self, rank=0, **settings):
        self.rank = rank
        self.link = socket.socket(socket.AF_UNIX)
        self.link.settimeout(TIMEOUT)
        self.link.connect(f"{self.folder}/{SHELL_NAME}")
        self.frames, self.reports = wire.FrameReader(), []
        configuration = Configure(rank, "local:///none", *[str(self.folder)] * 3, **settings)
        self.order(configuration, Inventory(rank, "host", 2, 1 << 30))
        return self.next(Hello)

    def order(self, *orders):
        self.link.sendall(wire.frame(wire.ITEM, 0, pack_messages(orders)))

    def start_request(self, job, script, after=None, ntasks=1):
        fields = {"ntasks": ntasks, "cwd": str(self.folder), "environ": {"PATH": os.defpath}}
        node_allocation = NodeAllocation(self.rank, 0, ntasks, (0,))
        return StartRequest(
            job, 1, (node_allocation,), wire.pack(fields), {"cmdline": ["sh", "-c", script]}, after
        )

    def next(self, kind):
        """The earliest report of this kind that has not been taken."""
        while not any(isinstance(report, kind) for report in self.reports):
            data = self.link.recv(65536)
            assert data, "the shell hung up"
            self.frames.feed(data)
            while frame := self.frames.next():
                self.reports += unpack_messages(frame[2])
        return self.reports.pop([type(report) for report in self.reports].index(kind))

    def await_line(self, name):
        path, deadline = self.folder / name, time.monotonic() + TIMEOUT
        while not (path.exists() and path.read_text().endswith("\n")):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return path.read_text().strip()


@pytest.fixture
def start():
    brokers = []

    def start_shell(**how):
        brokers.append(Broker(Path(folder), **how))
        return brokers[-1]

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        yield start_shell
        for broker in brokers:
            broker.shell.terminate()
            broker.link.close()
            broker.shell.wait(TIMEOUT)


@pytest.fixture
def broker(start):
    broker = start()
    broker.connect(restart=ABSENT_BROKER, silence=TIMEOUT)
    return broker


GATE = "until test -e open; do sleep 0.02; done"


def is_gone(pid):
    return not os.path.exists(f"/proc/{pid}")


def test_a_start_request_that_comes_twice_runs_once(broker):
    start_request = broker.start_request(1, "echo ran >>log; exit 3")
    broker.order(start_request, start_request)
    assert broker.next(Ended).statuses == {3 << 8: "0"}
    broker.order(start_request, broker.start_request(2, "true", after=1))
    assert broker.next(Ended).job == 2
    assert (broker.folder / "log").read_text() == "ran\n"


def test_prefetched_jobs_run_in_turn_and_a_revoked_one_keeps_its_place_for_those_behind(broker):
    broker.order(
        broker.start_request(1, f"{GATE}; echo 1 >>log"), broker.start_request(2, "echo 2 >>log", after=1)
    )
    broker.order(Revoke(1), Revoke(2), broker.start_request(3, "echo 3 >>log", after=2))
    broker.order(broker.start_request(4, "echo 4 >>log", after=3), Signal(4, signal.SIGTERM, then_kill=True))
    assert [broker.next(Revoked).job, broker.next(Revoked).job] == [2, 4]
    assert [report.job for report in broker.reports] == [1]
    (broker.folder / "open").touch()
    assert [broker.next(Ended).job, broker.next(Ended).job] == [1, 3]
    assert (broker.folder / "log").read_text() == "1\n3\n"


def test_a_prefetched_job_starts_only_when_the_orphans_of_its_forerunner_are_gone(broker):
    first = broker.start_request(1, "setsid env -i sleep 1000 & echo $! >pid")
    broker.order(first, broker.start_request(2, "! kill -0 $(cat pid)", after=1))
    assert [broker.next(Ended).statuses for _ in range(2)] == [{0: "0"}, {0: "0"}]


def test_a_new_broker_hears_of_all_that_was_not_acknowledged(broker):
    broker.order(broker.start_request(1, "true"), broker.start_request(2, "exit 7", after=1))
    broker.next(Ended), broker.next(Ended)
    broker.order(
        Acknowledge(1, 1),
        broker.start_request(3, f"echo >up; {GATE}"),
        broker.start_request(4, "true", after=3),
    )
    broker.await_line("up")
    broker.link.close()
    hello = broker.connect()
    assert (hello.attempts, hello.queues) == (((2, 1), (3, 1), (4, 1)), ((3, 4),))
    assert broker.next(Ended).statuses == {7 << 8: "0"}
    assert {broker.next(Started).job, broker.next(Started).job} == {2, 3}
    (broker.folder / "open").touch()
    assert [broker.next(Ended).job, broker.next(Ended).job] == [3, 4]


def test_the_journal_names_a_job_before_it_runs(broker):
    broker.order(broker.start_request(5, "cat starts.* >seen"))
    assert broker.await_line("seen") == "5 1"


@pytest.mark.parametrize("settings", [{}, {"restart": ("/bin/false",), "silence": 0.2}])
def test_tasks_die_when_no_broker_comes_back(start, settings):
    broker = start()
    broker.connect(**settings)
    broker.order(broker.start_request(1, "trap '' TERM; setsid sleep 1000 & echo $! >pid; wait"))
    pid = broker.await_line("pid")
    broker.link.close()
    assert broker.shell.wait(TIMEOUT) == 0
    assert is_gone(pid)


def test_a_rank_that_hears_nothing_kills_its_tasks(start):
    broker = start()
    broker.connect(rank=1, silence=TIMEOUT)
    broker.order(broker.start_request(1, "echo $$ >pid; exec sleep 1000"))
    pid = broker.await_line("pid")
    broker.order(Configure(1, "local:///none", *[str(broker.folder)] * 3, silence=0.2))
    assert broker.shell.wait(TIMEOUT) == 0
    assert is_gone(pid)


def test_a_rank_that_stands_by_keeps_its_tasks_for_the_next_broker_but_only_through_the_silence(start):
    broker = start()
    broker.connect(rank=1, silence=TIMEOUT)
    broker.order(broker.start_request(1, "echo $$ >pid; exec sleep 1000"))
    pid = broker.await_line("pid")
    broker.order(StandBy())
    broker.link.shutdown(socket.SHUT_WR)
    while broker.link.recv(65536):
        pass
    broker.link.close()
    assert broker.connect(rank=1, silence=TIMEOUT).attempts == ((1, 1),)
    broker.order(Configure(1, "local:///none", *[str(broker.folder)] * 3, silence=0.2), StandBy())
    broker.link.close()
    assert broker.shell.wait(TIMEOUT) == 0
    assert is_gone(pid)


def test_quit_signals_the_running_job_and_gives_back_the_waiting_one(broker):
    broker.order(broker.start_request(1, "exec sleep 1000"), broker.start_request(2, "true", after=1), Quit())
    assert broker.next(Revoked).job == 2
    assert broker.next(Ended).statuses == {signal.SIGTERM: "0"}
    assert broker.shell.wait(TIMEOUT) == 0
    assert broker.next(Goodbye) == ()


def test_a_job_with_too_many_tasks_for_the_descriptors_starts_none(start):
    broker = start(limits="ulimit -n 64")
    broker.connect()
    broker.order(
        broker.start_request(1, "touch ran", ntasks=100_000), broker.start_request(2, "true", ntasks=2)
    )
    assert "100000 tasks need 400000 file descriptors" in broker.next(Ended).reason
    assert broker.next(Ended).statuses == {0: "0-1"}
    assert not (broker.folder / "ran").exists()


def test_running_out_of_descriptors_fails_only_the_jobs_that_get_none(start):
    broker = start(limits="ulimit -n 40")
    broker.connect()
    broker.order(*(broker.start_request(job, GATE) for job in range(1, 21)))
    results = [broker.next(Ended)]
    (broker.folder / "open").touch()
    results += [broker.next(Ended) for _ in range(19)]
    assert all("Too many open files; raise ulimit -n" in ended.reason for ended in results if ended.failed)
    assert {(ended.failed, *ended.statuses) for ended in results} == {(True,), (False, 0)}
    broker.order(broker.start_request(21, "true"))
    assert broker.next(Ended).statuses == {0: "0"}


def test_a_log_that_takes_nothing_does_not_end_the_shell(start):
    broker = start(limits="exec 2>/dev/full")
    broker.connect()
    (broker.folder / "gone").mkdir()
    start_request = broker.start_request(1, "rmdir ../gone")
    start_request.own.update({"cwd": f"{broker.folder}/gone", "epilog.post": "true"})
    broker.order(start_request)
    assert broker.next(Ended).statuses == {0: "0"}
    broker.order(Acknowledge(1, 1), broker.start_request(2, "true"))
    assert broker.next(Ended).statuses == {0: "0"}


def test_a_relative_folder_starts_at_the_root_for_every_task(broker):
    start_request = broker.start_request(1, "touch ran.$FLUX_TASK_RANK", ntasks=2)
    start_request.own["cwd"] = str(broker.folder).lstrip("/")
    broker.order(start_request)
    assert broker.next(Ended).statuses == {0: "0-1"}
    assert len(list(broker.folder.glob("ran.*"))) == 2


def test_running_out_of_processes_fails_one_job(broker):
    if os.getuid() == 0:
        pytest.skip("root has no limit on processes")
    limits = resource.prlimit(broker.shell.pid, resource.RLIMIT_NPROC)
    resource.prlimit(broker.shell.pid, resource.RLIMIT_NPROC, (1, limits[1]))
    broker.order(broker.start_request(1, "true"))
    assert "raise ulimit -u" in broker.next(Ended).reason
    resource.prlimit(broker.shell.pid, resource.RLIMIT_NPROC, limits)
    broker.order(broker.start_request(2, "true"))
    assert broker.next(Ended).statuses == {0: "0"}
