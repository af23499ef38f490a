"""The commands that act on the host where they run, and so cannot follow an `ssh://` URI."""

import os
import shlex

from lwj.client import locate
from lwj.errors import LwjError
from lwj_cmd.command import ASKING_FOR_HELP, report

# These make an instance or a worker here, which has nothing to do with the one in FLUX_URI.
_STARTING = ("lwj start", "flux start", "lwj join")
# These need files or processes of the instance's host. The values are what to run there.
_REFUSED = {
    "lwj config": None,
    "lwj doctor": None,
    "lwj dump": "dump - >FILE",
    "lwj workers add": None,
    "flux exec": "exec CMD...",
}


def may_run(prog: str, argv: list[str]) -> bool:
    """If not, the user has been told."""
    try:
        _prepare(prog, argv)
    except LwjError as error:
        report(prog, error)
        return False
    return True


def _prepare(prog: str, argv: list[str]) -> None:
    host, uri = locate()
    if host is None or any(word in ASKING_FOR_HELP for word in argv[1:3]):
        return
    for name in (" ".join([prog, *argv[:count]]) for count in (1, 2)):
        if name in _STARTING:
            del os.environ["FLUX_URI"]
            return
        if name in _REFUSED:
            folder = " --state-dir DIR" if uri and name != "lwj config" else ""
            line = f"lwj --host {host}{folder} {_REFUSED[name] or shlex.join(argv)}"
            raise LwjError(f"{name} works only on the instance's own host; run {line}")
