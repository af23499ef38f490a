"""What a pool's workers print appears in their caller, as that of child processes would."""

import sys
from contextlib import suppress
from functools import partial
from typing import Any

from lwj.client import Client
from lwj.errors import LwjError
from lwj.output.follower import Follower, Streams

_SEVERAL = 2  # Workers share the streams as tasks do, a whole line at a time.


def echo(uri: str, job_id: int) -> None:
    """Returns when the job has ended. If this fails, the output is still in `lwj logs`."""
    streams = Streams(partial(_write, "stdout"), partial(_write, "stderr"), ntasks=_SEVERAL)
    with suppress(LwjError, OSError, ValueError), Client(uri) as client:
        follower = Follower(client, job_id)
        follower.run(streams)
        follower.mark_seen()


def _write(name: str, pieces: list[Any]) -> None:
    # A notebook replaces the streams, and its own take only text.
    print(b"".join(pieces).decode(errors="replace"), end="", file=getattr(sys, name), flush=True)
