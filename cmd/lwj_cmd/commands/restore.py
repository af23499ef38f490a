"""`lwj restore`."""

import os

from lwj import places
from lwj.errors import LwjError, counted, quoted
from lwj.kinds import Text
from lwj.options import Option
from lwj_cmd.command import Given, command
from lwj_cmd.terminal import warn


@command("FILE", Option("state_dir", "restore into DIR, for lwj start --state-dir DIR", Text("DIR")))
def main(given: Given) -> None:
    """Make an instance's state from what lwj dump saved in FILE (- for stdin).

    Without --state-dir it is that of the default instance. A store that exists is never replaced. Jobs
    that were waiting come back held, for they may have run since.
    """
    from lwj_broker.admin import archive

    if "state_dir" not in given and os.environ.get("FLUX_URI"):
        raise LwjError("a running instance cannot be restored into; name a new folder with --state-dir")
    path = given.operands[0]
    state_dir = os.path.realpath(given["state_dir"] or places.default_state_dir())
    os.umask(0o077)
    with open(0 if path == "-" else path, "rb") as source:
        held = archive.restore(source, path, state_dir)
    if held:
        jobs = f"{counted(held, 'waiting job')} in {quoted(state_dir)}"
        warn(f"{given.prog}: held {jobs}, lest any run twice; lwj release --all lets them go")
