"""Locks and turns between instances, on real files."""

import os
import subprocess
import time
from types import SimpleNamespace

import pytest

from lwj.messages.launch import Claim
from lwj.resource.inventory import Gpu, Inventory
from lwj_broker.resource import turns
from lwj_broker.resource.probe import Prober
from lwj_broker.resource.questions import Question
from lwj_shell.gpu_locks import GpuLocks

UUIDS = "GPU-a", "GPU-b", "GPU-c"
ALL = range(len(UUIDS))


class Instance:
    def __init__(self, folder, uid):
        self.folder, self.holder = str(folder), uid << 30 | 1
        self.locks = GpuLocks()
        self.pids = {}
        inventory = Inventory(0, "box", 1, 1, gpus=tuple(Gpu(uuid, uuid=uuid) for uuid in UUIDS))
        driver = SimpleNamespace(computing_pids=lambda uuid: self.pids.get(uuid, []))
        self.prober = Prober(inventory, driver, self.folder, self.holder, skip_busy=True)

    def claim(self, job, *gpus):
        return self.locks.claim(Claim(job, 0, self.folder, self.holder, tuple(UUIDS[gpu] for gpu in gpus)))

    def unavailable_gpus(self, count=0, **question):
        found = self.prober.look(Question(needed=count, suitable=ALL, **question))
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
    assert ann.unavailable_gpus(1, allocated=ALL, had_turn=True).keys() == set(ALL)


def test_a_job_that_waits_for_a_foreign_process_keeps_no_gpus(ann, bob):
    bob.pids["GPU-a"] = [os.getpid()]
    assert bob.unavailable_gpus(3).keys() == {0}
    assert ann.unavailable_gpus(1) == {}


def test_the_ticket_of_a_stopped_instance_lapses(ann, bob, folder):
    bob.unavailable_gpus(3)
    assert ann.unavailable_gpus().keys() == set(ALL)
    (ticket,) = folder.glob("ticket-*")
    long_ago = time.time() - 2 * turns.SECONDS_VALID
    os.utime(ticket, (long_ago, long_ago))
    assert ann.unavailable_gpus() == {}
