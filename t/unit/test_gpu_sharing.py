"""Locks and turns between instances, on real files."""

import json
import os
import resource
import subprocess
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from lwj import wire
from lwj.host import hostlocks
from lwj.messages.launch import Claim
from lwj.resource.inventory import Gpu, Inventory
from lwj.units import format_time
from lwj_broker.resource.box import board, memory, turns, usage_log
from lwj_broker.resource.box.memory import HostMemory
from lwj_broker.resource.loads import Loads
from lwj_broker.resource.probe import Prober
from lwj_broker.resource.questions import Load, Question
from lwj_broker.sched.request import ResourceRequest
from lwj_broker.sched.scheduler import Scheduler
from lwj_shell.gpu_locks import GpuLocks

UUIDS = "GPU-a", "GPU-b", "GPU-c"
ALL = range(len(UUIDS))


class Instance:
    def __init__(self, folder, uid):
        self.folder, self.holder = str(folder), uid << 30 | 1
        self.locks = GpuLocks()
        self.pids = {}
        inventory = Inventory(0, "box", 1, 1, gpus=tuple(Gpu(uuid, uuid=uuid) for uuid in UUIDS))
        driver = SimpleNamespace(gpus=[], computing_pids=lambda uuid: self.pids.get(uuid, []))
        self.prober = Prober(inventory, driver, self.folder, self.holder, skip_busy=True)

    def claim(self, job, *gpus):
        return self.locks.claim(Claim(job, 0, self.folder, self.holder, tuple(UUIDS[gpu] for gpu in gpus)))

    def unavailable_gpus(self, count=0, **question):
        found, _ = self.prober.look(Question(needed=count, suitable=ALL, **question))
        return {unavailable.gpu: unavailable.reason for unavailable in found}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "locks"


@pytest.fixture
def ann(folder):
    return Instance(folder, 4_000_001)


@pytest.fixture
def bob(folder):
    return Instance(folder, 4_000_002)


def test_a_lock_is_all_or_nothing_and_names_its_holder(ann, bob):
    assert ann.claim(1, 1) is None
    assert bob.claim(1, 0, 1) == "just taken by another instance"
    assert bob.unavailable_gpus() == {1: "held by an instance of user 4000001"}
    assert ann.unavailable_gpus() == {}


def test_a_lock_lasts_until_its_last_job_and_process_are_gone(ann, bob):
    assert ann.claim(1, 0) is None
    assert ann.claim(2, 0) is None
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=ann.locks.descriptors[2]):
        ann.locks.release(1)
        ann.locks.release(2)
        assert bob.claim(1, 0)
    assert bob.claim(1, 0) is None


def test_every_user_can_lock_whatever_the_first_one_s_umask(ann, folder):
    before = os.umask(0o077)
    try:
        ann.claim(1, 0)
    finally:
        os.umask(before)
    assert folder.stat().st_mode & 0o7777 == 0o1777
    assert (folder / "card-GPU-a").stat().st_mode & 0o777 == 0o444


def test_strange_files_in_the_folder_are_neither_followed_nor_waited_on(ann, folder, tmp_path):
    folder.mkdir()
    (folder / "card-GPU-a").symlink_to(tmp_path / "precious")
    os.mkfifo(folder / "card-GPU-b")
    os.mkfifo(folder / "ticket-fifo")
    (folder / "ticket-junk").write_text("[0, 3")
    assert [gpu for gpu, reason in ann.unavailable_gpus().items() if "cannot be locked" in reason] == [0, 1]
    assert "set gpus.lock-dir" in ann.claim(1, 0)
    assert not (tmp_path / "precious").exists()


def test_a_claim_that_replaces_another_keeps_what_both_have(ann, bob):
    ann.claim(1, 0, 1)
    ann.claim(1, 1, 2)
    assert bob.unavailable_gpus().keys() == {1, 2}


