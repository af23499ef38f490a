"""Stopping an instance."""

import os

from lwj.client import Body, Client, DisconnectedError
from lwj.host import processes


def stop_instance(client: Client, *, force: bool) -> Body:
    """End the instance, and return its reply once it is gone."""
    body = {"force": force, "pid": os.getpid()}
    root = client.call("instance.stop", body, repeatable=True)
    try:
        while True:
            _await_disconnect(client)
            client.reconnect()  # The broker has died on its way out, and the next knows nothing of this.
            root = client.call("instance.stop", body, repeatable=True)
    except DisconnectedError:  # Also in the call: a dying broker's socket may take one more connection.
        pass
    # The state folder is free only once the process has ended, if that can be seen from here.
    if root["pid_space"] == processes.pid_space():
        processes.wait_until_gone(root["pid"])
    return dict(root)


def _await_disconnect(client: Client) -> None:
    try:
        while True:
            client.read()
    except DisconnectedError:
        pass
