"""Submitting, as every client does it: a job runs as if its submitter had typed it there.

For an instance on another host the relay there is the submitter, so nothing of this process is sent. Where a
function takes a `uri`, that names the instance, and None stands for `FLUX_URI`.
"""

from __future__ import annotations

import os
import posix

from lwj import settings_paths
from lwj.client import locate, look_up
from lwj.errors import LwjError
from lwj.gpus.masks import users_mask, users_order
from lwj.job import soft_limits
from lwj.job.fields import REQUEST_FIELDS, SET_UP
from lwj.options import Option

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from lwj.client import Client

SKIP_ENV = Option("skip_env", "send no environment", letter="S", section=SET_UP)
STAND_INS_PREFIX = "compat-"  # Of the folder that `lwj compat` puts on PATH.
WRECK_WALLTIME_SIGNAL = "SIGALRM"

# These describe the submitter's own place in a host, instance or launcher.
_LOCAL_NAMES = ("HOSTNAME", "ENVIRONMENT", "FLUX_URI")
_LOCAL_PREFIXES = ("SLURM_", "PMI_")
_JOBID_NAMES = ("SLURM_JOBID", "PMI_JOBID")
# These tell Slurm's commands which cluster to ask, and how to log in.
_SLURM_CLIENT_NAMES = (
    "SLURM_CLUSTERS",
    "SBATCH_CLUSTERS",
    "SLURM_CONF_SERVER",
    "SLURM_JWT",
    "SLURM_SACK_SOCKET",
)
_STATUS_BYTES = 256  # The umask is in its second line.
_filtered: tuple[dict[bytes, bytes], dict[str, str]] = {}, {}


def filtered_environ(*, keep_jobids: bool = False, uri: str | None = None) -> dict[str, str]:
    if host := locate(uri)[0]:
        return dict(look_up(host, "environ", keep_jobids=keep_jobids))
    global _filtered
    if _filtered[0] != posix.environ:  # This holds the bytes behind `os.environ`, which is slow to decode.
        _filtered = (
            posix.environ.copy(),
            {name: value for name, value in os.environ.items() if _is_sent(name)},
        )
    jobids = {name: os.environ[name] for name in os.environ if name.endswith("_JOBID")} if keep_jobids else {}
    return _filtered[1] | jobids


def _is_sent(name: str) -> bool:
    return bool(name) and name not in _LOCAL_NAMES and not name.startswith(_LOCAL_PREFIXES)


def build_request(
    given: Mapping[str, Any],
    cmdline: list[str],
    variables: Mapping[str, str] | None = None,
    *,
    uri: str | None = None,
) -> dict[str, Any]:
    """The request for a command, from parsed options; those that are no job's fields are left out.

    `variables` are added to the job's environment.
    """
    request = {name: value for name, value in given.items() if name in REQUEST_FIELDS}
    if stand_ins := _stand_ins_folder():
        request.setdefault("walltime_signal", WRECK_WALLTIME_SIGNAL)
    if host := locate(uri)[0]:
        options = request | {SKIP_ENV.name: bool(given.get(SKIP_ENV.name))}
        # Without the command, the question is the same for each job of a loop.
        request = look_up(host, "request", given=options, cmdline=[], variables=variables)
    else:
        _add_surroundings(request, variables, stand_ins, skip_env=bool(given.get(SKIP_ENV.name)))
    if cmdline:
        request["cmdline"] = cmdline
    return request


def _add_surroundings(
    request: dict[str, Any], variables: Mapping[str, str] | None, stand_ins: str | None, *, skip_env: bool
) -> None:
    """What a command would inherit from this process."""
    if "cwd" not in request:
        request["cwd"] = _working_folder()
    elif not os.path.isabs(request["cwd"]):
        request["cwd"] = os.path.join(_working_folder(), request["cwd"])
    if not skip_env:
        keep_jobids = bool(request.get("options", {}).get("no-filter-jobid"))
        request.setdefault("environ", filtered_environ(keep_jobids=keep_jobids, uri=""))
        # Only the broker knows whether that option is a default.
        if outer := {name: os.environ[name] for name in _JOBID_NAMES if name in os.environ}:
            request.setdefault("outer_jobids", outer)
    elif stand_ins:  # Wreck's `flux` and `lua` were where a job with no environment found them.
        from lwj.places import DEFAULT_PATH

        request.setdefault("default_path", f"{stand_ins}:{DEFAULT_PATH}")
    if "SLURM_CONF" in os.environ:
        request.setdefault("slurm_conf", os.environ["SLURM_CONF"])
    if client := {name: value for name in _SLURM_CLIENT_NAMES if (value := os.environ.get(name))}:
        request.setdefault("slurm_environ", client)
    request.setdefault("umask", _umask())
    request.setdefault("nice", os.nice(0))
    request.setdefault("soft_limits", soft_limits.of_this_process())
    if variables:
        add_variables(request, variables)
    environ = {**os.environ, **variables} if variables else os.environ
    if "gpu_mask" not in request and (mask := users_mask(environ)) is not None:
        request |= {"gpu_mask": list(mask), "gpu_order": users_order(environ)}


def add_variables(request: dict[str, Any], variables: Mapping[str, str]) -> None:
    """Unlike those that a job inherits, these reach a pod too."""
    request["environ"] = {**request.get("environ", {}), **variables}
    request["given_variables"] = list(dict.fromkeys([*request.get("given_variables", ()), *variables]))


def submit(client: Client, request: Mapping[str, Any], **how: Any) -> dict[str, Any]:
    """Record a job or an array, once even if the broker restarts meanwhile.

    `how` may hold `array` (an id set), `lines` (a command each) or `reserve`. The reply has the ids
    `first` and `last`, and `warnings` for the user.
    """
    body = submission(request, uri=client.uri, **how)
    reply: dict[str, Any] = client.call("job.add", body, repeatable=True)
    return reply


def submission(request: Mapping[str, Any], *, uri: str | None = None, **how: Any) -> dict[str, Any]:
    """What `submit` sends."""
    return {
        "fields": request,
        "token": os.urandom(12),
        **settings_files(uri),
        "at_terminal": os.isatty(2),
        **how,
    }


def settings_files(uri: str | None = None) -> dict[str, Any]:
    """The part of a request that tells the broker which settings apply to it."""
    host = locate(uri)[0]
    return dict(look_up(host, "settings")) if host else settings_paths.of_submitter()


def find_folder(path: str) -> tuple[str, bool]:
    """The absolute path of a folder that the user has named, and whether it exists."""
    if host := locate()[0]:
        folder, exists = look_up(host, "folder", path=path)
        return folder, exists
    folder = os.path.abspath(path)
    return folder, os.path.isdir(folder)


def _stand_ins_folder() -> str | None:
    """Where `flux` and `lua` are, if this process runs under `lwj compat`."""
    path = os.environ.get("PATH", "")
    for folder in path.split(os.pathsep) if STAND_INS_PREFIX in path else ():
        if os.path.basename(folder).startswith(STAND_INS_PREFIX) and os.path.islink(f"{folder}/flux"):
            return folder
    return None


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise LwjError("the current folder has been removed; cd to one that exists") from None


def _umask() -> int:
    # os.umask can only be read by changing it, which would race with the caller's other threads.
    with open("/proc/self/status", "rb", buffering=0) as status:
        if rest := status.read(_STATUS_BYTES).partition(b"\nUmask:")[2]:
            return int(rest.partition(b"\n")[0], 8)
    # Before Linux 4.7. A file that another thread makes meanwhile is at worst too private.
    umask = os.umask(0o077)
    os.umask(umask)
    return umask
