"""`lwj restore`."""

import os

from lwj import places
from lwj.client import locate
from lwj.errors import LwjError
from lwj.isolated import python_command
from lwj.kinds import Text
from lwj.options import Option
from lwj_cmd.command import INSTANCES, Given, command


@command(
    "FILE",
    Option("state_dir", "restore into DIR, for lwj start --state-dir DIR", Text("DIR")),
    section=INSTANCES,
    place=7,
    examples={
        "lwj restore backup.tgz": "Make it the state of the default instance",
        "lwj restore --state-dir old backup.tgz": "Unpack it for lwj start --state-dir old",
    },
)
def main(given: Given) -> None:
    """Make an instance's state from what lwj dump saved in FILE (- for stdin).

    Without --state-dir it is that of the default instance. A store that exists is never replaced. Jobs
    that were waiting come back held, for they may have run since.
    """
    if "state_dir" not in given and (host := locate()[0]):
        raise LwjError(f"the instance's state is on {host}; run lwj --host {host} restore - <FILE")
    if "state_dir" not in given and os.environ.get("FLUX_URI"):
        raise LwjError("a running instance cannot be restored into; name a new folder with --state-dir")
    state_dir = os.path.realpath(given["state_dir"] or places.default_state_dir())
    argv = python_command("lwj_broker.main.restore", given.prog, given.operands[0], state_dir)
    os.execv(argv[0], argv)
