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
    try:
        # Other hosts usually share the home folder, and jobs there need the links too.
        folder = _make_links(os.path.dirname(places.default_state_dir()))
    except OSError:
        folder = _make_links(places.runtime_root())
    rest = [entry for entry in os.get_exec_path() if entry != folder]
    os.environ["PATH"] = os.pathsep.join((folder, *rest))
    return become(given.prog, given.operands)


def _make_links(root: str) -> str:
    """The folder of links to this installation's `lwj`, made if it is missing."""
    program = os.path.realpath(sys.argv[0])
    folder = os.path.join(root, f"{STAND_INS_PREFIX}{zlib.crc32(os.fsencode(program)):08x}")
    os.makedirs(root, 0o700, exist_ok=True)
    places.make_state_dir(folder)
    for name in COMPAT_NAMES:
        with suppress(FileExistsError):
            os.symlink(program, os.path.join(folder, name))
    return folder
