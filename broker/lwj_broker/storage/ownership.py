"""A broker's lock on its folder: one owner at a time, until that process ends."""

import errno
import fcntl
import os
import select
import signal
import time
from contextlib import suppress

from lwj import places
from lwj.client import SCHEME
from lwj.errors import LwjError, printable, quoted
from lwj.host import sockets
from lwj.host.mounts import mount_of
from lwj_broker.storage import lease

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_OWN_FILES = (places.OWNER_FILE, places.LEASE_FILE, "broker.log", "spool", "store.sqlite", "store.sqlite-wal")
_NAME_BYTES = 128
_LONGEST_LOG = 1 << 20
_HANDOVER_SECONDS = 10
_HANDOVER_POLL_MILLISECONDS = 5


def scratch_state_dir() -> str:
    parent = os.environ.get("TMPDIR", "")
    parent = parent if os.access(parent, os.W_OK) else places.runtime_root()
    return os.path.realpath(f"{parent}/lwj-state-{os.urandom(8).hex()}")


def claim_state_dir(path: str) -> None:
    """Raises `LwjError` with `EBUSY` if another broker has it."""
    places.make_state_dir(path)
    _refuse_planted_files(path)
    try:
        owner = _take(path, f"process {os.getpid()} on {os.uname().nodename}")
    except OSError as error:
        remedy = "check its disk for room, or name another folder with --state-dir or LWJ_STATE_DIR"
        raise LwjError(f"cannot use {quoted(path)} for state: {error.strerror}; {remedy}") from None
    if owner:
        cause = f"the state in {quoted(path)} is in use by {printable(owner)}"
        raise LwjError(f"{cause}; stop that instance, or use another folder", errno.EBUSY)


def claim_uri(uri: str, state_dir: str) -> None:
    """A folder that was removed has lost its lock, but its broker still has the sockets and the shell."""
    try:
        sockets.connect(uri.removeprefix(SCHEME)).close()
    except OSError:
        return
    cause = f"an instance still runs whose state was in {quoted(state_dir)}"
    raise LwjError(
        f"{cause}; end it with FLUX_URI={uri} lwj stop --force, or use another folder", errno.EBUSY
    )


def claim_rank_dir(path: str, parent_fd: int) -> None:
    """Wait for this rank's earlier broker, which leaves when its parent dies. Kill one that hangs."""
    os.makedirs(path, 0o700, exist_ok=True)
    lock = os.open(f"{path}/owner", os.O_RDWR | os.O_CREAT, 0o600)
    parent = select.poll()
    parent.register(parent_fd, select.POLLHUP)
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        owner = os.pread(lock, _NAME_BYTES, 0).strip()
        # Asked after the owner was read: for as long as the parent lives, no later broker can be the owner.
        if parent.poll(_HANDOVER_POLL_MILLISECONDS):
            raise LwjError("the broker of the rank above has gone")
        if time.monotonic() > deadline and owner.isdigit():
            deadline = time.monotonic() + _HANDOVER_SECONDS
            with suppress(ProcessLookupError):
                os.kill(int(owner), signal.SIGKILL)
    with suppress(OSError):
        os.write(lock, str(os.getpid()).encode().ljust(_NAME_BYTES))


def _refuse_planted_files(path: str) -> None:
    """The folder may be open to others. Their jobs would run as us, and our output go where they point."""
    for name in _OWN_FILES:
        with suppress(OSError):
            if (owner := os.lstat(f"{path}/{name}").st_uid) != os.geteuid():
                cause = f"refusing {quoted(f'{path}/{name}')}, which belongs to uid {owner}"
                raise LwjError(f"{cause}; use a folder of your own")


def _take(path: str, name: str) -> str | None:
    """Become the owner, or say who is."""
    lock = os.open(f"{path}/{places.OWNER_FILE}", os.O_RDWR | os.O_CREAT, 0o600)
    needs_lease = lease.locks_are_local(mount_of(path))
    try:
        _lock_after_readers(lock)
    except BlockingIOError:
        return os.read(lock, _NAME_BYTES).decode(errors="replace").strip() or "another broker"
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        needs_lease = True
    if needs_lease and (owner := lease.take(f"{path}/{places.LEASE_FILE}", name)):
        return owner
    with suppress(OSError):  # The name is only for messages, and the disk may be full.
        os.write(lock, f"{name}\n".encode().ljust(_NAME_BYTES))
    return None


def _lock_after_readers(lock: int) -> None:
    """A command on another host takes a shared lock for a moment, to see whether there is an owner."""
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)  # This fails only if there is an owner.
        fcntl.flock(lock, fcntl.LOCK_UN)
        time.sleep(_HANDOVER_POLL_MILLISECONDS / 1000)


def send_stderr_to_log(state_dir: str) -> None:
    path = f"{state_dir}/broker.log"
    if os.path.exists(path) and os.path.getsize(path) > _LONGEST_LOG:
        os.rename(path, f"{path}.old")
    log = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.dup2(log, 2)
    os.close(log)
