"""Connections that are kept from call to call, since a new one costs the broker more than a job does."""

import atexit
import os
import select
from collections.abc import Iterator
from contextlib import contextmanager

from lwj.client import Client, connect, default_uri

_spare: dict[str, Client] = {}  # By URI. Taking one out is atomic, so no two threads share it.


@contextmanager
def borrowed(uri: str | None = None) -> Iterator[Client]:
    """As `connect`. Leave no request open on it."""
    uri = os.environ.get("FLUX_URI", "") if uri is None else uri
    key = uri or default_uri()
    client = _spare.pop(key, None)
    if client and not _is_quiet(client):
        client.close()
        client = None
    client = client or connect(uri)
    try:
        yield client
    except BaseException:
        client.close()
        raise
    # Those to another host share one login already.
    if client.host or _spare.setdefault(key, client) is not client:
        client.close()


def _is_quiet(client: Client) -> bool:
    """Otherwise its broker has gone, or has said that it is going."""
    poller = select.poll()
    poller.register(client, select.POLLIN)
    return not poller.poll(0)


def _close_all() -> None:
    while _spare:
        _spare.popitem()[1].close()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_close_all)
