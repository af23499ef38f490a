"""Replacing an instance's broker with the installed version."""

import errno
import os
import signal
import socket
from contextlib import suppress

from lwj import __version__, wire
from lwj.client import Client, DisconnectedError, peer_pid
from lwj.errors import LwjError, printable


def restart_instance(client: Client) -> None:
    """Return once a new broker answers. The `client` must have used the oldest greeting."""
    root = client.call("attr.list", rank=0, repeatable=True)
    with suppress(DisconnectedError):
        _end_broker(client, root["remote-uri"])
    try:
        client.reconnect()
        version = client.call("attr.get", {"name": "version"}, rank=0, repeatable=True)["value"]
    except DisconnectedError:
        raise LwjError(f"no new broker has started; see {printable(root['statedir'])}/broker.log") from None
    with Client(client.uri) as newest:
        if _refusal_of(newest):
            cause = f"the new broker is lwj {version}, since that is installed where the instance was started"
            raise LwjError(f"{cause}; install lwj {__version__} there, and run lwj restart again")


def _end_broker(client: Client, root_uri: str) -> None:
    """Raises `DisconnectedError` when the broker has gone."""
    try:
        client.stream("instance.restart").finish()
    except LwjError as error:
        if error.errno != errno.ENOSYS:
            raise
    _kill_first_release(root_uri)
    while True:
        client.read()


def _kill_first_release(uri: str) -> None:
    """lwj 0.1 has no such request. Its refusal of a newer client tells whether its broker may be killed."""
    with Client(uri, greeting=(wire.PROTOCOL + 1, __version__)) as client:
        with socket.fromfd(client.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as peer:
            pid = peer_pid(peer)  # Unlike the pid that the broker would give, this holds in our namespace.
        if "kill -KILL" not in _refusal_of(client):
            cause = "an instance without --state-dir, or whose ranks a launcher started, ends with its broker"
            raise LwjError(f"{cause}; once its jobs have ended, use lwj stop and start it anew")
    if not pid:
        raise LwjError("the broker is outside this container; run lwj restart where the instance was started")
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def _refusal_of(client: Client) -> str:
    """What the broker has against this client's version, if anything."""
    try:
        client.call("attr.list", repeatable=True)
    except LwjError as error:
        if error.errno != errno.EPROTO:
            raise
        return str(error)
    return ""
