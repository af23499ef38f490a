"""Where an instance keeps its state and its sockets.

Every command passes through here to find the default instance, so this imports nothing new.
"""

from __future__ import annotations

import os
import stat

from lwj.errors import LwjError, quoted

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"  # For a job whose environment has no PATH.

ALLOCATION_VARIABLES = {"slurm": "SLURM_JOB_ID", "lsf": "LSB_JOBID", "pbs": "PBS_JOBID"}
# The SLURM_CLUSTER_NAME of the jobs of `lwj slurm`, whose other Slurm variables are invented too.
INVENTED_CLUSTER = "lwj"
# In a state folder. Its broker locks the first, and where locks do not reach other hosts, renews the second.
OWNER_FILE, LEASE_FILE = "owner", "lease"
LEASE_SECONDS = 15
_LARGE_PRIME = 0x9E3779B97F4A7C55


def allocation() -> str | None:
    """The batch allocation that this process is in, such as `slurm-123`."""
    for engine, variable in ALLOCATION_VARIABLES.items():
        if (job_id := os.environ.get(variable)) and not (engine == "slurm" and is_slurm_invented()):
            return f"{engine}-{job_id.replace('/', '_')}"
    return None


def is_slurm_invented() -> bool:
    return os.environ.get("SLURM_CLUSTER_NAME") == INVENTED_CLUSTER


def state_root() -> str:
    root = os.environ.get("LWJ_STATE_DIR")
    if not root:
        root = os.path.join(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "lwj")
    return os.path.realpath(root)


def default_state_dir() -> str:
    """The state folder of the default instance of this user, host and allocation."""
    host, batch = os.uname().nodename, allocation()
    return os.path.realpath(os.path.join(state_root(), f"{host}-{batch}" if batch else host))


def runtime_root() -> str:
    """This user's folder for sockets, made if it is missing.

    It ignores XDG_RUNTIME_DIR, which a logout deletes, and TMPDIR, which may differ between terminals.
    """
    parent = os.path.abspath(os.environ.get("LWJ_RUNTIME_DIR") or "/tmp")
    path = os.path.join(parent, f"lwj-{os.geteuid()}")
    try:
        if not os.path.lexists(path):
            os.makedirs(path, 0o700, exist_ok=True)
        found = os.lstat(path)
    except OSError as error:
        raise LwjError(
            f"cannot make {path}: {error.strerror}; set LWJ_RUNTIME_DIR to another folder"
        ) from None
    if found.st_uid != os.geteuid():
        fault = f"belongs to uid {found.st_uid}"
    elif not stat.S_ISDIR(found.st_mode):
        fault = "is not a folder"
    elif found.st_mode & 0o077:
        fault = "is open to other users"
    else:
        return path
    raise LwjError(f"refusing {path}, which {fault}; remove it, or set LWJ_RUNTIME_DIR to another folder")


def instance_dir(state_dir: str) -> str:
    """The socket folder of the instance that owns `state_dir`.

    Its name is a digest, so that a resumed instance has the same URI, and short, for a socket's path holds
    107 bytes.
    """
    return f"{runtime_root()}/{int.from_bytes(os.fsencode(state_dir)) % _LARGE_PRIME:016x}"


def rank_dir(state_dir: str, rank: int) -> str:
    return f"{instance_dir(state_dir)}/{rank}"


def make_state_dir(path: str) -> None:
    """Make a state folder, and refuse someone else's: its owner could plant jobs that would run as us."""
    try:
        os.makedirs(path, 0o700, exist_ok=True)
        owner = os.stat(path).st_uid
    except OSError as error:
        remedy = "name another folder with --state-dir or LWJ_STATE_DIR"
        raise LwjError(f"cannot use {quoted(path)} for state: {error.strerror}; {remedy}") from None
    if owner != os.geteuid():
        raise LwjError(
            f"refusing the state folder {quoted(path)}, which belongs to uid {owner}; name one of your own"
        )
