"""The checks of `lwj doctor`."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from lwj import __version__, places, settings, settings_paths
from lwj.client import Body, connect
from lwj.errors import LwjError, counted
from lwj.host import logout
from lwj.host.cgroups import find_delegated
from lwj.host.mounts import OWN_PROCESS, mount_of
from lwj.idset import IdSet
from lwj.units import format_size
from lwj_cmd import ranks as rank_text

OK, NOTE, FAIL = "ok", "note", "FAIL"  # Only the last means that jobs cannot run.

LITTLE_ROOM = 1 << 30
TRIAL_SECONDS = 120
_NETWORK_FILE_SYSTEMS = ("nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "cifs", "fuse.sshfs")


class Finding(NamedTuple):
    status: str
    topic: str
    found: str
    remedy: str = ""


def findings() -> Iterator[Finding]:
    yield Finding(OK, "lwj", f"{__version__} on Python {sys.version.split()[0]}, Linux {os.uname().release}")
    yield from _settings()
    try:
        with connect() as client:
            attributes, resources = client.call("attr.list"), client.call("resource.list")
    except LwjError as error:
        yield _failure("instance", error)
    else:
        yield from _instance(attributes, resources)
        yield from gpus(resources["ranks"])
        yield _memory(int(attributes["broker.pid"]))
        yield state_folder(attributes["statedir"])
        yield _trial()
    yield _engines()
    yield _logout()


def _failure(topic: str, error: object) -> Finding:
    """Our errors are a cause and a remedy, joined by a semicolon."""
    cause, _, remedy = str(error).partition("; ")
    return Finding(FAIL, topic, cause, remedy)


def _settings() -> Iterator[Finding]:
    user_file, site_files = settings_paths.user_file(), settings_paths.site_files()
    try:
        loaded = settings.load(user_file, site_files)
    except LwjError as error:
        yield _failure("settings", error)
        return
    origins = Counter(map(loaded.origin, settings.SETTINGS))
    read = [f"{count} from {origin}" for origin, count in origins.items() if origin != settings.BUILT_IN]
    yield Finding(OK, "settings", ", ".join(read) or f"all built in; yours go in {user_file}")
    if not loaded[settings.GPUS_ENABLED]:
        origin = loaded.origin(settings.GPUS_ENABLED)
        yield Finding(
            NOTE, "settings", "jobs with -g are refused", f"see {settings.GPUS_ENABLED} in {origin}"
        )


def _instance(attributes: Body, resources: Body) -> Iterator[Finding]:
    every = rank_text.every(resources)
    ranks, workers = [rank for rank in every if not rank.get("name")], rank_text.workers(every)
    which = "the one in FLUX_URI" if os.environ.get("FLUX_URI") else "the default one"
    cores, mem = sum(rank["cores"] for rank in ranks), sum(rank["mem"] for rank in ranks)
    size = f"{counted(len(ranks), 'rank')}, {counted(cores, 'core')}, {format_size(mem)} of memory"
    yield Finding(
        OK, "instance", f"{which}: {size}" + (f"; {counted(len(workers), 'worker')}" * bool(workers))
    )
    if any(rank["state"] == "standby" for rank in ranks):
        yield Finding(NOTE, "instance", "only workers run its jobs", "lwj workers list shows their sources")
    if attributes["version"] != __version__:
        yield Finding(NOTE, "instance", f"it runs lwj {attributes['version']}", "lwj restart")
    if drained := IdSet(rank["rank"] for rank in ranks if rank["state"] == "drained"):
        status = FAIL if len(drained) == len(every) else NOTE
        yield Finding(status, "instance", f"drained ranks: {drained}", f"lwj undrain {drained}")
    if names := ",".join(worker["name"] for worker in workers if worker["state"] == "drained"):
        yield Finding(NOTE, "instance", f"drained workers: {names}", f"lwj undrain {names}")
    if names := ",".join(worker["name"] for worker in workers if worker["state"] == "unreachable"):
        yield Finding(NOTE, "instance", f"workers out of reach: {names}", "lwj workers list says why")
    if lost := IdSet(rank["rank"] for rank in resources["lost"]):
        yield Finding(NOTE, "instance", f"lost ranks: {lost}", "lwj dmesg tells why")


def gpus(ranks: list[Body]) -> Iterator[Finding]:
    """What there is, ranks that are alike together, and then each GPU that jobs cannot have."""
    alike: dict[Finding, list[int]] = {}
    for rank in ranks:
        alike.setdefault(_inventory(rank), []).append(rank["rank"])
    for finding, numbers in alike.items():
        where = f"rank {IdSet(numbers)}: " if len(ranks) > 1 else ""
        yield finding._replace(found=where + finding.found)
    for rank in ranks:
        if names := ", ".join(gpu["name"] for gpu in rank["gpus"] if gpu["tells_whose_memory"] is False):
            found = f"the driver cannot tell whose memory is whose on GPU {names} of {rank_text.label(rank)}"
            remedy = "in a container, share the host's process ids, as with docker run --pid=host"
            yield Finding(NOTE, "GPUs", f"{found}, so no job is ended for passing its share", remedy)
        for gpu in filter(lambda gpu: gpu["reason"], rank["gpus"]):
            undrain = f"if it is sound: lwj undrain --gpu {gpu['name']} {rank_text.name(rank)}"
            found = f"GPU {gpu['name']} of {rank_text.label(rank)} is {gpu['state']}: {gpu['reason']}"
            yield Finding(NOTE, "GPUs", found, undrain if gpu["state"] == "drained" else "")


def _inventory(rank: Body) -> Finding:
    kinds = Counter(
        " ".join(filter(None, (gpu["model"] or "GPU", gpu["memory"] and format_size(gpu["memory"]))))
        for gpu in rank["gpus"]
    )
    if kinds:
        gpus = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
        return Finding(OK, "GPUs", f"{gpus}, {rank['gpu_source']}")
    outcome = "run on placeholders" if rank["placeholders"] else "cannot run there"
    remedy = "if there are GPUs, see that nvidia-smi lists them, or try lwj start --fake-gpus N"
    return Finding(NOTE, "GPUs", f"none: {rank['gpu_source']}, so jobs with -g {outcome}", remedy)


def _memory(broker_pid: int) -> Finding:
    if group := find_delegated(Path(f"/proc/{broker_pid}")):
        return Finding(OK, "memory", f"the kernel enforces --mem, in cgroups under {group}")
    remedy = "for a hard limit: systemd-run --user --scope -p Delegate=yes lwj start"
    return Finding(NOTE, "memory", "--mem is enforced by sampling, so a short spike can pass", remedy)


def state_folder(path: str, process: Path = OWN_PROCESS) -> Finding:
    remedy = "set LWJ_STATE_DIR to a folder on a local disk with room, after lwj stop"
    try:
        free = shutil.disk_usage(path).free
    except OSError as error:
        return Finding(FAIL, "state", f"{path}: {error.strerror}", remedy)
    kind = mount.kind if (mount := mount_of(path, process)) else "unknown"
    found = f"{path} ({kind}, {format_size(free)} free)"
    if not free:
        return Finding(FAIL, "state", found, f"make room, or {remedy}")
    if free < LITTLE_ROOM:
        return Finding(NOTE, "state", f"{found}: jobs' output may fill it", f"make room, or {remedy}")
    if kind in _NETWORK_FILE_SYSTEMS:
        return Finding(NOTE, "state", f"{found}: every commit waits for the network", remedy)
    if kind == "tmpfs":
        return Finding(NOTE, "state", f"{found}: a reboot loses it", remedy)
    return Finding(OK, "state", found)


def _trial() -> Finding:
    """Run a job in an instance of its own, where it neither waits in the queue nor takes an id."""
    lwj = [sys.executable, os.path.abspath(sys.argv[0])]
    environ = {name: value for name, value in os.environ.items() if not name.startswith(("FLUX_", "PMI_"))}
    argv = [*lwj, "start", "--no-sched", "--rm", "--gpus", "0", *lwj, "wreckrun", "true"]
    try:
        ran = subprocess.run(
            argv,
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TRIAL_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Finding(
            FAIL, "trial job", f"it has not ended in {TRIAL_SECONDS} s", "try lwj start wreckrun true"
        )
    if ran.returncode:
        said = os.fsdecode(ran.stderr).strip().rpartition("\n")[2]
        return _failure("trial job", said or f"exit code {ran.returncode}")
    return Finding(OK, "trial job", "ran in a scratch instance")


def _engines() -> Finding:
    tools = {
        "Slurm": shutil.which("sbatch"),
        "LSF": shutil.which("bsub"),
        "Kubernetes": find_spec("kubernetes"),
    }
    found = ", ".join(name for name, tool in tools.items() if tool) or "none, so jobs run on this host"
    batch = places.allocation()
    return Finding(OK, "engines", f"{found}; inside the allocation {batch}" if batch else found)


def _logout() -> Finding:
    if logout.kills_processes(os.getuid()):
        return Finding(NOTE, "logout", "this system kills your jobs when you log out", logout.REMEDY)
    return Finding(OK, "logout", "systemd leaves jobs running")
