"""What a broker does before it imports trio, which is most of its start-up time.

The job shell and the child ranks are started here, so that they load at the same time as it does.
"""

import os
import socket
from typing import Any

from lwj import places
from lwj.client import local_uri
from lwj.errors import LwjError
from lwj.host.spawning import spawn_apart
from lwj.instance import broker_command, with_absolute_paths
from lwj.settings import load_settings
from lwj_broker.core.config import Config
from lwj_broker.overlay import bootstrap, wiring
from lwj_broker.overlay.topology import Topology
from lwj_broker.storage import ownership

_NOT_FOR_CHILDREN = ("ready_fd", "starter", "scratch", "restarted_in")
_PARENT_FD = 3


def take_place(given: dict[str, Any]) -> tuple[Config, wiring.Wiring]:
    """Find this broker's rank, claim its folders, and arrange its links."""
    given = with_absolute_paths(given)
    settings = load_settings(given)
    launcher = None if given.keys() & {"default", "rank", "restarted_in", "read_only"} else bootstrap.detect()
    if launcher and "size" in given:
        raise LwjError(f"the launcher has started {launcher.size} ranks already; drop --size")
    rank, size = (launcher.rank, launcher.size) if launcher else (given.get("rank", 0), given.get("size", 1))
    if (launcher and rank) or "state_dir" not in given:
        given |= {"state_dir": ownership.scratch_state_dir(), "scratch": True}
    runtime_dir = places.rank_dir(given["state_dir"], rank)
    state_dir = runtime_dir if rank else given["state_dir"]
    if rank == 0:
        ownership.claim_state_dir(state_dir)
        ownership.claim_uri(local_uri(runtime_dir), state_dir)
    elif "scratch" not in given:
        ownership.claim_rank_dir(runtime_dir, given["parent_fd"])
    if "starter" not in given and "rank" not in given:
        os.makedirs(state_dir, 0o700, exist_ok=True)
        ownership.send_stderr_to_log(state_dir)
    topology = Topology(rank, size, settings["instance.fanout"])
    if launcher:
        links = wiring.by_exchange(launcher, topology, runtime_dir, settings["instance.interface"])
    else:
        links = wiring.on_this_host(topology, given.get("parent_fd"))
        links.children = {child: _start_child(given, child, runtime_dir) for child in topology.children}
    parent_uri = None if given.keys() & {"default", "read_only"} else os.environ.get("FLUX_URI") or None
    parent_job = os.environ.get("FLUX_JOB_ID", "") if parent_uri else ""
    config = Config(
        given=given,
        settings=settings,
        rank=rank,
        size=size,
        local_rank=links.local_rank,
        local_size=links.local_size,
        state_dir=state_dir,
        runtime_dir=runtime_dir,
        address=links.address,
        started_in=_working_folder(),
        parent_uri=parent_uri,
        parent_job=int(parent_job) if parent_job.isdecimal() else None,
        # Only a launcher can start its ranks.
        restart=() if rank or "scratch" in given or (launcher and size > 1) else _restart_command(given),
    )
    return config, links


def _start_child(given: dict[str, Any], rank: int, runtime_dir: str) -> wiring.Child:
    inherited = {name: value for name, value in given.items() if name not in _NOT_FOR_CHILDREN}
    if "scratch" in given:  # Each rank then has a folder of its own to clear away.
        del inherited["state_dir"]
    # Rank 0's folder gets the journals, for it is the one that outlives a crash.
    own = {"rank": rank, "parent_fd": _PARENT_FD, "journal_dir": given.get("journal_dir", runtime_dir)}
    # With a socket that has a name, the slow child of a broker that died could reach that one's successor.
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.set_inheritable(True)  # In case it has the right number already.
        return wiring.Child(spawn_apart(broker_command(inherited | own), {_PARENT_FD: theirs.fileno()}), ours)


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "/"


def _restart_command(given: dict[str, Any]) -> tuple[str, ...]:
    return tuple(broker_command(given | {"ready_fd": None, "restarted_in": _working_folder()}))


def clear_away(config: Config, *, state_too: bool) -> None:
    """`state_too` is for a state that could have been kept, but need not be."""
    import shutil

    for folder in (*config.passing_folders, *[config.state_dir] * (state_too and config.keeps_results)):
        shutil.rmtree(folder, ignore_errors=True)