def test_a_full_lock_folder_stops_no_job_and_leaks_nothing(ann, folder):
    descriptors, limits = os.listdir("/proc/self/fd"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        unavailable = ann.unavailable_gpus(1, load=Load((), 1, 1, 5, 5))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert unavailable == {}
    assert os.listdir("/proc/self/fd") == descriptors
    assert not [*folder.glob("ticket-*"), *folder.glob("notice-*")]


def test_several_instances_together_leave_room_for_one_that_waits_for_memory(folder, monkeypatch):
    monkeypatch.setattr(HostMemory, "_total", 24)
    monkeypatch.setattr(memory, "LOOK_SECONDS", 0)
    rounds = SimpleNamespace(repeat=lambda: None, call_later=lambda seconds, then: None)

    def instance(uri):
        scheduler = Scheduler()
        scheduler.add_node(Inventory(0, "box", 64, 24))
        host = HostMemory(
            SimpleNamespace(lock_dir=str(folder), uri=uri, is_default=True, size=1), scheduler, rounds
        )
        scheduler.admit_memory = host.admit

        def submit(ids, size, ended=()):
            for job_id in ended:
                scheduler.release(job_id, time.time())
            scheduler.enqueue(ids, ResourceRequest(mem=size), 0)
            host.look()
            started = [job_id for job_id, _ in scheduler.schedule(time.time())]
            host.after_dispatch()
            return started

        return submit

    one, other, large = map(instance, "abc")
    assert one([1, 2], 2) == other([1, 2], 2) == [1, 2]
    assert large([1], 20) == []
    assert one([3, 4], 2, ended=[1, 2]) == other([3, 4], 2, ended=[1, 2]) == [3]
    assert large([], 20) == [1]


def test_freed_gpus_gather_for_the_instance_that_has_waited_longest(ann, bob):
    for gpu in ALL:
        ann.claim(gpu, gpu)
    bob.unavailable_gpus(2)
    ann.locks.release(0)
    assert ann.unavailable_gpus(1, allocated=[1, 2])[0] == "kept for the turn of an instance of user 4000002"
    ann.locks.release(1)
    ann.locks.release(2)
    assert ann.unavailable_gpus(1).keys() == {0, 1}
    assert bob.unavailable_gpus(2).keys() == {2}
    assert bob.unavailable_gpus(2, had_turn=True).keys() == {0}


def test_no_more_shares_join_a_gpu_for_which_another_instance_waits(ann, bob):
    ann.claim(1, *ALL)
    assert ann.unavailable_gpus(1, allocated=ALL) == {}
    bob.unavailable_gpus(1)
    assert ann.unavailable_gpus(1, allocated=ALL, had_turn=True).keys() == {0}


def test_a_job_that_waits_for_a_foreign_process_keeps_no_gpus(ann, bob):
    bob.pids["GPU-a"] = [os.getpid()]
    assert bob.unavailable_gpus(3).keys() == {0}
    assert ann.unavailable_gpus(1) == {}


def test_the_ticket_of_a_stopped_instance_lapses(ann, bob, folder):
    bob.unavailable_gpus(3)
    assert ann.unavailable_gpus().keys() == set(ALL)
    (ticket,) = folder.glob("ticket-*")
    long_ago = time.time() - 2 * board.SECONDS_VALID
    os.utime(ticket, (long_ago, long_ago))
    assert ann.unavailable_gpus() == {}


def test_a_ticket_whose_gpus_are_not_taken_lapses(ann, bob, monkeypatch):
    bob.unavailable_gpus(3)
    assert ann.unavailable_gpus(1).keys() == set(ALL)
    monkeypatch.setattr(turns, "SECONDS_TO_TAKE", 0)
    assert ann.unavailable_gpus(1) == {}


NOTICE = {"holdings": [[["GPU-a"], 1, None, 1, False]], "waiting": 7, "target": 3, "recent_use": 0, "time": 1}
ODD_VALUES = [None, -1, 1e300, float("nan"), float("inf"), "\x1b[2J", [], [[]], {}, [["\x1b[2J"] * 9] * 9]


def users_beside(folder, holder, files):
    """What an instance of this user lists, while `holder` has the first GPU and has posted these files."""
    reader, writer = Instance(folder, os.getuid()), Instance(folder, 0)
    writer.holder = holder
    writer.claim(1, 0)
    with ExitStack() as stack:
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content))
            hostlocks.mark(stack.enter_context(open(folder / name)).fileno(), holder)
        _, outlook = reader.prober.look(Question((), 3, ALL, load=Load((), 1, 3, 0, 0), is_listing=True))
    writer.locks.release(1)
    return outlook.users


