"""Requests that are made beside the main thread."""

from __future__ import annotations

import _thread

from lwj.client import Client
from lwj.errors import LwjError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def start(function: Callable[[], object]) -> None:
    def run() -> None:
        try:
            function()
        except LwjError:  # The job or the instance has gone, and the main thread will say so.
            pass

    _thread.start_new_thread(run, ())


def call(uri: str, topic: str, body: dict[str, Any]) -> None:
    """Make one request that is harmless to repeat, and wait for its reply."""
    with Client(uri) as client:
        client.call(topic, body, repeatable=True)


def signal_job(uri: str, job_id: int, number: int) -> None:
    with Client(uri) as client:
        client.call("job.kill", {"jobs": {"ids": str(job_id)}, "signal": number})
