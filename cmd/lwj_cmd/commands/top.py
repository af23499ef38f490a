"""`lwj top`."""

import os

from lwj import extras
from lwj.client import connect
from lwj.errors import LwjError
from lwj_cmd.command import RUN_AND_WATCH, Given, command


@command(
    "",
    section=RUN_AND_WATCH,
    place=8,
    examples={
        "lwj top": "Watch the instance; q quits",
        "FLUX_URI=local:///path/to/local lwj top": "Watch another instance",
    },
)
def main(given: Given) -> int | None:
    """Watch the GPUs, the queue and a job's output, and steer jobs by key."""
    with extras.needed("top"):
        from lwj_cmd.top.app import Top
    if not (os.isatty(0) and os.isatty(1)):
        raise LwjError("this needs a terminal; use lwj jobs and lwj resources, which also have --json")
    with connect() as client:
        app = Top(client)
        if failure := app.run():
            raise failure
    return app.return_code
