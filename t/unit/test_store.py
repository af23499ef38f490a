"""The store under failing writes, its copies, and its owner where locks are of no use."""

import errno
import fcntl
import os
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from lwj.errors import LwjError
from lwj.host.mounts import mount_of
from lwj_broker.storage import lease
from lwj_broker.storage import store as store_module
from lwj_broker.storage.store import Store

INSERT = "INSERT INTO notes VALUES (?)"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "LOOK_SECONDS", 0)
    store = Store(str(tmp_path))
    store.declare("CREATE TABLE IF NOT EXISTS notes (text BLOB)")
    store.commit()
    yield store
    store.close()


@contextmanager
def refusing_writes():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def sizes(store):
    return [size for (size,) in store.read("SELECT length(text) FROM notes ORDER BY rowid")]


def sizes_in_copy(files, folder):
    folder.mkdir()
    for path in files:
        shutil.copy(path, folder)
    copy = Store(str(folder))
    found = sizes(copy)
    copy.close()
    return found


@pytest.mark.parametrize("size", [10, 12 << 20], ids=["at the commit", "at a write"])
def test_what_the_disk_refuses_is_kept_once_and_saved_later(store, tmp_path, size):
    with refusing_writes():
        store.write(INSERT, (b"a",))
        store.write("SAVEPOINT undone")
        store.write(INSERT, (b"never",))
        store.write("ROLLBACK TO undone")
        store.write_many(INSERT, iter([(b"bb",), (bytes(size),)]))
        results = [store.commit(), store.commit()]
        store.write(INSERT, (b"ccc",))
        results.append(store.commit())
        meanwhile = sizes(store)
    assert (results, meanwhile) == ([False, True, False], [1, 2, size, 3])
    with pytest.raises(LwjError, match="File too large"):
        store.require_room()
    while store.failure:
        store.commit()
    store.require_room()
    assert sizes_in_copy(store.freeze(), tmp_path / "copy") == meanwhile


def test_a_quota_is_found_by_trying(store, monkeypatch):
    def over_quota(*_):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    with monkeypatch.context() as patch:
        patch.setattr(os, "posix_fallocate", over_quota)
        with pytest.raises(LwjError, match="quota exceeded"):
            store.require_room()
        store.require_writable()
    store.require_room()
    assert sorted(os.listdir(os.path.dirname(store.path))) == ["store.sqlite", "store.sqlite-wal"]


def test_frozen_files_are_a_whole_store_while_commits_go_on(store, tmp_path):
    store.write(INSERT, (b"a",))
    store.commit()
    first = store.freeze()
    for _ in range(6):
        store.write(INSERT, (bytes(1 << 20),))
        store.commit()
    second = store.freeze()
    assert sizes_in_copy(first, tmp_path / "first") == [1]
    assert sizes_in_copy(second, tmp_path / "second") == [1] + [1 << 20] * 6


def test_a_store_works_where_there_are_no_locks(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "lockf", no_locks)
    folder = tmp_path / "odd?name#%41"
    folder.mkdir()
    store = Store(str(folder))
    store.declare("CREATE TABLE IF NOT EXISTS notes (text BLOB)")
    store.write(INSERT, (b"a",))
    store.commit()
    with open("/proc/locks") as locks:
        assert not [
            line for line in locks if f":{os.stat(store.path).st_ino} " in line and str(os.getpid()) in line
        ]
    assert store.read("PRAGMA journal_mode").fetchone() == ("wal",)
    assert sizes_in_copy(store.freeze(), tmp_path / "copy") == [1]
    store.close()


MOUNTS = r"""1 0 8:1 / / rw shared:1 - ext4 /dev/vda rw
2 1 0:2 / /home rw shared:2 master:1 - nfs4 nas:/home rw,vers=4.2,local_lock=none
3 2 0:3 / /home/old\040share rw - nfs nas:/old rw,vers=3,nolock,local_lock=all
4 1 0:4 / /scratch rw - autofs  rw
5 4 0:5 / /scratch rw - lustre mds@tcp:/a rw,localflock
6 5 0:6 / /scratch/good rw - lustre mds@tcp:/b rw,flock
"""


@pytest.mark.parametrize(
    ("folder", "is_local"),
    [
        ("/home/me", False),
        ("/home/old share/me", True),
        ("/scratch", True),
        ("/scratch/good/me", False),
        ("/scratchy", False),
    ],
)
def test_mounts_whose_locks_miss_other_hosts_are_known(folder, is_local, tmp_path):
    (tmp_path / "mountinfo").write_text(MOUNTS)
    assert lease.locks_are_local(mount_of(folder, tmp_path)) == is_local


# Claims the folder as a broker on the host argv[2] does, on a file system that has no locks.
CLAIMANT = """
import errno, fcntl, sys
from lwj.errors import LwjError
from lwj_broker.storage import lease
from lwj_broker.storage import ownership

def no_locks(*_):
    raise OSError(errno.ENOSYS, "")

fcntl.flock, lease.pid_space = no_locks, lambda: sys.argv[2]
lease.BEAT_SECONDS, lease.BEATS_TO_EXPIRE = 0.02, int(sys.argv[3])
try:
    ownership.claim_state_dir(sys.argv[1])
except LwjError as error:
    print(error)
else:
    print("mine", flush=True)
    sys.stdin.read()
"""


def test_a_lease_keeps_other_hosts_out_until_its_holder_is_silent(tmp_path):
    def claim(host, timeout):
        argv = [sys.executable, "-c", CLAIMANT, tmp_path, host, str(timeout)]
        return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    with claim("a", 1) as owner:
        assert owner.stdout.readline() == "mine\n"
        with claim("b", 5000) as rival:
            assert f"is in use by process {owner.pid} on" in rival.stdout.readline()
    with claim("b", 3) as prefetched_job:
        assert prefetched_job.stdout.readline() == "mine\n"
        with open(tmp_path / "usurper", "w") as record:
            record.write("another\nc\n1\n0")
        while prefetched_job.poll() is None:  # Its own renewal may undo one such takeover.
            shutil.copy(tmp_path / "usurper", tmp_path / "lease")
        assert prefetched_job.returncode == 1