def test_a_notice_counts_only_if_its_holder_s_user_wrote_it(folder):
    (own,) = users_beside(folder, os.getuid() << 30 | 3, {"notice-x": NOTICE})
    assert (own["waiting"], own["gpus"][0]["preemptible"]) == (8, True)
    forged = users_beside(folder / "again", 4_000_001 << 30 | 1, {"notice-x": NOTICE})[-1]
    assert (forged["uid"], forged["waiting"], forged["gpus"][0]["since"]) == (4_000_001, 0, None)


@pytest.mark.parametrize("odd", ODD_VALUES, ids=ascii)
def test_nothing_in_a_notice_or_a_ticket_breaks_or_reaches_a_listing(folder, odd):
    holding, ticket = NOTICE["holdings"][0], [1, 1, ["GPU-b"]]
    cases = [{"notice-x": odd}, {"ticket-x": odd}]
    cases += [{"notice-x": NOTICE | {key: odd}, "ticket-x": ticket} for key in NOTICE]
    cases += [
        {"notice-x": NOTICE | {"holdings": [[*holding[:at], odd, *holding[at + 1 :]]]}} for at in range(5)
    ]
    cases += [{"notice-x": NOTICE, "ticket-x": [*ticket[:at], odd, *ticket[at + 1 :]]} for at in range(3)]
    for number, files in enumerate(cases):
        (user,) = users_beside(folder.with_name(f"locks{number}"), os.getuid() << 30 | 3, files)
        assert [gpu["name"] for gpu in user["gpus"]] == ["GPU-a"]
        assert "\\u001b" not in json.dumps(user, allow_nan=False)
        assert format_time(user["gpus"][0]["end_time"] or 0) and wire.pack(user)


def test_recent_use_outlasts_an_instance_and_fades(folder):
    now = time.time()
    with hostlocks.shared_folder(str(folder)) as locks:
        usage_log.UsageLog().note(locks, usage_log.Used(100, 5), now, is_last=True)
        (log,) = folder.glob("usage-*")
        with log.open("a") as file:
            file.write("junk\n1e999 nan -3\n")
        recent = usage_log.UsageLog().note(locks, usage_log.Used(), now + usage_log.HALF_LIFE, is_last=True)
    assert recent == pytest.approx(50, rel=0.001)


def test_use_is_logged_once_whichever_broker_is_replaced(folder, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    scheduler = Scheduler()
    scheduler.add_node(Inventory(1, "worker", 1, 1, gpus=(Gpu("0"),)))
    scheduler.enqueue([1], ResourceRequest.of({"opts.gpus-per-task": 1}), 0)
    scheduler.schedule(now)
    loads, log = Loads(scheduler, 0), usage_log.UsageLog()
    with hostlocks.shared_folder(str(folder)) as locks:
        for replaced in ("worker", "rank 0", None):
            now += 100
            log.note(locks, loads.take_usage(1), now, is_last=False)
            log = usage_log.UsageLog() if replaced == "worker" else log
            loads = Loads(scheduler, 0) if replaced == "rank 0" else loads
        assert [used.gpu_seconds for _, _, used in usage_log.read(locks, 0)] == [100] * 3


def test_the_usage_log_is_never_written_through_a_link(folder, tmp_path):
    now, precious = time.time(), tmp_path / "precious"
    precious.touch(0o600)
    for make_link in (os.symlink, os.link):
        with hostlocks.shared_folder(str(folder)) as locks:
            make_link(precious, log := folder / f"usage-{os.getuid()}-{int(now // usage_log.DAY)}")
            assert usage_log.UsageLog().note(locks, usage_log.Used(9, 9), now, is_last=True) == 9
            log.unlink()
    assert (precious.read_text(), precious.stat().st_mode & 0o777) == ("", 0o600)
