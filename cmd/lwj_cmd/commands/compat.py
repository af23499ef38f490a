"""`lwj compat`. Its `flux` and `lua` are links to `lwj`, which acts on the name that it was called by."""

import os
import sys
import zlib
from contextlib import suppress

from lwj import places
from lwj.job.submitter import STAND_INS_PREFIX
from lwj_cmd import COMPAT_NAMES
from lwj_cmd.command import COMPATIBILITY, Given, command
from lwj_cmd.programs import become


@command(
    "CMD...",
    section=COMPATIBILITY,
    place=3,
    examples={
        "lwj compat ./old-script.sh": "Run a script that calls flux",
        "lwj compat bash": "Open a shell in which flux works",
    },
)
def main(given: Given) -> int:
    """Run CMD with lwj's own flux and lua first on PATH, for scripts written for Flux 0.11."""
    put_links_on_path(STAND_INS_PREFIX, COMPAT_NAMES)
    return become(given.prog, given.operands)


def put_links_on_path(prefix: str, names: tuple[str, ...]) -> None:
    try:
        # Other hosts usually share the home folder, and jobs there need the links too.
        folder = _make_links(os.path.dirname(places.default_state_dir()), prefix, names)
    except OSError:
        folder = _make_links(places.runtime_root(), prefix, names)
    rest = [entry for entry in os.get_exec_path() if entry != folder]
    os.environ["PATH"] = os.pathsep.join((folder, *rest))


def _make_links(root: str, prefix: str, names: tuple[str, ...]) -> str:
    """The folder of links to this installation's `lwj`, made if it is missing."""
    program = os.path.realpath(sys.argv[0])
    folder = os.path.join(root, f"{prefix}{zlib.crc32(os.fsencode(program)):08x}")
    os.makedirs(root, 0o700, exist_ok=True)
    places.make_state_dir(folder)
    for name in names:
        with suppress(FileExistsError):
            os.symlink(program, os.path.join(folder, name))
    return folder
