"""`lwj instances`."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress

from lwj import kept, places
from lwj.client import OLDEST_GREETING, REMOTE_SCHEME, Body, Client, local_uri, login_nodes
from lwj.errors import LwjError, quoted
from lwj.options import Option
from lwj_cmd.command import INSTANCES, JSON, Given, command
from lwj_cmd.table import Table
from lwj_cmd.terminal import say_json

_RUNNING, _STOPPED, _KEPT = "running", "stopped", "kept"


@command(
    "[NAME...]",
    Option("rm", "remove these kept instances, with their records and output"),
    JSON,
    section=INSTANCES,
    place=5,
    examples={
        "lwj instances": "List them",
        "lwj instances --rm 20261230-101500-3fa2": "Remove one whose results you have read",
    },
)
def main(given: Given) -> None:
    """List your instances on this host, and those whose state has been kept.

    lwj --state-dir FOLDER jobs shows the jobs of any of them, and starts none. Default instances that run on
    other hosts with this home folder are listed too.
    """
    if bool(given.operands) != bool(given["rm"]):
        raise LwjError("give --rm together with the names of kept instances, or neither")
    running = [*_running(), *_on_other_hosts()]
    in_use = {each["folder"] for each in running}
    found = running + [each for each in _not_running() if each["folder"] not in in_use]
    if given["rm"]:
        _remove(given.operands, found)
    elif given["json"]:
        say_json(found)
    else:
        Table("NAME", "STATE", "FOLDER").say((each["name"], _state(each), each["folder"]) for each in found)
        login_nodes.tell()


def _state(instance: Body) -> str:
    return f"{instance['state']} on {instance['host']}" if instance["host"] else str(instance["state"])


def _running() -> Iterator[Body]:
    for runtime_dir in sorted(glob.glob(f"{glob.escape(places.runtime_root())}/*/0")):
        with suppress(LwjError), Client(local_uri(runtime_dir), greeting=OLDEST_GREETING) as client:
            yield _described(client.call("attr.get", {"name": "statedir"})["value"], _RUNNING, client.uri)


def _on_other_hosts() -> Iterator[Body]:
    for host in login_nodes.live_hosts():
        yield _described(f"{places.state_root()}/{host}", _RUNNING, REMOTE_SCHEME + host) | {"host": host}


def _not_running() -> Iterator[Body]:
    """Default instances, also those of allocations, and then the kept ones."""
    for store in sorted(glob.glob(f"{glob.escape(places.state_root())}/*/store.sqlite")):
        yield _described(os.path.dirname(store), _STOPPED)
    yield from (_described(folder, _KEPT) for folder in kept.folders())


def _described(folder: str, state: str, uri: str | None = None) -> Body:
    name = "default" if folder == places.default_state_dir() else os.path.basename(folder)
    return {"name": name, "state": state, "folder": folder, "uri": uri, "host": None}


def _remove(names: list[str], found: list[Body]) -> None:
    folders = {
        each[key]: each["folder"] for each in found if each["state"] == _KEPT for key in ("name", "folder")
    }
    for name in names:
        if name not in folders:
            raise LwjError(f"no kept instance is named {quoted(name)}; lwj instances lists them")
    for folder in {folders[name] for name in names}:
        shutil.rmtree(folder)
