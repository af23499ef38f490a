"""Both ways to spawn: the C library's, and the fork that an old C library gets."""

import errno
import os
import random
import signal
from pathlib import Path

import pytest

from lwj.host.spawning import Spawner

# The thread that Python warns of at a fork is pytest-xdist's.
pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@pytest.fixture(params=["posix_spawn", "fork"])
def spawner(request):
    spawner = Spawner()
    spawner.must_fork |= request.param == "fork"
    return spawner


def output_of(spawner, tmp_path, argv, environ=None):
    out = tmp_path / "out"
    actions = [(os.POSIX_SPAWN_OPEN, 1, str(out), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)]
    pid = spawner.spawn(argv[0], argv, environ or {}, actions)
    assert os.waitpid(pid, 0) == (pid, 0)
    return pid, out.read_bytes()


def test_the_child_leads_a_session(spawner, tmp_path):
    pid, stat = output_of(spawner, tmp_path, ["/bin/cat", "/proc/self/stat"])
    assert stat.split()[4:6] == [b"%d" % pid] * 2


def test_no_signal_is_blocked_or_ignored(spawner, tmp_path):
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    try:
        _, status = output_of(spawner, tmp_path, ["/bin/cat", "/proc/self/status"])
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    masks = dict(line.split(b":", 1) for line in status.splitlines())
    usual = (1 << 31) - 1  # The C library keeps the next two signals for itself.
    assert int(masks[b"SigBlk"], 16) == int(masks[b"SigIgn"], 16) & usual == 0


def test_words_and_variables_arrive_as_they_are(spawner, tmp_path):
    argv = ["/bin/sh", "-c", 'printf "%s|" "$@" "$A"', "sh", "", b"\xff x", "\udcfe"]
    assert output_of(spawner, tmp_path, argv, {b"A": b"=\xfd"})[1] == b"|\xff x|\xfe|=\xfd|"


def test_nothing_of_an_earlier_environment_gets_through(spawner, tmp_path):
    chance = random.Random(1)
    for _ in range(150):
        names = chance.choice([b"ABC"] * 6 + [b"CBA", b"AB", b"ABD", b""])
        environ = {b"%c" % name: chance.choice([b"", b"1", b"two"] * 3 + [b"\0"]) for name in names}
        if b"\0" in environ.values():
            with pytest.raises(OSError, match="Invalid argument"):
                spawner.spawn("/bin/true", ["true"], environ, [])
        else:
            _, seen = output_of(spawner, tmp_path, ["/bin/cat", "/proc/self/environ"], environ)
            assert seen == b"".join(b"%s=%s\0" % pair for pair in environ.items())


@pytest.mark.parametrize(
    ("argv", "environ", "expected"),
    [
        (["/no/such/program"], {}, errno.ENOENT),
        (["/etc/passwd"], {}, errno.EACCES),
        (["/bin/true", "cut\0short"], {}, errno.EINVAL),
        (["/bin/true"], {b"A": b"cut\0short"}, errno.EINVAL),
    ],
)
def test_a_failure_is_raised_and_leaves_no_child(spawner, argv, environ, expected):
    children = Path("/proc/thread-self/children")
    before = children.read_text()
    # The low numbers are filled, which must not hide the failure.
    actions = [(os.POSIX_SPAWN_DUP2, 2, fd) for fd in range(3, 64)]
    with pytest.raises(OSError) as raised:
        spawner.spawn(argv[0], argv, environ, actions)
    assert (raised.value.errno, children.read_text()) == (expected, before)
