"""`flux jstat notify`."""

import signal
from contextlib import suppress

from lwj.client import connect
from lwj.job import queries, states
from lwj.job.events import PREFIX, expanded
from lwj.kinds import Text
from lwj.options import Option
from lwj_cmd.command import Given, subcommand
from lwj_cmd.terminal import STDOUT, say


@subcommand("", Option("testout", "write to FILE, which is made once subscribed", Text("FILE"), letter="o"))
def main(given: Given) -> None:
    """Print a line for each change of any job's state, until SIGINT."""
    # A script's background commands start with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt), connect() as client:
        stream = iter(client.stream("event.sub", {"prefixes": [PREFIX], "ranges": True}))
        next(stream)
        active = queries.listings(client, {"state": (states.RESERVED, *states.STARTED)})
        last = {job["id"]: job["state"] for job in active}
        with open(given.get("testout", STDOUT), "wb") as out:
            for topic, payload in (event for item in stream for event in expanded(*item)):
                job_id, state = (payload or {}).get("jobid"), topic.removeprefix(PREFIX)
                before = states.NULL if state == states.RESERVED else last.pop(job_id, states.SUBMITTED)
                # Only what is not `submitted` is remembered, for a million jobs may be.
                if state not in (states.SUBMITTED, *states.ENDED):
                    last[job_id] = state
                say(f"{before}->{state}", out.fileno())
