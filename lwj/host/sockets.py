"""Unix sockets in a rank's private folder."""

import os
import socket

from lwj import __version__, places
from lwj.errors import LwjError, quoted

_LONGEST_PATH = 107
DRAFT_SUFFIX = "~"
SHELL_PREFIX = "shell"  # For the first release, this is the whole name.
SHELL_NAME = f"{SHELL_PREFIX}-{__version__}"  # So that shells of several versions can listen on one rank.


def listen(path: str) -> socket.socket:
    """Listen at `path`, in place of whatever was there. Once the name appears, connecting succeeds."""
    draft = path + DRAFT_SUFFIX
    if len(os.fsencode(draft)) > _LONGEST_PATH:
        raise LwjError(f"{quoted(path)} is too long for a socket; set LWJ_RUNTIME_DIR to a shorter folder")
    places.runtime_root()
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    if os.path.lexists(draft):
        os.unlink(draft)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(draft)
    listener.listen(socket.SOMAXCONN)
    os.rename(draft, path)
    return listener


def connect(path: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(path)
    except OSError:
        connection.close()
        raise
    return connection
